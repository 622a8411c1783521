package idplugin_test

import (
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

type (
	Payment struct {
		ID      int64
		UserID  int64
		Cents   int64
		Refunds []Refund `gorm:"constraint:OnDelete:CASCADE"`
	}
	Refund struct{ ID, PaymentID int64 }
)

func TestKeyInID(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		db, _ := mode.Use(t,
			idplugin.Shard(&Payment{}, router.ByKey("user_id", 8), router.KeyInID()),
			idplugin.Shard(&Refund{}, router.ByKeyMod("payment_id", 8)))
		require.NoError(t, db.AutoMigrate(&Payment{}, &Refund{}))

		var last Payment
		for user := range int64(20) {
			// Both are written in one transaction, so they must share a database.
			payment := Payment{UserID: user, Refunds: []Refund{{}}}
			require.NoError(t, db.Create(&payment).Error)
			require.Greater(t, payment.ID, last.ID)
			require.NoError(t, db.Create(&[]Payment{{UserID: user}, {UserID: user}}).Error)
			require.NoError(t, db.Table("payments").Create(map[string]any{"user_id": user}).Error)
			require.NoError(t, db.Exec("INSERT INTO payments (user_id) VALUES (?)", user).Error)

			// A grouped query runs only when it reaches one shard.
			var byID, byKey int64
			require.NoError(t, db.Raw("SELECT count(*) FROM payments WHERE id IN (?, ?) GROUP BY user_id", payment.ID, payment.ID).Scan(&byID).Error)
			require.NoError(t, db.Raw("SELECT count(*) FROM payments WHERE user_id = ? GROUP BY user_id", user).Scan(&byKey).Error)
			require.Equal(t, []int64{1, 5}, []int64{byID, byKey})
			last = payment
		}

		last.Cents = 5
		require.NoError(t, db.Save(&last).Error)
		require.ErrorIs(t, db.Model(new(last)).Omit(clause.Associations).Update("user_id", 1).Error, idplugin.ErrKeyChange)
		require.ErrorIs(t, db.Create(&Payment{ID: last.ID + 8, UserID: last.UserID}).Error, idplugin.ErrShardKey, "the right shard, but not the right tail")
		require.ErrorIs(t, db.Create(&Payment{ID: last.ID, UserID: last.UserID}).Error, gorm.ErrDuplicatedKey)
		require.NoError(t, db.Delete(&Payment{}, last.ID).Error)
		require.EqualValues(t, 19, db.Find(&[]Refund{}).RowsAffected, "the foreign key holds in each shard")
	})
}

// parity is a strategy of a program's own.
type parity struct{}

func (parity) String() string { return "parity" }
func (parity) Column() string { return "user_id" }
func (parity) Shards() int    { return 2 }
func (parity) Shard(k router.Key) (int, error) {
	if n, ok := k.Int64(); ok && n >= 0 {
		return int(n % 2), nil
	}
	return 0, errUndo
}

func TestOwnStrategyNamesAndPlacement(t *testing.T) {
	eachServer(t, 2, func(t *testing.T, mode Mode) {
		p := difftest.NewPair(t, mode, []any{&Order{}}, idplugin.Shard(&Order{}, parity{},
			router.Names(func(shard int) string { return []string{"even-orders", "odd-orders"}[shard] }),
			router.Placement(func(int) int { return 1 })))
		p.Same(t, func(db *gorm.DB) Result {
			orders := []Order{{UserID: 1}, {UserID: 2}, {UserID: 3}}
			return of(db.Create(&orders), orders)
		})
		p.Same(t, func(db *gorm.DB) Result { return difftest.Find[Order](db.Where("user_id IN (1, 2, -1)")) })
		p.Refuses(t, errUndo, func(db *gorm.DB) Result { return of(db.Create(&Order{UserID: -1}), nil) })
		var odd int
		require.NoError(t, p.Plugin.Pools()[1].QueryRow("SELECT count(*) FROM "+p.Plain.Statement.Quote("odd-orders")).Scan(&odd))
		require.Equal(t, 2, odd)
	})
}

type Legacy struct {
	ID   int64
	Code string `gorm:"size:20;index"`
}

// The tables are made and filled as go-gorm/sharding would.
func TestTablesOfGormSharding(t *testing.T) {
	eachServer(t, 1, func(t *testing.T, mode Mode) {
		database := testserver.NewDatabase(t, mode.Kind)
		old := mode.Open(t, database)
		for shard := range 10 {
			require.NoError(t, old.Table(fmt.Sprintf("legacies_%02d", shard)).AutoMigrate(&Legacy{}))
		}
		shards := map[string]uint32{"7": 7, "1234": 4, "0042": 2}
		for _, code := range []string{"Alice", "bob", "carol", "dave"} {
			shards[code] = crc32.ChecksumIEEE([]byte(code)) % 10
		}
		ids := map[string]int64{}
		for code, shard := range shards {
			ids[code] = int64(len(ids) + 1)
			require.NoError(t, old.Table(fmt.Sprintf("legacies_%02d", shard)).Create(&Legacy{ID: ids[code], Code: code}).Error)
		}

		wrong := idplugin.New(idplugin.Shard(&Legacy{}, router.ByKey("code", 10), router.PaddedNames()))
		require.ErrorIs(t, mode.Open(t, database).Use(wrong), idplugin.ErrTopology)

		for _, options := range [][]router.Option{{router.PaddedNames()}, {router.PaddedNames(), router.ExactKeys()}} {
			db := mode.Open(t, database)
			require.NoError(t, db.Use(idplugin.New(idplugin.Shard(&Legacy{}, router.ByKeyMod("code", 10), options...))))
			require.NoError(t, db.AutoMigrate(&Legacy{}))
			for code, id := range ids {
				var byCode, byID Legacy
				require.NoError(t, db.Take(&byCode, "code = ?", code).Error)
				require.NoError(t, db.First(&byID, id).Error)
				require.Equal(t, []Legacy{{id, code}, {id, code}}, []Legacy{byCode, byID})
			}
			found := db.Find(&[]Legacy{}, "code = ?", "ALICE").RowsAffected
			require.Equal(t, mode.IsMySQL() && len(options) == 1, found == 1, "without the promise, the collation decides")
			require.True(t, db.Migrator().HasIndex(&Legacy{}, "idx_legacies_code"))
		}
		require.False(t, old.Migrator().HasIndex("legacies_03", "idx_legacies_code") || old.Migrator().HasIndex("legacies_03", "idx_legacies_code_03"),
			"no index is made twice")
	})
}

type Country struct {
	ID      int32
	Name    string `gorm:"size:20;uniqueIndex"`
	Area    float32
	Flag    []byte
	Updated *time.Time
}

func TestBroadcast(t *testing.T) {
	eachServer(t, 3, func(t *testing.T, mode Mode) {
		db, p := mode.Use(t, idplugin.Broadcast(&Country{}), idplugin.Shard(&Event{}, router.ByTail(3)))
		require.NoError(t, db.AutoMigrate(&Country{}, &Event{}))
		requireCopies := func(n int) {
			t.Helper()
			var want []Country
			require.NoError(t, db.Session(&gorm.Session{QueryFields: true}).Order("id").Find(&want).Error)
			require.Len(t, want, n)
			for _, pool := range p.Pools() {
				direct, err := gorm.Open(over(mode.Kind, pool), &gorm.Config{QueryFields: true})
				require.NoError(t, err)
				var got []Country
				require.NoError(t, direct.Order("id").Find(&got).Error)
				require.Equal(t, want, got)
			}
		}

		countries := []Country{{Name: "a", Area: 1.0 / 3, Flag: []byte{0, 255}}, {Name: "b"}}
		require.NoError(t, db.Create(&countries).Error)
		require.EqualValues(t, 2, countries[1].ID)
		alone := Country{Name: "c"}
		require.NoError(t, db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&alone).Error)
		require.EqualValues(t, 3, alone.ID)
		require.EqualValues(t, 3, db.Exec("UPDATE countries SET updated = CURRENT_TIMESTAMP").RowsAffected)
		requireCopies(3)

		require.ErrorIs(t, db.Create(&Country{Name: "a"}).Error, gorm.ErrDuplicatedKey)
		require.ErrorIs(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Delete(&alone).Error)
			return errors.Join(tx.Create(&Event{ID: 1}).Error, errUndo)
		}), errUndo)
		requireCopies(3)
		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			return errors.Join(tx.Create(&Event{ID: 1}).Error, tx.Model(&alone).Update("area", 2).Error)
		}))
		requireCopies(3)

		var writers sync.WaitGroup
		errs := make([]error, 6)
		for i := range errs {
			writers.Go(func() { errs[i] = db.Create(&Country{Name: fmt.Sprint("n", i)}).Error })
		}
		writers.Wait()
		require.NoError(t, errors.Join(errs...))
		requireCopies(9)

		_, err := p.Pools()[2].Exec("DELETE FROM countries WHERE id = 1")
		require.NoError(t, err)
		require.NoError(t, db.Exec("ALTER TABLE countries ADD code int").Error)
		require.NoError(t, db.AutoMigrate(&Country{}))
		requireCopies(9)
	})
}

func TestCopyThatFailsToCommit(t *testing.T) {
	for mode, want := range map[idplugin.CommitMode]idplugin.Outcome{idplugin.Atomic: idplugin.NothingWritten, idplugin.OneDatabase: idplugin.Committed} {
		db, p := Mode{Kind: testserver.Postgres, Databases: 2}.Use(t, idplugin.Broadcast(&Country{}), idplugin.WithCommitMode(mode))
		require.NoError(t, db.AutoMigrate(&Country{}))
		_, err := p.Pools()[1].Exec("ALTER TABLE countries ADD UNIQUE (area) DEFERRABLE INITIALLY DEFERRED")
		require.NoError(t, err)
		err = db.Create(&[]Country{{Name: "a"}, {Name: "b"}}).Error
		require.Equal(t, want, idplugin.OutcomeOf(err))
		if stored := db.Find(&[]Country{}).RowsAffected; mode == idplugin.Atomic {
			require.ErrorIs(t, err, gorm.ErrDuplicatedKey)
			require.Zero(t, stored)
		} else {
			require.ErrorIs(t, err, idplugin.ErrStaleCopy)
			require.ErrorContains(t, err, "database 1 failed")
			require.EqualValues(t, 2, stored)
		}
	}
}

func TestCallersRaceForOneID(t *testing.T) {
	difftest.EachMode(t, func(t *testing.T, mode Mode) {
		db, _ := mode.Use(t, idplugin.Shard(&Payment{}, router.ByKeyMod("user_id", 4)))
		require.NoError(t, db.AutoMigrate(&Payment{}))
		const rounds = 25
		for id := int64(1); id <= rounds; id++ {
			var racers sync.WaitGroup
			errs := make([]error, 4)
			for user := range errs {
				racers.Go(func() { errs[user] = db.Create(&Payment{ID: id, UserID: int64(user)}).Error })
			}
			racers.Wait()
			require.Len(t, slices.DeleteFunc(errs, func(err error) bool { return err != nil }), 1, "winners for ID %d", id)
		}
		require.EqualValues(t, rounds, db.Find(&[]Payment{}).RowsAffected)

		require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
			require.NoError(t, tx.Create(&Payment{ID: 100, UserID: 0}).Error)
			require.NoError(t, tx.Delete(&Payment{}, 100).Error)
			return tx.Create(&Payment{ID: 100, UserID: 2}).Error
		}), "a row moves by being deleted and created")

		if mode.Kind != testserver.SQLite {
			tx := db.Begin(&sql.TxOptions{Isolation: sql.LevelRepeatableRead})
			defer tx.Rollback()
			require.NoError(t, tx.Find(&[]Payment{}).Error)
			require.NoError(t, db.Create(&Payment{ID: 200, UserID: 0}).Error)
			require.ErrorIs(t, tx.Create(&Payment{ID: 200, UserID: 2}).Error, idplugin.ErrDuplicateID, "the snapshot does not show the other row")
			require.NoError(t, tx.Delete(&Payment{}, 100).Error)
			require.NoError(t, tx.Create(&Payment{ID: 100, UserID: 0}).Error)
			require.ErrorIs(t, tx.Create(&Payment{ID: 200, UserID: 2}).Error, idplugin.ErrDuplicateID, "nor after a delete")
		}
		if mode.Kind == testserver.Postgres {
			tx := db.Begin(&sql.TxOptions{Isolation: sql.LevelRepeatableRead})
			defer tx.Rollback()
			require.NoError(t, tx.Find(&[]Payment{}).Error)
			require.NoError(t, tx.Exec("DELETE FROM payments WHERE id IN (1, 2)").Error)
			require.NoError(t, db.Create(&Payment{ID: 300, UserID: 0}).Error)
			third := db.Begin()
			defer third.Rollback()
			require.NoError(t, third.Clauses(clause.Locking{Strength: "UPDATE"}).Take(&Payment{}, 300).Error)
			require.ErrorIs(t, tx.Create(&Payment{ID: 300, UserID: 2}).Error, idplugin.ErrDuplicateID, "a third's lock is no delete")
			for user := range int64(4) { // one of them is the shard that it was in
				require.NoError(t, tx.Transaction(func(tx *gorm.DB) error {
					return errors.Join(tx.Create(&Payment{ID: 1, UserID: user}).Error, tx.Delete(&Payment{}, 1).Error)
				}))
			}
		}
	})
}
