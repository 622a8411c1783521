package chaostest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

// Both databases are on one server, which a second one replicates.
func TestRealReplication(t *testing.T) {
	for _, kind := range serverKinds {
		t.Run(string(kind), func(t *testing.T) {
			primary, replica := testserver.StartReplicated(t, kind)
			b, proxy := newBank(t, []*testserver.Server{primary, primary}), replica.Proxy(t)
			var options []idplugin.Option
			for n, database := range b.databases {
				options = append(options, idplugin.WithReplicas(n, proxy.To(replica.As("root", "", database.Name)).Dialector()))
			}
			proxy.SetDown(true)
			db, p := b.start(t, options...)
			for account := range int64(20) {
				require.NoError(t, transfer(db, b.next(), account+1, account+2, account))
			}
			report := func(db *gorm.DB) (lines []Entry, err error) {
				var moved []Entry
				err = db.Table("entries e").Joins("JOIN accounts a ON a.id = e.transfer").Order("e.id").Select("e.id, a.balance AS amount").Scan(&lines).Error
				err = errors.Join(err, db.Model(&Entry{}).Select("transfer, sum(abs(amount)) AS amount").Group("transfer").Order("transfer").Scan(&moved).Error)
				return append(lines, moved...), err
			}
			want, err := report(db)
			require.NoError(t, err, "a replica that is down at the start is passed over")
			require.Len(t, want, 60)

			// With the primary out of reach, only the replicas can answer.
			proxy.SetDown(false)
			for _, proxy := range b.proxies {
				proxy.SetDown(true)
			}
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				got, err := report(db)
				require.NoError(t, err)
				require.Equal(t, want, got)
			}, time.Minute, 50*time.Millisecond)
			require.ErrorIs(t, db.Clauses(idplugin.Primary()).First(&Account{}, 1).Error, idplugin.ErrUnavailable)
			require.ErrorIs(t, transfer(db, b.next(), 1, 2, 1), idplugin.ErrUnavailable)
			require.Len(t, p.Replicas(1), 1)
			require.Len(t, b.audit(t), 20)
		})
	}
}
