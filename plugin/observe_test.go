package idplugin_test

import (
	"context"
	"log"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestObserverAndLogger(t *testing.T) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) {
		var mu sync.Mutex
		events := map[idplugin.EventKind][]idplugin.Event{}
		take := func(kind idplugin.EventKind) []idplugin.Event {
			mu.Lock()
			defer mu.Unlock()
			defer delete(events, kind)
			return events[kind]
		}
		db, err := gorm.Open(testserver.NewDatabase(t, kind).Dialector(), &gorm.Config{Logger: logger.Discard})
		require.NoError(t, err)
		p := idplugin.New(idplugin.WithDatabases(testserver.NewDatabase(t, kind).Dialector()), difftest.Choice(kind), idplugin.LogPhysical(),
			idplugin.Shard(&Event{}, router.ByTail(4)), idplugin.WithObserver(func(_ context.Context, e idplugin.Event) {
				mu.Lock()
				defer mu.Unlock()
				events[e.Kind] = append(events[e.Kind], e)
			}))
		require.NoError(t, db.Use(p))
		defer p.Close()
		require.NoError(t, db.AutoMigrate(&Event{}))

		var lines strings.Builder
		session := func(hide bool) *gorm.DB {
			return db.Session(&gorm.Session{Logger: logger.New(log.New(&lines, "", 0), logger.Config{LogLevel: logger.Info, ParameterizedQueries: hide})})
		}
		require.NoError(t, session(true).Create(&Event{ID: 7, N: 987654321}).Error)
		require.Regexp(t, `/\* database 1, shards \[3\] \*/ INSERT INTO .events_3`, lines.String())
		require.NotContains(t, lines.String(), "987654321")
		require.NoError(t, session(false).Take(&Event{}, 7).Error)
		require.Regexp(t, `shards \[3\] \*/ SELECT .*events_3.* = 7`, lines.String())

		take(idplugin.Routed)
		take(idplugin.Sent)
		require.NoError(t, db.Order("id").Find(&[]Event{}).Error)
		routed, reached := take(idplugin.Routed), map[int][]int{}
		require.Len(t, routed, 1)
		require.Equal(t, "events", routed[0].Table)
		require.Equal(t, 4, routed[0].FanOut)
		for _, e := range take(idplugin.Sent) {
			reached[e.Database] = e.Shards
		}
		require.Equal(t, map[int][]int{0: {0, 2}, 1: {1, 3}}, reached)

		require.Eventually(t, func() bool {
			renewals := take(idplugin.Renewed)
			return len(renewals) > 0 && renewals[0].Lease.Remaining > time.Second && renewals[0].Lease.ClockStep == 0
		}, 10*time.Second, 20*time.Millisecond)
	})
}
