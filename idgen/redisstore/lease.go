package redisstore

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/snowshard/snowshard/idgen"
)

var (
	//go:embed lease.lua
	leaseLua    string
	leaseScript = newScript(leaseLua)
)

func (s *Store) lease(ctx context.Context, args ...any) ([]string, error) {
	reply, err := s.run(ctx, leaseScript, []string{"leases", "next-slot"}, args...)
	if err == nil && len(reply) == 0 {
		return nil, idgen.ErrNotOwner
	}
	return reply, err
}

// Bind implements idgen.LeaseStore.
func (s *Store) Bind(ctx context.Context, layout string) (idgen.Binding, error) {
	reply, err := s.lease(ctx, "bind", layout)
	if err != nil {
		return idgen.Binding{}, err
	}
	now, err := parse(reply[1])
	return idgen.Binding{Layout: reply[0], Now: time.UnixMilli(now)}, err
}

// Slots implements idgen.LeaseStore. Successive callers begin at successive slots.
func (s *Store) Slots(ctx context.Context) (idgen.Survey, error) {
	reply, err := s.lease(ctx, "slots")
	if err != nil {
		return idgen.Survey{}, err
	}
	first, err := parse(reply[0])
	survey := idgen.Survey{First: int(first)}
	for _, record := range reply[1:] {
		var slot idgen.Slot
		if _, err := fmt.Sscan(record, &slot.Number, &slot.ReservedUntil); err != nil {
			return idgen.Survey{}, fmt.Errorf("redisstore: slot record %q: %w", record, err)
		}
		slot.Owner = record[strings.LastIndexByte(record, ' ')+1:]
		survey.Slots = append(survey.Slots, slot)
	}
	return survey, err
}

// Acquire implements idgen.LeaseStore.
func (s *Store) Acquire(ctx context.Context, seen, want idgen.Slot) (idgen.Grant, error) {
	reply, err := s.lease(ctx, "acquire", want.Number, want.Owner, want.ReservedUntil, seen.Owner, seen.ReservedUntil)
	if err != nil {
		return idgen.Grant{}, err
	}
	after, errAfter := parse(reply[0])
	until, errUntil := parse(reply[1])
	return idgen.Grant{After: after, Until: until}, errors.Join(errAfter, errUntil)
}

// Renew implements idgen.LeaseStore.
func (s *Store) Renew(ctx context.Context, want idgen.Slot) (int64, error) {
	reply, err := s.lease(ctx, "renew", want.Number, want.Owner, want.ReservedUntil)
	if err != nil {
		return 0, err
	}
	return parse(reply[0])
}

// Release implements idgen.LeaseStore.
func (s *Store) Release(ctx context.Context, last idgen.Slot) error {
	_, err := s.lease(ctx, "release", last.Number, last.Owner, last.ReservedUntil)
	return err
}

func parse(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }
