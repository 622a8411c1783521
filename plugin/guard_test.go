package idplugin_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestChangedRuleIsRefused(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		c := newCluster(t, mode)
		payments := func(s router.Strategy, options ...router.Option) idplugin.Option {
			return idplugin.Shard(&Payment{}, s, options...)
		}
		byUser, byTime := router.ByKey("user_id", 4), idplugin.Shard(&Event{}, router.ByTimestamp(2))

		c.start(t, payments(router.ByID(3))) // never migrated, so it binds nobody
		db, _ := c.start(t, payments(byUser), byTime)
		require.NoError(t, db.AutoMigrate(&Payment{}, &Event{}))
		c.start(t, payments(router.ByKey("UserID", 4)))
		c.start(t, idplugin.Shard("payments", byUser))

		for text, rule := range map[string]idplugin.Option{
			`"payments": its strategy is ByKey(8), and ByKey(4) is recorded`: payments(router.ByKey("user_id", 8)),
			"its strategy is ByKeyMod(4)":                                    payments(router.ByKeyMod("user_id", 4)),
			"its key is cents, and user_id is recorded":                      payments(router.ByKey("cents", 4)),
			"KeyInID bits is 7, and 0":                                       payments(byUser, router.KeyInID()),
			"the name of shard 0 is p0":                                      payments(byUser, router.Names(func(s int) string { return fmt.Sprint("p", s) })),
			"the database of shard 1 is 0, and 1":                            payments(byUser, router.Placement(func(int) int { return 0 })),
			"its strategy is Broadcast":                                      idplugin.Broadcast(&Payment{}),
		} {
			c.refuses(t, idplugin.ErrTopology, text, rule)
		}

		layout := idgen.DefaultLayout()
		layout.Epoch++
		other, err := idgen.Local(layout)
		require.NoError(t, err)
		c.refuses(t, idplugin.ErrTopology, "its ID layout", byTime, idplugin.WithGenerator(other))
		_, err = c.use(t, mode.Open(t, c[0]), idplugin.WithLayout(layout))
		require.ErrorIs(t, err, idgen.ErrMismatch)

		// Dropping the table frees its rule, and the old program may not bring it back.
		require.NoError(t, db.Migrator().DropTable(&Payment{}))
		next, _ := c.start(t, payments(router.ByKey("user_id", 8)))
		require.NoError(t, next.AutoMigrate(&Payment{}))
		require.ErrorIs(t, db.AutoMigrate(&Payment{}), idplugin.ErrTopology)
	})
}

func TestWrongDatabasesAreRefused(t *testing.T) {
	eachServer(t, 3, func(t *testing.T, mode Mode) {
		c, stranger := newCluster(t, mode), newCluster(t, mode)
		rule := idplugin.Shard(&Event{}, router.ByID(6))
		db, _ := c.start(t, rule)
		require.NoError(t, db.AutoMigrate(&Event{}))
		stranger.start(t, rule)
		var events []Event
		for range 20 {
			events = append(events, roundTrip(t, db, Event{}))
		}

		empty := func() testserver.Database { return testserver.NewDatabase(t, mode.Kind) }
		for text, databases := range map[string]cluster{
			"position 1 is recorded as database 2":            {c[0], c[2], c[1]},
			"position 0 is recorded as database 1":            {c[1], c[0], c[2]},
			"position 2 is recorded as database 1":            {c[0], c[1], c[1]},
			"spread over 3 databases, and this program has 2": {c[0], c[1]},
			"database 2 is not the one that was recorded":     {c[0], c[1], empty()},
			"database 2 belongs with another database 0":      {c[0], c[1], stranger[2]},
			"database 1 belongs with another database 0":      {empty(), c[1], c[2]},
		} {
			databases.refuses(t, idplugin.ErrTopology, text, rule)
		}
		fresh := empty()
		cluster{fresh, fresh}.refuses(t, idplugin.ErrTopology, "position 1 is recorded as database 0", rule)

		// A further database moves nothing, and takes its share of new tables.
		grown, p := append(c, empty()).start(t, rule, idplugin.Shard(&Company{}, router.ByID(4)))
		require.NoError(t, grown.AutoMigrate(&Event{}, &Company{}))
		for _, event := range events {
			require.NoError(t, grown.First(&event).Error)
		}
		require.Equal(t, []int{0, 3}, []int{p.Rule("events").At(3).Database, p.Rule("companies").At(3).Database})
		c.start(t, rule)
	})
}

func TestTableWithoutARuleIsRefusedWhenUsed(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		c := newCluster(t, mode)
		db, _ := c.start(t, idplugin.Shard(&Event{}, router.ByID(2)), idplugin.Broadcast(&Country{}))
		require.NoError(t, db.AutoMigrate(&Event{}, &Country{}))

		bare, _ := c[:1].start(t)
		require.NoError(t, bare.AutoMigrate(&Company{}))
		roundTrip(t, bare, Company{})
		for _, err := range []error{
			bare.Find(&[]Event{}).Error, bare.Create(&Event{}).Error, bare.AutoMigrate(&Event{}),
			bare.Exec("CREATE TABLE events (id bigint)").Error, bare.Create(&Country{}).Error,
		} {
			require.ErrorIs(t, err, idplugin.ErrTopology)
			require.ErrorContains(t, err, "has no rule")
		}
	})
}

func TestRuleOverUnshardedRowsIsRefused(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		c, rule := newCluster(t, mode), idplugin.Shard(&Event{}, router.ByID(2))
		db, _ := c.start(t)
		require.NoError(t, db.AutoMigrate(&Event{}))
		event := roundTrip(t, db, Event{})
		c.refuses(t, idplugin.ErrUnshardedRows, `table "events"`, rule)

		// The way out that the error gives.
		require.NoError(t, db.Migrator().RenameTable("events", "old_events"))
		sharded, _ := c.start(t, rule)
		require.NoError(t, sharded.Migrator().DropTable("events"))
		require.NoError(t, sharded.Exec("CREATE TABLE events (id bigint PRIMARY KEY, kind varchar(20), n bigint)").Error)
		var rows []Event
		require.NoError(t, sharded.Table("old_events").Find(&rows).Error)
		require.NoError(t, sharded.Create(&rows).Error)
		require.NoError(t, sharded.First(&event).Error)
	})
}

func TestProgramsStartAndMigrateAtOnce(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		c := newCluster(t, mode)
		var programs sync.WaitGroup
		errs := make([]error, 3)
		for i := range errs {
			db := mode.Open(t, c[0])
			programs.Go(func() {
				if _, errs[i] = c.use(t, db, idplugin.Shard(&Order{}, router.ByKey("user_id", 8))); errs[i] == nil {
					errs[i] = errors.Join(db.AutoMigrate(&User{}, &Order{}), db.Create(&Order{UserID: int64(i)}).Error)
				}
			})
		}
		programs.Wait()
		require.NoError(t, errors.Join(errs...))
	})
}

func TestRecordOfALaterVersionIsRefused(t *testing.T) {
	c, rule := newCluster(t, onSQLite), idplugin.Shard(&Event{}, router.ByID(2))
	db, _ := c.start(t, rule)
	require.NoError(t, db.Exec(`UPDATE snowshard_topology SET record = '{"version":2}' WHERE scope = 'table'`).Error)
	c.refuses(t, idplugin.ErrTopology, "version 2", rule)
}
