package catalog_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/testserver"
)

// meddler runs DDL just before the second query.
type meddler struct {
	*sql.DB
	ddl     string
	queries int
}

func (m *meddler) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if m.queries++; m.queries == 2 {
		if _, err := m.ExecContext(ctx, m.ddl); err != nil {
			return nil, err
		}
	}
	return m.DB.QueryContext(ctx, query, args...)
}

func TestATableIsReadWholeOrNotAtAll(t *testing.T) {
	pool := testserver.NewDatabase(t, testserver.SQLite).Open(t)
	d, _ := dialect.Named("sqlite")
	_, err := pool.Exec("CREATE TABLE stays (id bigint PRIMARY KEY); CREATE TABLE goes (id bigint PRIMARY KEY); CREATE TABLE keyless (n int)")
	require.NoError(t, err)

	m := &meddler{DB: pool, ddl: "DROP TABLE goes; CREATE TABLE comes (id bigint PRIMARY KEY)"}
	tables, err := catalog.Read(t.Context(), m, d, "", "stays", "goes", "comes", "keyless")
	require.NoError(t, err)
	require.Len(t, tables, 2)
	require.Equal(t, []string{"id"}, tables["stays"].Primary())
	require.Len(t, tables["keyless"].Columns, 1)
}
