package router

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// MaxShards is the most shards that one table may have.
const MaxShards = 16384

// Limits on a physical name. PostgreSQL's on an identifier is the tightest,
// and a period's name must also fit in those that PostgreSQL derives from it.
const (
	maxName       = 63
	maxPeriodName = 48
)

// build checks the rule and lists its shards.
func (r *Rule) build() error {
	if r.strategy == nil {
		return errors.New("it has no strategy")
	}
	if err := errors.Join(checkName(r.table, maxName), r.layout.Validate(), r.checkStrategy()); err != nil {
		return err
	}
	if r.databases < 1 {
		return fmt.Errorf("%d databases: there must be at least one", r.databases)
	}
	if r.Periodic() {
		return r.checkPeriodic()
	}

	taken := map[string]bool{strings.ToLower(r.table): true}
	var locations []Location
	for shard := range r.strategy.Shards() {
		at := r.At(shard)
		if err := checkName(at.Table, maxName); err != nil {
			return err
		}
		if taken[strings.ToLower(at.Table)] {
			return fmt.Errorf("the name %s of shard %d is already taken", at.Table, shard)
		}
		if at.Database < 0 || at.Database >= r.databases {
			return fmt.Errorf("shard %d is placed in database %d of %d", shard, at.Database, r.databases)
		}
		taken[strings.ToLower(at.Table)], locations = true, append(locations, at)
	}
	r.locations = locations
	return nil
}

func checkName(name string, limit int) error {
	switch {
	case name == "":
		return errors.New("a name is empty")
	case strings.Contains(name, "."):
		return fmt.Errorf("the name %s holds a dot; choose the schema in the connection settings", name)
	case strings.ContainsAny(name, " `\"'[]?\x00"): // GORM would not quote it
		return fmt.Errorf("the name %q holds a space, a quote, a bracket or a question mark", name)
	case len(name) > limit:
		return fmt.Errorf("the name %s is longer than %d bytes", name, limit)
	}
	return nil
}

func (r *Rule) checkStrategy() error {
	s, n := &r.builtin, r.strategy.Shards()
	for i := 1; i < len(s.bounds); i++ {
		if s.bounds[i] <= s.bounds[i-1] {
			return fmt.Errorf("%s: the bounds must rise", r)
		}
	}
	switch {
	case !r.Periodic() && (n < 1 || n > MaxShards):
		return fmt.Errorf("%s: the shard count must be from 1 to %d", r, MaxShards)
	case s.byKey && s.column == "":
		return fmt.Errorf("%s needs a column", r)
	case !r.keyInID:
		return nil
	case s.function != hashOfValue || !s.byKey:
		return errors.New("KeyInID needs ByKey")
	case r.layout.TailBits < 1 || r.layout.TimestampTail:
		return errors.New("KeyInID needs a layout whose tail is free to choose")
	case (1<<r.layout.TailBits)%n != 0:
		return fmt.Errorf("with KeyInID the shard count must divide %d", 1<<r.layout.TailBits)
	}
	return nil
}

func (r *Rule) checkPeriodic() error {
	switch {
	case r.builtin.zone == nil || r.builtin.zone == time.Local:
		return errors.New("a time rule needs a zone that is the same on every host, such as time.UTC")
	case r.names != nil || r.padded:
		return errors.New("a time rule names its own tables")
	case r.past < 0 || r.future < 0:
		return errors.New("the window must not be negative")
	}
	return checkName(r.At(0).Table, maxPeriodName)
}
