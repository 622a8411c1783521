package idplugin

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/dbopen"
	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// database is one open database.
type database struct {
	*dbopen.Database
	// side is a pool for the plugin's own work. It is Pool itself where a second
	// connection is impossible, or with SQLite's single writer would not help.
	side *sql.DB
	// spare is nil, or a pool for transactions that might otherwise wait for each other.
	spare    *sql.DB
	replicas []*replica
}

func (p *Plugin) firstDatabase(ctx context.Context, db *gorm.DB) (*database, error) {
	d := dbopen.Of(db)
	if d.Pool == nil || p.dialect == nil {
		return &database{Database: d}, nil
	}
	return p.withSiblings(d), d.ReadSettings(ctx, p.dialect)
}

// maxSideConns bounds a side pool. Nothing holds one of its connections while
// waiting for another.
const maxSideConns = 4

// withSiblings opens the side and spare pools.
func (p *Plugin) withSiblings(opened *dbopen.Database) *database {
	d := &database{Database: opened, side: opened.Pool}
	if !d.Mock && !p.dialect.Embedded {
		d.side, d.spare = cmp.Or(p.sibling(d.Pool, maxSideConns), d.Pool), p.sibling(d.Pool, engine.Spares)
	}
	return d
}

func (p *Plugin) abilities(ctx context.Context, d *dbopen.Database) (sqlpool.Abilities, error) {
	if d.Mock || p.dialect.Nothing == "" {
		return sqlpool.Abilities{}, nil
	}
	return sqlpool.Probe(ctx, d.Pool, p.dialect.Nothing)
}

// sibling returns a small pool that connects as pool does, or nil.
func (p *Plugin) sibling(pool *sql.DB, size int) *sql.DB {
	sibling, ok := sqlpool.Sibling(pool)
	if ok {
		sibling.SetMaxOpenConns(size)
		sibling.SetMaxIdleConns(size)
		sibling.SetConnMaxIdleTime(time.Minute)
		p.onClose(sibling.Close)
	}
	return sibling
}

// openDatabases opens databases 1 and up.
func (p *Plugin) openDatabases(ctx context.Context) error {
	for _, dialector := range p.options.databases {
		d, err := p.open(dialector, fmt.Sprint("database ", len(p.databases)))
		if err == nil {
			err = d.Join(ctx, p.dialect, p.databases[0].Database)
		}
		if err != nil {
			return d.Failure(err)
		}
		p.databases = append(p.databases, p.withSiblings(d))
	}
	return nil
}

// open is dbopen.Open for a pool that follows database 0's limits, and closes with the plugin.
func (p *Plugin) open(dialector gorm.Dialector, name string) (*dbopen.Database, error) {
	d, err := dbopen.Open(dialector, p.dialect, name)
	if d.Pool != nil && !d.Borrowed {
		p.onClose(d.Pool.Close)
		sqlpool.LimitsOf(p.databases[0].Pool).Apply(d.Pool, sqlpool.Limits{})
	}
	return d, err
}
