package idplugin_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

func TestWrites(t *testing.T) {
	eachShop(t, func(t *testing.T, s *shop) {
		t.Run("batches", s.batches)
		t.Run("failed inserts", s.failedInserts)
		t.Run("changes", s.changes)
		t.Run("keys", s.keyChanges)
		t.Run("upserts", s.upserts)
		t.Run("returning", s.returning)
		t.Run("raw inserts", s.rawInserts) // last: the two sides' IDs then differ
	})
}

// inOneDatabase returns orders that alternate between two shards of database 0.
func (s *shop) inOneDatabase(t *testing.T, amounts ...int64) []Order {
	orders := make([]Order, len(amounts))
	for i, amount := range amounts {
		orders[i] = Order{UserID: s.userIn(t, 2-i%2*2, 100), Amount: amount}
	}
	return orders
}

func (s *shop) batches(t *testing.T) {
	s.Same(t, func(db *gorm.DB) Result {
		orders := s.inOneDatabase(t, 1, 2, 3, 4, 5)
		return of(db.Create(&orders), orders)
	})
	s.Same(t, func(db *gorm.DB) Result {
		orders := s.inOneDatabase(t, 1, 2, 3, 4, 5)
		return of(db.CreateInBatches(&orders, 2), orders)
	})
	s.Same(t, func(db *gorm.DB) Result {
		maps := []map[string]any{{"user_id": s.userIn(t, 2, 1), "amount": 1}, {"UserID": s.userIn(t, 0, 1), "amount": 2}}
		return of(db.Model(&Order{}).Create(&maps), maps)
	})
	s.Same(t, func(db *gorm.DB) Result {
		events := make([]Event, 40)
		for i := range events {
			events[i].N = int64(i)
		}
		return of(db.Create(&events), events)
	})
	s.Same(t, func(db *gorm.DB) Result {
		event := Event{Kind: "generic"}
		return Result{Err: gorm.G[Event](db).Create(t.Context(), &event), Value: &event}
	})
	s.Same(t, func(db *gorm.DB) Result {
		var order Order
		return of(db.Where(Order{UserID: -5}).Attrs(Order{Amount: 9}).FirstOrCreate(&order), &order)
	})

	user := s.userIn(t, 2, 500)
	s.Same(t, func(db *gorm.DB) Result {
		u := User{ID: user, Orders: []Order{{Amount: 1}, {Amount: 2}}}
		return of(db.Create(&u), &u)
	})
	s.Same(t, func(db *gorm.DB) Result {
		var u User
		tx := db.Preload("Orders").First(&u, user)
		require.Len(t, u.Orders, 2)
		return of(db.Save(&u), tx.RowsAffected)
	})
}

func (s *shop) failedInserts(t *testing.T) {
	// The bad row's shard is written last, and then first.
	for _, amounts := range [][]int64{{-1, 2, 3, 4}, {1, 2, 3, -4}} {
		_ = s.Fails(t, func(db *gorm.DB) Result {
			orders := s.inOneDatabase(t, amounts...)
			tx := db.Create(&orders)
			require.Zero(t, orders[1].ID, "a row that was not stored has no ID")
			return of(tx, nil)
		})
	}
	require.ErrorIs(t, s.Fails(t, func(db *gorm.DB) Result { return of(db.Create(new(s.events[0])), nil) }), gorm.ErrDuplicatedKey)
	for shard := range 4 {
		err := s.Fails(t, func(db *gorm.DB) Result {
			return of(db.Create(&Order{ID: s.orders[0].ID, UserID: s.userIn(t, shard, 1)}), nil)
		})
		require.ErrorIs(t, err, gorm.ErrDuplicatedKey)
	}
	_ = s.Fails(t, func(db *gorm.DB) Result {
		orders := s.inOneDatabase(t, 1, 2)
		orders[0].ID, orders[1].ID = 77, 77
		return of(db.Create(&orders), nil)
	})
	s.Refuses(t, idplugin.ErrShardKey, func(db *gorm.DB) Result { return of(db.Omit("UserID").Create(&Order{}), nil) })

	if !s.SkipTransaction {
		before := s.Same(t, func(db *gorm.DB) Result { return difftest.Find[Order](db) })
		require.ErrorIs(t, s.Fails(t, func(db *gorm.DB) Result { return of(db.Create(&Order{UserID: 1, Status: "hook fails"}), nil) }), errHook)
		_ = s.Fails(t, func(db *gorm.DB) Result {
			return of(db.Create(&User{ID: s.userIn(t, 0, 900), Orders: []Order{{Amount: 1}, {Amount: -1}}}), nil)
		})
		require.Equal(t, before, s.Same(t, func(db *gorm.DB) Result { return difftest.Find[Order](db) }))
	}
}

func (s *shop) changes(t *testing.T) {
	for i := range 6 {
		s.Same(t, func(db *gorm.DB) Result { return of(db.Model(new(s.orders[i])).Update("amount", 50), nil) })
		s.Same(t, func(db *gorm.DB) Result {
			return of(db.Model(new(s.events[i])).Update("n", gorm.Expr("n + ?", 1)), nil)
		})
	}
	s.Same(t, func(db *gorm.DB) Result { return of(db.Model(new(s.orders[5])).Update("amount", 50), nil) })
	s.Same(t, func(db *gorm.DB) Result { return of(db.Delete(&Order{}, s.orders[20].ID), nil) })
	s.Same(t, func(db *gorm.DB) Result { return of(db.Unscoped().Delete(new(s.orders[21])), nil) })
	s.Same(t, func(db *gorm.DB) Result { return of(db.Delete(new(s.events[21])), nil) })
	s.Same(t, func(db *gorm.DB) Result {
		n, err := gorm.G[Order](db).Where("user_id = ?", 3).Update(t.Context(), "status", "void")
		return Result{Value: n, Err: err}
	})
	s.Same(t, func(db *gorm.DB) Result {
		return of(db.Exec("UPDATE orders SET amount = orders.amount + 1 WHERE user_id = ? OR user_id = ?", s.userIn(t, 1, 1), s.userIn(t, 3, 1)), nil)
	})
	// Every shard is asked, and one database has the row.
	s.Same(t, func(db *gorm.DB) Result { return of(db.Where("amount = 17").Delete(&Order{}), nil) })

	s.Same(t, func(db *gorm.DB) Result {
		return of(db.Model(&Order{}).Where("NOT (user_id = ?)", 1).Update("amount", gorm.Expr("amount + 100")), nil)
	})
	s.Same(t, func(db *gorm.DB) Result { return of(db.Exec("DELETE FROM events WHERE kind = 'kind2'"), nil) })
	s.Same(t, func(db *gorm.DB) Result { return of(db.Delete(new(append([]Event{}, s.events[12:20]...))), nil) })
	_ = s.Fails(t, func(db *gorm.DB) Result { return of(db.Exec("UPDATE events SET n = 37 - n"), nil) })
	require.ErrorIs(t, s.Fails(t, func(db *gorm.DB) Result { return of(db.Delete(&Event{}), nil) }), gorm.ErrMissingWhereClause)
}

func (s *shop) keyChanges(t *testing.T) {
	order := s.orders[7]
	order.Amount = 1234
	home, err := s.Plugin.Rule("orders").Shard(order.UserID)
	require.NoError(t, err)
	s.Same(t, func(db *gorm.DB) Result { return of(db.Save(new(order)), nil) })
	s.Same(t, func(db *gorm.DB) Result { return of(db.Save(new(order)), nil) }) // on MySQL, an upsert follows
	s.Same(t, func(db *gorm.DB) Result { return of(db.Model(new(order)).Updates(order), nil) })
	s.Same(t, func(db *gorm.DB) Result { return of(db.Save(&Order{ID: 55, UserID: 2}), nil) })
	s.Same(t, func(db *gorm.DB) Result {
		return of(db.Model(new(order)).Update("user_id", s.userIn(t, home, 1000)), nil)
	})

	for step := 1; step < 4; step++ {
		moved := order
		moved.UserID = s.userIn(t, (home+step)%4, 1)
		s.Refuses(t, idplugin.ErrKeyChange, func(db *gorm.DB) Result { return of(db.Save(new(moved)), nil) })
		require.ErrorIs(t, s.Sharded.Save(&[]Order{moved}).Error, idplugin.ErrDuplicateID)
	}
	for _, statement := range []string{
		"UPDATE orders SET user_id = user_id + 1", "UPDATE orders SET user_id = 1", "UPDATE orders SET user_id = NULL",
		"UPDATE orders SET id = 1 WHERE user_id = 1", "UPDATE events SET id = id + 1",
	} {
		s.Refuses(t, idplugin.ErrKeyChange, func(db *gorm.DB) Result { return of(db.Exec(statement), nil) })
	}
}

func (s *shop) upserts(t *testing.T) {
	onRef := []clause.Column{{Name: "user_id"}, {Name: "ref"}}
	update := clause.OnConflict{Columns: onRef, DoUpdates: clause.AssignmentColumns([]string{"amount"})}
	batch := func(refs ...int64) []Order {
		orders := s.inOneDatabase(t, refs...)
		for i := range orders {
			orders[i].Ref, orders[i].Amount = &refs[i], int64(len(refs))
		}
		return orders
	}
	first := s.Same(t, func(db *gorm.DB) Result {
		orders := batch(1, 2)
		return of(db.Clauses(update).Create(&orders), orders)
	}).Value.([]Order)
	second := s.Same(t, func(db *gorm.DB) Result {
		orders := batch(3, 2, 1, 4)
		return of(db.Clauses(update).Create(&orders), orders)
	}).Value.([]Order)
	require.Equal(t, []int64{first[1].ID, first[0].ID}, []int64{second[1].ID, second[2].ID})
	s.Same(t, func(db *gorm.DB) Result {
		orders := batch(1, 6, 7, 2, 9)
		return of(db.Clauses(clause.OnConflict{DoNothing: true}).Create(&orders), orders)
	})

	s.Same(t, func(db *gorm.DB) Result {
		return of(db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&Event{ID: s.events[3].ID, Kind: "again"}), nil)
	})
	for range 2 {
		s.Same(t, func(db *gorm.DB) Result {
			account := Account{Email: "a@x.io"}
			visit := clause.Assignments(map[string]any{"visits": gorm.Expr("accounts.visits + 1")})
			return of(db.Clauses(clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoUpdates: visit}).Create(&account), &account)
		})
	}
}

func (s *shop) returning(t *testing.T) {
	if s.Kind == testserver.MySQL {
		return
	}
	s.Same(t, func(db *gorm.DB) Result {
		orders := s.inOneDatabase(t, 5, 6, 7, 8)
		return of(db.Clauses(clause.Returning{}).Create(&orders), &orders)
	})
	s.Same(t, func(db *gorm.DB) Result {
		var gone []Order
		tx := db.Unscoped().Clauses(clause.Returning{}).Where("user_id IN ?", []int64{s.userIn(t, 0, 100), s.userIn(t, 2, 100)}).Delete(&gone)
		require.NotEmpty(t, gone)
		return of(tx, difftest.Unordered(gone))
	})
}

func (s *shop) rawInserts(t *testing.T) {
	db := s.Sharded
	s.Same(t, func(db *gorm.DB) Result {
		return of(db.Exec("INSERT INTO orders (id, user_id, amount) VALUES (901, ?, 1), (?, '9', 2)", 9, 902), nil)
	})
	require.NoError(t, db.Exec("INSERT INTO events (kind, n) VALUES (?, 1)", "raw").Error)
	require.NoError(t, db.Exec("INSERT INTO events (id, kind, n) VALUES (NULL, 'raw', ?)", 2).Error)
	row := map[string]any{"kind": "raw", "n": 3}
	require.NoError(t, db.Table("events").Create(row).Error)
	result := gorm.WithResult()
	require.NoError(t, gorm.G[Event](db, result).Exec(t.Context(), "INSERT INTO events (kind, n) VALUES ('raw', 4)"))
	last, err := result.Result.LastInsertId()
	require.NoError(t, err)

	var events []Event
	require.NoError(t, db.Where("kind = 'raw'").Find(&events).Error)
	require.Len(t, events, 4)
	for _, event := range events {
		var again Event
		require.NoError(t, db.First(&again, event.ID).Error, "the row is in its ID's shard")
		require.Equal(t, event.N == 3, int64(event.ID) == row["id"])
		require.Equal(t, event.N == 4, int64(event.ID) == last)
	}
}
