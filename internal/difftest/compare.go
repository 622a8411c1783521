package difftest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	idplugin "github.com/snowshard/snowshard/plugin"
)

// T is a test or a property test.
type T interface {
	require.TestingT
	Helper()
}

// Op is what to do on each side. It must start from new values each time.
type Op func(db *gorm.DB) Result

// Result is what an Op saw.
type Result struct {
	// Value is compared as JSON.
	Value    any
	Affected int64
	Err      error
}

// Of returns a finished statement's result and what it filled in.
func Of(tx *gorm.DB, value any) Result { return Result{value, tx.RowsAffected, tx.Error} }

// Find returns the rows of a query, in an order of their own.
func Find[Row any](query *gorm.DB) Result {
	var rows []Row
	tx := query.Find(&rows)
	return Of(tx, Unordered(rows))
}

// Unordered returns rows in a form that does not depend on their order.
func Unordered[Row any](rows []Row) []string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		texts[i] = spell(row)
	}
	slices.Sort(texts)
	return texts
}

func spell(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		return fmt.Sprintf("%#v", value)
	}
	return string(text)
}

// Try runs op on the sharded side and, unless it is refused there, on the
// other. Either way the stored rows must agree afterwards.
func (p *Pair) Try(t T, op Op) (sharded Result, refused bool) {
	t.Helper()
	sharded, refused = p.compare(t, op)
	p.CompareStored(t)
	return sharded, refused
}

// SameRead is Same for an op that writes nothing.
func (p *Pair) SameRead(t T, op Op) {
	t.Helper()
	result, _ := p.compare(t, op)
	require.NoError(t, result.Err)
}

func (p *Pair) compare(t T, op Op) (sharded Result, refused bool) {
	t.Helper()
	p.ids.operations++
	p.ids.rewind()
	sharded = op(p.Sharded)
	// One table finds a duplicate ID too.
	_, refused = errors.AsType[*idplugin.Error](sharded.Err)
	if refused = refused && !errors.Is(sharded.Err, gorm.ErrDuplicatedKey); !refused {
		p.ids.rewind()
		plain := op(p.Plain)
		require.Equal(t, kindOf(plain.Err), kindOf(sharded.Err), "errors: one table %v, sharded %v", plain.Err, sharded.Err)
		if plain.Err == nil {
			require.Equal(t, spell(plain.Value), spell(sharded.Value), "results")
			require.Equal(t, plain.Affected, sharded.Affected, "RowsAffected")
		}
	}
	return sharded, refused
}

// Same requires op to succeed, with the same outcome on both sides.
func (p *Pair) Same(t T, op Op) Result {
	t.Helper()
	result, _ := p.Try(t, op)
	require.NoError(t, result.Err)
	return result
}

// Fails requires op to fail in the same way on both sides, and returns the error.
func (p *Pair) Fails(t T, op Op) error {
	t.Helper()
	result, refused := p.Try(t, op)
	require.Error(t, result.Err)
	require.False(t, refused, "refused: %v", result.Err)
	return result.Err
}

// Refuses requires the sharded side to refuse op, and to write nothing.
func (p *Pair) Refuses(t T, kind error, op Op) {
	t.Helper()
	result, refused := p.Try(t, op)
	require.ErrorIs(t, result.Err, kind)
	require.True(t, refused)
}

// kindOf leaves out what a server's message says of table names.
func kindOf(err error) string {
	for _, known := range []error{nil, gorm.ErrRecordNotFound, gorm.ErrDuplicatedKey, gorm.ErrMissingWhereClause, gorm.ErrEmptySlice} {
		if errors.Is(err, known) {
			return fmt.Sprint(known)
		}
	}
	return "another error"
}
