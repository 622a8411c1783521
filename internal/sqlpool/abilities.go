package sqlpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
)

// Abilities is what a pool's driver, with its settings, does with arguments.
type Abilities struct {
	// Prepares is set when it prepares and closes a statement for each call.
	Prepares bool
	// Several is set when one text may hold several statements.
	Several bool
	// Block is set when they may stand between BlockStart and BlockEnd, as on MariaDB.
	Block bool
}

// What makes one statement of several.
const (
	BlockStart = "BEGIN NOT ATOMIC "
	BlockEnd   = "; END"
)

// Probe finds a pool's abilities by trying a statement that has one argument and does nothing.
func Probe(ctx context.Context, db *sql.DB, nothing string) (a Abilities, err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return a, err
	}
	defer conn.Close()
	_, err = conn.ExecContext(ctx, BlockStart+nothing+BlockEnd, 1)
	a.Block = err == nil
	err = conn.Raw(func(raw any) error {
		direct, ok := raw.(driver.ExecerContext)
		if !ok {
			a.Prepares = true
			return nil
		}
		one := driver.NamedValue{Ordinal: 1, Value: int64(1)}
		if _, err := direct.ExecContext(ctx, nothing, []driver.NamedValue{one}); err != nil {
			a.Prepares = errors.Is(err, driver.ErrSkip)
			return nil
		}
		_, err := direct.ExecContext(ctx, nothing+";"+nothing, []driver.NamedValue{one, {Ordinal: 2, Value: one.Value}})
		a.Several = err == nil
		return nil
	})
	return a, err
}
