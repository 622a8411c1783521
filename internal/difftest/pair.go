// Package difftest runs one operation on a sharded and on an unsharded database
// of the same server, and compares results, RowsAffected, errors and stored rows.
package difftest

import (
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

// Mode is one way to set up GORM and its databases.
type Mode struct {
	Kind      testserver.Kind
	Databases int
	// Prepare and SkipTransaction are GORM's PrepareStmt and SkipDefaultTransaction.
	Prepare, SkipTransaction bool
}

// IsMySQL reports whether the server is MySQL or MariaDB.
func (m Mode) IsMySQL() bool { return m.Kind == testserver.MySQL || m.Kind == testserver.MariaDB }

// EachMode runs a subtest on every server, so that each of GORM's settings is
// tried with one database and with two.
func EachMode(t *testing.T, test func(t *testing.T, mode Mode)) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		for _, mode := range []Mode{
			{kind, 1, false, false}, {kind, 1, true, true}, {kind, 2, true, false}, {kind, 2, false, true},
		} {
			name := fmt.Sprintf("databases=%d,prepare=%t,skiptx=%t", mode.Databases, mode.Prepare, mode.SkipTransaction)
			t.Run(name, func(t *testing.T) { test(t, mode) })
		}
	})
}

// Now is the time of every automatic timestamp, on both sides.
var Now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// Open returns a handle on a database, closed when the test ends.
func (m Mode) Open(t testing.TB, database testserver.Database) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(database.Dialector(), &gorm.Config{
		Logger: logger.Discard, TranslateError: true, NowFunc: func() time.Time { return Now },
		PrepareStmt: m.Prepare, SkipDefaultTransaction: m.SkipTransaction,
	})
	require.NoError(t, err)
	pool, err := db.DB()
	require.NoError(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return db
}

// Choice returns the option without which several SQLite databases are refused, or nil.
func Choice(kind testserver.Kind) idplugin.Option {
	if kind != testserver.SQLite {
		return nil
	}
	return idplugin.WithCommitMode(idplugin.BestEffort)
}

// Use opens new databases under a plugin with these options.
func (m Mode) Use(t testing.TB, options ...idplugin.Option) (*gorm.DB, *idplugin.Plugin) {
	t.Helper()
	db := m.Open(t, testserver.NewDatabase(t, m.Kind))
	for range m.Databases - 1 {
		options = append(options, idplugin.WithDatabases(testserver.NewDatabase(t, m.Kind).Dialector()))
	}
	p := idplugin.New(append([]idplugin.Option{Choice(m.Kind)}, options...)...)
	require.NoError(t, db.Use(p))
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return db, p
}

// Pair is a sharded database and its oracle.
type Pair struct {
	Mode
	Sharded, Plain *gorm.DB
	Plugin         *idplugin.Plugin

	plainPool *sql.DB
	tables    []string
	ids       rewindable
}

// rewindable gives both sides of an operation the same IDs.
type rewindable struct {
	idgen.Generator
	operations idgen.ID
}

// rewind starts the IDs of the current operation again. Each operation has a
// millisecond of its own.
func (r *rewindable) rewind() { r.Generator = idgen.NewSequence(1<<60 + r.operations<<22) }

// NewPair migrates the models on both sides. Only the sharded side has the rules.
func NewPair(t testing.TB, mode Mode, models []any, rules ...idplugin.Option) *Pair {
	t.Helper()
	p := &Pair{Mode: mode}
	p.ids.rewind()
	p.Sharded, p.Plugin = mode.Use(t, append(rules, idplugin.WithGenerator(&p.ids))...)

	mode.Databases = 1
	plain, bare := mode.Use(t, idplugin.WithGenerator(&p.ids))
	p.Plain, p.plainPool = plain, bare.Pools()[0]
	// Sharding leaves out the foreign keys that cannot hold.
	p.Plain.DisableForeignKeyConstraintWhenMigrating = true
	p.Sharded.DisableForeignKeyConstraintWhenMigrating = true

	require.NoError(t, p.Plain.AutoMigrate(models...))
	require.NoError(t, p.Sharded.AutoMigrate(models...))
	p.listTables(t)
	return p
}

// Create runs DDL that makes a table on both sides.
func (p *Pair) Create(t testing.TB, ddl string) {
	t.Helper()
	require.NoError(t, p.Plain.Exec(ddl).Error)
	require.NoError(t, p.Sharded.Exec(ddl).Error)
	p.listTables(t)
}

func (p *Pair) listTables(t testing.TB) {
	var err error
	p.tables, err = p.Plain.Migrator().GetTables()
	require.NoError(t, err)
}
