package topology

import (
	"context"
	"crypto/rand"
	"slices"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/router"
)

const (
	moveScope   = "move"
	cursorScope = "cursor"
)

// Move is the record of an import or a reshard that has begun.
type Move struct {
	Version int `json:"version"`
	// From has no Strategy for an import, and lists the unsharded table.
	From Record `json:"from"`
	To   Record `json:"to"`
	// Before is the text of the table's record when the move began.
	Before string `json:"before"`
	// Definition is a hash of the source's DDL.
	Definition string `json:"definition"`
}

// Cursor is how far a move has copied: the shards below Source, and that one up to the key After.
type Cursor struct {
	Version int     `json:"version"`
	Source  int     `json:"source"`
	After   []Value `json:"after,omitempty"`
	Rows    int64   `json:"rows"`
}

// Value is one column of a key.
type Value struct {
	// Type is int, uint, float, text or bytes. Numbers are in decimal.
	Type string `json:"type"`
	Data []byte `json:"data"`
}

// Mover is one table's records, for the one process that may move it.
type Mover struct {
	store Store
	table string
}

// LockMove waits until no other process is moving a table.
func (s Store) LockMove(ctx context.Context, table string) (m Mover, unlock func(), err error) {
	m = Mover{s, s.Dialect.Syntax.Name(table)}
	unlock, err = s.lock(ctx, moveScope+"/"+m.table)
	return m, unlock, err
}

// Moves returns the moves that have not ended, by table.
func (s Store) Moves(ctx context.Context) (map[string]Move, error) {
	texts, err := s.list(ctx, moveScope)
	moves := map[string]Move{}
	for name, text := range texts {
		var m Move
		if err := decode(text, &m, &m.Version); err != nil {
			return nil, err
		}
		moves[name] = m
	}
	return moves, err
}

// Begin records a move.
func (m Mover) Begin(ctx context.Context, move *Move) (err error) {
	move.Version = version
	if move.Before, err = m.store.get(ctx, tableScope, m.table); err != nil {
		return err
	}
	// An import may find a record whose tables are gone. Were that the same as the
	// new one, a finished move could not be told from one that has yet to pause.
	if move.From.Strategy == "" {
		if err := m.replace(ctx, tableScope, move.Before, ""); err != nil {
			return err
		}
		move.Before = ""
	}
	if err := m.End(ctx, *move); err != nil {
		return err
	}
	return m.replace(ctx, moveScope, "", encode(move))
}

// End forgets a move, and the periods of whichever side the table's record is not.
func (m Mover) End(ctx context.Context, move Move) error {
	records, err := m.store.Tables(ctx)
	for _, side := range []Record{move.From, move.To} {
		if err == nil && side.Periodic && !slices.Equal(side.Tables, records[m.table].Tables) {
			err = m.store.exec(ctx, "DELETE FROM "+recordTable+" WHERE scope = ?", periodScope(side.Tables[0]))
		}
	}
	if err != nil {
		return err
	}
	return m.store.exec(ctx, "DELETE FROM "+recordTable+" WHERE scope IN (?, ?) AND name = ?", moveScope, cursorScope, m.table)
}

// Cursor returns the last that was saved, or one at the start.
func (m Mover) Cursor(ctx context.Context) (Cursor, error) {
	c := Cursor{Version: version}
	text, err := m.store.swap(ctx, cursorScope, m.table, "", encode(c))
	if err == nil {
		err = decode(text, &c, &c.Version)
	}
	return c, err
}

// Save replaces the cursor, if there is one.
func (m Mover) Save(ctx context.Context, c Cursor) error {
	c.Version = version
	return m.store.exec(ctx, "UPDATE "+recordTable+" SET record = ? WHERE scope = ? AND name = ?", encode(c), cursorScope, m.table)
}

// Pause makes the table's record one that every program refuses. It takes over an
// earlier pause, whose holder can then no longer end it. It returns "" if the table
// has neither that record nor its first, and otherwise what Resume and Finish need.
func (m Mover) Pause(ctx context.Context, move Move) (pause string, err error) {
	text, err := m.store.get(ctx, tableScope, m.table)
	var current Record
	if err == nil && text != move.Before && text != "" {
		err = decode(text, &current, &current.Version)
	}
	if err != nil || text != move.Before && current.Paused == "" {
		return "", err
	}
	// A record none of whose tables exists would be replaced, so it lists every name.
	paused := Record{Version: version, Strategy: "Paused", Paused: rand.Text()}
	for _, at := range slices.Concat(move.From.Locations(), Retired(move.From.Locations()), move.To.Locations()) {
		paused.Tables, paused.Databases = append(paused.Tables, at.Table), append(paused.Databases, at.Database)
	}
	pause = encode(paused)
	return pause, m.replace(ctx, tableScope, text, pause)
}

// Resume ends a pause with the table's first record.
func (m Mover) Resume(ctx context.Context, move Move, pause string) error {
	return m.replace(ctx, tableScope, pause, move.Before)
}

// Finish ends a pause with the table's new record.
func (m Mover) Finish(ctx context.Context, move Move, pause string) error {
	return m.replace(ctx, tableScope, pause, encode(move.To))
}

func (m Mover) replace(ctx context.Context, scope, old, record string) error {
	now, err := m.store.swap(ctx, scope, m.table, old, record)
	if err == nil && now != record {
		return fault.New(fault.ErrTopology, m.table, "run it again", "another process changed its record during the move")
	}
	return err
}

// Retired returns a move's sources with the names that they are left under.
func Retired(sources []router.Location) []router.Location { return suffixed(sources, "_old") }

// Staged returns a move's targets with the names that they are filled under.
func Staged(targets []router.Location) []router.Location { return suffixed(targets, "_new") }

func suffixed(locations []router.Location, suffix string) []router.Location {
	locations = slices.Clone(locations)
	for i := range locations {
		locations[i].Table += suffix
	}
	return locations
}
