package idplugin

import (
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/router"
)

// Option configures a Plugin. Where one takes a model, a table's name will do.
type Option func(*options)

type options struct {
	databases    []gorm.Dialector
	replicas     []replicaOption
	mode         CommitMode
	rowLimit     int64
	lanes        int
	coalesces    bool
	refusesAll   bool
	lockWait     time.Duration
	observers    []Observer
	logsPhysical bool
	shards       []shardOption
	copies       []any
	generator    idgen.Generator
	layout       *idgen.Layout
	choices      []choiceOption
	only         bool
	named        map[string]scheme
	// err is the first mistake in an option, which db.Use reports.
	err error
}

type shardOption struct {
	model    any
	strategy router.Strategy
	options  []router.Option
}

type choiceOption struct {
	model any
	choice
}

func (o *options) hasRules() bool { return len(o.shards)+len(o.copies) > 0 }

func (o *options) require(given bool, option string) {
	if !given && o.err == nil {
		o.err = configError("", "%s was given nil", option)
	}
}

// WithDatabases adds databases 1, 2 and so on; the *gorm.DB itself is database
// 0. Their order is recorded. More may be added at the end, which moves no shard.
func WithDatabases(dialectors ...gorm.Dialector) Option {
	return func(o *options) {
		for _, d := range dialectors {
			o.require(d != nil, "WithDatabases")
		}
		o.databases = append(o.databases, dialectors...)
	}
}

// Shard spreads a table by a strategy.
func Shard(model any, strategy router.Strategy, ruleOptions ...router.Option) Option {
	return func(o *options) { o.shards = append(o.shards, shardOption{model, strategy, ruleOptions}) }
}

// Broadcast keeps a copy of each of these small tables in every database.
func Broadcast(models ...any) Option {
	return func(o *options) { o.copies = append(o.copies, models...) }
}

// WithRowLimit sets the most rows that one statement may bring from one database
// to another, or read before it writes. The default is 100,000.
func WithRowLimit(rows int) Option {
	return func(o *options) {
		if o.rowLimit = int64(rows); (rows < 1 || rows > 1e9) && o.err == nil {
			o.err = configError("", "WithRowLimit was given %d, and takes 1 to 1,000,000,000", rows)
		}
	}
}

// CoalesceInserts lets concurrent Creates of single rows with new IDs, outside
// transactions, share one INSERT for each shard. A lone caller never waits, and
// each returns once its own row is committed.
func CoalesceInserts() Option { return func(o *options) { o.coalesces = true } }

// WithParallelReads lets an ordered or grouped query outside a transaction read
// each database on up to n connections. Each of them has a snapshot of its own.
func WithParallelReads(n int) Option {
	return func(o *options) {
		if o.lanes = n; (n < 1 || n > 64) && o.err == nil {
			o.err = configError("", "WithParallelReads was given %d, and takes 1 to 64", n)
		}
	}
}

// RefuseAllShards refuses, with ErrAllShards, a statement in which nothing limits
// a table's shard key, unless it has the clause AllShards, EachShard or OnShard.
func RefuseAllShards() Option { return func(o *options) { o.refusesAll = true } }

// WithGenerator supplies the default generator, so that no worker number is
// leased. Plugin.Close leaves it open.
func WithGenerator(g idgen.Generator) Option {
	return func(o *options) {
		o.require(g != nil, "WithGenerator")
		o.generator = g
	}
}

// WithLayout sets the layout of the IDs. The default is that of the generator,
// or idgen.DefaultLayout.
func WithLayout(layout idgen.Layout) Option { return func(o *options) { o.layout = &layout } }

func choose(c choice, models ...any) Option {
	return func(o *options) {
		for _, model := range models {
			o.choices = append(o.choices, choiceOption{model, c})
		}
	}
}

// Exclude leaves the keys of these models to the database, as does the tag
// snowshard:"-" on a key field.
func Exclude(models ...any) Option { return choose(choice{excluded: true}, models...) }

// Only gives IDs to these models, to sharded and tagged ones, to those passed
// to Generate or GenerateStrings, and to no others.
func Only(models ...any) Option {
	return func(o *options) {
		o.only = true
		choose(choice{}, models...)(o)
	}
}

// Generate gives a model's integer key a generator of its own.
func Generate(model any, g idgen.Generator) Option {
	return func(o *options) {
		o.require(g != nil, "Generate")
		choose(choice{scheme: scheme{integers: g}}, model)(o)
	}
}

// GenerateStrings gives a model's string key a generator.
func GenerateStrings(model any, g idgen.StringGenerator) Option {
	return func(o *options) {
		o.require(g != nil, "GenerateStrings")
		choose(choice{scheme: scheme{strings: g}}, model)(o)
	}
}

// WithNamedGenerator lets key fields ask for g with the tag snowshard:"name".
func WithNamedGenerator(name string, g idgen.Generator) Option {
	return func(o *options) {
		o.require(g != nil, "WithNamedGenerator")
		o.named[name] = scheme{integers: g}
	}
}

// WithNamedStrings is WithNamedGenerator for string keys. The names uuid,
// uuidv7 and objectid are built in.
func WithNamedStrings(name string, g idgen.StringGenerator) Option {
	return func(o *options) {
		o.require(g != nil, "WithNamedStrings")
		o.named[name] = scheme{strings: g}
	}
}
