package idplugin

import (
	"context"
	"errors"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/router"
)

// CreatePeriods creates the tables of a ByDay or ByMonth rule from one instant
// to another, both included. Writes do that by themselves near the present;
// this is for older rows, and for tables that were made by hand.
func (p *Plugin) CreatePeriods(ctx context.Context, table string, from, to time.Time) error {
	if err := p.checkPeriodic(table); err != nil {
		return err
	}
	return p.engine.CreatePeriods(ctx, p.engine.Table(table).Name(), from, to)
}

// DropPeriods drops, with their rows, the tables of the periods that had ended
// by an instant, and returns their names.
func (p *Plugin) DropPeriods(ctx context.Context, table string, before time.Time) ([]string, error) {
	if err := p.checkPeriodic(table); err != nil {
		return nil, err
	}
	return p.engine.DropPeriods(ctx, table, before)
}

// Shards returns the physical tables that hold a sharded table's rows. For a
// time rule these are the periods that exist now.
func (p *Plugin) Shards(ctx context.Context, table string) ([]router.Location, error) {
	t := p.shardedTable(table)
	if t == nil {
		return nil, configError(table, "it is not sharded")
	}
	locations, err := p.engine.Locations(ctx, t.Name())
	if err != nil {
		return nil, err
	}
	return locations[len(t.Templates(len(p.databases))):], nil
}

func (p *Plugin) checkPeriodic(table string) error {
	if t := p.shardedTable(table); t == nil || !t.Periodic() {
		return configError(table, "it is not sharded by day or by month")
	}
	return nil
}

// aheadEvery is how often the coming periods are looked for.
var aheadEvery = 10 * time.Minute

// keepPeriodsAhead creates periods in the background before a write needs them.
func (p *Plugin) keepPeriodsAhead(db *gorm.DB) {
	if p.engine == nil || p.databases[0].Mock || p.inMemory() {
		return
	}
	var tables []string
	for table := range p.engine.Tables() {
		if table.Periodic() {
			tables = append(tables, table.Name())
		}
	}
	if tables == nil {
		return
	}

	log := db.Logger
	create := func(ctx context.Context) {
		for _, table := range tables {
			if err := p.engine.CreateAhead(ctx, table); err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotMigrated) {
				log.Warn(ctx, "snowshard: the coming periods of %s were not created: %v", table, err)
			}
		}
	}
	// A program that starts after a pause may write in a transaction at once. A
	// migration that holds the lock is not waited for.
	starting, stop := context.WithTimeout(context.Background(), 2*time.Second)
	create(starting)
	stop()
	p.every(aheadEvery, create)
}
