package idplugin

import (
	"testing"
	"time"
)

// SetAheadEvery changes, for one test, how often the coming periods are looked for.
func SetAheadEvery(t *testing.T, every time.Duration) {
	old := aheadEvery
	aheadEvery = every
	t.Cleanup(func() { aheadEvery = old })
}
