// Package querytest holds the tests that compare statements across shards with
// the same statements on unsharded tables: generated ones, those that the manual
// lists, and a shop's.
package querytest
