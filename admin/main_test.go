package admin_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/admin"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

type Order struct {
	ID     int64
	UserID int64  `gorm:"index;uniqueIndex:by_number"`
	Number string `gorm:"size:20;uniqueIndex:by_number"`
	Amount int64  `gorm:"check:amount >= 0"`
}

// site is two databases, of which programs first use one.
type site struct {
	*testing.T
	databases []testserver.Database
	*admin.Cluster
	// plain has no plugin.
	plain []*gorm.DB
}

func eachSite(t *testing.T, test func(s *site)) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) { test(newSite(t, kind)) })
}

// newSite adds the parameters to each DSN.
func newSite(t *testing.T, kind testserver.Kind, parameters ...string) *site {
	s := &site{T: t, databases: []testserver.Database{testserver.NewDatabase(t, kind), testserver.NewDatabase(t, kind)}}
	for i := range s.databases {
		s.databases[i].DSN += strings.Join(parameters, "")
	}
	s.plain = []*gorm.DB{s.open(0), s.open(1)}
	var err error
	s.Cluster, err = admin.Open(t.Context(), s.databases[0].Dialector(), s.databases[1].Dialector())
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *site) open(database int) *gorm.DB {
	db, err := gorm.Open(s.databases[database].Dialector(), &gorm.Config{Logger: logger.Discard})
	require.NoError(s, err)
	pool, err := db.DB()
	require.NoError(s, err)
	s.Cleanup(func() { _ = pool.Close() })
	return db
}

func (s *site) tryStart(options ...idplugin.Option) (*gorm.DB, error) {
	db := s.open(0)
	p := idplugin.New(append(options, idplugin.WithDatabases(s.databases[1].Dialector()), difftest.Choice(s.databases[0].Kind))...)
	s.Cleanup(func() { _ = p.Close() })
	return db, db.Use(p)
}

// start runs a program on both databases.
func (s *site) start(options ...idplugin.Option) *gorm.DB {
	db, err := s.tryStart(options...)
	require.NoError(s, err)
	return db
}

func (s *site) exec(database int, statements ...string) {
	for _, statement := range statements {
		require.NoError(s, s.plain[database].Exec(statement).Error)
	}
}

func orders(db *gorm.DB, t *site) (all []Order) {
	require.NoError(t, db.Order("id").Find(&all).Error)
	return all
}
