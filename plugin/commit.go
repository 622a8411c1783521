package idplugin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/engine"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/twophase"
)

// CommitMode says what becomes of a transaction that writes to several databases.
type CommitMode = engine.CommitMode

const (
	// Atomic commits all of it or none, even when a process or a server dies on
	// the way. It is the default, and db.Use fails where the servers cannot do it.
	Atomic = engine.Atomic
	// OneDatabase refuses the write to the second database, with ErrCrossDatabase.
	OneDatabase = engine.OneDatabase
	// BestEffort commits one database after another. A failure in between is
	// ErrPartialCommit; a crash in between leaves a part committed, with no error.
	BestEffort = engine.BestEffort
)

// WithCommitMode replaces Atomic, also on servers that could do it.
func WithCommitMode(mode CommitMode) Option {
	return func(o *options) {
		if o.mode = mode; mode > BestEffort && o.err == nil {
			o.err = configError("", "WithCommitMode was given %d, which is no mode", mode)
		}
	}
}

// WithLockWait sets how long a transaction that is on several databases may
// wait for a lock or a connection, where that could be a deadlock which no server
// sees. It is a whole number of seconds, and by default 10.
func WithLockWait(wait time.Duration) Option {
	return func(o *options) {
		if o.lockWait = wait; (wait < time.Second || wait > 24*time.Hour || wait%time.Second != 0) && o.err == nil {
			o.err = configError("", "WithLockWait was given %s, and takes whole seconds from 1s to 24h", wait)
		}
	}
}

// findCluster sets p.cluster if the databases can commit together, and demands
// a choice if they cannot.
func (p *Plugin) findCluster(ctx context.Context, config *engine.Config) error {
	if len(p.databases) == 1 || config.Topology.Mock {
		return nil
	}
	identity, _, err := p.stores()[0].Identity(ctx)
	if err != nil {
		return err
	}
	var sides []*sql.DB
	for _, d := range p.databases {
		sides = append(sides, d.side)
	}
	cluster := twophase.New(config.Topology.Dialect, identity, sides, config.Topology.Schemas)
	for database := range sides {
		switch lack, err := cluster.Lack(ctx, database); {
		case err != nil:
			return fmt.Errorf("snowshard: database %d: %w", database, err)
		case lack == "":
		case p.options.mode == Atomic && p.options.hasRules():
			return fault.In(database, ErrConfig,
				"change that, or choose WithCommitMode(OneDatabase), which refuses a write to a second database, "+
					"or WithCommitMode(BestEffort), which may commit only a part",
				fmt.Errorf("a transaction on several databases cannot be atomic, because %s", lack))
		default:
			return nil
		}
	}
	p.cluster, config.Cluster = cluster, cluster
	return nil
}

// recoverInBackground settles, for as long as the plugin lives, what others leave prepared.
func (p *Plugin) recoverInBackground(ctx context.Context, log logger.Interface) {
	if p.cluster == nil {
		return
	}
	first := p.cluster.Look(ctx)
	p.background(func(ctx context.Context) {
		failing := make([]bool, len(p.databases))
		p.cluster.Watch(ctx, first, func(database int, r Recovery, err error) {
			if r.Committed+r.RolledBack > 0 {
				log.Warn(ctx, "snowshard: recovery committed %d and rolled back %d transactions in database %d", r.Committed, r.RolledBack, database)
			}
			if r != (Recovery{}) || err != nil {
				p.emit(ctx, Event{Kind: Recovered, Database: database, Recovery: r, Err: err})
			}
			if err != nil && !failing[database] {
				log.Warn(ctx, "%v; recovery goes on trying", err)
			}
			failing[database] = err != nil
		})
	})
}

// Recovery counts the prepared parts that were committed, rolled back and left
// pending, and the old decisions that were cleared.
type Recovery = twophase.Report

// Recover settles now the transactions that a dead process or a lost connection
// has left prepared. Every plugin also does so by itself. It touches no
// transaction that is not Snowshard's, on these databases.
func (p *Plugin) Recover(ctx context.Context) (Recovery, error) {
	if p.cluster == nil {
		return Recovery{}, nil
	}
	return p.cluster.Recover(ctx)
}

// Resolve is OutcomeOf, except that it asks the databases about an atomic commit
// that is in doubt. It waits for them until the context ends. They keep the
// answer for five minutes. The error says why an outcome is still Unknown.
func (p *Plugin) Resolve(ctx context.Context, failure error) (Outcome, error) {
	if outcome := OutcomeOf(failure); outcome != Unknown {
		return outcome, nil
	}
	doubt, _ := errors.AsType[*CommitError](failure)
	if doubt == nil {
		doubt = &CommitError{}
	}
	id, recorded := twophase.ParseID(doubt.Transaction)
	if !recorded || p.cluster == nil {
		return Unknown, errors.New("snowshard: a commit on one database leaves no record of its outcome; look for its rows")
	}
	switch committed, err := p.engine.Resolve(ctx, id, doubt.Since); {
	case err != nil:
		return Unknown, fmt.Errorf("snowshard: resolve transaction %s: %w", id, err)
	case committed:
		return Committed, nil
	}
	return NothingWritten, nil
}
