package twophase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Retention is how long a decision is kept, so that whoever lost the answer to
// a COMMIT can still ask for it.
var Retention = 5 * time.Minute

// stepWait bounds each exchange, so that a database that hangs holds up no other.
const stepWait = 4 * time.Second

// Report counts what recovery did.
type Report struct {
	// Committed and RolledBack count the prepared parts that it settled.
	Committed  int `json:"committed"`
	RolledBack int `json:"rolled_back"`
	// Pending counts those that it saw and had to leave.
	Pending int `json:"pending"`
	// Cleared counts the old decisions that it deleted.
	Cleared int `json:"cleared"`
}

// Recover settles every prepared part that it can, and clears old decisions. It
// is safe beside live transactions and other recoveries.
func (c *Cluster) Recover(ctx context.Context) (Report, error) {
	reports, errs := make([]Report, len(c.pools)), make([]error, len(c.pools))
	var databases sync.WaitGroup
	for database := range c.pools {
		databases.Go(func() {
			var clearErr error
			reports[database], errs[database] = c.settleAll(ctx, database, func(ids []ID) []ID { return ids })
			reports[database].Cleared, clearErr = c.clear(ctx, database)
			errs[database] = errors.Join(errs[database], clearErr)
		})
	}
	databases.Wait()
	var total Report
	for _, r := range reports {
		total = Report{total.Committed + r.Committed, total.RolledBack + r.RolledBack, total.Pending + r.Pending, total.Cleared + r.Cleared}
	}
	return total, errors.Join(errs...)
}

// The pace of Watch.
const (
	lookEvery     = 2 * time.Second
	looksPerClear = 15
)

// Look returns each database's prepared parts, as far as it answers, for Watch to begin with.
func (c *Cluster) Look(ctx context.Context) [][]ID {
	seen := make([][]ID, len(c.pools))
	for database := range seen {
		seen[database], _ = c.list(ctx, database) // Watch will report the error
	}
	return seen
}

// Watch recovers until the context ends, and tells what each look at a database
// came to. It leaves a part alone until it has seen it twice, since most are
// about to be finished by their owners.
func (c *Cluster) Watch(ctx context.Context, first [][]ID, tell func(database int, r Report, err error)) {
	var databases sync.WaitGroup
	for database, seen := range first {
		databases.Go(func() {
			for look := 0; ; look++ {
				r, err := c.settleAll(ctx, database, func(ids []ID) []ID {
					old := slices.DeleteFunc(slices.Clone(ids), func(id ID) bool { return !slices.Contains(seen, id) })
					seen = ids
					return old
				})
				if look%looksPerClear == 0 && err == nil {
					r.Cleared, err = c.clear(ctx, database)
				}
				if ctx.Err() == nil {
					tell(database, r, err)
				}
				select {
				case <-ctx.Done():
					return
				case <-time.After(lookEvery):
				}
			}
		})
	}
	databases.Wait()
}

func (c *Cluster) list(ctx context.Context, database int) ([]ID, error) {
	ctx, cancel := context.WithTimeout(ctx, stepWait)
	defer cancel()
	ids, err := c.Prepared(ctx, database)
	if err != nil {
		return nil, fmt.Errorf("snowshard: list the prepared transactions of database %d: %w", database, err)
	}
	return ids, nil
}

// settleAll settles those of a database's prepared parts that choose returns.
func (c *Cluster) settleAll(ctx context.Context, database int, choose func([]ID) []ID) (r Report, err error) {
	ids, err := c.list(ctx, database)
	if err != nil {
		return r, err
	}
	ids = choose(ids)
	bounded, cancel := context.WithTimeout(ctx, stepWait)
	defer cancel()
	owned, err := c.awaitOwners(bounded, database, ids)
	if err != nil {
		return Report{Pending: len(ids)}, fmt.Errorf("snowshard: look for the owners of the prepared transactions of database %d: %w", database, err)
	}
	var mu sync.Mutex
	var parts errgroup.Group
	parts.SetLimit(3) // leaves the engine one of a side pool's connections
	for _, id := range ids {
		parts.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, stepWait)
			defer cancel()
			commit, err := c.Decide(ctx, id)
			if err == nil {
				err = c.settle(ctx, id, database, commit, owned[id])
			}
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil:
				r.Pending++
				return fmt.Errorf("snowshard: settle transaction %s in database %d: %w", id, database, err)
			case commit:
				r.Committed++
			default:
				r.RolledBack++
			}
			return nil
		})
	}
	err = parts.Wait()
	return r, err
}

const clearBatch = 1000

// clear deletes a database's old decisions of which no part is still prepared.
// Every part was prepared before its decision could be read, so one that is not
// listed afterwards is finished.
func (c *Cluster) clear(ctx context.Context, database int) (cleared int, err error) {
	for after, more := "", true; more && err == nil; {
		var n int
		n, after, err = c.clearAfter(ctx, database, after)
		cleared, more = cleared+n, after != ""
	}
	if err != nil {
		err = fmt.Errorf("snowshard: clear the old decisions of database %d: %w", database, err)
	}
	return cleared, err
}

// clearAfter clears one batch, and returns where the next begins, or "".
func (c *Cluster) clearAfter(ctx context.Context, database int, after string) (cleared int, next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*stepWait)
	defer cancel()
	store := c.store(database)
	old, err := store.OldDecisions(ctx, after, tokenTime(time.Now().Add(time.Millisecond-Retention)), Retention, clearBatch)
	if err != nil || len(old) == 0 {
		return 0, "", err
	}
	if len(old) == clearBatch {
		next = old[clearBatch-1].Token
	}

	prepared := map[int][]ID{} // of the databases that answered
	for other := range c.pools {
		if ids, err := c.list(ctx, other); err == nil {
			prepared[other] = ids
		}
	}
	var tokens []string
	for _, decision := range old {
		needed := slices.ContainsFunc(decision.Prepared, func(other int) bool {
			ids, answered := prepared[other]
			return !answered || slices.Contains(ids, ID{database, decision.Token})
		})
		if !needed {
			tokens = append(tokens, decision.Token)
		}
	}
	if tokens != nil {
		if err := store.ForgetDecisions(ctx, tokens); err != nil {
			return 0, "", err
		}
	}
	return len(tokens), next, nil
}
