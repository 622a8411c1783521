package idplugin

import (
	"slices"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/catalog"
	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// insertion is one run of gorm:create on a table whose rows get IDs.
type insertion struct {
	plugin *Plugin
	db     *gorm.DB
	key    *key
	column string

	rows  []row
	fresh int
	// conflict is nil unless a duplicate key is no error.
	conflict *clause.OnConflict
}

// scratch is the one allocation that a single row costs.
type scratch struct {
	rows [1]row
	conn conn
}

// create gives rows their IDs just before GORM builds the INSERT: after hooks
// and parents, which may set keys, and before children, which copy them.
func (p *Plugin) create(db *gorm.DB, next func(*gorm.DB)) {
	if db.Error != nil {
		return
	}
	stmt := db.Statement
	in := &insertion{plugin: p, db: db, key: p.keyOf(stmt)}
	spare := new(scratch)
	var err error
	if in.column, err = p.column(stmt, in.key); err != nil {
		_ = db.AddError(err)
		return
	}
	if in.column != "" && stmt.SQL.Len() == 0 {
		in.rows = appendRows(spare.rows[:0], stmt)
	}

	pool, selects, omits := stmt.ConnPool, stmt.Selects, stmt.Omits
	if len(in.rows) > 0 {
		in.conflict = conflictOf(stmt)
		err = in.assign()
	}
	if db.AddError(err) == nil {
		in.route(&spare.conn)
		switch {
		case len(in.rows) == 0 || db.DryRun:
			unwrapped(db, next)
		case in.rows[0].fields != nil || in.fresh > 0 && in.conflict != nil:
			// GORM's own back-fill is wrong for maps, and for rows that an upsert skips.
			_ = db.AddError(in.execute(next))
		default:
			in.runFilled(next)
		}
	}
	stmt.ConnPool, stmt.Selects, stmt.Omits = pool, selects, omits
	p.clarify(db)

	// As in plain GORM, a row that was not inserted has no ID.
	if db.Error == nil || OutcomeOf(db.Error) != NothingWritten {
		return
	}
	for i := range in.rows {
		if in.rows[i].fresh {
			_ = in.setID(i, nil)
		}
	}
}

func conflictOf(stmt *gorm.Statement) *clause.OnConflict {
	if len(stmt.Clauses) == 0 {
		return nil
	}
	if c, ok := stmt.Clauses["ON CONFLICT"].Expression.(clause.OnConflict); ok {
		return new(c)
	}
	if c, ok := stmt.Clauses["INSERT"].Expression.(clause.Insert); ok && c.Modifier != "" {
		return &clause.OnConflict{DoNothing: true} // such as IGNORE
	}
	return nil
}

func (in *insertion) setID(i int, id any) error {
	return in.rows[i].setID(in.db.Statement.Context, in.key.field, id)
}

// assign gives an ID to each row that would be inserted without one.
func (in *insertion) assign() error {
	stmt := in.db.Statement
	leftOut := in.selectID()
	for i := range in.rows {
		r := &in.rows[i]
		r.locateID(in.key.field, in.column)
		if leftOut || r.lacksID(stmt.Context, in.key.field) {
			r.fresh = true
			in.fresh++
		}
	}
	switch {
	case in.fresh == 0:
		return nil
	case in.key.strings != nil:
		return in.assignStrings()
	}

	var one [1]idgen.ID // spares a single row an allocation
	ids := one[:]
	tails, err := in.tails()
	if err == nil && tails == nil && in.fresh+in.key.spacing == 1 {
		ids[0], err = in.key.integers.Next()
	} else if err == nil {
		filled := make([]idgen.ID, in.fresh+in.key.spacing)
		ids, err = filled, in.key.fill(filled, in.key.traits.TailBits, tails)
	}
	for i := 0; err == nil && i < len(in.rows); i++ {
		if in.rows[i].fresh {
			in.stamp(i, ids[0])
			err, ids = in.rows[i].setInteger(stmt.Context, in.key.field, int64(ids[0])), ids[1:]
		}
	}
	return err
}

func (in *insertion) assignStrings() error {
	for i := range in.rows {
		if !in.rows[i].fresh {
			continue
		}
		id, err := in.key.strings.NextString()
		if err == nil {
			err = in.checkLength(id)
		}
		if err == nil {
			err = in.setID(i, id)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// info returns what is known of the table without asking the server, or nil.
func (in *insertion) info() *catalog.Table {
	if table := in.plugin.shardedTable(in.key.table); table != nil && table.Shape != nil {
		return table.Shape.Table
	}
	return in.key.info.Load()
}

// checkLength refuses a string ID that the server might cut to fit.
func (in *insertion) checkLength(text string) error {
	if info := in.info(); info != nil {
		if c := info.Column(in.column); c != nil && c.Kind == catalog.Text && c.Length > 0 && c.Length < int64(len(text)) {
			return fault.New(ErrNarrowKey, in.key.table, "widen it", "column %s is %s, and IDs need %d characters", c.Name, c.Type, len(text))
		}
	}
	return nil
}

// selectID puts the ID back among the columns if Select or Omit left it out,
// and reports that. Plain GORM would then have had the database make a new one.
func (in *insertion) selectID() bool {
	stmt := in.db.Statement
	if len(stmt.Selects) == 0 && len(stmt.Omits) == 0 {
		return false
	}
	columns, restricted := stmt.SelectAndOmitColumns(false, false)
	if selected, named := columns[in.column]; selected || !named && !restricted {
		return false
	}
	stmt.Omits = nil
	for column, selected := range columns {
		if !selected && column != in.column {
			stmt.Omits = append(stmt.Omits, column)
		}
	}
	if restricted {
		stmt.Selects = append(slices.Clip(stmt.Selects), in.column)
	}
	return true
}

// route points the statement at the router, and tells it about the IDs.
func (in *insertion) route(c *conn) {
	p, stmt := in.plugin, in.db.Statement
	if p.engine == nil {
		return
	}
	hints := plan.Hints{
		SomeFresh: in.fresh > 0, AllFresh: in.fresh > 0 && in.fresh == len(in.rows),
		ConflictOnID: in.conflict != nil && len(in.conflict.Columns) == 1 && in.conflict.Columns[0].Name == in.column,
		AllShards:    true, // its own look-ups after an upsert
	}
	if *c = p.unwrap(stmt.ConnPool); c.session != nil {
		if options, ok := directions(stmt); ok {
			hints.On, hints.Shard = options.On, options.Shard
		}
		c.options.Hints, c.options.Primary, stmt.ConnPool = hints, true, c
	} else {
		stmt.ConnPool = p.routed(stmt.ConnPool)
	}
}
