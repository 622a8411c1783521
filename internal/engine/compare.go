package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/plan"
)

// compareValues orders two values, neither NULL, that drivers gave for one column.
func compareValues(a, b any, order dialect.Order) int {
	switch x := a.(type) {
	case int64:
		if y, ok := b.(int64); ok {
			return cmp.Compare(x, y)
		}
	case time.Time:
		if y, ok := b.(time.Time); ok {
			return x.Compare(y)
		}
	case float64:
		if y, ok := b.(float64); ok {
			return -cmp.Compare(-x, -y) // NaN is PostgreSQL's largest
		}
	case string:
		if y, ok := b.(string); ok && order == dialect.ByValue {
			return strings.Compare(x, y)
		}
	case []byte:
		if y, ok := b.([]byte); ok && order == dialect.ByValue {
			return bytes.Compare(x, y)
		}
	}
	if order == dialect.ByDecimal {
		return compareDecimals(decimal(a), decimal(b))
	}
	// Beside times, PostgreSQL's infinities come as text.
	if _, ok := a.(time.Time); ok && b == "-infinity" {
		return 1
	} else if _, ok := b.(time.Time); ok && a == "-infinity" {
		return -1
	}
	if c := cmp.Compare(class(a), class(b)); c != 0 {
		return c
	}
	if x, y := number(a), number(b); x != nil && y != nil {
		return x.Cmp(y)
	}
	return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) // false before true
}

// class orders SQLite's storage classes.
func class(value any) int {
	switch value.(type) {
	case string:
		return 1
	case []byte:
		return 2
	}
	return 0
}

func number(value any) *big.Float {
	switch v := value.(type) {
	case int64:
		return new(big.Float).SetInt64(v)
	case float32:
		return number(float64(v))
	case float64:
		if !math.IsNaN(v) {
			return big.NewFloat(v)
		}
	}
	return nil
}

func decimal(value any) string {
	if text := plan.Text(value); text != "" {
		return text
	}
	return fmt.Sprint(value)
}

// compareDecimals orders plain decimal numbers, and PostgreSQL's infinities and NaN.
func compareDecimals(a, b string) int {
	special := func(text string) int { return map[string]int{"-Infinity": -1, "Infinity": 1, "NaN": 2}[text] }
	if a[len(a)-1] > '9' || b[len(b)-1] > '9' {
		return cmp.Compare(special(a), special(b))
	}
	parts := func(text string) (sign int, whole, fraction string) {
		text, negative := strings.CutPrefix(text, "-")
		whole, fraction, _ = strings.Cut(text, ".")
		switch whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0"); {
		case whole == "" && fraction == "":
			return 0, "", ""
		case negative:
			return -1, whole, fraction
		}
		return 1, whole, fraction
	}
	s, x, u := parts(a)
	t, y, v := parts(b)
	return cmp.Or(cmp.Compare(s, t), s*cmp.Or(cmp.Compare(len(x), len(y)), strings.Compare(x, y), strings.Compare(u, v)))
}
