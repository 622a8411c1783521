// Package otelshard turns the plugin's events into OpenTelemetry spans and metrics.
//
// They hold no SQL text, no bound value and no server's message, any of which could
// hold a user's data. docs/operating.md lists them.
package otelshard
