// Package router decides where a row lives: a value in, a database and a table
// out. It runs no SQL and does no I/O, so a program can use it without GORM.
//
// A [Strategy] maps a value to one of n shards. A [Rule] gives a strategy a
// table name and a number of databases: shard s is the table <name>_<s> in
// database s mod D.
//
//	rule, err := router.NewRule("orders", router.ByID(16), router.Databases(2))
//	at, err := rule.Locate(id) // at.Database, at.Table
//
// [ByID] suits most tables. [ByKey] keeps the rows of one user or tenant
// together. [ByTimestamp], [ByTimestampMod] and [ByTail] read parts of a
// snowflake ID. [ByDay], [ByMonth] and [ByRange] keep ranges together, and
// [ByKeyMod] opens the tables of go-gorm/sharding.
//
// The functions here decide where stored rows are, so they never change.
package router
