// Package schema gives GORM a Migrator that knows about shards: AutoMigrate of
// a sharded model creates and updates every shard, and never a table with the
// logical name.
//
// The plugin installs it, and programs use it through db.AutoMigrate and
// db.Migrator. They import this package for [Drift], which lists how shards
// differ, and for [DDL] and [SetupSQL], which give the schema as SQL.
package schema
