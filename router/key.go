package router

import (
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/keyfold"
)

var (
	// ErrKey reports a value that has no single shard.
	ErrKey = errors.New("router: value cannot be routed")
	// ErrNullKey reports a nil or NULL value. It matches ErrKey too.
	ErrNullKey = fmt.Errorf("%w: it is NULL", ErrKey)
)

// Key is a value in the form that strategies read. Every Go spelling of one
// database value has the same Hash.
type Key struct {
	// With no more than four fields, the compiler keeps a Key in registers.
	text string
	// magnitude is an integer's absolute value, or that of a time in Unix seconds.
	magnitude uint64
	form      form
	nanos     int32
}

type form uint32

const (
	isText form = 1 << iota
	isInteger
	isTime
	isNegative
)

func (k Key) is(f form) bool { return k.form&f != 0 }

// KeyOf normalises an integer of any width, a string, a byte slice, a UUID, a
// time, or a pointer to or driver.Valuer of one of those. Errors never show the value.
func KeyOf(value any) (Key, error) {
	// The limit ends a chain of Valuers or pointers that loops.
	for range 8 {
		switch v := value.(type) {
		case nil:
			return Key{}, ErrNullKey
		case int64:
			return signed(v), nil
		case idgen.ID:
			return signed(int64(v)), nil
		case int:
			return signed(int64(v)), nil
		case uint:
			return unsigned(uint64(v)), nil
		case uint64:
			return unsigned(v), nil
		case string:
			return textual(v)
		case time.Time:
			k := signed(v.Unix())
			k.form, k.nanos = k.form&isNegative|isTime, int32(v.Nanosecond())
			return k, nil
		}

		rv := reflect.ValueOf(value)
		if rv.Kind() == reflect.Pointer && rv.IsNil() {
			return Key{}, ErrNullKey
		}
		if valuer, ok := value.(driver.Valuer); ok {
			var err error
			if value, err = valuer.Value(); err != nil {
				return Key{}, fmt.Errorf("%w: %w", ErrKey, err)
			}
			continue
		}
		if rv.Kind() != reflect.Pointer {
			return reflected(rv)
		}
		value = rv.Elem().Interface()
	}
	return Key{}, fmt.Errorf("%w: %T is nested too deeply", ErrKey, value)
}

func reflected(v reflect.Value) (Key, error) {
	switch {
	case v.CanInt():
		return signed(v.Int()), nil
	case v.CanUint():
		return unsigned(v.Uint()), nil
	case v.CanFloat():
		// From 2^53 on, one float stands for several integers.
		if f := v.Float(); f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return signed(int64(f)), nil
		}
		return Key{}, fmt.Errorf("%w: the float is not an exact integer", ErrKey)
	case v.Kind() == reflect.String:
		return textual(v.String())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		if v.IsNil() {
			return Key{}, ErrNullKey
		}
		return textual(string(v.Bytes()))
	case v.Kind() == reflect.Array && v.Type().ConvertibleTo(uuidType):
		uuid := v.Convert(uuidType).Interface().([16]byte)
		return textual(hex.EncodeToString(uuid[:]))
	}
	return Key{}, fmt.Errorf("%w: %s is not an integer, a string, a UUID or a time", ErrKey, v.Type())
}

var uuidType = reflect.TypeFor[[16]byte]()

func signed(n int64) Key {
	if n < 0 {
		return Key{magnitude: -uint64(n), form: isInteger | isNegative}
	}
	return unsigned(uint64(n))
}

func unsigned(n uint64) Key { return Key{magnitude: n, form: isInteger} }

func textual(s string) (Key, error) {
	if !keyfold.Exact(s) {
		return Key{}, fmt.Errorf("%w: collations disagree on what one of its characters equals", ErrKey)
	}
	k := Key{text: s, form: isText}
	digits := s
	if len(s) > 1 && s[0] == '-' {
		digits = s[1:]
	}
	// Only the spelling that a server prints counts as an integer: servers
	// differ on "042", "+42" and "4.2e1".
	if s == "0" || digits != "" && digits[0] >= '1' && digits[0] <= '9' {
		if n, err := strconv.ParseUint(digits, 10, 64); err == nil {
			if k.magnitude, k.form = n, isText|isInteger; digits != s {
				k.form |= isNegative
			}
		}
	}
	return k, nil
}

// IsInteger reports whether the value is an integer, or a string that spells
// one in plain decimal.
func (k Key) IsInteger() bool { return k.is(isInteger) }

// IsText reports whether the value was given as a string, bytes or a UUID.
func (k Key) IsText() bool { return k.is(isText) }

// Int64 returns the value of an integer that fits.
func (k Key) Int64() (int64, bool) {
	n := int64(k.bits())
	return n, k.is(isInteger) && (n < 0) == k.is(isNegative)
}

// Time returns the value of a time.
func (k Key) Time() (time.Time, bool) {
	if !k.is(isTime) {
		return time.Time{}, false
	}
	return time.Unix(int64(k.bits()), int64(k.nanos)).UTC(), true
}

// String returns the text, the integer in decimal, or the time in RFC 3339.
func (k Key) String() string {
	switch t, _ := k.Time(); {
	case k.is(isTime):
		return t.Format(time.RFC3339Nano)
	case k.is(isText):
		return k.text
	case k.is(isNegative):
		return "-" + strconv.FormatUint(k.magnitude, 10)
	}
	return strconv.FormatUint(k.magnitude, 10)
}

// Hash is XXH64, with seed 0, of an integer's decimal digits or of a folded
// string. Folding drops signs, so 42, -42, "42" and "-42" agree.
func (k Key) Hash() uint64 {
	var buf [64]byte
	if k.is(isInteger) {
		return xxhash.Sum64(strconv.AppendUint(buf[:0], k.magnitude, 10))
	}
	return xxhash.Sum64(keyfold.Append(buf[:0], k.text))
}

// bits returns an integer key as 64 bits of two's complement.
func (k Key) bits() uint64 {
	if k.is(isNegative) {
		return -k.magnitude
	}
	return k.magnitude
}
