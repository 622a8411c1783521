package bench

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
)

// twoUpdates is a transaction on the side's first two IDs.
var twoUpdates = operation{"Commit", func(s *side) error {
	s.next++
	return s.db.Transaction(func(tx *gorm.DB) error {
		return errors.Join(
			tx.Model(&Order{ID: s.ids[0]}).Update("amount", s.next).Error,
			tx.Model(&Order{ID: s.ids[1]}).Update("amount", s.next).Error)
	})
}}

// BenchmarkCommit compares a transaction in one database with plain GORM's, and
// one in two databases, each on its own server, with that in one.
func BenchmarkCommit(b *testing.B) {
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB, testserver.Postgres} {
		synced := []string{"--innodb-flush-log-at-trx-commit=1"}
		if kind == testserver.Postgres {
			synced = []string{"-c", "fsync=on"}
		}
		b.Run(string(kind)+"/unsynced", func(b *testing.B) { commits(b, kind) })
		b.Run(string(kind)+"/synced", func(b *testing.B) { commits(b, kind, synced...) })
	}
}

func commits(b *testing.B, kind testserver.Kind, args ...string) {
	first, second := testserver.Start(b, kind, args...), testserver.Start(b, kind, args...)
	plain := open(b, first.NewDatabase(b).Dialector(), gorm.Config{}, nil).db
	routed := open(b, first.NewDatabase(b).Dialector(), gorm.Config{}, []idplugin.Option{
		idplugin.WithDatabases(second.NewDatabase(b).Dialector()), idplugin.Shard(&Order{}, router.ByTail(4)),
	}).db
	for _, db := range []*gorm.DB{plain, routed} {
		require.NoError(b, db.AutoMigrate(&Order{}))
		require.NoError(b, db.Create([]Order{{ID: 1}, {ID: 2}, {ID: 4}}).Error)
	}
	one := &side{db: routed, ids: []int64{2, 4}}
	b.Run("one", func(b *testing.B) {
		compare(b, (&side{db: plain, ids: one.ids}).doing(twoUpdates), one.doing(twoUpdates))
	})
	for name, two := range map[string]*side{"two": {routed, []int64{2, 1}, 1 << 30}, "descending": {routed, []int64{1, 2}, 1 << 40}} {
		b.Run(name, func(b *testing.B) { compare(b, one.doing(twoUpdates), two.doing(twoUpdates)) })
	}
}
