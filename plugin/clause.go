package idplugin

import (
	"sync/atomic"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/internal/engine"
)

// Primary is a clause that keeps reads, and their preloads, off the replicas.
//
//	db.Clauses(idplugin.Primary()).First(&order, id)
func Primary() clause.Expression {
	return directive(func(o *engine.Options) { o.Primary = true })
}

// OnShard is a clause under which statements see only one shard of a table, and
// can insert only rows that belong there. For a time rule the shard is the
// period, such as 202701.
func OnShard(table string, shard int) clause.Expression {
	return directive(func(o *engine.Options) { o.On, o.Shard, o.Each = table, shard, "" })
}

// EachShard is a clause that runs a statement as it is on each shard of a table,
// with a LIMIT and aggregates of its own, and gives their rows one after another.
func EachShard(table string) clause.Expression {
	return directive(func(o *engine.Options) { o.Each, o.On = table, "" })
}

// AllShards is a clause that exempts a statement, and its preloads, from RefuseAllShards.
func AllShards() clause.Expression {
	return directive(func(o *engine.Options) { o.AllShards = true })
}

// directive is a clause that changes how statements are routed, and adds no SQL.
type directive func(*engine.Options)

// directedKey names, in a statement's Settings, what its directives have set.
// GORM passes the Settings on to preloads and associations.
const directedKey = "snowshard:options"

// directed spares a program that has no directives the cost of looking for them.
var directed atomic.Bool

func (directive) Build(clause.Builder) {}

func (d directive) ModifyStatement(stmt *gorm.Statement) {
	directed.Store(true)
	options, _ := directions(stmt)
	d(&options)
	stmt.Settings.Store(directedKey, options)
}

func directions(stmt *gorm.Statement) (options engine.Options, ok bool) {
	if directed.Load() {
		stored, _ := stmt.Settings.Load(directedKey)
		options, ok = stored.(engine.Options)
	}
	return options, ok
}
