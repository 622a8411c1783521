package zkstore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/snowshard/snowshard/idgen"
)

// leasePath is under a name that no counter can have.
func (s *Store) leasePath(name string) string { return path.Join(s.root, "@snowflake", name) }

func (s *Store) slotPath(number int) string { return s.leasePath("workers/" + strconv.Itoa(number)) }

// Bind implements idgen.LeaseStore. ZooKeeper tells its time only by stamping
// a write, so Bind writes the layout back.
func (s *Store) Bind(ctx context.Context, layout string) (idgen.Binding, error) {
	return call(ctx, s, func(ctx context.Context) (idgen.Binding, error) {
		n, err := s.readOrRecord(ctx, s.leasePath("layout"), layout)
		if err != nil {
			return idgen.Binding{}, err
		}
		stat, err := s.conn.Set(n.path, []byte(n.data), -1)
		if err != nil {
			return idgen.Binding{}, err
		}
		return idgen.Binding{Layout: n.data, Now: time.UnixMilli(stat.Mtime)}, nil
	})
}

// Slots implements idgen.LeaseStore.
func (s *Store) Slots(ctx context.Context) (idgen.Survey, error) {
	return call(ctx, s, func(context.Context) (idgen.Survey, error) {
		paths, err := s.children(s.leasePath("workers"), "")
		if err != nil {
			return idgen.Survey{}, err
		}
		slots := make([]idgen.Slot, len(paths))
		var reads errgroup.Group
		reads.SetLimit(64)
		for i, p := range paths {
			reads.Go(func() (err error) {
				_, slots[i], err = s.readSlot(p)
				return err
			})
		}
		return idgen.Survey{Slots: slots}, reads.Wait()
	})
}

// Acquire implements idgen.LeaseStore.
func (s *Store) Acquire(ctx context.Context, seen, want idgen.Slot) (idgen.Grant, error) {
	want.ReservedUntil = max(want.ReservedUntil, seen.ReservedUntil)
	err := s.updateSlot(ctx, seen.Number, func(stored idgen.Slot) (idgen.Slot, bool) { return want, stored == seen })
	return idgen.Grant{After: seen.ReservedUntil, Until: want.ReservedUntil}, err
}

// Renew implements idgen.LeaseStore.
func (s *Store) Renew(ctx context.Context, want idgen.Slot) (int64, error) {
	return want.ReservedUntil, s.updateSlot(ctx, want.Number, func(stored idgen.Slot) (idgen.Slot, bool) {
		stored.ReservedUntil = max(stored.ReservedUntil, want.ReservedUntil)
		return stored, stored.Owner == want.Owner
	})
}

// Release implements idgen.LeaseStore.
func (s *Store) Release(ctx context.Context, last idgen.Slot) error {
	return s.updateSlot(ctx, last.Number, func(stored idgen.Slot) (idgen.Slot, bool) {
		return idgen.Slot{ReservedUntil: last.ReservedUntil}, stored.Owner == last.Owner
	})
}

// updateSlot applies change atomically, or returns ErrNotOwner if it declines.
func (s *Store) updateSlot(ctx context.Context, number int, change func(stored idgen.Slot) (idgen.Slot, bool)) error {
	_, err := call(ctx, s, func(ctx context.Context) (none struct{}, err error) {
		for ctx.Err() == nil {
			n, stored, err := s.readSlot(s.slotPath(number))
			if err != nil {
				return none, err
			}
			next, ok := change(stored)
			if !ok {
				return none, idgen.ErrNotOwner
			}
			if err := s.replace(n, fmt.Sprintf("%d %s", next.ReservedUntil, next.Owner)); !errors.Is(err, errRaced) {
				return none, err
			}
		}
		return none, ctx.Err()
	})
	return err
}

func (s *Store) readSlot(name string) (n node, slot idgen.Slot, err error) {
	if n, err = s.read(name); err != nil {
		return n, slot, err
	}
	if slot.Number, err = strconv.Atoi(path.Base(name)); err == nil && n.stat != nil {
		var until string
		until, slot.Owner, _ = strings.Cut(n.data, " ")
		slot.ReservedUntil, err = strconv.ParseInt(until, 10, 64)
	}
	if err != nil {
		err = fmt.Errorf("%w: %s is not a slot record: %w", idgen.ErrMismatch, name, err)
	}
	return n, slot, err
}
