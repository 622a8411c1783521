package idgen

import (
	"fmt"
	"time"
)

// Layout says how a snowflake ID is divided. From the top, it holds zeros, a
// timestamp in milliseconds, a datacenter, a worker and a sequence number.
// A store records the first layout it meets and refuses any other.
type Layout struct {
	// Epoch is the Unix time of timestamp zero, in milliseconds.
	Epoch int64

	TimestampBits  int
	DatacenterBits int
	WorkerBits     int
	SequenceBits   int

	// TailBits is how many of the lowest sequence bits may be chosen. A tail
	// is chosen by skipping to the next value that has it, so that choice never
	// costs uniqueness.
	TailBits int
	// TimestampTail makes each ID's tail equal to its timestamp's lowest bits.
	// That leaves 2^(SequenceBits-TailBits) IDs to a millisecond.
	TimestampTail bool
}

// DefaultLayout returns 41 bits of milliseconds from Twitter's epoch, which
// last until 2080, 5 datacenter bits, 5 worker bits and 12 sequence bits.
func DefaultLayout() Layout {
	return Layout{Epoch: 1288834974657, TimestampBits: 41, DatacenterBits: 5, WorkerBits: 5, SequenceBits: 12, TailBits: 7}
}

// Validate returns an ErrConfig that names the first field out of range.
func (l Layout) Validate() error {
	// The upper limits keep every Unix time below 2^53, which Redis scripts need.
	for _, f := range []struct {
		name             string
		value, low, high int64
	}{
		{"Epoch", l.Epoch, 0, 1 << 50},
		{"TimestampBits", int64(l.TimestampBits), 20, 50},
		{"DatacenterBits", int64(l.DatacenterBits), 0, 16},
		{"WorkerBits", int64(l.WorkerBits), 0, 16},
		{"DatacenterBits+WorkerBits", int64(l.slotBits()), 1, 16},
		{"SequenceBits", int64(l.SequenceBits), 1, 24},
		{"TailBits", int64(l.TailBits), 0, int64(l.SequenceBits)},
		{"total width", int64(l.TimestampBits + l.slotBits() + l.SequenceBits), 0, 63},
	} {
		if f.value < f.low || f.value > f.high {
			return fmt.Errorf("%w: layout's %s is %d, want %d to %d", ErrConfig, f.name, f.value, f.low, f.high)
		}
	}
	return nil
}

// String returns the layout's record, a stored format.
func (l Layout) String() string {
	tail := "free"
	if l.TimestampTail {
		tail = "timestamp"
	}
	return fmt.Sprintf(layoutFormat, l.Epoch, l.TimestampBits, l.DatacenterBits, l.WorkerBits, l.SequenceBits, l.TailBits, tail)
}

const layoutFormat = "v1 epoch=%d timestamp=%d datacenter=%d worker=%d sequence=%d tail=%d:%s"

// ParseLayout reads what String returns.
func ParseLayout(text string) (l Layout, err error) {
	var tail string
	_, err = fmt.Sscanf(text, layoutFormat, &l.Epoch, &l.TimestampBits, &l.DatacenterBits, &l.WorkerBits, &l.SequenceBits, &l.TailBits, &tail)
	if l.TimestampTail = tail == "timestamp"; err != nil || l.String() != text {
		return Layout{}, fmt.Errorf("%w: a layout is written like %q", ErrConfig, DefaultLayout())
	}
	return l, l.Validate()
}

// Timestamp returns the ID's timestamp bits: milliseconds since the epoch.
func (l Layout) Timestamp(id ID) int64 { return int64(id) >> uint(l.slotBits()+l.SequenceBits) }

// Parts is a decoded snowflake ID.
type Parts struct {
	Time       time.Time // in UTC
	Datacenter int
	Worker     int
	Sequence   int
}

// Decode splits an ID into its fields.
func (l Layout) Decode(id ID) Parts {
	slot := int64(id) >> uint(l.SequenceBits)
	return Parts{
		Time:       l.time(l.Timestamp(id)),
		Datacenter: int(slot >> uint(l.WorkerBits) & mask(l.DatacenterBits)),
		Worker:     int(slot & mask(l.WorkerBits)),
		Sequence:   int(int64(id) & mask(l.SequenceBits)),
	}
}

// slotBits is the width of a slot number: datacenter and worker together.
func (l Layout) slotBits() int { return l.DatacenterBits + l.WorkerBits }

func (l Layout) time(timestamp int64) time.Time { return time.UnixMilli(l.Epoch + timestamp).UTC() }

// covers reports why the layout has no room for a timestamp.
func (l Layout) covers(timestamp int64) error {
	if last := mask(l.TimestampBits); timestamp > last {
		return fmt.Errorf("%w: the layout's timestamps end at %s", ErrOverflow, l.time(last))
	}
	if timestamp < 0 {
		return fmt.Errorf("%w: %s is before the layout's epoch, %s", ErrClock, l.time(timestamp), l.time(0))
	}
	return nil
}

func mask(bits int) int64 { return 1<<uint(bits) - 1 }
