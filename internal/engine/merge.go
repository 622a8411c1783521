package engine

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// A lane holds up to batchRows, or about batchBytes, of its step's rows at a time.
const (
	batchRows  = 1024
	batchBytes = 2 << 20
)

// merger gives the rows of several ordered steps in one order.
type merger struct {
	header
	ctx     context.Context
	session *Session
	how     *plan.Merging
	lanes   []lane
	// skip and left count the rows still to pass over and to give. left may be plan.NoLimit.
	skip, left int64

	results []dialect.ResultType
	// keys holds the position of each key in a row, and orders how it compares.
	keys   []int
	orders []dialect.Order
	// byServer is set when a server must say in which order the rows come.
	byServer bool
	// stale is set when a lane has run out of the rows in hand.
	stale bool
}

// lane is one step's result.
type lane struct {
	// scanner has no rows once all are read.
	scanner
	database int
	types    []*sql.ColumnType
	held     [][]any
	// ranks holds the place of each held row, if the order is a server's.
	ranks []int
}

// fill reads until the lane has a batch in hand. With a budget, it reads all.
func (l *lane) fill(all bool, b *budget) error {
	for bytes := 0; l.rows != nil && (all || len(l.held) < batchRows && bytes < batchBytes); {
		row, size, err := l.next()
		if row == nil {
			l.rows = nil
			return err
		}
		if l.held, bytes = append(l.held, row), bytes+size; b != nil {
			if err := b.spend(size); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Session) merge(ctx context.Context, j *job) (*merger, error) {
	m := &merger{ctx: ctx, session: s, how: j.Merging, lanes: make([]lane, len(j.Steps)), skip: j.Merging.Offset, left: j.Limit}
	// A short answer is read at once, and so holds no connection while it waits for another.
	short := m.left != plan.NoLimit && m.left <= batchRows && m.skip <= batchRows-m.left
	b := s.engine.newBudget(j.plan.Table.Name(), maxHeldBytes)
	inTurn := m.how.Locks || !short && s.tx == nil && s.pinned == nil && s.engine.limitsPools()
	steps := j.Steps // the callback must not hold j, which is on the stack
	j.prepared = false
	err := s.fanOut(ctx, j.way, steps, inTurn, func(i int, rows *sql.Rows, last bool) (err error) {
		l := &m.lanes[i]
		l.rows, l.database = rows, steps[i].Database
		if l.types, err = rows.ColumnTypes(); err != nil {
			return err
		}
		if l.dest = make([]any, len(l.types)); short || last {
			return l.fill(short, nil)
		}
		return l.fill(true, b)
	})
	if err == nil {
		err = m.describe(j.plan.Table.Name())
	}
	if err == nil {
		err = m.rank()
	}
	if err != nil {
		_ = m.Close()
		return nil, err
	}
	return m, nil
}

// limitsPools reports whether a statement may have to wait for a connection.
func (e *Engine) limitsPools() bool {
	return slices.ContainsFunc(e.pools(), func(pool *sql.DB) bool { return pool.Stats().MaxOpenConnections > 0 })
}

// describe takes the columns from a lane that has rows, and finds the keys among them.
func (m *merger) describe(table string) error {
	types := m.lanes[max(0, slices.IndexFunc(m.lanes, func(l lane) bool { return l.held != nil }))].types
	for _, l := range m.lanes {
		if !slices.EqualFunc(l.types, types, func(a, b *sql.ColumnType) bool { return a.Name() == b.Name() }) && (l.held != nil || !m.session.engine.config.Topology.Mock) {
			return reshaped(table)
		}
	}
	visible := len(types) - m.how.Hidden
	m.take(types[:visible])
	m.results = resultTypes(types)
	for _, key := range m.how.Keys {
		at, order := visible+key.At, dialect.ByValue
		if key.Name == "" {
			order = m.session.engine.Dialect().OrderOf(m.results[at])
		} else if at = slices.IndexFunc(m.names, func(name string) bool { return strings.EqualFold(name, key.Name) }); at < 0 {
			continue // a mock's rows need not have every column
		}
		m.keys, m.orders, m.byServer = append(m.keys, at), append(m.orders, order), m.byServer || order == dialect.ByServer
	}
	if m.how.Adds {
		return m.add(table)
	}
	return nil
}

// first returns the lane whose row comes next, or nil.
func (m *merger) first() (first *lane) {
	for i := range m.lanes {
		switch l := &m.lanes[i]; {
		case len(l.held) == 0:
		case first == nil, m.byServer && l.ranks[0] < first.ranks[0], !m.byServer && m.compare(l.held[0], first.held[0]) < 0:
			first = l
		}
	}
	return first
}

func (m *merger) compare(a, b []any) int {
	for i, at := range m.keys {
		x, y, key := a[at], b[at], &m.how.Keys[i]
		switch {
		case x == nil && y == nil:
		case x == nil || y == nil:
			if (x == nil) == key.NullsFirst {
				return -1
			}
			return 1
		default:
			if c := compareValues(x, y, m.orders[i]); c != 0 && key.Descending {
				return -c
			} else if c != 0 {
				return c
			}
		}
	}
	return 0
}

func (m *merger) Next(row []driver.Value) error {
	for m.left != 0 {
		if m.stale {
			if err := m.refill(); err != nil {
				return err
			}
		}
		l := m.first()
		if l == nil {
			break
		}
		values := l.held[0]
		if l.held[0], l.held = nil, l.held[1:]; len(l.ranks) > 0 {
			l.ranks = l.ranks[1:]
		}
		if m.stale = len(l.held) == 0 && l.rows != nil; m.skip > 0 {
			m.skip--
			continue
		}
		if m.left > 0 {
			m.left--
		}
		for i := range row {
			row[i] = values[i]
		}
		return nil
	}
	return io.EOF
}

func (m *merger) refill() error {
	m.session.lock()
	defer m.session.unlock()
	if tx := m.session.tx; tx != nil && tx.done { // its end has closed the rows
		return sql.ErrTxDone
	}
	for i := range m.lanes {
		// Rows in hand are ranked again, so a server's order goes faster with full lanes.
		if l := &m.lanes[i]; len(l.held) == 0 || m.byServer && len(l.held) < batchRows/2 {
			if err := m.session.blame(l.database, l.fill(false, nil)); err != nil {
				m.session.tx.failed(err)
				return err
			}
		}
	}
	m.stale = false
	return m.rank()
}

func (m *merger) Close() error {
	for _, l := range m.lanes {
		if l.rows != nil {
			_ = l.rows.Close()
		}
	}
	return nil
}

// add makes one row of a mock's counts and sums.
func (m *merger) add(table string) error {
	var total []any
	for i := range m.lanes {
		for _, row := range m.lanes[i].held {
			if total == nil {
				total = make([]any, len(row))
			}
			for at, value := range row {
				var ok bool
				if total[at], ok = sum(total[at], value); !ok {
					return fault.New(fault.ErrUnsupported, table, "have the mock return numbers", "a shard's count or sum is a %T", value)
				}
			}
		}
		m.lanes[i].held = nil
	}
	if total != nil {
		m.lanes[0].held = [][]any{total}
	}
	return nil
}

func sum(a, b any) (any, bool) {
	x, xIsInteger := a.(int64)
	y, yIsInteger := b.(int64)
	u, xIsFloat := a.(float64)
	v, yIsFloat := b.(float64)
	switch {
	case b == nil:
		return a, true
	case yIsInteger && (a == nil || xIsInteger):
		return x + y, true
	}
	return float64(x) + u + float64(y) + v, (yIsInteger || yIsFloat) && (a == nil || xIsInteger || xIsFloat)
}
