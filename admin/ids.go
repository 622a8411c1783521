package admin

import (
	"context"
	"time"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/dialect"
)

// Layout returns the ID layout that is recorded with the leases in database 0, or the default.
func (c *Cluster) Layout(ctx context.Context) (idgen.Layout, error) {
	var text string
	err := c.databases[0].Pool.QueryRowContext(ctx, "SELECT COALESCE(MAX(layout), '') FROM snowshard_id_layout").Scan(&text)
	switch {
	case err != nil && !dialect.NoTable(err):
		return idgen.Layout{}, err
	case text == "":
		return idgen.DefaultLayout(), nil
	}
	return idgen.ParseLayout(text)
}

// Generator leases a worker number from database 0, as the plugin does. Close it before the cluster.
func (c *Cluster) Generator(ctx context.Context, layout idgen.Layout) (*idgen.Snowflake, error) {
	return idgen.NewSnowflake(ctx, sqlstore.New(c.databases[0].Pool, c.dialect.Name), idgen.WithLayout(layout))
}

// Lease is a worker number that is held.
type Lease struct {
	// Slot is the datacenter and worker number together.
	Slot  int       `json:"slot"`
	Until time.Time `json:"until"`
}

func (c *Cluster) leases(ctx context.Context) ([]Lease, error) {
	leases := []Lease{}
	// The store would create its tables.
	if _, err := c.databases[0].Pool.ExecContext(ctx, "SELECT 1 FROM snowshard_id_workers WHERE 1 = 0"); err != nil && dialect.NoTable(err) {
		return leases, nil
	}
	survey, err := sqlstore.New(c.databases[0].Pool, c.dialect.Name).Slots(ctx)
	for _, slot := range survey.Slots {
		if until := time.UnixMilli(slot.ReservedUntil).UTC(); slot.Owner != "" && until.After(time.Now()) {
			leases = append(leases, Lease{slot.Number, until})
		}
	}
	return leases, err
}
