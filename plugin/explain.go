package idplugin

import (
	"errors"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/internal/fault"
	"github.com/snowshard/snowshard/internal/plan"
)

// Explanation is how a statement would run: its Kind, Notes on what happens
// besides, and the physical Statements. It prints as text.
type Explanation = plan.Explanation

// Statement is one physical statement: its Purpose, Database, SQL and Args.
type Statement = plan.Statement

// Explain returns the plan of the statement that build makes, without running it.
// It is used as gorm.DB.ToSQL is, and gives the refusal if there would be one.
//
//	e, err := p.Explain(db, func(tx *gorm.DB) *gorm.DB { return tx.Order("id").Limit(20).Find(&orders) })
func (p *Plugin) Explain(db *gorm.DB, build func(tx *gorm.DB) *gorm.DB) (Explanation, error) {
	tx := build(db.Session(&gorm.Session{DryRun: true, SkipDefaultTransaction: true, Logger: logger.Discard}))
	stmt := tx.Statement
	switch {
	case tx.Error != nil && !errors.Is(tx.Error, gorm.ErrDryRunModeUnsupported): // as Scan and Rows say once they have built their SQL
		return Explanation{}, tx.Error
	case stmt.SQL.Len() == 0:
		return Explanation{}, fault.New(ErrUnsupported, "", "end it with Find, Create or their like", "the function makes no statement")
	case p.engine == nil:
		return Explanation{Kind: "unsharded", Statements: []Statement{{Purpose: "run", SQL: stmt.SQL.String(), Args: stmt.Vars}}}, nil
	}
	session := p.unwrap(stmt.ConnPool).session
	if session == nil {
		return Explanation{}, fault.Unrouted(stmt.Table)
	}
	options, _ := directions(stmt)
	return session.Explain(stmt.Context, options, stmt.SQL.String(), stmt.Vars)
}
