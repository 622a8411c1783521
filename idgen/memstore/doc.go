// Package memstore keeps leases and counters in memory, for tests and
// examples. IDs are unique among the generators that share one Store.
package memstore
