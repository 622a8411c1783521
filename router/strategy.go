package router

import (
	"fmt"

	"github.com/snowshard/snowshard/idgen"
)

// function is the arithmetic behind a strategy. ByID and ByKey share one.
type function uint8

const (
	hashOfValue function = iota + 1
	hashOfTimestamp
	timestampModulo
	valueModulo
)

// Strategy maps the value of one column to a shard.
type Strategy struct {
	name     string
	function function
	shards   int
	byKey    bool
	column   string
}

// ByID picks the shard from a hash of the whole ID. It is even for any IDs and
// any traffic.
func ByID(n int) Strategy { return Strategy{name: "ByID", function: hashOfValue, shards: n} }

// ByTimestamp picks the shard from a hash of the ID's timestamp bits, so the
// rows of one millisecond stay together.
func ByTimestamp(n int) Strategy {
	return Strategy{name: "ByTimestamp", function: hashOfTimestamp, shards: n}
}

// ByTimestampMod takes the ID's timestamp bits mod n, which SQL can compute. A
// writer whose period shares a factor with n fills only some shards.
func ByTimestampMod(n int) Strategy {
	return Strategy{name: "ByTimestampMod", function: timestampModulo, shards: n}
}

// ByTail takes the ID mod n. It is even for IDs from idgen, which balances
// their low bits.
func ByTail(n int) Strategy { return Strategy{name: "ByTail", function: valueModulo, shards: n} }

// ByKey picks the shard from a hash of an integer, string or UUID column. It
// uses the hash of ByID, so children keyed by a parent's ID share its shard.
func ByKey(column string, n int) Strategy {
	return Strategy{name: "ByKey", function: hashOfValue, shards: n, byKey: true, column: column}
}

// String returns the call that makes the strategy.
func (s Strategy) String() string {
	if s.byKey {
		return fmt.Sprintf("%s(%q, %d)", s.name, s.column, s.shards)
	}
	return fmt.Sprintf("%s(%d)", s.name, s.shards)
}

func (s *Strategy) shard(k Key, layout *idgen.Layout) (int, error) {
	var n uint64
	switch {
	case s.function == hashOfValue:
		n = k.Hash()
	case !k.isInteger:
		return 0, fmt.Errorf("%w: %s needs an integer", ErrKey, s)
	case s.function == valueModulo:
		n = k.bits()
	default:
		n = uint64(layout.Timestamp(idgen.ID(k.bits())))
		if s.function == hashOfTimestamp {
			n = unsigned(n).Hash()
		}
	}
	return int(n % uint64(s.shards)), nil
}
