// Package dbopen opens a database from its GORM dialector, and checks that it
// reads SQL as the others do.
package dbopen

import (
	"context"
	"database/sql"
	"reflect"
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// Database is one open database.
type Database struct {
	// Name says which it is, in messages.
	Name      string
	Dialector gorm.Dialector
	// GORM is nil if the server did not answer.
	GORM *gorm.DB
	// Pool is nil when GORM's ConnPool has no *sql.DB behind it.
	Pool *sql.DB
	// Borrowed is set when the pool is the caller's to close.
	Borrowed, Mock bool
	// Schema and Modes are set by ReadSettings.
	Schema, Modes string
}

// Of returns the database of a handle that the program has opened.
func Of(db *gorm.DB) *Database {
	d := &Database{Name: "database 0", Dialector: db.Dialector, GORM: db, Borrowed: true}
	d.Pool, _ = db.DB()
	d.Mock = d.Pool != nil && sqlpool.IsMock(d.Pool)
	return d
}

// Open opens a database of this kind of server. After an error it may still have
// a Pool, which works once the server answers.
func Open(dialector gorm.Dialector, server *dialect.Dialect, name string) (*Database, error) {
	d, k := &Database{Name: name, Dialector: dialector, Borrowed: hasConn(dialector)}, &keeper{Dialector: dialector}
	if dialector.Name() != server.Name {
		return d, refuse("%s is %s, and database 0 is %s", name, dialector.Name(), server.Name)
	}
	// A copy of the program's Config would share its plugins and caches.
	db, err := gorm.Open(k, &gorm.Config{Logger: logger.Discard, DisableAutomaticPing: true})
	d.Pool, _ = k.pool.(*sql.DB)
	switch {
	case err != nil:
		return d, err
	case d.Pool == nil:
		return d, NeedsSQLDB(k.pool)
	}
	db.Dialector, d.GORM, d.Mock = dialector, db, sqlpool.IsMock(d.Pool)
	return d, nil
}

func refuse(format string, args ...any) error {
	return fault.New(fault.ErrConfig, "", "", format, args...)
}

// NeedsSQLDB is the refusal of any other kind of pool.
func NeedsSQLDB(pool gorm.ConnPool) error {
	return refuse("sharding needs a *sql.DB, and the connection is a %T", pool)
}

// hasConn reports whether a dialector was given a pool. Every GORM driver calls that field Conn.
func hasConn(dialector gorm.Dialector) bool {
	v := reflect.Indirect(reflect.ValueOf(dialector))
	if v.Kind() != reflect.Struct {
		return false
	}
	field, ok := v.Type().FieldByName("Conn")
	if !ok {
		return false
	}
	conn, err := v.FieldByIndexErr(field.Index)
	return err == nil && !conn.IsZero()
}

// keeper keeps gorm.Open from closing the pool when it fails.
type keeper struct {
	gorm.Dialector
	pool gorm.ConnPool
}

func (k *keeper) Initialize(db *gorm.DB) error {
	err := k.Dialector.Initialize(db)
	if k.pool = db.ConnPool; err != nil {
		db.ConnPool = nil
	}
	return err
}

// ReadSettings asks the server for the connection's schema and modes.
func (d *Database) ReadSettings(ctx context.Context, server *dialect.Dialect) error {
	if d.Mock {
		return nil
	}
	return d.Pool.QueryRowContext(ctx, server.Settings).Scan(&d.Schema, &d.Modes)
}

// Dialect returns the server's as these settings make it, unless they rule sharding out.
func (d *Database) Dialect(server *dialect.Dialect) (*dialect.Dialect, error) {
	if d.Mock {
		return server, nil
	}
	if server = server.WithModes(d.Modes); !server.Autocommits {
		return nil, fault.New(fault.ErrConfig, "", "add autocommit=1 to the DSN", "sharding needs autocommit, and the connection has it off")
	}
	return server, nil
}

// Join reads the settings of a further database, and refuses one that is not like the first.
func (d *Database) Join(ctx context.Context, server *dialect.Dialect, first *Database) error {
	switch err := d.ReadSettings(ctx, server); {
	case err != nil:
		return err
	case d.Mock != first.Mock:
		return refuse("one of database 0 and %s is a mock, and the other is not", d.Name)
	case d.GORM != nil && !slices.Equal(d.GORM.Callback().Create().Clauses, first.GORM.Callback().Create().Clauses):
		return refuse("database 0 and %s are different kinds of server: one has RETURNING", d.Name)
	case !reflect.DeepEqual(server.WithModes(d.Modes), server.WithModes(first.Modes)):
		return refuse("%s has the modes %q, and database 0 has %q", d.Name, d.Modes, first.Modes)
	}
	return nil
}

// Failure names the database in an error that came from opening it.
func (d *Database) Failure(err error) error {
	if fault.Typed(err) {
		return err
	}
	return fault.New(fault.ErrUnavailable, "", "check its address", "%s: %w", d.Name, err)
}
