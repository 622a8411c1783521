package router

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Strategy maps the value of one column to a shard. A program may have its own.
type Strategy interface {
	// String names the function and its parameters. It is recorded, so it must
	// change when the mapping does, and only then.
	String() string
	// Column returns the column to read, or "" for the ID.
	Column() string
	// Shards returns the number of shards.
	Shards() int
	// Shard returns a number from 0 to Shards()-1. It must be safe for
	// concurrent use, and give the same answer for ever.
	Shard(Key) (int, error)
}

// function is the arithmetic behind a strategy. ByID and ByKey share one.
type function uint8

const (
	usersOwn function = iota
	hashOfValue
	hashOfTimestamp
	timestampModulo
	valueModulo
	keyModulo
	ranges
	days
	months
)

// builtin is a strategy of this package.
type builtin struct {
	name     string
	function function
	shards   int
	// byKey is set when the column must be named.
	byKey  bool
	column string
	bounds []int64
	zone   *time.Location
	layout idgen.Layout
}

func onID(name string, f function, shards int) *builtin {
	return &builtin{name: name, function: f, shards: shards, layout: idgen.DefaultLayout()}
}

func (s *builtin) on(column string) *builtin {
	s.byKey, s.column = true, column
	return s
}

// ByID picks the shard from a hash of the whole ID. It is even for any IDs and
// any traffic.
func ByID(n int) Strategy { return onID("ByID", hashOfValue, n) }

// ByTimestamp picks the shard from a hash of the ID's timestamp bits, so the
// rows of one millisecond stay together.
func ByTimestamp(n int) Strategy { return onID("ByTimestamp", hashOfTimestamp, n) }

// ByTimestampMod takes the ID's timestamp bits mod n, which SQL can compute. A
// writer whose period shares a factor with n fills only some shards.
func ByTimestampMod(n int) Strategy { return onID("ByTimestampMod", timestampModulo, n) }

// ByTail takes the ID mod n. It is even for IDs from idgen, which balances
// their low bits.
func ByTail(n int) Strategy { return onID("ByTail", valueModulo, n) }

// ByKey picks the shard from a hash of an integer, string or UUID column. It
// uses the hash of ByID, so children keyed by a parent's ID share its shard.
func ByKey(column string, n int) Strategy { return onID("ByKey", hashOfValue, n).on(column) }

// ByKeyMod takes an integer column mod n. A string of digits counts as its
// integer, and any other string as its CRC-32 (IEEE). That is the function of
// go-gorm/sharding; see PaddedNames. Children keyed by the ID of a ByTail or
// KeyInID parent share its shard.
func ByKeyMod(column string, n int) Strategy { return onID("ByKeyMod", keyModulo, n).on(column) }

// ByRange splits an integer column at rising bounds: shard 0 holds the values
// below the first, and each bound starts the next shard. Conditions with <, >
// and BETWEEN reach only the shards in their range.
func ByRange(column string, bounds ...int64) Strategy {
	s := onID("ByRange", ranges, len(bounds)+1).on(column)
	s.bounds = slices.Clone(bounds)
	return s
}

func (s *builtin) Column() string { return s.column }

func (s *builtin) Shards() int { return s.shards }

// String leaves out the column, which is recorded under its name in the database.
func (s *builtin) String() string {
	switch {
	case s.function == ranges:
		return fmt.Sprintf("%s(%s)", s.name, strings.Trim(fmt.Sprint(s.bounds), "[]"))
	case s.periodic() && s.zone != nil:
		// Two fixed zones may share a name.
		return fmt.Sprintf("%s(%s %s)", s.name, s.zone, time.Date(2020, 1, 15, 0, 0, 0, 0, s.zone).Format("-07:00"))
	}
	return fmt.Sprintf("%s(%d)", s.name, s.shards)
}

func (s *builtin) Shard(k Key) (int, error) {
	var n uint64
	switch {
	case s.periodic():
		return s.periodOf(k)
	case k.is(isTime):
		return 0, fmt.Errorf("%w: %s cannot read a time", ErrKey, s)
	case s.shards < 1:
		return 0, fmt.Errorf("%w: %s has no shards", ErrRule, s)
	case s.function == hashOfValue:
		n = k.Hash()
	case s.function == keyModulo:
		return s.keyModulo(k), nil
	case !k.is(isInteger):
		return 0, fmt.Errorf("%w: %s needs an integer", ErrKey, s)
	case s.function == ranges:
		return s.rangeOf(k), nil
	case s.function == valueModulo:
		n = k.bits()
	default:
		n = uint64(s.layout.Timestamp(idgen.ID(k.bits())))
		if s.function == hashOfTimestamp {
			n = unsigned(n).Hash()
		}
	}
	return int(n % uint64(s.shards)), nil
}

func (s *builtin) keyModulo(k Key) int {
	if k.is(isText) {
		if n, err := strconv.ParseInt(k.text, 10, 64); err == nil {
			k = signed(n)
		} else {
			k = unsigned(uint64(crc32.ChecksumIEEE([]byte(k.text))))
		}
	} else if !k.is(isNegative) && k.magnitude > math.MaxInt64 {
		k = unsigned(uint64(crc32.ChecksumIEEE([]byte(k.String())))) // as its digits would be
	}
	shard := int(k.magnitude % uint64(s.shards))
	if k.is(isNegative) {
		return (s.shards - shard) % s.shards
	}
	return shard
}

func (s *builtin) rangeOf(k Key) int {
	n, ok := k.Int64()
	switch {
	case !ok && k.is(isNegative):
		return 0
	case !ok:
		return len(s.bounds)
	}
	shard, isBound := slices.BinarySearch(s.bounds, n)
	if isBound {
		shard++
	}
	return shard
}
