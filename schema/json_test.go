package schema_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/difftest"
	"github.com/snowshard/snowshard/internal/testserver"
	idplugin "github.com/snowshard/snowshard/plugin"
	"github.com/snowshard/snowshard/router"
	"github.com/snowshard/snowshard/schema"
)

// document is bound as the JSON types of gorm.io/datatypes are.
type document string

func (d document) GormValue(_ context.Context, db *gorm.DB) clause.Expr {
	pattern := "?"
	if db.Dialector.Name() == "mysql" { //nolint:staticcheck // as they write it
		if own, ok := db.Dialector.(*mysql.Dialector); ok && !strings.Contains(own.ServerVersion, "MariaDB") {
			pattern = "CAST(? AS JSON)"
		}
	}
	return gorm.Expr(pattern, string(d))
}

func TestJSONArgumentsOfRawAndExec(t *testing.T) {
	*schema.JSONPackage = "github.com/snowshard/snowshard/schema_test.document"
	for _, kind := range []testserver.Kind{testserver.MySQL, testserver.MariaDB} {
		t.Run(string(kind), func(t *testing.T) {
			p := difftest.NewPair(t, difftest.Mode{Kind: kind, Databases: 2}, nil, idplugin.Shard("docs", router.ByID(2)))
			p.Create(t, "CREATE TABLE docs (id bigint PRIMARY KEY, body json)")
			const text = `{"a": 1}`
			p.Same(t, func(db *gorm.DB) difftest.Result {
				return difftest.Of(db.Exec("INSERT INTO docs (id, body) VALUES (1, ?), (2, ?), (3, ?)", document(text), text, document(text)), nil)
			})
			changed := p.Same(t, func(db *gorm.DB) difftest.Result {
				return difftest.Of(db.Exec("UPDATE docs SET body = JSON_SET(body, '$.b', ?, '$.c', ?) WHERE body = ?", text, new(document(text)), document(text)), nil)
			})
			require.EqualValues(t, 3, changed.Affected)

			// One goroutine's value never casts another's string.
			var binders sync.WaitGroup
			for _, value := range []any{document(text), text, document(text), text} {
				want := p.Plain.Raw("SELECT ?", value).Statement.SQL.String()
				binders.Go(func() {
					for i := 0; i < 2000 && assert.Equal(t, want, p.Sharded.Raw("SELECT ?", value).Statement.SQL.String()); i++ {
						continue
					}
				})
			}
			binders.Wait()
		})
	}
}
