// Package zkstore keeps worker leases and counters in ZooKeeper, through the
// caller's connection.
//
// A [Store] is a lease store: each process is given a worker number, and
// numbers are recycled. Its records are persistent nodes changed by versioned
// writes, so uniqueness does not depend on sessions.
//
// A counter named "module" in a store rooted at "/app" is the node /app/module.
// [Store.Atomic] counts in the node's data and suits most uses.
// [Store.Versioned] and [Store.Sequential] use numbers that ZooKeeper keeps,
// which never make writers retry, but whose values end near 2^31.
//
// Never delete these nodes: one that is made again counts from the start.
package zkstore
