package idgen_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/memstore"
)

var (
	histories = flag.Uint64("histories", 10_000, "number of simulated histories")
	firstSeed = flag.Uint64("seed", 1, "seed of the first simulated history")
)

// TestSimulation runs the real lease code through seeded histories of faults.
// Two slots, eight IDs to a millisecond and clocks that move in whole seconds
// make any overlap of two holders likely to show as a repeated ID.
func TestSimulation(t *testing.T) {
	// Time in the bubble moves only while a generator sleeps, for a millisecond
	// or two, so no deadline ends a call however slow the machine is.
	synctest.Test(t, func(t *testing.T) {
		events := map[string]int{}
		for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
			w := newWorld(seed, events)
			for range 80 {
				w.step()
			}
			require.Empty(t, w.fault, "replay with -seed %d -histories 1", seed)
		}
		t.Logf("%d histories: %v", *histories, events)
		if *histories >= 1000 {
			for _, event := range []string{
				"id", "clock step", "pause", "crash", "close", "takeover", "lease lost",
				"request lost", "reply lost", "request late", "request repeated",
			} {
				require.Greater(t, events[event], int(*histories/10), "the histories hardly have a %q", event)
			}
		}
	})
}

// world is one history. It runs one thing at a time: a process is paused by
// running further steps inside its call to the store or the clock.
type world struct {
	rand   *rand.Rand
	events map[string]int
	offset time.Duration // of true time from the bubble's
	store  *memstore.Store
	hosts  [3]host
	late   []func() // requests still on their way
	depth  int
	issued map[idgen.ID]bool
	fault  string
}

type host struct {
	skew time.Duration
	g    *idgen.Snowflake
	busy bool // starting or renewing
}

func newWorld(seed uint64, events map[string]int) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), events: events, offset: time.Until(time.Unix(1_800_000_000, 0)), issued: map[idgen.ID]bool{}}
	w.store = memstore.New(w.now)
	return w
}

func (w *world) now() time.Time { return time.Now().Add(w.offset) }

func (w *world) seconds(low, high int) time.Duration {
	return time.Duration(low+w.rand.IntN(high-low+1)) * time.Second
}

func (w *world) step() {
	h := &w.hosts[w.rand.IntN(len(w.hosts))]
	switch roll := w.rand.IntN(100); {
	case roll < 12:
		w.offset += w.seconds(1, 4)
	case roll < 14:
		w.offset += w.seconds(-10, 70)
	case roll < 24:
		w.events["clock step"]++
		h.skew = []time.Duration{0, w.seconds(-9, 9), w.seconds(-9, 9), w.seconds(-70, 70)}[w.rand.IntN(4)]
	case roll < 30:
		w.deliverLate()
	case h.g == nil:
		w.exclusively(h, func() { w.start(h) })
	case roll < 32:
		w.events["crash"]++
		h.g = nil
	case roll < 37:
		w.events["close"]++
		g := h.g
		_ = g.Close()
		if h.g == g {
			h.g = nil
		}
	case roll < 55:
		w.exclusively(h, func() { _ = h.g.Maintain() })
	default:
		w.issue(h.g)
	}
}

func (w *world) exclusively(h *host, work func()) {
	if !h.busy {
		h.busy = true
		work()
		h.busy = false
	}
}

func (w *world) start(h *host) {
	opts := []idgen.Option{
		idgen.WithLayout(idgen.Layout{TimestampBits: 50, WorkerBits: 1, SequenceBits: 3}),
		idgen.WithClock(func() time.Time {
			now := w.now().Add(h.skew)
			w.pause(30)
			return now
		}),
	}
	if w.rand.IntN(4) == 0 {
		opts = append(opts, idgen.WithLag())
	}
	if g, err := idgen.NewUnattended(network{w}, w.rand.Int64N, opts...); err == nil {
		h.g = g
	}
}

func (w *world) issue(g *idgen.Snowflake) {
	var err error
	ids := make([]idgen.ID, max(1, w.rand.IntN(20)-8))
	if len(ids) == 1 {
		ids[0], err = g.Next()
	} else {
		err = g.Fill(ids)
	}
	if err != nil {
		return
	}
	for _, id := range ids {
		w.events["id"]++
		if w.issued[id] && w.fault == "" {
			w.fault = fmt.Sprintf("duplicate ID %d", id)
		}
		w.issued[id] = true
	}
}

// pause lets the rest of the world go on, one time in odds.
func (w *world) pause(odds int) {
	if w.depth < 2 && w.rand.IntN(odds) == 0 {
		w.events["pause"]++
		w.depth++
		for range 1 + w.rand.IntN(10) {
			w.step()
		}
		w.depth--
	}
}

func (w *world) deliverLate() {
	if len(w.late) > 0 {
		i := w.rand.IntN(len(w.late))
		w.late[i]()
		w.late = slices.Delete(w.late, i, i+1)
	}
}

var errTimeout = errors.New("timed out")

// send carries a request to the store and its reply back, or fails to.
func send[T any](w *world, request func() (T, error)) (reply T, err error) {
	var nothing T
	again := func() { _, _ = request() }
	w.pause(8)
	switch w.rand.IntN(24) {
	case 0:
		w.events["request lost"]++
		return nothing, errTimeout
	case 1:
		w.events["reply lost"]++
		again()
		return nothing, errTimeout
	case 2, 3:
		w.events["request late"]++
		w.late = append(w.late, again)
		return nothing, errTimeout
	case 4, 5:
		w.events["request repeated"]++
		w.late = append(w.late, again)
	}
	reply, err = request()
	w.pause(8)
	return reply, err
}

// network is the store as a process sees it.
type network struct{ *world }

var background = context.Background()

func (n network) Bind(_ context.Context, layout string) (idgen.Binding, error) {
	return send(n.world, func() (idgen.Binding, error) { return n.store.Bind(background, layout) })
}

func (n network) Slots(context.Context) (idgen.Survey, error) {
	return send(n.world, func() (idgen.Survey, error) { return n.store.Slots(background) })
}

func (n network) Acquire(_ context.Context, seen, want idgen.Slot) (idgen.Grant, error) {
	grant, err := send(n.world, func() (idgen.Grant, error) { return n.store.Acquire(background, seen, want) })
	if err == nil && seen.Owner != "" {
		n.events["takeover"]++
	}
	return grant, err
}

func (n network) Renew(_ context.Context, want idgen.Slot) (int64, error) {
	until, err := send(n.world, func() (int64, error) { return n.store.Renew(background, want) })
	if errors.Is(err, idgen.ErrNotOwner) {
		n.events["lease lost"]++
	}
	return until, err
}

func (n network) Release(_ context.Context, last idgen.Slot) error {
	_, err := send(n.world, func() (struct{}, error) { return struct{}{}, n.store.Release(background, last) })
	return err
}
