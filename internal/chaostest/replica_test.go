package chaostest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
)

// Owner is not sharded.
type Owner struct {
	ID        int64
	AccountID int64
	Account   Account `gorm:"constraint:-"`
}

// The replica of database 1 is a database of the same name on the other server.
// Nothing replicates to it, so its one account shows where a read went.
func readReplicas(t *testing.T, b *bank) {
	const stale = 7
	exec := func(database testserver.Database, statements ...string) {
		pool := database.Open(t)
		for _, statement := range statements {
			_, err := pool.Exec(statement)
			require.NoError(t, err)
		}
	}
	exec(b.databases[0], "CREATE DATABASE "+b.databases[1].Name)
	replica, proxy := b.servers[0].As("root", "", b.databases[1].Name), b.servers[0].Proxy(t)
	exec(replica, "CREATE TABLE accounts_1 (id bigint, balance bigint)", "INSERT INTO accounts_1 VALUES (1, 7)")
	db, p := b.start(t, idplugin.WithReplicas(1, proxy.To(replica).Dialector()))
	require.NoError(t, db.AutoMigrate(&Owner{}))
	require.NoError(t, db.Create(&Owner{AccountID: 1}).Error)
	balance := func(db *gorm.DB) int64 {
		var account Account
		require.NoError(t, db.Take(&account, 1).Error)
		return account.Balance
	}
	require.EqualValues(t, opening, balance(db), "it has not shown whose copy it is")

	identity := column[string](t, b.direct[1], "SELECT record FROM snowshard_topology WHERE name = 'self'")[0]
	exec(replica, "CREATE TABLE snowshard_claims (id bigint)", "CREATE TABLE snowshard_topology (scope text, name text, record text)",
		"INSERT INTO snowshard_topology VALUES ('database', 'self', '"+identity+"')")
	inUse := func() bool { return balance(db) == stale }
	require.Eventually(t, inUse, 10*time.Second, 10*time.Millisecond)

	require.EqualValues(t, stale, balance(db.Session(&gorm.Session{PrepareStmt: true})))
	var balances []int64
	require.NoError(t, db.Model(&Account{}).Where("id IN (1, 2)").Pluck("balance", &balances).Error)
	require.ElementsMatch(t, []int64{stale, opening}, balances)
	var owner Owner
	require.NoError(t, db.Preload("Account").Take(&owner).Error)
	require.EqualValues(t, stale, owner.Account.Balance)

	require.EqualValues(t, opening, balance(db.Clauses(idplugin.Primary())))
	require.NoError(t, db.Clauses(idplugin.Primary()).WithContext(t.Context()).Preload("Account").Take(&owner).Error)
	require.EqualValues(t, opening, owner.Account.Balance)
	account, err := gorm.G[Account](db, idplugin.Primary()).Where("id = 1").Take(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, opening, account.Balance)
	require.EqualValues(t, opening, balance(db.Clauses(clause.Locking{Strength: "UPDATE"})))
	require.EqualValues(t, opening, balance(db.Where("version() IS NOT NULL")), "an unknown function may write")
	for _, inside := range []func(func(*gorm.DB) error) error{db.Connection, func(f func(*gorm.DB) error) error { return db.Transaction(f) }} {
		require.NoError(t, inside(func(tx *gorm.DB) error {
			require.EqualValues(t, opening, balance(tx))
			return nil
		}))
	}
	require.NoError(t, transfer(db, 1, 1, 2, 5))
	require.True(t, b.audit(t)[1])
	require.NoError(t, db.Take(&Account{}, 3).Error, "the replica lacks this shard")

	proxy.SetDown(true)
	require.EqualValues(t, opening-5, balance(db))
	proxy.SetDown(false)
	require.Eventually(t, inUse, 10*time.Second, 10*time.Millisecond)

	pool, err := db.DB()
	require.NoError(t, err)
	pool.SetMaxOpenConns(3)
	require.True(t, inUse())
	require.Equal(t, 3, p.Replicas(1)[0].Stats().MaxOpenConnections)

	_, _, err = open(b.databases, idplugin.WithReplicas(1, b.servers[0].As("nobody", "s3cret", replica.Name).Dialector()))
	require.ErrorContains(t, err, "replica 0 of database 1")
	require.NotContains(t, err.Error(), "s3cret")

	_, wrong, err := open(b.databases, idplugin.WithReplicas(0, replica.Dialector()))
	require.ErrorContains(t, err, "replica 0")
	require.NoError(t, wrong.Close())
}
