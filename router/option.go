package router

import (
	"time"

	"github.com/snowshard/snowshard/idgen"
)

// Option adjusts a rule.
type Option func(*Rule)

// Databases spreads the shards over n databases. The default is one. The GORM
// plugin sets it itself.
func Databases(n int) Option { return func(r *Rule) { r.databases = n } }

// IDLayout names the layout of the IDs whose bits the rule reads. The GORM
// plugin takes it from its generator.
func IDLayout(layout idgen.Layout) Option { return func(r *Rule) { r.layout = layout } }

// UniquePerShard accepts unique indexes that lack the shard key, and so hold
// within each shard only. Name the index or one of its columns.
func UniquePerShard(names ...string) Option {
	return func(r *Rule) { r.perShard = append(r.perShard, names...) }
}

// KeyInID makes ByKey end each ID in the low bits of its key's hash, so that
// a look-up by either reaches one shard. The shard count must divide
// 2^Layout.TailBits, which is 128 by default.
func KeyInID() Option { return func(r *Rule) { r.keyInID = true } }

// Names gives each shard's table a name of the program's choosing.
func Names(name func(shard int) string) Option { return func(r *Rule) { r.names = name } }

// PaddedNames names tables and indexes as go-gorm/sharding does: the shard is
// padded with zeros to the digits of the count, as in orders_03 of 16.
func PaddedNames() Option { return func(r *Rule) { r.padded = true } }

// Generation names the tables as the nth reshard leaves them, as in orders_g1_3,
// and overrules Names and PaddedNames. The GORM plugin takes it from the record.
func Generation(n int) Option { return func(r *Rule) { r.generation = n } }

// Placement puts each shard in a database of the program's choosing.
func Placement(database func(shard int) int) Option { return func(r *Rule) { r.placement = database } }

// ExactKeys promises that the program spells each string key in one way only.
// ByKeyMod and a program's own Strategy read a string's exact bytes, so without
// this promise a look-up in a case-insensitive or padded column asks every shard.
func ExactKeys() Option { return func(r *Rule) { r.exactKeys = true } }

// Window bounds how far from now a row may lie and still have its period's
// table created for it. The default is 366 days back and 62 days ahead.
func Window(past, future time.Duration) Option {
	return func(r *Rule) { r.past, r.future = past, future }
}
