// Package idbench has only benchmarks. They set idgen beside other ID
// libraries; docs/ids.md has the command and the figures.
package idbench
