// Package redisstore keeps worker leases and counters in Redis,
// through the caller's go-redis client.
//
// Redis forgets acknowledged writes in a restart, a failover or an eviction.
// Every call therefore checks that its records are there and were written by
// the server that is answering, and takes anything else for a loss.
//
// Leases mend themselves. No reservation reaches more than 30 seconds past the
// server's clock, so after a loss, and on first use, holders go on from just
// above that mark. They pause for a second, and their timestamps run ahead
// until the clock catches up.
//
// Counters cannot know how far they had got. They fail with
// idgen.ErrCounterLost, also on first use, until [Store.InitCounters] is called.
package redisstore
