package topology

import (
	"context"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// A period's record is the number of its database. It is written once the
// table is complete, and gains dropping before the table goes.
const dropping = " dropping"

func periodScope(t *plan.Table) string { return "period/" + t.Name() }

// Periods returns the periods of t that can be used, and those half dropped.
func (s Store) Periods(ctx context.Context, t *plan.Table, databases int) (live, dying []router.Location, err error) {
	records, err := s.List(ctx, periodScope(t))
	for name, record := range records {
		number, isDying := strings.CutSuffix(record, dropping)
		period, nameErr := strconv.Atoi(name)
		database, numberErr := strconv.Atoi(number)
		if nameErr != nil || numberErr != nil || database < 0 || database >= databases {
			return nil, nil, fault.New(fault.ErrTopology, t.Name(), "list every database in WithDatabases",
				"period %s is in database %s, which this program does not have", name, number)
		}
		at := t.Rule.At(period)
		if at.Database = database; isDying {
			dying = append(dying, at)
		} else {
			live = append(live, at)
		}
	}
	return live, dying, err
}

// AddPeriod records a period whose table exists.
func (s Store) AddPeriod(ctx context.Context, t *plan.Table, at router.Location) error {
	_, err := s.swap(ctx, periodScope(t), strconv.Itoa(at.Shard), "", strconv.Itoa(at.Database))
	return err
}

// DropPeriod takes a period out of use, calls drop, and forgets the period.
func (s Store) DropPeriod(ctx context.Context, t *plan.Table, at router.Location, drop func() error) error {
	name, live := strconv.Itoa(at.Shard), strconv.Itoa(at.Database)
	if _, err := s.swap(ctx, periodScope(t), name, live, live+dropping); err != nil {
		return err
	}
	if err := drop(); err != nil {
		return err
	}
	_, err := s.swap(ctx, periodScope(t), name, live+dropping, "")
	return err
}
