// Package faulttest has only tests. They put every store through the same
// faults on real servers.
package faulttest
