package engine

import (
	"cmp"
	"database/sql"
	"database/sql/driver"
	"io"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// buffer holds what a write on several shards returns, until all of it has succeeded.
type buffer struct {
	header
	rows []buffered
}

type buffered struct {
	values []driver.Value
	// position is that of the inserted row in the caller's VALUES list.
	position int
}

// add reads and closes one step's rows, and counts them.
func (b *buffer) add(rows *sql.Rows, j *job, step *plan.Step) (int64, error) {
	defer rows.Close()
	// MariaDB gives no result for a DELETE on a shard where it sees that nothing can match.
	if names, err := rows.Columns(); err == nil && len(names) == 0 {
		return 0, rows.Close()
	}
	describe := b.align
	if len(b.rows) == 0 {
		describe = b.adopt
	}
	if err := describe(rows); err != nil {
		return 0, err
	}
	start := len(b.rows)
	for rows.Next() {
		values := make([]driver.Value, len(b.names))
		if err := b.scan(rows, values); err != nil {
			return 0, err
		}
		b.rows = append(b.rows, buffered{values: values})
	}
	if step.Rows != nil {
		b.place(b.rows[start:], j, step.Rows)
	}
	return int64(len(b.rows) - start), rows.Err()
}

// place finds the input row of each row that an INSERT returned. They come in
// input order, less those that an upsert skipped, which only the ID can tell.
func (b *buffer) place(returned []buffered, j *job, inputs []int) {
	idAt := -1
	if id := j.plan.Table.Shape.ID; id != nil {
		idAt = slices.IndexFunc(b.names, func(name string) bool { return strings.EqualFold(name, id.Name) })
	}
	for i := range returned {
		if skipped := len(inputs) - len(returned[i:]); skipped > 0 && idAt >= 0 {
			got, _ := router.KeyOf(returned[i].values[idAt])
			inputs = inputs[max(0, slices.IndexFunc(inputs[:skipped+1], func(input int) bool {
				sent, ok := j.plan.InsertedID(input, j.args)
				return ok && sent.String() == got.String()
			})):]
		}
		if len(inputs) > 0 {
			returned[i].position, inputs = inputs[0], inputs[1:]
		}
	}
}

// sort restores the caller's order, on which GORM's back-fill relies.
func (b *buffer) sort() {
	if b != nil {
		slices.SortStableFunc(b.rows, func(x, y buffered) int { return cmp.Compare(x.position, y.position) })
	}
}

func (b *buffer) Next(row []driver.Value) error {
	if len(b.rows) == 0 {
		return io.EOF
	}
	copy(row, b.rows[0].values)
	b.rows = b.rows[1:]
	return nil
}

func (b *buffer) Close() error { return nil }
