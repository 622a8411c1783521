package chaostest

import (
	"bytes"
	"context"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	idplugin "github.com/snowshard/snowshard/plugin"
)

// stalling is a connection of a process that stalls once it has sent a COMMIT, and is cancelled meanwhile.
type stalling struct {
	net.Conn
	cancel context.CancelFunc
}

func (c stalling) Write(request []byte) (int, error) {
	n, err := c.Conn.Write(request)
	if bytes.Contains(request, []byte("commit\x00")) {
		time.Sleep(100 * time.Millisecond) // pgx reads the answer in the background
		c.cancel()
		time.Sleep(50 * time.Millisecond)
	}
	return n, err
}

// A cancellation that comes after its answer must not fail the next caller of the connection.
func cancelTooLate(t *testing.T, b *bank) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	config, err := pgx.ParseConfig(b.databases[0].DSN)
	require.NoError(t, err)
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return stalling{conn, cancel}, err
	}
	pool := stdlib.OpenDB(*config)
	defer pool.Close()
	pool.SetMaxOpenConns(1)
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool}), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	p := newPlugin(b.databases)
	require.NoError(t, db.Use(p))
	defer p.Close()

	require.NotEqual(t, idplugin.NothingWritten, idplugin.OutcomeOf(transfer(db.WithContext(ctx), 1, 2, 4, 5)))
	require.NoError(t, db.Exec("UPDATE accounts SET balance = balance + ? WHERE id = 2", 0).Error)
}
