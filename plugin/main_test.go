package idplugin_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

func TestMain(m *testing.M) {
	if dsn := os.Getenv(writerEnv); dsn != "" {
		os.Exit(runWriter(dsn))
	}
	os.Exit(testserver.Main(m))
}

type (
	Result = difftest.Result
	Mode   = difftest.Mode
)

var of = difftest.Of

// User is not sharded.
type User struct {
	ID     int64
	Name   string
	Orders []Order
}

// Order is sharded by user.
type Order struct {
	ID        int64
	UserID    int64  `gorm:"index;uniqueIndex:one_per_user"`
	Ref       *int64 `gorm:"uniqueIndex:one_per_user"`
	Status    string `gorm:"size:20"`
	Amount    int64  `gorm:"check:amount >= 0"`
	Seq       int64  `gorm:"default:(1+1)"`
	CreatedAt time.Time
	DeletedAt gorm.DeletedAt
}

var errHook = errors.New("the hook failed")

func (o *Order) AfterCreate(*gorm.DB) error {
	if o.Status == "hook fails" {
		return errHook
	}
	return nil
}

// Event is sharded by ID.
type Event struct {
	ID   idgen.ID
	Kind string `gorm:"size:20"`
	N    int64  `gorm:"check:n >= 0"`
}

// Account is sharded by a string.
type Account struct {
	ID     uint64
	Email  string `gorm:"size:60;uniqueIndex"`
	Visits int64
}

// shop is a pair with rows in every shard.
type shop struct {
	*difftest.Pair
	orders []Order
	events []Event
}

func newShop(t *testing.T, mode Mode) *shop {
	s := &shop{Pair: difftest.NewPair(t, mode, []any{&User{}, &Order{}, &Event{}, &Account{}},
		idplugin.Shard(&Order{}, router.ByKey("user_id", 4)),
		idplugin.Shard("events", router.ByID(5)),
		idplugin.Shard(&Account{}, router.ByKey("email", 3)),
	)}
	s.Same(t, func(db *gorm.DB) Result {
		s.orders, s.events = make([]Order, 24), make([]Event, 24)
		var err error
		for i := range s.orders {
			s.orders[i] = Order{UserID: int64(i%12 + 1), Status: []string{"new", "paid", "sent"}[i%5%3], Amount: int64(i)}
			s.events[i] = Event{Kind: fmt.Sprint("kind", i%3), N: int64(i)}
			err = errors.Join(err, db.Create(&s.orders[i]).Error, db.Create(&s.events[i]).Error)
		}
		return Result{Value: s.orders, Err: err}
	})
	return s
}

func eachShop(t *testing.T, test func(t *testing.T, s *shop)) {
	difftest.EachMode(t, func(t *testing.T, mode Mode) { test(t, newShop(t, mode)) })
}

// userIn returns the first user from the given one whose orders are in this shard.
func (s *shop) userIn(t *testing.T, shard int, from int64) int64 {
	for user := from; ; user++ {
		got, err := s.Plugin.Rule("orders").Shard(user)
		require.NoError(t, err)
		if got == shard {
			return user
		}
	}
}

// eachServer runs a test once per server, on GORM's default settings.
func eachServer(t *testing.T, databases int, test func(t *testing.T, mode Mode)) {
	testserver.EachSQL(t, func(t *testing.T, kind testserver.Kind) { test(t, Mode{Kind: kind, Databases: databases}) })
}
