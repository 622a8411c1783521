// Package docs has only tests, which keep the manual true.
package docs
