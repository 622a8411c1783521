package admin

import (
	"context"

	"github.com/snowshard/snowshard/internal/twophase"
)

// IDsPerPass lets a test make Verify take several passes.
var IDsPerPass = &idsPerPass

// PrepareOrphan returns PostgreSQL's statement that prepares, in database 1, a part that has no decision.
func PrepareOrphan(ctx context.Context, c *Cluster) string {
	cluster, _ := c.twoPhase(ctx, 2)
	return cluster.SQL(c.dialect.TwoPhase.Prepare, twophase.NewID(0), 1)
}
