package idgen

import (
	"context"
	"fmt"
	"math"
	"regexp"
)

// Counter hands out the values of named series, each value at most once. A
// failed call may leave a gap. Package storetest checks an implementation.
type Counter interface {
	// Take returns between 1 and n of the series' next values, in one remote
	// call where it can. The first use of a name records its step and offset,
	// and any other gets ErrMismatch. With n zero, Take does only that.
	// It is safe for concurrent use and returns when its context ends.
	Take(ctx context.Context, s Series, n int64) (Block, error)
}

// Series is the values Offset, Offset+Step, Offset+2*Step and so on. Both are 1
// except under Interleave. A store keeps how many of them have been taken.
type Series struct {
	// Name is up to 200 bytes: words of ASCII letters, digits, '_' and '-',
	// joined by '/' or '.'. Case matters.
	Name         string
	Step, Offset int64
}

// Block is Len values, starting at First and Step apart.
type Block struct{ First, Step, Len int64 }

var seriesName = regexp.MustCompile(`^[\w-]+([/.][\w-]+)*$`)

func plainSeries(name string) Series { return Series{Name: name, Step: 1, Offset: 1} }

// Check returns an ErrConfig unless n values can be asked of the series.
// Stores call it before they write.
func (s Series) Check(n int64) error {
	switch {
	case len(s.Name) > 200 || !seriesName.MatchString(s.Name):
		return fmt.Errorf("%w: counter name %.220q: want up to 200 bytes of letters, digits, '_' and '-', in words joined by '/' or '.'", ErrConfig, s.Name)
	case s.Offset < 1 || s.Offset > s.Step:
		return fmt.Errorf("%w: counter %q has offset %d, want 1 to its step, %d", ErrConfig, s.Name, s.Offset, s.Step)
	case n < 0:
		return fmt.Errorf("%w: cannot take %d values from counter %q", ErrConfig, n, s.Name)
	}
	return nil
}

// Stripe returns the step and offset as a store records them, a stored format.
func (s Series) Stripe() string { return fmt.Sprintf("%d/%d", s.Offset, s.Step) }

// Match returns an ErrMismatch unless the recorded stripe is the series' own.
func (s Series) Match(recorded string) error {
	if recorded != s.Stripe() {
		return fmt.Errorf("%w: counter %q is used as server %s, but was made as server %.40s", ErrMismatch, s.Name, s.Stripe(), recorded)
	}
	return nil
}

// Block returns the n values that follow the first taken ones, or ErrOverflow.
func (s Series) Block(taken, n int64) (Block, error) {
	if size := (math.MaxInt64-s.Offset)/s.Step + 1; taken < 0 || n > size-taken {
		return Block{}, fmt.Errorf("%w: counter %q would pass 2^63-1", ErrOverflow, s.Name)
	}
	return Block{First: s.Offset + taken*s.Step, Step: s.Step, Len: n}, nil
}
