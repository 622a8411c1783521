package idplugin

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"slices"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// database is one open database.
type database struct {
	dialector gorm.Dialector
	// pool is nil when GORM's ConnPool has no *sql.DB behind it.
	pool *sql.DB
	// side is a pool for the plugin's own work. It is pool itself where a second
	// connection is impossible, or with SQLite's single writer would not help.
	side *sql.DB
	// spare is nil, or a pool for transactions that might otherwise wait for each other.
	spare    *sql.DB
	replicas []*engine.Replica
	mock     bool
	// schema and modes come from the dialect's Settings.
	schema, modes string
}

func (p *Plugin) firstDatabase(ctx context.Context, db *gorm.DB) (*database, error) {
	d := &database{dialector: db.Dialector}
	if d.pool, _ = db.DB(); d.pool == nil {
		return d, nil
	}
	d.mock = sqlpool.IsMock(d.pool)
	if p.dialect == nil {
		return d, nil
	}
	return d, p.connect(ctx, d)
}

// maxSideConns bounds a side pool. Nothing holds one of its connections while
// waiting for another.
const maxSideConns = 4

// connect opens the side and spare pools, and reads the settings.
func (p *Plugin) connect(ctx context.Context, d *database) error {
	if d.side = d.pool; d.mock {
		return nil
	}
	if !p.dialect.Embedded {
		d.side, d.spare = cmp.Or(p.sibling(d.pool, maxSideConns), d.pool), p.sibling(d.pool, engine.Spares)
	}
	return d.pool.QueryRowContext(ctx, p.dialect.Settings).Scan(&d.schema, &d.modes)
}

func (p *Plugin) abilities(ctx context.Context, d *database) (sqlpool.Abilities, error) {
	if d.mock || p.dialect.Nothing == "" {
		return sqlpool.Abilities{}, nil
	}
	return sqlpool.Probe(ctx, d.pool, p.dialect.Nothing)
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

// openDatabases opens databases 1 and up, and the replicas.
func (p *Plugin) openDatabases(ctx context.Context, first *gorm.DB) error {
	for _, dialector := range p.options.databases {
		d, err := p.openLike(ctx, first, dialector, fmt.Sprint("database ", len(p.databases)))
		if err != nil {
			return err
		}
		p.databases = append(p.databases, d)
	}
	return p.openReplicas(ctx, first)
}

// openLike opens a database, and checks that it reads SQL as database 0 does.
func (p *Plugin) openLike(ctx context.Context, first *gorm.DB, dialector gorm.Dialector, name string) (*database, error) {
	if dialector.Name() != first.Name() {
		return nil, configError("", "%s is %s, and database 0 is %s", name, dialector.Name(), first.Name())
	}
	switch db, d, err := p.openDatabase(ctx, dialector); {
	case err != nil:
		return nil, fmt.Errorf("snowshard: open %s: %w", name, err)
	case d.mock != p.databases[0].mock:
		return nil, configError("", "one of database 0 and %s is a mock, and the other is not", name)
	case !slices.Equal(db.Callback().Create().Clauses, first.Callback().Create().Clauses):
		return nil, configError("", "database 0 and %s are different kinds of server: one has RETURNING", name)
	case !reflect.DeepEqual(p.dialect.WithModes(d.modes), p.dialect.WithModes(p.databases[0].modes)):
		return nil, configError("", "%s has the modes %q, and database 0 has %q", name, d.modes, p.databases[0].modes)
	default:
		return d, nil
	}
}

func (p *Plugin) openDatabase(ctx context.Context, dialector gorm.Dialector) (*gorm.DB, *database, error) {
	borrowed := hasConn(dialector)
	opener := dialector
	if borrowed {
		opener = lender{dialector}
	}
	// A copy of the program's Config would share its plugins and caches.
	db, err := gorm.Open(opener, &gorm.Config{Logger: logger.Discard, DisableAutomaticPing: true})
	if err != nil {
		return nil, nil, err
	}
	pool, ok := db.ConnPool.(*sql.DB)
	if !ok {
		return nil, nil, needsSQLDB(db.ConnPool)
	}
	d := &database{dialector: dialector, pool: pool, mock: sqlpool.IsMock(pool)}
	if !borrowed {
		p.onClose(pool.Close)
		sqlpool.LimitsOf(p.databases[0].pool).Apply(pool, sqlpool.Limits{})
	}
	return db, d, p.connect(ctx, d)
}

func needsSQLDB(pool gorm.ConnPool) error {
	return configError("", "sharding needs a *sql.DB, and the connection is a %T", pool)
}

// hasConn reports whether a dialector was given a pool, which is then not ours
// to close. Every GORM driver calls that field Conn.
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

// lender keeps gorm.Open from closing the caller's pool when it fails.
type lender struct{ gorm.Dialector }

func (l lender) Initialize(db *gorm.DB) error {
	err := l.Dialector.Initialize(db)
	if err != nil {
		db.ConnPool = nil
	}
	return err
}
