package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// Bounds on one shared INSERT.
const (
	maxSharedRows  = 256
	maxSharedBytes = 1 << 20
)

// stuckAfter is how long rows wait behind an INSERT, which may itself be waiting for a lock.
const stuckAfter = 100 * time.Millisecond

// A convoy takes the single-row INSERTs of one text into one shard. While one
// statement is in flight, the rows of the next gather.
type convoy struct {
	engine *Engine
	plan   *plan.Plan
	step   plan.Step

	mu      sync.Mutex
	waiting []*rider
	// flying is set while a statement is in flight, and stuck once that has taken too long.
	flying, stuck bool
	watch         *time.Timer
}

// rider is one caller's row.
type rider struct {
	args     []any
	size     int
	mayLeave bool
	// outcome gets nil, an error, or errAlone.
	outcome chan error
	// trip is set, under the convoy's lock, when the row is sent.
	trip *trip
}

// trip is one shared INSERT. It is given up when all its riders have left.
type trip struct {
	riders int
	giveUp context.CancelFunc
}

// errAlone tells a caller that its row has not been stored, and is its own to send.
var errAlone = fault.New(fault.ErrInterrupted, "", "", "send it alone")

// convoyOf returns the convoy for a job, or nil if its row cannot share a statement.
func (e *Engine) convoyOf(j *job) *convoy {
	convoys, _ := j.plan.Memo.Load().(*sync.Map)
	if convoys == nil {
		if !j.plan.Repeatable() {
			return nil
		}
		j.plan.Memo.CompareAndSwap(nil, new(sync.Map))
		convoys = j.plan.Memo.Load().(*sync.Map)
	}
	c, ok := convoys.Load(j.Only.Shard)
	if !ok {
		c, _ = convoys.LoadOrStore(j.Only.Shard, &convoy{engine: e, plan: j.plan, step: plan.Step{Database: j.Only.Database, Shard: j.Only.Shard}})
	}
	return c.(*convoy)
}

// insert stores a row, with others if some are in flight, and otherwise by calling alone.
func (c *convoy) insert(ctx context.Context, args []any, alone func() (sql.Result, error)) (sql.Result, error) {
	c.mu.Lock()
	if !c.flying {
		c.flying = true
		c.mu.Unlock()
		defer c.land(func(next []*rider) { go c.fly(next) })
		return alone()
	}
	c.mu.Unlock()

	r := newRider(args, ctx.Done() != nil)
	c.mu.Lock()
	if r == nil || c.stuck || ctx.Err() != nil {
		c.mu.Unlock()
		return alone()
	}
	if !c.flying {
		c.mu.Unlock()
		return c.insert(ctx, args, alone)
	}
	if c.waiting = append(c.waiting, r); len(c.waiting) == 1 {
		c.arm()
	}
	c.mu.Unlock()

	select {
	case err := <-r.outcome:
		if err == errAlone { //nolint:errorlint // it is never wrapped
			return alone()
		}
		return result{affected: 1}, err
	case <-ctx.Done():
		return nil, c.leave(r, ctx.Err())
	}
}

// newRider returns nil for a row that should go alone. One whose caller may
// leave must not share memory with that caller.
func newRider(args []any, mayLeave bool) *rider {
	r := &rider{args: args, mayLeave: mayLeave, outcome: make(chan error, 1)}
	if mayLeave {
		r.args = slices.Clone(args)
	}
	for i := 0; mayLeave && i < len(args); i++ {
		value, err := driver.DefaultParameterConverter.ConvertValue(args[i])
		if bytes, ok := value.([]byte); ok {
			value = slices.Clone(bytes)
		}
		if r.args[i] = value; err != nil {
			return nil
		}
	}
	if r.size = sizeOf(r.args); r.size > maxSharedBytes/4 {
		return nil
	}
	return r
}

// arm must be called, with mu held, when rows begin to wait.
func (c *convoy) arm() {
	if c.watch != nil {
		c.watch.Reset(stuckAfter)
		return
	}
	c.watch = time.AfterFunc(stuckAfter, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, r := range c.waiting {
			r.outcome <- errAlone
		}
		c.waiting, c.stuck = nil, c.flying
	})
}

// leave withdraws a row whose caller's context has ended.
func (c *convoy) leave(r *rider, cause error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.trip == nil {
		c.waiting = slices.DeleteFunc(c.waiting, func(other *rider) bool { return other == r })
		return fault.In(c.step.Database, fault.ErrInterrupted, "", cause)
	}
	if r.trip.riders--; r.trip.riders == 0 && r.trip.giveUp != nil {
		r.trip.giveUp()
	}
	return &fault.CommitError{Kind: fault.ErrInDoubt, Failed: []int{c.step.Database}, Cause: cause}
}

// land ends a flight, and passes the rows of the next, if there are any, to next.
func (c *convoy) land(next func([]*rider)) {
	c.mu.Lock()
	n, size, t := 0, 0, (*trip)(nil)
	if len(c.waiting) > 0 {
		t = &trip{}
	}
	for most := min(maxSharedRows, c.plan.MaxRepeats()); n < min(len(c.waiting), most) && size < maxSharedBytes; n++ {
		c.waiting[n].trip, size = t, size+c.waiting[n].size
		t.riders++
	}
	riders := c.waiting[:n:n]
	if c.waiting, c.flying, c.stuck = c.waiting[n:], n > 0, false; len(c.waiting) > 0 {
		c.arm()
	} else if c.waiting = nil; n > 0 {
		c.watch.Stop()
	}
	c.mu.Unlock()
	if n > 0 {
		next(riders)
	}
}

// fly sends shared statements for as long as rows keep coming.
func (c *convoy) fly(riders []*rider) {
	for riders != nil {
		flown, err := riders, c.send(riders)
		// The server has undone the whole statement, and does not say for which row.
		if err != nil && !dialect.Unanswered(err) {
			err = errAlone
		} else if err != nil {
			err = c.engine.blameWrite(c.step.Database, err)
		}
		for _, r := range flown {
			r.outcome <- err
		}
		// Those callers may be back with more before the next one leaves.
		runtime.Gosched()
		riders = nil
		c.land(func(next []*rider) { riders = next })
	}
}

func (c *convoy) send(riders []*rider) error {
	ctx, step := context.Background(), c.step
	step.SQL, step.Args = c.plan.Repeat(step.Shard, len(riders)), make([]any, 0, len(riders)*len(riders[0].args))
	for _, r := range riders {
		step.Args = append(step.Args, r.args...)
	}
	if !slices.ContainsFunc(riders, func(r *rider) bool { return !r.mayLeave }) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		c.mu.Lock()
		if riders[0].trip.giveUp = cancel; riders[0].trip.riders == 0 {
			cancel()
		}
		c.mu.Unlock()
	}
	if c.engine.unwatched(ctx) { // so that its report names the table
		ctx, _ = c.engine.watch(ctx, c.plan.Text())
	}
	r, err := c.engine.runner(ctx, way{cached: true}, &step)
	if err == nil {
		_, err = r.ExecContext(ctx, step.SQL, step.Args...)
	}
	return err
}
