// Package idgen issues unique keys. It needs no GORM and compiles no database,
// Redis or ZooKeeper client; stores live in the packages sqlstore, redisstore,
// zkstore and memstore.
//
// # Snowflake IDs
//
// [NewSnowflake] leases a worker number from a [LeaseStore] and then issues
// time-ordered 64-bit IDs from memory. Generators that share a store never
// issue the same ID, whatever clocks, crashes and pauses do, as long as the
// store keeps what it acknowledged. A [Layout] sets the widths and decodes IDs.
//
// # Small integers
//
// A [Counter] hands out 1, 2, 3 and so on. [NewSegments] buys its values in
// blocks, [NewCounted] one call at a time, and [Interleave] spreads a counter
// over several servers.
//
// # Text keys
//
// [NewSerial] joins a date to a counter's value. [UUIDv4], [UUIDv7] and
// [ObjectIDs] need no store.
//
// # In tests
//
// [NewSequence] is deterministic, and [Local] is a snowflake without a store.
//
// # Errors
//
// [ErrUnavailable] means that the store is in the way, and wraps the cause; the
// generator recovers when the store does. [ErrConfig], [ErrMismatch] and
// [ErrOverflow] need a change in the program.
package idgen
