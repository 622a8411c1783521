package engine

import (
	"context"
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// fanOut opens the steps' queries and passes each result to read, which must
// close it unless it is the last of its connection. Databases run side by side,
// each on at most lanes connections, or with inTurn set all run in order.
func (s *Session) fanOut(ctx context.Context, w way, steps []plan.Step, inTurn bool, read func(step int, rows *sql.Rows, last bool) error) error {
	queues := s.queues(steps, w.lanes)
	runners, errs := make([]runner, len(steps)), make([]error, len(steps))
	run := func(queue []int) (ok bool) {
		for n, i := range queue {
			if runners[i] == nil {
				runners[i], errs[i] = s.runner(ctx, w, &steps[i])
			}
			var rows *sql.Rows
			if errs[i] == nil {
				rows, errs[i] = runners[i].QueryContext(ctx, steps[i].SQL, steps[i].Args...)
			}
			if errs[i] == nil {
				if s.tx != nil {
					s.tx.branches[steps[i].Database].rows = rows
				}
				errs[i] = read(i, rows, n == len(queue)-1)
			}
			if errs[i] != nil {
				return false
			}
		}
		return true
	}

	if inTurn || len(queues) == 1 || s.engine.config.Topology.Mock {
		for i := 0; i < len(queues) && run(queues[i]); i++ {
			continue
		}
	} else {
		// Only this goroutine may change what the session holds.
		for i := 0; i < len(steps) && (s.tx != nil || s.pinned != nil); i++ {
			var err error
			if runners[i], err = s.runner(ctx, w, &steps[i]); err != nil {
				return err
			}
		}
		var others sync.WaitGroup
		for _, queue := range queues[1:] {
			others.Go(func() { run(queue) })
		}
		run(queues[0])
		others.Wait()
	}

	var first error
	for i, err := range errs {
		if err != nil {
			err = s.blame(steps[i].Database, err)
			if s.tx.failed(err); first == nil {
				first = err
			}
		}
	}
	return first
}

// queues shares steps among connections, in order of database.
func (s *Session) queues(steps []plan.Step, lanes int) (queues [][]int) {
	if s.engine.config.Topology.Mock {
		queues = make([][]int, 1)
		for i := range steps {
			queues[0] = append(queues[0], i)
		}
		return queues
	}
	for database := range s.engine.Databases() {
		first, n := len(queues), 0
		for i := range steps {
			if steps[i].Database != database {
				continue
			}
			if n < max(lanes, 1) {
				queues = append(queues, nil)
			}
			lane := first + n%max(lanes, 1)
			queues[lane] = append(queues[lane], i)
			n++
		}
	}
	return queues
}

// Bounds on the bytes that one statement holds. What is shipped must fit in one
// packet, which MariaDB limits to 16 MiB by default.
const (
	maxShippedBytes = 14 << 20
	maxHeldBytes    = 256 << 20
)

// budget is the rows and bytes that one statement may still hold.
type budget struct {
	table       string
	rows, bytes atomic.Int64
	limit, size int64
}

func (e *Engine) newBudget(table string, bytes int64) *budget {
	return &budget{table: table, limit: e.config.Topology.RowLimit, size: bytes}
}

// errTooMany marks the refusal of a budget.
type errTooMany struct{ error }

func (b *budget) spend(size int) error {
	if b.rows.Add(1) <= b.limit && b.bytes.Add(int64(size)) <= b.size {
		return nil
	}
	return fault.New(fault.ErrLimit, b.table, "add a condition on that table, co-locate or broadcast the tables that it joins, or raise WithRowLimit",
		"%w", errTooMany{fmt.Errorf("it needs more than %d rows or %d MiB in one place", b.limit, b.size>>20)})
}

// scanner reads rows as the driver gives them.
type scanner struct {
	rows *sql.Rows
	dest []any
}

// next returns a row and about its size as text, or nil at the end.
func (c *scanner) next() (row []any, size int, err error) {
	if !c.rows.Next() {
		return nil, 0, c.rows.Err()
	}
	row = make([]any, len(c.dest))
	for i := range row {
		c.dest[i] = &row[i]
	}
	if err := c.rows.Scan(c.dest...); err != nil {
		return nil, 0, err
	}
	return row, sizeOf(row), nil
}

// sizeOf returns about the size of values as text.
func sizeOf(values []any) (size int) {
	for _, value := range values {
		switch v := value.(type) {
		case []byte:
			size += len(v) + 3
		case string:
			size += len(v) + 3
		default:
			size += 16
		}
	}
	return size
}

func resultTypes(columns []*sql.ColumnType) []dialect.ResultType {
	types := make([]dialect.ResultType, len(columns))
	for i, c := range columns {
		types[i].Name = c.DatabaseTypeName()
		types[i].Precision, types[i].Scale, _ = c.DecimalSize()
	}
	return types
}

// bindable mends the empty blobs of a row, which a driver may give as a nil
// slice and would then take for NULL.
func bindable(row []any) []any {
	for i, value := range row {
		if bytes, ok := value.([]byte); ok && bytes == nil {
			row[i] = []byte{}
		}
	}
	return row
}

// load reads and closes a result.
func load(rows *sql.Rows, b *budget) (l plan.Load, err error) {
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return l, err
	}
	l.Types = resultTypes(columns)
	for c := (scanner{rows, make([]any, len(columns))}); ; {
		row, size, err := c.next()
		if row == nil {
			return l, err
		}
		if err := b.spend(size); err != nil {
			return l, err
		}
		l.Rows = append(l.Rows, bindable(row))
	}
}
