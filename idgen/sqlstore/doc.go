// Package sqlstore keeps worker leases and counters in MySQL, MariaDB,
// PostgreSQL or SQLite. It imports no driver.
//
// Pass [New] to idgen.NewSnowflake as the lease store, or to idgen.NewSegments
// and its kin as the counter. Tables are created when they are found missing.
// For an account that may not create tables, run [SetupSQL] beforehand;
// otherwise the first use returns a [SetupError] with the same statements.
package sqlstore
