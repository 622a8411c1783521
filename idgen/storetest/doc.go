// Package storetest checks that a store keeps the promises on which idgen's
// uniqueness rests. Call [Leases] or [Counters] from a test of your own store.
//
// The suites cannot see durability: that an acknowledged write outlives the
// server needs a test that restarts it.
package storetest
