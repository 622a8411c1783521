package schema

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"strings"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen/sqlstore"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/topology"
	"github.com/snowshard/snowshard/router"
)

// SetupSQL returns the statements that create Snowshard's own tables in one
// database, for an account that may not. dialectName is GORM's: mysql, postgres
// or sqlite. The statements can be run again.
func SetupSQL(dialectName string, database int) ([]string, error) {
	d, ok := dialect.Named(dialectName)
	if !ok {
		return nil, fault.New(fault.ErrConfig, "", "", "%q is not mysql, postgres or sqlite", dialectName)
	}
	statements := topology.SetupSQL(d)
	if database > 0 {
		return statements, nil
	}
	leases, err := sqlstore.SetupSQL(dialectName)
	for line := range strings.Lines(leases) {
		statements = append(statements, strings.TrimRight(line, ";\n"))
	}
	return statements, err
}

// DDL returns, for each database, the statements that create Snowshard's own
// tables and every physical table of the models and of those they depend on.
// It runs none of them.
func DDL(db *gorm.DB, models ...any) ([][]string, error) {
	m, err := migratorOf(db)
	if err != nil {
		return nil, err
	}
	scripts := make([][]string, m.dialector.Engine.Databases())
	for database := range scripts {
		if scripts[database], err = SetupSQL(db.Name(), database); err != nil {
			return nil, err
		}
	}
	targets, _, err := m.ordered(models, true)
	if err == nil {
		err = m.checkAll(targets)
	}
	for i := 0; err == nil && i < len(targets); i++ {
		create := m.opening(targets[i], (*physical).create)
		err = m.each(targets[i], false, func(at router.Location, pool gorm.ConnPool) error {
			return create(at, scribe{pool, db.Dialector, &scripts[at.Database]})
		})
	}
	if err != nil {
		return nil, err
	}
	return scripts, nil
}

// scribe writes statements down instead of running them.
type scribe struct {
	gorm.ConnPool
	dialector gorm.Dialector
	script    *[]string
}

func (s scribe) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	if len(args) > 0 {
		query = s.dialector.Explain(query, args...)
	}
	*s.script = append(*s.script, query)
	return driver.RowsAffected(0), nil
}
