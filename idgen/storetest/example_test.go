package storetest_test

import (
	"testing"

	"github.com/snowshard/snowshard/idgen/memstore"
	"github.com/snowshard/snowshard/idgen/storetest"
)

// A store's own test runs both suites, each on an empty store.
func Example() {
	_ = func(t *testing.T) {
		storetest.Leases(t, memstore.New(nil))
		storetest.Counters(t, memstore.New(nil))
	}
}
