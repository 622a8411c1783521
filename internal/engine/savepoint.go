package engine

import (
	"cmp"
	"context"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlscan"
)

// savepoint is a live savepoint, kept for the databases that join later.
type savepoint struct {
	name, text string
	// writers is the number of the transaction's writers when it was set.
	writers int
}

// savepoint runs SAVEPOINT, ROLLBACK TO or RELEASE on every branch.
func (t *Tx) savepoint(ctx context.Context, p *plan.Plan, text string) error {
	at := len(t.savepoints) - 1
	for at >= 0 && t.savepoints[at].name != p.Savepoint {
		at--
	}
	if p.Verb != sqlscan.Savepoint && at < 0 && t.joined == 0 {
		// Let a server say that the name is unknown.
		if _, err := t.join(ctx, 0); err != nil {
			return err
		}
	}

	applied := false
	for database := range t.branches {
		b := &t.branches[database]
		if !b.begun() {
			continue
		}
		if _, err := b.ExecContext(ctx, text); err != nil {
			err = t.blame(database, err)
			if t.failed(err); applied || at >= 0 && p.Verb == sqlscan.RollbackTo {
				t.broken = err
			}
			return err
		}
		if applied = true; p.Verb == sqlscan.RollbackTo {
			t.rolledBackTo(database)
		}
	}

	switch {
	case p.Verb == sqlscan.Savepoint:
		t.savepoints = append(t.savepoints, savepoint{p.Savepoint, text, len(t.writers)})
	case at < 0: // set before the transaction was adopted
	case p.Verb == sqlscan.Release:
		t.savepoints = t.savepoints[:at]
	default:
		t.savepoints, t.aborted = t.savepoints[:at+1], nil
		t.writers = t.writers[:t.savepoints[at].writers]
	}
	return nil
}

// The savepoint that makes one statement on several shards all or nothing.
const (
	setGuard     = "SAVEPOINT snowshard_statement"
	undoGuard    = "ROLLBACK TO SAVEPOINT snowshard_statement"
	releaseGuard = "RELEASE SAVEPOINT snowshard_statement"
)

// guard can undo one statement within a transaction that goes on afterwards.
type guard struct {
	tx      *Tx
	writers int
	// saved has an entry for each database covered. It is false where the
	// statement is the branch's first, so that rolling the branch back undoes it.
	saved map[int]bool
}

// cover must be called before the statement first changes a database.
func (g *guard) cover(ctx context.Context, database int) error {
	if _, ok := g.saved[database]; ok || g.tx.engine.config.Topology.Mock {
		return nil
	}
	b := &g.tx.branches[database]
	if b.used {
		if _, err := b.ExecContext(ctx, setGuard); err != nil {
			return g.tx.blame(database, err)
		}
	}
	g.saved[database] = b.used
	return nil
}

// close keeps or undoes the statement's changes. If it cannot, the transaction
// can only be rolled back.
func (g *guard) close(ctx context.Context, keep bool) error {
	t := g.tx
	ctx = context.WithoutCancel(ctx)
	var err error
	for database, saved := range g.saved {
		switch b := &t.branches[database]; {
		case saved && keep:
			_, err = b.ExecContext(ctx, releaseGuard)
		case saved:
			if _, err = b.ExecContext(ctx, undoGuard); err == nil {
				_, err = b.ExecContext(ctx, releaseGuard)
			}
			t.rolledBackTo(database)
		case !keep:
			if err = t.end(database, false); err != nil && t.engine.cutOff(err) {
				err = nil
			}
		}
		if err != nil {
			t.broken = cmp.Or(t.broken, t.blame(database, err))
			return t.broken
		}
	}
	if !keep {
		t.writers = t.writers[:g.writers]
	}
	return nil
}
