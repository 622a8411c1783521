//go:build race

package idgen_test

// A history runs one thing at a time, and the race detector makes it slow. CI runs them all apart.
func init() { *histories = 1000 }
