package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/dbopen"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlpool"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/internal/twophase"
)

// Cluster is the databases of one program.
type Cluster struct {
	// Zone is that of stored times which have none, as on MySQL: the loc of the
	// programs' DSN. It is needed to place rows by such a column.
	Zone *time.Location

	dialect   *dialect.Dialect
	databases []*dbopen.Database
	stores    []topology.Store
}

// Open connects to the databases, which must be in their recorded order. Any
// that follow those are new, and are recorded by the first Import or Reshard that uses them.
func Open(ctx context.Context, databases ...gorm.Dialector) (*Cluster, error) {
	if len(databases) == 0 || slices.Contains(databases, nil) {
		return nil, fault.New(fault.ErrConfig, "", "", "a database is needed, and none may be nil")
	}
	server, known := dialect.Named(databases[0].Name())
	if !known {
		return nil, fault.New(fault.ErrConfig, "", "use MySQL, MariaDB, PostgreSQL or SQLite", "database 0 is %s", databases[0].Name())
	}
	c := &Cluster{}
	for _, dialector := range databases {
		if err := c.connect(ctx, server, dialector); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	if _, err := topology.Recognise(ctx, c.stores); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) connect(ctx context.Context, server *dialect.Dialect, dialector gorm.Dialector) error {
	d, err := dbopen.Open(dialector, server, fmt.Sprint("database ", len(c.databases)))
	if d.Pool != nil {
		// A move needs several connections, whatever limit the caller's pool has.
		if d.Borrowed {
			if own, ok := sqlpool.Sibling(d.Pool); ok {
				d.Pool = own
			}
		}
		c.databases = append(c.databases, d)
	}
	if err == nil {
		err = d.Join(ctx, server, c.databases[0])
	}
	if err != nil {
		return d.Failure(err)
	}
	c.dialect, err = d.Dialect(server)
	c.stores = append(c.stores, topology.Store{Querier: d.Pool, Dialect: c.dialect})
	return err
}

// Close closes the databases, but not a Conn that a dialector was given.
func (c *Cluster) Close() (err error) {
	for _, d := range c.databases {
		err = errors.Join(err, d.Pool.Close())
	}
	return err
}

// twoPhase returns nil where no transaction can be prepared. recorded is the number of databases that are.
func (c *Cluster) twoPhase(ctx context.Context, recorded int) (*twophase.Cluster, error) {
	if recorded < 2 || c.dialect.TwoPhase == nil {
		return nil, nil
	}
	var pools []*sql.DB
	var schemas []string
	for _, d := range c.databases[:recorded] {
		pools, schemas = append(pools, d.Pool), append(schemas, d.Schema)
	}
	identity, _, err := c.stores[0].Identity(ctx)
	return twophase.New(c.dialect, identity, pools, schemas), err
}

// Recovery counts the prepared parts that were committed, rolled back and left
// pending, and the old decisions that were cleared.
type Recovery = twophase.Report

// Recover settles the transactions that are left prepared. It is safe beside running programs.
func (c *Cluster) Recover(ctx context.Context) (Recovery, error) {
	recorded, err := topology.Recognise(ctx, c.stores)
	if err != nil {
		return Recovery{}, err
	}
	cluster, err := c.twoPhase(ctx, recorded)
	if cluster == nil || err != nil {
		return Recovery{}, err
	}
	return cluster.Recover(ctx)
}
