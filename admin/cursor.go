package admin

import (
	"fmt"
	"strconv"

	"github.com/snowshard/snowshard/internal/topology"
)

// valuesOf returns a key as a cursor stores it.
func valuesOf(key row) (values []topology.Value) {
	for _, value := range key {
		saved := topology.Value{Type: "text", Data: fmt.Append(nil, value)}
		switch v := value.(type) {
		case int64:
			saved.Type = "int"
		case uint64:
			saved.Type = "uint"
		case float64:
			saved.Type = "float"
		case []byte:
			saved = topology.Value{Type: "bytes", Data: v}
		}
		values = append(values, saved)
	}
	return values
}

// keyOf undoes valuesOf. A damaged cursor costs only time, since the digests find what it skips.
func keyOf(values []topology.Value) (key row) {
	for _, saved := range values {
		var value any
		switch text := string(saved.Data); saved.Type {
		case "int":
			value, _ = strconv.ParseInt(text, 10, 64)
		case "uint":
			value, _ = strconv.ParseUint(text, 10, 64)
		case "float":
			value, _ = strconv.ParseFloat(text, 64)
		case "bytes":
			value = saved.Data
		default:
			value = text
		}
		key = append(key, value)
	}
	return key
}
