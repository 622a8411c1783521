package router

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseStrategy returns the strategy of this package whose String and Column
// are these, as in ByKey(16) and user_id. The name may be in any case, and a
// zone needs no offset, as in ByMonth(Asia/Tokyo).
func ParseStrategy(text, column string) (Strategy, error) {
	name, rest, _ := strings.Cut(strings.TrimSpace(text), "(")
	rest, closed := strings.CutSuffix(rest, ")")
	words := strings.Fields(strings.ReplaceAll(rest, ",", " "))
	var numbers []int64
	for _, word := range words {
		if n, err := strconv.ParseInt(word, 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	var candidates []Strategy
	if zone := parseZone(rest); zone != nil {
		candidates = []Strategy{ByDay(zone), ByMonth(zone), ByDayOf(column, zone), ByMonthOf(column, zone)}
	} else if len(numbers) == len(words) {
		candidates = []Strategy{ByRange(column, numbers...)}
	}
	if len(numbers) == 1 && len(words) == 1 {
		n := int(numbers[0])
		candidates = append(candidates, ByID(n), ByTimestamp(n), ByTimestampMod(n), ByTail(n), ByKey(column, n), ByKeyMod(column, n))
	}
	for _, candidate := range candidates {
		switch s := candidate.(*builtin); {
		case !closed || !strings.EqualFold(s.name, strings.TrimSpace(name)):
		case s.column != column:
			return nil, fmt.Errorf("%w: %s reads the ID, and takes no column", ErrRule, s)
		default:
			return s, nil
		}
	}
	return nil, fmt.Errorf("%w: %q is not a strategy such as ByID(16), ByKey(16), ByRange(1000 2000) or ByMonth(UTC)", ErrRule, text)
}

// parseZone reads a zone's name, with or without its offset, or returns nil.
func parseZone(text string) *time.Location {
	if zone, err := time.LoadLocation(strings.TrimSpace(text)); err == nil && strings.TrimSpace(text) != "" {
		return zone
	}
	at := strings.LastIndex(text, " ")
	instant, err := time.Parse("2006-01-02 -07:00", "2020-01-15 "+text[at+1:])
	if at < 0 || err != nil {
		return nil
	}
	_, offset := instant.Zone()
	if zone, err := time.LoadLocation(text[:at]); err == nil && at > 0 {
		if _, own := instant.In(zone).Zone(); own == offset {
			return zone
		}
	}
	return time.FixedZone(text[:at], offset)
}
