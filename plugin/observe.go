package idplugin

import (
	"context"
	"fmt"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/engine"
)

// EventKind says what an Event tells of.
type EventKind uint8

// The kinds of Event. Statements are reported only with sharding or replicas.
const (
	// Routed is one of the program's statements, once it has its result or its first rows.
	Routed EventKind = iota + 1
	// Sent is a physical statement, likewise.
	Sent
	// Renewed is an attempt to renew the default generator's lease.
	Renewed
	// Recovered is a background recovery that found work in a database, or failed.
	Recovered
)

// Event is something that the plugin has done. It holds no bound value, though
// a server may quote one in Err, and SQL has whatever the program wrote there.
type Event struct {
	Kind EventKind
	Err  error

	// Table, SQL, Start and Duration are set for Routed and Sent. Table is the
	// logical name, or "" if the statement has no sharded table.
	Table, SQL string
	Start      time.Time
	Duration   time.Duration
	// FanOut is the number of shards that a Routed statement reaches.
	FanOut int
	// Database is set for Sent and Recovered, and Shards for Sent.
	Database int
	Shards   []int

	// Lease is set for Renewed. It also tells of steps of the clock.
	Lease idgen.Health
	// Recovery is set for Recovered.
	Recovery Recovery
}

// Observer is told of events, from any goroutine. It must return quickly, and must not use the database.
type Observer func(context.Context, Event)

// WithObserver adds an observer. Package otelshard has one for OpenTelemetry.
func WithObserver(observer Observer) Option {
	return func(o *options) {
		o.require(observer != nil, "WithObserver")
		o.observers = append(o.observers, observer)
	}
}

// LogPhysical gives GORM's logger each physical statement on shards, with its
// database and shards, before the statement that caused it.
func LogPhysical() Option { return func(o *options) { o.logsPhysical = true } }

func (p *Plugin) emit(ctx context.Context, e Event) {
	for _, observer := range p.options.observers {
		observer(ctx, e)
	}
}

func (p *Plugin) leaseRenewed(h idgen.Health) {
	p.emit(context.Background(), Event{Kind: Renewed, Lease: h, Err: h.Err})
}

// loggerKey holds, in a statement's context, the logger of its session.
type loggerKey struct{}

// logging lets physical statements reach the logger of a session such as db.Debug().
func (p *Plugin) logging(around wrapper) wrapper {
	if !p.options.logsPhysical {
		return around
	}
	return func(db *gorm.DB, next func(*gorm.DB)) {
		ctx := db.Statement.Context
		db.Statement.Context = context.WithValue(ctx, loggerKey{}, db.Logger)
		around(db, next)
		db.Statement.Context = ctx
	}
}

// statementObserver returns nil if nobody listens.
func (p *Plugin) statementObserver(db *gorm.DB) func(context.Context, engine.Report) {
	if p.options.observers == nil && !p.options.logsPhysical {
		return nil
	}
	first, dialector := db.Logger, db.Dialector
	return func(ctx context.Context, r engine.Report) {
		e := Event{Kind: Routed, Err: r.Err, Table: r.Table, SQL: r.SQL, Start: r.Start, Duration: time.Since(r.Start), FanOut: r.FanOut}
		if r.Physical {
			e.Kind, e.Database, e.Shards = Sent, r.Database, r.Shards
		}
		p.emit(ctx, e)
		if !r.Physical || !p.options.logsPhysical || r.Table == "" {
			return
		}
		log, own := ctx.Value(loggerKey{}).(logger.Interface)
		if !own {
			log = first
		}
		log.Trace(ctx, r.Start, func() (string, int64) {
			text, args := r.SQL, r.Args
			if filter, ok := log.(gorm.ParamsFilter); ok {
				text, args = filter.ParamsFilter(ctx, text, args...)
			}
			return fmt.Sprintf("/* database %d, shards %v */ %s", r.Database, r.Shards, dialector.Explain(text, args...)), -1
		}, r.Err)
	}
}
