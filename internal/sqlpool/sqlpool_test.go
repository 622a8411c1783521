package sqlpool

import (
	"errors"
	"testing"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/testserver"
)

func TestSiblingDoesNotWaitForThePool(t *testing.T) {
	db := testserver.NewDatabase(t, testserver.SQLite).Open(t)
	db.SetMaxOpenConns(1)
	conn, err := db.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.ExecContext(t.Context(), "CREATE TABLE shared (n int)")
	require.NoError(t, err)

	sibling, ok := Sibling(db)
	require.True(t, ok)
	_, err = sibling.Exec("DROP TABLE shared")
	require.NoError(t, err)
	require.NoError(t, sibling.Close())
	require.Error(t, Closed(sibling))
	require.NoError(t, Closed(db))
}

func TestLimits(t *testing.T) {
	database := testserver.NewDatabase(t, testserver.SQLite)
	from, to := database.Open(t), database.Open(t)
	from.SetMaxOpenConns(9)
	from.SetMaxIdleConns(4)
	from.SetConnMaxLifetime(time.Hour)
	from.SetConnMaxIdleTime(time.Minute)
	LimitsOf(from).Apply(to, Limits{})
	require.Equal(t, Limits{9, 4, time.Hour, time.Minute}, LimitsOf(to))
	require.Same(t, mutex(to), mutex(to), "the lock is the pool's own")
}

func TestFailedRow(t *testing.T) {
	want := errors.New("refused")
	require.Same(t, want, FailedRow(want).Scan())
}

func TestIsMock(t *testing.T) {
	db, _, err := sqlmock.New()
	require.NoError(t, err)
	require.True(t, IsMock(db))
	require.False(t, IsMock(testserver.NewDatabase(t, testserver.SQLite).Open(t)))
}
