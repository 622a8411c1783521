package twophase

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/snowshard/snowshard/internal/topology"
)

// decideWait is how long Decide waits for a decider that is still at work.
const decideWait = 2 * time.Second

// Decide returns whether a transaction commits. It is for one whose decision
// has been proposed: unless the decider commits, the answer is no.
func (c *Cluster) Decide(ctx context.Context, id ID) (commit bool, err error) {
	if id.Decider >= len(c.pools) {
		return false, fmt.Errorf("its decision is in database %d, which this program does not have", id.Decider)
	}
	if err := c.proposeAbort(ctx, id); err != nil {
		return false, err
	}
	decision, err := c.store(id.Decider).Decision(ctx, id.Token)
	return decision.Commit, err
}

// proposeAbort has the server end the wait, which would outlast a cancelled client.
func (c *Cluster) proposeAbort(ctx context.Context, id ID) error {
	tx, err := c.pools[id.Decider].BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, c.dialect.LockWait.For(decideWait)); err != nil {
		return err
	}
	err = topology.Store{Querier: tx, Dialect: c.dialect}.ProposeAbort(ctx, id.Token)
	if restore := c.dialect.LockWait.Restore; restore != "" {
		_, _ = tx.ExecContext(ctx, restore) // it fails only with its connection
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// Settle commits or rolls back one part, unless it is no longer prepared. It is
// for those who do not have the connection that prepared it.
func (c *Cluster) Settle(ctx context.Context, id ID, database int, commit bool) error {
	owned, err := c.awaitOwners(ctx, database, []ID{id})
	if err != nil {
		return err
	}
	return c.settle(ctx, id, database, commit, owned[id])
}

// closeWait is how long a server gets to notice a connection that has just been closed.
const closeWait = 50 * time.Millisecond

// awaitOwners returns those of the parts that are still their own connections'.
// The others can then be finished by anyone.
func (c *Cluster) awaitOwners(ctx context.Context, database int, ids []ID) (owned map[ID]bool, err error) {
	tp := c.dialect.TwoPhase
	if tp.Owned == "" {
		return nil, nil
	}
	owned = map[ID]bool{}
	giveUp := time.Now().Add(closeWait)
	for _, id := range ids {
		held, err := c.staysOwned(ctx, id, database, giveUp)
		if err != nil {
			return nil, err
		}
		if held {
			owned[id] = true
		}
	}
	if len(owned) < len(ids) {
		_, err = c.pools[database].ExecContext(ctx, tp.Grace)
	}
	return owned, err
}

// staysOwned asks, at least once, until a part's connection has let go of it or the time has come.
func (c *Cluster) staysOwned(ctx context.Context, id ID, database int, until time.Time) (held bool, err error) {
	query := c.SQL(c.dialect.TwoPhase.Owned, id, database)
	for {
		if err := c.pools[database].QueryRowContext(ctx, query).Scan(&held); err != nil || !held || time.Now().After(until) {
			return held, err
		}
		time.Sleep(closeWait / 10)
	}
}

var errOwned = errors.New("the server still has the connection that prepared it")

// settle must follow awaitOwners.
func (c *Cluster) settle(ctx context.Context, id ID, database int, commit, owned bool) error {
	err := errOwned
	if !owned {
		if _, err = c.pools[database].ExecContext(ctx, c.Finish(id, database, commit)); err == nil {
			return nil
		}
	}
	// The error does not tell a part that is finished from one that another connection has.
	if ids, listErr := c.Prepared(ctx, database); listErr == nil && !slices.Contains(ids, id) {
		return nil
	}
	return err
}

// Persist repeats an attempt until it succeeds or the context ends, and then
// returns the last error that was not the context's.
func Persist(ctx context.Context, attempt func() error) error {
	var last error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		err := attempt()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(pause):
		}
	}
}
