package plan

import (
	"fmt"
	"strings"
)

// Explanation is how a statement would run.
type Explanation struct {
	// Kind is "unsharded", "definition", or the name of a kind of route.
	Kind string `json:"kind"`
	// Notes say what happens besides the statements.
	Notes      []string    `json:"notes"`
	Statements []Statement `json:"statements"`
}

// Statement is one physical statement. Rows that would be brought to it are left empty.
type Statement struct {
	Purpose  string `json:"purpose"`
	Database int    `json:"database"`
	SQL      string `json:"sql"`
	Args     []any  `json:"args"`
}

func (e Explanation) String() string {
	lines := append([]string{e.Kind}, e.Notes...)
	for _, s := range e.Statements {
		lines = append(lines, fmt.Sprintf("%s in database %d: %s %v", s.Purpose, s.Database, s.SQL, s.Args))
	}
	return strings.Join(lines, "\n")
}

// Explain returns what one call would run. For a Staged route, that is the stage's to tell.
func (p *Plan) Explain(args []any, hints Hints) (e Explanation, stage *Stage, err error) {
	add := func(purpose string, steps ...Step) {
		for _, step := range steps {
			own := purpose
			if step.Strands {
				own = "must change nothing"
			}
			e.Statements = append(e.Statements, Statement{own, step.Database, step.SQL, step.Args})
		}
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
		}
	}
	switch {
	case p.Table == nil:
		e.Kind = "unsharded"
		add("run", Step{SQL: p.text, Args: args})
		return e, nil, nil
	case p.Definition != nil:
		e.Kind = "definition"
		for _, at := range append(p.Table.Templates(len(p.top.Schemas)), p.Table.Shards()...) {
			add("run", Step{Database: at.Database, SQL: p.Define(p.Table, at), Args: args})
		}
		return e, nil, nil
	}

	r, err := p.Route(args, hints)
	for _, feed := range r.Feeds {
		add("fetch "+feed.Table, feed.Steps...)
	}
	if r.Feeds != nil {
		r, err = r.Finish(make([]Load, len(r.Feeds)))
	}
	if err != nil {
		return Explanation{}, nil, err
	}
	e.Kind = r.Kind.String()
	note(r.Unknown, "create the periods %v, and insert there", r.Periods)
	note(r.Stage != nil, "the statement is planned again with the rows of a first query")
	note(r.Claims != nil, "check %d IDs in the other shards", len(r.Claims))
	note(r.Locate != nil && !r.Confine, "begin with the shard that holds the ID")
	note(r.Locate != nil && r.Confine, "run only in the shard that holds the ID")
	if r.Merging != nil {
		note(r.Merging.Offset > 0, "pass over %d rows", r.Merging.Offset)
	}
	note(r.Steps != nil && r.Limit != NoLimit, "stop after %d rows", r.Limit)
	if add("run", r.Steps...); r.Only.SQL != "" {
		add("run", r.Only)
	}
	return e, r.Stage, nil
}
