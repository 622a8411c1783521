package admin

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/dialect"
	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/router"
)

// placer tells where a table's rule puts the rows that some columns read.
type placer struct {
	table   *plan.Table
	key, id int
	zone    *time.Location
}

// placer adds to cols, which must hold the key and the ID, whatever else it needs.
func (c *Cluster) placer(t *plan.Table, cols *columns) placer {
	key := t.Shape.Key
	p := placer{t, cols.index(key), cols.index(t.Shape.ID), c.Zone}
	if key.Kind == catalog.Time && c.dialect.Moving.Zoneless {
		p.key, cols.list = len(cols.list), append(cols.list, &catalog.Column{Name: key.Name, Type: dialect.WallClock + key.Type, Computed: true})
	}
	return p
}

var (
	errTail   = errors.New("its ID does not end in its key's bits, as KeyInID needs")
	errNoZone = errors.New("its key is a time without a zone; give the loc of the programs' DSN as --time-zone, or Cluster.Zone")
)

func (p placer) shard(r row) (_ int, err error) {
	value := r[p.key]
	if text, ok := value.(string); ok && p.table.Shape.Key.Kind == catalog.Time {
		if value, err = p.instant(text); err != nil {
			return 0, err
		}
	}
	key, err := router.KeyOf(value)
	if err != nil {
		return 0, err
	}
	if bits := p.table.Traits().TailBits; bits > 0 {
		if id, _ := r[p.id].(int64); uint64(id)&(1<<bits-1) != p.table.Tail(key) {
			return 0, errTail
		}
	}
	return p.table.Rule.ShardOf(key)
}

// instant reads a time as the servers and SQLite's drivers write it.
func (p placer) instant(text string) (time.Time, error) {
	if len(text) >= len(time.DateTime) { // Go's own form ends in a zone's name and a clock reading
		words := strings.Fields(text[len(time.DateOnly)+1:])
		text = text[:len(time.DateOnly)] + " " + strings.Join(words[:min(len(words), 2)], "")
	}
	if t, err := time.ParseInLocation(time.DateTime, text, cmp.Or(p.zone, time.UTC)); err == nil && p.zone == nil {
		return t, errNoZone
	} else if err == nil {
		return t, nil
	}
	for _, offset := range []string{"Z07", "Z07:00", "Z0700"} {
		if t, err := time.Parse(time.DateTime+offset, text); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("its key is not a date with a time of day")
}
