package topology

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

const (
	tableScope   = "table"
	broadcast    = "Broadcast"
	layoutFormat = "epoch=%d timestamp=%d shift=%d"
)

// Record is what decides where one table's rows are.
type Record struct {
	Version  int    `json:"version"`
	Strategy string `json:"strategy"`
	// Column is empty for the ID.
	Column   string `json:"column,omitempty"`
	Layout   string `json:"layout,omitempty"`
	TailBits int    `json:"tail_bits,omitempty"`
	// Tables and Databases are by shard. A time rule lists only its template.
	Tables    []string `json:"tables"`
	Databases []int    `json:"databases"`
	Periodic  bool     `json:"periodic,omitempty"`
	// Generation counts the reshards that have renamed its shards.
	Generation int `json:"generation,omitempty"`
	// Paused is a token while a move keeps every program out.
	Paused string `json:"paused,omitempty"`
}

// RecordOf returns what is recorded of a table.
func RecordOf(t *plan.Table) Record {
	r := Record{Version: version, Strategy: broadcast, Tables: []string{t.Name()}, Databases: []int{0}}
	if t.Role == plan.Broadcast {
		return r
	}
	traits := t.Traits()
	r.Strategy, r.Column = t.Rule.String(), strings.ToLower(t.KeyName())
	r.TailBits, r.Periodic, r.Tables, r.Databases = traits.TailBits, t.Periodic(), nil, nil
	r.Generation = traits.Generation
	if l := traits.Layout; l != nil {
		r.Layout = fmt.Sprintf(layoutFormat, l.Epoch, l.TimestampBits, l.DatacenterBits+l.WorkerBits+l.SequenceBits)
	}
	locations := t.Shards()
	if r.Periodic {
		locations = t.Templates(1)
	}
	for _, at := range locations {
		r.Tables, r.Databases = append(r.Tables, at.Table), append(r.Databases, at.Database)
	}
	return r
}

// Tables returns the recorded tables by name.
func (s Store) Tables(ctx context.Context) (map[string]Record, error) {
	texts, err := s.list(ctx, tableScope)
	records := map[string]Record{}
	for name, text := range texts {
		var r Record
		if err := decode(text, &r, &r.Version); err != nil {
			return nil, err
		}
		if len(r.Tables) == 0 || len(r.Tables) != len(r.Databases) || slices.ContainsFunc(r.Databases, func(n int) bool { return n < 0 }) {
			return nil, fault.New(fault.ErrTopology, name, "restore "+recordTable+" from a backup", "its record is damaged")
		}
		records[name] = r
	}
	return records, err
}

// Place returns t with its shards where the record has them, so that adding a
// database moves nothing. recorded is the number of databases in the record.
func (r Record) Place(t *plan.Table, stores []Store, recorded int) (*plan.Table, error) {
	needed := recorded
	if t.Role == plan.Sharded && !t.Periodic() {
		needed = slices.Max(append(r.Databases, 0)) + 1
	}
	if needed > len(stores) {
		return nil, fault.New(fault.ErrTopology, t.Name(), "list them all in WithDatabases",
			"it is spread over %d databases, and this program has %d", needed, len(stores))
	}
	if t.Role != plan.Sharded || t.Periodic() != r.Periodic || !r.Periodic && t.Rule.Shards() != len(r.Databases) {
		return t, nil
	}
	spec, options := t.Spec, []router.Option{router.Generation(r.Generation)}
	if !t.Traits().Placed && !r.Periodic {
		options = append(options, router.Placement(func(shard int) int { return r.Databases[shard] }))
	}
	var err error
	if spec.Rule, err = spec.Rule.With(options...); err != nil {
		return nil, err
	}
	return plan.NewTable(spec, stores[0].Dialect), nil
}

// difference says how a program's record differs from the stored one, or returns "".
func (r Record) difference(stored Record) string {
	differs := func(what string, mine, recorded any) string {
		return fmt.Sprintf("%s is %v, and %v is recorded", what, mine, recorded)
	}
	switch {
	case r.Strategy != stored.Strategy || len(r.Tables) != len(stored.Tables):
		return differs("its strategy", r.Strategy, stored.Strategy)
	case r.Column != stored.Column:
		return differs("its key", cmp.Or(r.Column, "the ID"), cmp.Or(stored.Column, "the ID"))
	case r.Layout != stored.Layout:
		return differs("its ID layout", r.Layout, stored.Layout)
	case r.TailBits != stored.TailBits:
		return differs("its number of KeyInID bits", r.TailBits, stored.TailBits)
	}
	for shard := range r.Tables {
		if r.Tables[shard] != stored.Tables[shard] {
			return differs(fmt.Sprint("the name of shard ", shard), r.Tables[shard], stored.Tables[shard])
		}
		if r.Databases[shard] != stored.Databases[shard] {
			return differs(fmt.Sprint("the database of shard ", shard), r.Databases[shard], stored.Databases[shard])
		}
	}
	return ""
}

// Open fails while a move has paused the table.
func (r Record) Open(table string) error {
	if r.Paused == "" {
		return nil
	}
	return fault.New(fault.ErrTopology, table, "wait for it; if it has stopped, run it again, or run snowshard abort", "an import or a reshard has paused it")
}

// refusal is the error for a program whose record is not the stored one, or nil.
func (r Record) refusal(table string, stored Record) error {
	if err := stored.Open(table); err != nil {
		return err
	}
	if difference := r.difference(stored); difference != "" {
		return fault.New(fault.ErrTopology, table, "start the program with the recorded rule, or change that with snowshard reshard", "%s", difference)
	}
	return nil
}

// Outdated returns the refusal of a running program whose table has been moved, or nil.
func (s Store) Outdated(ctx context.Context, t *plan.Table) error {
	records, _ := s.Tables(ctx) // the caller has an error of its own to give
	if stored, ok := records[s.Dialect.Syntax.Name(t.Name())]; ok {
		return RecordOf(t).refusal(t.Name(), stored)
	}
	return nil
}

// Agree records t, or checks that it is what was recorded. A record none of
// whose tables exists protects nothing, and is replaced.
func Agree(ctx context.Context, stores []Store, t *plan.Table) error {
	name, mine := stores[0].Dialect.Syntax.Name(t.Name()), RecordOf(t)
	if err := checkUnsharded(ctx, stores[0], t); err != nil {
		return err
	}
	text, err := stores[0].get(ctx, tableScope, name)
	for err == nil {
		if text != "" {
			var stored Record
			if err := decode(text, &stored, &stored.Version); err != nil {
				return err
			}
			refusal := mine.refusal(t.Name(), stored)
			if refusal == nil {
				return nil
			}
			if inUse, err := stored.InUse(ctx, stores); err != nil {
				return err
			} else if inUse {
				return refusal
			}
		}
		if err := checkPlacement(ctx, stores, t); err != nil {
			return err
		}
		text, err = stores[0].swap(ctx, tableScope, name, text, encode(mine))
	}
	return err
}

// InUse reports whether any of the recorded tables exists, or may.
func (r Record) InUse(ctx context.Context, stores []Store) (bool, error) {
	if slices.ContainsFunc(r.Databases, func(n int) bool { return n >= len(stores) }) {
		return true, nil
	}
	found, err := Read(ctx, stores, r.Locations())
	return len(found) > 0, err
}

// Physical is a table that exists.
type Physical struct {
	router.Location
	Info *catalog.Table
}

// Read describes those of the physical tables that exist, database by database.
func Read(ctx context.Context, stores []Store, locations []router.Location) ([]Physical, error) {
	var found []Physical
	for database, store := range stores {
		own := slices.DeleteFunc(slices.Clone(locations), func(at router.Location) bool { return at.Database != database })
		for chunk := range slices.Chunk(own, 1024) {
			names := make([]string, len(chunk))
			for i, at := range chunk {
				names[i] = at.Table
			}
			tables, err := catalog.Read(ctx, store, store.Dialect, "", names...)
			if err != nil {
				return nil, err
			}
			for _, at := range chunk {
				if info := tables[strings.ToLower(at.Table)]; info != nil {
					found = append(found, Physical{at, info})
				}
			}
		}
	}
	return found, nil
}

// checkUnsharded refuses a rule that would hide the rows of a plain table.
func checkUnsharded(ctx context.Context, store Store, t *plan.Table) error {
	if t.Role != plan.Sharded {
		return nil
	}
	found, err := Read(ctx, []Store{store}, []router.Location{{Table: t.Name()}})
	if err != nil || len(found) == 0 {
		return err
	}
	var refusal error
	err = catalog.Each(ctx, store, "SELECT 1 FROM "+store.Dialect.Quote(t.Name())+" LIMIT 1", nil, []any{new(int)}, func() {
		refusal = fault.New(fault.ErrUnshardedRows, t.Name(), "move them into shards with snowshard import",
			"database 0 has a table of this name, whose rows the rule would hide")
	})
	return cmp.Or(err, refusal)
}

// sampleRows is the number of rows that checkPlacement reads from each shard.
const sampleRows = 32

// checkPlacement tests a rule that is about to be recorded against shards that
// are already there, as when they come from another sharding tool.
func checkPlacement(ctx context.Context, stores []Store, t *plan.Table) error {
	if t.Role != plan.Sharded {
		return nil
	}
	found, err := Read(ctx, stores, t.Shards())
	for _, at := range found {
		shape, err := t.ShapeOf(at.Info)
		if err != nil {
			return err
		}
		var key any
		var refusal error
		d := stores[0].Dialect
		query := fmt.Sprintf("SELECT %s FROM %s LIMIT %d", d.Quote(shape.Key.Name), d.Quote(at.Table), sampleRows)
		err = catalog.Each(ctx, stores[at.Database], query, nil, []any{&key}, func() {
			if shard, err := t.Rule.Shard(key); err == nil && shard != at.Shard {
				refusal = fault.New(fault.ErrTopology, t.Name(), "use the rule that wrote these tables",
					"%s holds a row that %s would look for in shard %d", at.Table, t.Rule, shard)
			}
		})
		if err := cmp.Or(err, refusal); err != nil {
			return err
		}
	}
	return err
}
