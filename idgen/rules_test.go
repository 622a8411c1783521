package idgen_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// brokenRules are edits to the source that each break one rule of the lease.
var brokenRules = []struct{ name, file, right, wrong string }{
	{
		"1 starts at the stored value", "claim.go",
		"g.opening(floor+1)", "g.opening(floor)",
	},
	{
		"1 reads the value before the takeover", "memstore/memstore.go",
		"stored := s.slots[seen.Number]", "stored := seen",
	},
	{
		"2 raises the limit before the reply", "keeper.go",
		"granted, err := deadline.Do(", "l.limit.Store(k.timestamp(until)); granted, err := deadline.Do(",
	},
	{
		"3 lets a late renewal lower the record", "memstore/memstore.go",
		"max(stored.ReservedUntil, want.ReservedUntil)", "want.ReservedUntil",
	},
	{
		"3 renews without the token", "memstore/memstore.go",
		"stored.Owner != want.Owner", "false",
	},
	{
		"4 expires the record", "memstore/memstore.go",
		"s.layout = cmp.Or(",
		"maps.DeleteFunc(s.slots, func(_ int, r idgen.Slot) bool { return r.ReservedUntil < s.now().UnixMilli() }); s.layout = cmp.Or(",
	},
	{
		"5 releases while still issuing", "keeper.go",
		"Epoch + k.stop(l)}", "Epoch + k.reached(l)}; defer k.stop(l)",
	},
	{
		"5 releases without the token", "memstore/memstore.go",
		"s.slots[last.Number].Owner != last.Owner", "false",
	},
	{
		"6 changes the worker but keeps the counter", "keeper.go",
		"floor = max(floor, k.stop(old))", "old.slot, old.owner = s.Number, s.Owner; old.limit.Store(k.timestamp(grant.Until)); return",
	},
}

// TestEachRuleIsNeeded shows that the simulation can fail. It compiles each
// edit in through an overlay, so the product has no switch for it.
func TestEachRuleIsNeeded(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the package once for each rule")
	}
	for _, rule := range brokenRules {
		t.Run(rule.name, func(t *testing.T) {
			source, err := os.ReadFile(rule.file)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), rule.right), "the edit no longer fits %s", rule.file)

			dir := t.TempDir()
			edited, overlay := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json")
			require.NoError(t, os.WriteFile(edited, []byte(strings.Replace(string(source), rule.right, rule.wrong, 1)), 0o600))
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {rule.file: edited}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o600))

			out, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-timeout=3m", "-run", "^TestSimulation$", ".").CombinedOutput()
			require.Error(t, err, "the simulation did not notice")
			require.Contains(t, string(out), "duplicate ID")
			t.Logf("duplicate in history %s", regexp.MustCompile(`-seed (\d+)`).FindSubmatch(out)[1])
		})
	}
}
