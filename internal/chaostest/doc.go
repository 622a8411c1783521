// Package chaostest holds the tests in which each database has a server of its
// own, and servers, writers and connections die.
package chaostest
