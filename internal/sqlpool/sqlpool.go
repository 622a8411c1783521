// Package sqlpool reads what database/sql keeps to itself about a pool. Its
// tests fail if a Go release renames one of the fields.
package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// field returns an accessor for a private field of sql.DB. If the field is
// gone, the accessor gives a zero value.
func field[T any](name string) func(*sql.DB) *T {
	f, ok := reflect.TypeFor[sql.DB]().FieldByName(name)
	if !ok || f.Type != reflect.TypeFor[T]() {
		return func(*sql.DB) *T { return new(T) }
	}
	return func(db *sql.DB) *T { return (*T)(unsafe.Add(unsafe.Pointer(db), f.Offset)) }
}

var (
	connector   = field[driver.Connector]("connector")
	mutex       = field[sync.Mutex]("mu")
	closed      = field[bool]("closed")
	maxOpen     = field[int]("maxOpen")
	maxIdle     = field[int]("maxIdleCount")
	maxLifetime = field[time.Duration]("maxLifetime")
	maxIdleTime = field[time.Duration]("maxIdleTime")
)

// Sibling opens a second pool that connects as db does, so that work on it
// never waits for db's connections. Closing it leaves db open.
func Sibling(db *sql.DB) (*sql.DB, bool) {
	c := *connector(db)
	if c == nil {
		return nil, false
	}
	// The wrapper hides the connector's Close.
	return sql.OpenDB(struct{ driver.Connector }{c}), true
}

// Limits are the settings of a pool.
type Limits struct {
	open, idle         int
	lifetime, idleTime time.Duration
}

// LimitsOf returns db's settings.
func LimitsOf(db *sql.DB) Limits {
	mu := mutex(db)
	mu.Lock()
	defer mu.Unlock()
	return Limits{*maxOpen(db), *maxIdle(db), *maxLifetime(db), *maxIdleTime(db)}
}

// Apply gives db those settings that differ from old.
func (l Limits) Apply(db *sql.DB, old Limits) {
	if l.open != old.open {
		db.SetMaxOpenConns(l.open)
	}
	if l.idle != old.idle {
		db.SetMaxIdleConns(l.idle)
	}
	if l.lifetime != old.lifetime {
		db.SetConnMaxLifetime(l.lifetime)
	}
	if l.idleTime != old.idleTime {
		db.SetConnMaxIdleTime(l.idleTime)
	}
}

// failed is a context that has ended with err.
type failed struct {
	context.Context
	err error
}

var done = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (failed) Done() <-chan struct{} { return done }
func (f failed) Err() error          { return f.err }

// FailedRow returns a Row whose Scan gives err. A pool reports an ended
// context before it looks for a connection.
func FailedRow(err error) *sql.Row {
	return new(sql.DB).QueryRowContext(failed{context.Background(), err}, "")
}

// Closed returns the pool's own error if it is closed. It uses no connection.
func Closed(db *sql.DB) error {
	mu := mutex(db)
	mu.Lock()
	isClosed := *closed(db)
	mu.Unlock()
	if isClosed {
		return db.Ping()
	}
	return nil
}

// IsMock reports whether db is go-sqlmock's.
func IsMock(db *sql.DB) bool {
	t := reflect.TypeOf(db.Driver())
	return t != nil && t.Kind() == reflect.Pointer && strings.Contains(t.Elem().PkgPath(), "go-sqlmock")
}
