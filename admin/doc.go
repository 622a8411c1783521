// Package admin inspects sharded tables and moves their rows. It is what the
// snowshard tool runs.
//
// A Cluster reads the rules from the databases, so it needs no models. Only
// Recover, Import, Reshard, Abort and a generator's lease write to them.
// Errors have the kinds of package idplugin.
package admin
