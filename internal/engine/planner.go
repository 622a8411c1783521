package engine

import (
	"strings"
	"sync/atomic"

	"github.com/maypok86/otter/v2"

	"github.com/snowshard/snowshard/internal/plan"
)

const (
	// planCacheBytes bounds the plan cache.
	planCacheBytes = 32 << 20
	// maxRecentBytes is the longest text whose plan is also kept in recent.
	maxRecentBytes = 512
)

// planner is a topology and the plans made for it.
type planner struct {
	top   plan.Topology
	plans *otter.Cache[string, *plan.Plan]
	// recent finds a busy plan without hashing its text or telling the cache.
	recent [256]atomic.Pointer[plan.Plan]
}

func newPlanner(top plan.Topology) *planner {
	return &planner{top: top, plans: otter.Must(&otter.Options[string, *plan.Plan]{
		MaximumWeight: planCacheBytes,
		Weigher:       func(_ string, p *plan.Plan) uint32 { return uint32(min(p.Weight(), 2*planCacheBytes)) },
	})}
}

func (p *planner) plan(text string) (*plan.Plan, error) {
	slot := &p.recent[0]
	if n := len(text); n > 0 {
		slot = &p.recent[byte(n)+text[n/2]*31+text[n/4]*7]
	}
	if recent := slot.Load(); recent != nil && recent.Text() == text {
		return recent, nil
	}
	if cached, ok := p.plans.GetIfPresent(text); ok {
		if len(text) <= maxRecentBytes {
			slot.Store(cached)
		}
		return cached, nil
	}
	text = strings.Clone(text) // it may be part of a larger buffer
	built, err := p.top.Build(text)
	// GORM names each savepoint at random.
	if err == nil && built.Savepoint == "" {
		p.plans.Set(text, built)
	}
	return built, err
}
