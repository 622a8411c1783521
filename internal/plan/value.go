package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/sqlscan"
	"github.com/snowshard/snowshard/router"
)

var (
	errComputed   = errors.New("only the server can compute the value")
	errNotInteger = errors.New("the value is not a plain integer")
	errNotText    = errors.New("the value is not a string")
	errNotTime    = errors.New("the value is not a time.Time")
	errNotUUID    = errors.New("the value is not a UUID")
)

var integerColumn = catalog.Column{Kind: catalog.Integer}

// argument returns a bound or literal value as an argument for another statement.
func argument(v *sqlscan.Value, args []any) (any, error) {
	switch v.Kind {
	case sqlscan.Bound:
		return args[v.Arg], nil
	case sqlscan.String:
		return v.Text, nil
	case sqlscan.Null:
		return nil, nil
	case sqlscan.Integer:
		if n, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
			return n, nil
		}
		if n, err := strconv.ParseUint(v.Text, 10, 64); err == nil {
			return n, nil
		}
	}
	return nil, errComputed
}

// compared returns the key of the rows whose column equals v. It fails where
// the server would convert one side by rules of its own: MySQL finds 'abc' = 0.
func compared(v *sqlscan.Value, args []any, column *catalog.Column) (router.Key, error) {
	arg, err := argument(v, args)
	if err != nil {
		return router.Key{}, err
	}
	k, err := router.KeyOf(arg)
	switch {
	case err != nil:
	case column.Kind == catalog.Time:
		if _, ok := k.Time(); !ok {
			err = errNotTime
		}
	case column.Kind == catalog.Integer && !k.IsInteger():
		err = errNotInteger
	case column.Kind == catalog.Text && !k.IsText():
		err = errNotText
	case column.Kind == catalog.UUID && !isUUID(k.String()), column.Kind == catalog.Other:
		err = errNotUUID
	}
	return k, err
}

func isUUID(s string) bool {
	s = strings.ReplaceAll(strings.Trim(s, "{}"), "-", "")
	return len(s) == 32 && strings.Trim(s, "0123456789abcdefABCDEF") == ""
}

// stored returns the key that the column will hold once v is written to it.
func (p *Plan) stored(v *sqlscan.Value, args []any, column *catalog.Column) (router.Key, error) {
	k, err := compared(v, args, column)
	if err != nil && errors.Is(err, errNotText) {
		// An integer is stored as its digits. Servers differ on a float.
		switch arg, _ := argument(v, args); arg.(type) {
		case float32, float64, time.Time:
		default:
			err = nil
		}
	}
	if err == nil && (p.st.Lenient || p.top.Dialect.Lenient) && !fits(k, column) {
		err = fmt.Errorf("the server would cut the value to fit %s", column.Type)
	}
	return k, err
}

func fits(k router.Key, column *catalog.Column) bool {
	var err error
	switch {
	case column.Kind == catalog.Integer && column.Unsigned:
		_, err = strconv.ParseUint(k.String(), 10, column.Bits)
	case column.Kind == catalog.Integer:
		_, err = strconv.ParseInt(k.String(), 10, column.Bits)
	case column.Length > 0 && column.Collation == "": // binary
		return int64(len(k.String())) <= column.Length
	case column.Length > 0:
		return int64(utf8.RuneCountInString(k.String())) <= column.Length
	}
	return err == nil
}

// storedShard returns the shard of a row whose shard key is set to v.
func (p *Plan) storedShard(v *sqlscan.Value, args []any) (int, error) {
	k, err := p.stored(v, args, p.Table.Shape.Key)
	if err != nil {
		return 0, err
	}
	return p.Table.Rule.ShardOf(k)
}

// Results of matchedShard besides a shard.
const (
	noShard  = -1
	anyShard = -2
)

// matchedShard returns the shard of the rows that row i of an In can match.
func (p *Plan) matchedShard(f *filter, i int, args []any) int {
	v, shape, rule := &f.rows[i].Values[f.at], f.table.Shape, f.table.Rule
	column := shape.Key
	if f.onID {
		column = shape.ID
	}
	k, err := compared(v, args, column)
	switch {
	case err != nil && errors.Is(err, router.ErrNullKey):
		return noShard
	case err != nil:
		return anyShard
	case f.onID:
		if tail, ok := f.table.tailOfID(k); ok {
			return int(tail) % rule.Shards()
		}
		return anyShard
	}
	shard, err := rule.ShardOf(k)
	if err != nil || f.table.traits.Time && f.table.roundsOver(k, time.Microsecond) {
		return anyShard
	}
	return shard
}

// roundsOver reports a time that falls in the next period once rounded to unit.
func (t *Table) roundsOver(k router.Key, unit time.Duration) bool {
	instant, ok := k.Time()
	if !ok || t.dialect.TimesAreText {
		return false
	}
	exact, _ := t.Rule.Period(instant)
	rounded, _ := t.Rule.Period(instant.Round(time.Microsecond).Round(unit))
	return exact != rounded
}

// settleTimes returns the arguments with each key that the server would round
// into the next period cut down to the last instant of its own.
func (p *Plan) settleTimes(args []any) []any {
	keys := []*sqlscan.Value{p.newKey}
	for i := 0; p.keyAt >= 0 && i < len(p.st.Rows); i++ {
		keys = append(keys, &p.st.Rows[i].Values[p.keyAt])
	}
	unit, cloned := p.Table.Shape.Key.Unit, false
	for _, v := range keys {
		if v == nil || v.Kind != sqlscan.Bound {
			continue
		}
		if k, _ := router.KeyOf(args[v.Arg]); p.Table.roundsOver(k, unit) {
			if !cloned {
				args, cloned = slices.Clone(args), true
			}
			t, _ := k.Time()
			args[v.Arg] = t.Truncate(unit)
		}
	}
	return args
}
