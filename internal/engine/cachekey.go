package engine

import (
	"database/sql/driver"
	"time"
)

// cacheKey tells prepared statements apart. MySQL's keep the types that they
// have been run with: after a number, a string in the same place is read as a number.
type cacheKey struct {
	text  string
	types uint64
}

// typesOf returns a hash of the types in which arguments reach a server.
func typesOf(args []any) (hash uint64) {
	for _, arg := range args {
		class := classOf(arg)
		if class == 0 {
			// The converter refuses only what a driver would send as unsigned, or refuse too.
			if value, err := driver.DefaultParameterConverter.ConvertValue(arg); err == nil {
				class = classOf(value)
			}
		}
		hash = (hash ^ class + 1) * 0x9e3779b97f4a7c15
		hash ^= hash >> 29
	}
	return hash
}

func classOf(value any) uint64 {
	switch v := value.(type) {
	case nil:
		return 1
	case int64, int, int32, bool:
		return 2
	case float64:
		return 3
	case string:
		return 4
	case time.Time:
		return 5
	case []byte:
		if v == nil {
			return 1
		}
		return 6
	}
	return 0
}
