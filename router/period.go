package router

import (
	"fmt"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// A time rule has one shard for each period that has been needed. The shard's
// number is its date, such as 202603 or 20260301, so numbers rise with time.

// ByDay gives each day, in the zone, a table for the IDs made on it.
func ByDay(zone *time.Location) Strategy { return onID("ByDay", days, 0).in(zone) }

// ByMonth gives each month, in the zone, a table for the IDs made in it.
func ByMonth(zone *time.Location) Strategy { return onID("ByMonth", months, 0).in(zone) }

// ByDayOf is ByDay on a time column.
func ByDayOf(column string, zone *time.Location) Strategy {
	return onID("ByDayOf", days, 0).in(zone).on(column)
}

// ByMonthOf is ByMonth on a time column.
func ByMonthOf(column string, zone *time.Location) Strategy {
	return onID("ByMonthOf", months, 0).in(zone).on(column)
}

func (s *builtin) in(zone *time.Location) *builtin {
	s.zone = zone
	return s
}

func (s *builtin) periodic() bool { return s.function == days || s.function == months }

func (s *builtin) periodOf(k Key) (int, error) {
	t, ok := k.Time()
	if !s.byKey {
		id, isID := k.Int64()
		t, ok = time.UnixMilli(s.layout.Epoch+s.layout.Timestamp(idgen.ID(id))), isID && id >= 0
		// Bits above the layout's would let a larger ID fall in an earlier period.
		ok = ok && id>>(s.layout.TimestampBits+s.idShift()) == 0
	}
	if !ok || s.zone == nil {
		return 0, fmt.Errorf("%w: %s cannot tell its date", ErrKey, s)
	}
	return s.periodAt(t)
}

func (s *builtin) idShift() int {
	return s.layout.DatacenterBits + s.layout.WorkerBits + s.layout.SequenceBits
}

func (s *builtin) periodAt(t time.Time) (int, error) {
	year, month, day := t.In(s.zone).Date()
	switch {
	case year < 1000 || year > 9999:
		return 0, fmt.Errorf("%w: its year is not from 1000 to 9999", ErrKey)
	case s.function == months:
		return year*100 + int(month), nil
	}
	return year*10000 + int(month)*100 + day, nil
}

// date returns a period's first day as a UTC date, and its count from 1970.
func (s *builtin) date(period int) (time.Time, int) {
	if s.function == months {
		return time.Date(period/100, time.Month(period%100), 1, 0, 0, 0, 0, time.UTC), (period/100-1970)*12 + period%100 - 1
	}
	date := time.Date(period/10000, time.Month(period/100%100), period%100, 0, 0, 0, 0, time.UTC)
	return date, int(date.Unix() / 86400)
}

// Periodic reports whether the rule is by day or by month. Its shards are then
// not known in advance: Shards is 0 and Locations is empty.
func (r *Rule) Periodic() bool { return r.builtin.periodic() }

// Period returns the shard of a time rule that holds an instant.
func (r *Rule) Period(t time.Time) (int, error) {
	if !r.Periodic() {
		return 0, fmt.Errorf("%w: %s has no periods", ErrRule, r)
	}
	return r.builtin.periodAt(t)
}

// NextPeriod returns the shard that follows one of a time rule.
func (r *Rule) NextPeriod(period int) int {
	date, _ := r.builtin.date(period)
	if r.builtin.function == months {
		date = date.AddDate(0, 1, 0)
		return date.Year()*100 + int(date.Month())
	}
	year, month, day := date.AddDate(0, 0, 1).Date()
	return year*10000 + int(month)*100 + day
}

// InWindow reports whether a write may create this period's table by itself.
func (r *Rule) InWindow(period int, now time.Time) bool {
	first, firstErr := r.Period(now.Add(-r.past))
	last, lastErr := r.Period(now.Add(r.future))
	return firstErr == nil && lastErr == nil && first <= period && period <= last
}

// FirstID returns the smallest ID of an instant's millisecond, for conditions
// such as id >= FirstID(from) AND id < FirstID(to).
func (r *Rule) FirstID(t time.Time) idgen.ID {
	s := &r.builtin
	return idgen.ID(min(max(t.UnixMilli()-s.layout.Epoch, 0), 1<<s.layout.TimestampBits-1) << s.idShift())
}
