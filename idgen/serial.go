package idgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// SerialFormat describes serial numbers: a prefix, a date and a zero-padded number.
type SerialFormat struct {
	// Zone decides when the date changes. It is required, so that hosts in
	// different zones agree.
	Zone   *time.Location
	Prefix string
	// Date is a layout for time.Format, "20060102" by default.
	Date string
	// Digits is the number's width, 1 to 18, and 12 by default.
	Digits int
	// Restart begins at 1 whenever the date's text changes: each day, with the
	// default Date. It is recorded, because changing it would repeat numbers.
	Restart bool
	// Now replaces the system clock.
	Now func() time.Time
}

// Serial issues serial numbers such as 20270102000000000001. Each costs one
// call to the store.
type Serial struct {
	counter Counter
	name    string
	format  SerialFormat
}

// NewSerial returns a generator on the named counter. The context bounds
// start-up only.
func NewSerial(ctx context.Context, counter Counter, name string, format SerialFormat) (*Serial, error) {
	format.Date, format.Digits = cmp.Or(format.Date, "20060102"), cmp.Or(format.Digits, 12)
	if format.Now == nil {
		format.Now = time.Now
	}
	if format.Zone == nil {
		return nil, fmt.Errorf("%w: SerialFormat.Zone is required, for example time.UTC", ErrConfig)
	}
	if format.Digits < 1 || format.Digits > 18 {
		return nil, fmt.Errorf("%w: SerialFormat.Digits is %d, want 1 to 18", ErrConfig, format.Digits)
	}
	// One-digit fields show whether the layout pads with spaces.
	sample := time.Date(2001, 9, 9, 9, 9, 9, 0, format.Zone).Format(format.Date)
	if sample == format.Date {
		return nil, fmt.Errorf(`%w: SerialFormat.Date %q is not a layout for time.Format, such as "20060102"`, ErrConfig, format.Date)
	}
	s := &Serial{counter, name, format}
	if err := s.source(sample).series.Check(0); err != nil {
		return nil, err
	}
	// A series that is never drawn from records the mode in its offset.
	mode := Series{Name: name + ".serial-mode", Step: 2, Offset: 1}
	if format.Restart {
		mode.Offset = 2
	}
	if _, err := openSource(ctx, counter, mode); errors.Is(err, ErrMismatch) {
		return nil, fmt.Errorf("serial %q was made with another SerialFormat.Restart, or other servers: %w", name, err)
	} else if err != nil {
		return nil, err
	}
	return s, nil
}

// source returns the counter for a date. Naming it by the date's own text
// means that no clock or zone can pair one date with two counters.
func (s *Serial) source(date string) source {
	if s.format.Restart {
		return source{s.counter, plainSeries(s.name + "." + date)}
	}
	return source{s.counter, plainSeries(s.name)}
}

// NextString returns the next serial number, or ErrOverflow if the number no
// longer fits its digits.
func (s *Serial) NextString() (string, error) {
	date := s.format.Now().In(s.format.Zone).Format(s.format.Date)
	b, err := s.source(date).take(context.Background(), 1)
	if err != nil {
		return "", unavailable(err)
	}
	number := fmt.Sprintf("%0*d", s.format.Digits, b.First)
	if len(number) > s.format.Digits {
		return "", fmt.Errorf("%w: serial %q has reached %s, which is more than %d digits", ErrOverflow, s.name, number, s.format.Digits)
	}
	return s.format.Prefix + date + number, nil
}
