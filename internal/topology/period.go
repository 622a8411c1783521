package topology

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/router"
)

// A period's record is the number of its database. It is written once the
// table is complete, and gains dropping before the table goes.
const dropping = " dropping"

// stem returns what a time rule's tables are named after, given one of them.
// Each generation has its own.
func stem(table string) string { return table[:max(strings.LastIndex(table, "_"), 0)] }

func periodScope(table string) string { return "period/" + stem(table) }

// Periods returns, in order, the periods of a template that can be used, and those half dropped.
func (s Store) Periods(ctx context.Context, template string, databases int) (live, dying []router.Location, err error) {
	records, err := s.list(ctx, periodScope(template))
	for _, name := range slices.Sorted(maps.Keys(records)) {
		number, isDying := strings.CutSuffix(records[name], dropping)
		period, nameErr := strconv.Atoi(name)
		database, numberErr := strconv.Atoi(number)
		if nameErr != nil || numberErr != nil || database < 0 || database >= databases {
			return nil, nil, fault.New(fault.ErrTopology, stem(template), "list every database in WithDatabases",
				"period %s is in database %s, which this program does not have", name, number)
		}
		if at := (router.Location{Shard: period, Database: database, Table: stem(template) + "_" + name}); isDying {
			dying = append(dying, at)
		} else {
			live = append(live, at)
		}
	}
	return live, dying, err
}

// Locations returns the tables of a record: for a time rule, a template in each database and then the periods.
func (s Store) Locations(ctx context.Context, r Record, databases int) ([]router.Location, error) {
	if !r.Periodic {
		return r.Locations(), nil
	}
	var templates []router.Location
	for database := range databases {
		templates = append(templates, router.Location{Database: database, Table: r.Tables[0]})
	}
	live, _, err := s.Periods(ctx, r.Tables[0], databases)
	return append(templates, live...), err
}

// AddPeriod records a period.
func (s Store) AddPeriod(ctx context.Context, at router.Location) error {
	_, err := s.swap(ctx, periodScope(at.Table), strconv.Itoa(at.Shard), "", strconv.Itoa(at.Database))
	return err
}

// DropPeriod takes a period out of use, calls drop, and forgets the period.
func (s Store) DropPeriod(ctx context.Context, at router.Location, drop func() error) error {
	scope, name, live := periodScope(at.Table), strconv.Itoa(at.Shard), strconv.Itoa(at.Database)
	if _, err := s.swap(ctx, scope, name, live, live+dropping); err != nil {
		return err
	}
	if err := drop(); err != nil {
		return err
	}
	_, err := s.swap(ctx, scope, name, live+dropping, "")
	return err
}
