// Package schema gives GORM a Migrator that knows about shards: AutoMigrate of
// a sharded model creates and updates every shard, and never a table with the
// logical name.
//
// The plugin installs it. Programs use it through db.AutoMigrate and
// db.Migrator, and need not import it.
package schema
