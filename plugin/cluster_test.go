package idplugin_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

// cluster is a list of databases that several programs open.
type cluster []testserver.Database

func newCluster(t *testing.T, mode Mode) cluster {
	c := make(cluster, mode.Databases)
	for i := range c {
		c[i] = testserver.NewDatabase(t, mode.Kind)
	}
	return c
}

// use starts a program on db, which is a handle on the first database.
func (c cluster) use(t *testing.T, db *gorm.DB, options ...idplugin.Option) (*idplugin.Plugin, error) {
	for _, database := range c[1:] {
		options = append(options, idplugin.WithDatabases(database.Dialector()))
	}
	p := idplugin.New(append(options, difftest.Choice(c[0].Kind))...)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p, db.Use(p)
}

func (c cluster) start(t *testing.T, options ...idplugin.Option) (*gorm.DB, *idplugin.Plugin) {
	t.Helper()
	db := Mode{}.Open(t, c[0])
	p, err := c.use(t, db, options...)
	require.NoError(t, err)
	return db, p
}

// refuses requires a program not to start, for a reason that has this text.
func (c cluster) refuses(t *testing.T, kind error, text string, options ...idplugin.Option) {
	t.Helper()
	_, err := c.use(t, Mode{}.Open(t, c[0]), options...)
	require.ErrorIs(t, err, kind)
	require.ErrorContains(t, err, text)
	refusal, _ := errors.AsType[*idplugin.Error](err)
	require.NotEmpty(t, refusal.Remedy)
}
