package engine

import (
	"strings"

	"github.com/snowshard/snowshard/internal/plan"
	"github.com/snowshard/snowshard/internal/sqlpool"
)

// maxJoinedBytes bounds the statements that are sent as one text, with their values.
const maxJoinedBytes = 1 << 20

// together returns an INSERT's leading steps as one text, where the connection
// takes that, and their number. Only the last would report its rows, so they
// must be statements that store all or fail.
func (s *Session) together(j *job, steps []plan.Step, returned *buffer) (joined plan.Step, n int) {
	database := steps[0].Database
	can := s.engine.config.Databases[database].Abilities
	if !can.Several && !can.Block || returned != nil || !j.plan.StoresAll() {
		return plan.Step{}, 0
	}
	text, values, size := 0, 0, 0
	for ; n < len(steps) && steps[n].Database == database && steps[n].Temporaries == nil; n++ {
		if size += len(steps[n].SQL) + sizeOf(steps[n].Args); size > maxJoinedBytes || values+len(steps[n].Args) > s.engine.Dialect().MaxParams {
			break
		}
		text, values = text+len(steps[n].SQL)+1, values+len(steps[n].Args)
	}
	if n < 2 {
		return plan.Step{}, 0
	}
	var sql strings.Builder
	sql.Grow(text + len(sqlpool.BlockStart+sqlpool.BlockEnd))
	if !can.Several {
		sql.WriteString(sqlpool.BlockStart)
	}
	joined = plan.Step{Database: database, Args: make([]any, 0, values)}
	for i, step := range steps[:n] {
		if i > 0 {
			sql.WriteByte(';')
		}
		sql.WriteString(step.SQL)
		joined.Args, joined.Rows = append(joined.Args, step.Args...), append(joined.Rows, step.Rows...)
	}
	if !can.Several {
		sql.WriteString(sqlpool.BlockEnd)
	}
	joined.SQL = sql.String()
	return joined, n
}
