// Package demo runs small workloads on each store and measures them. Each checks what it reads
// back, so a report stands for a run that gave the right answers.
package demo

import "time"

// A Rate is a count of things done in a measured time.
type Rate struct {
	Count   int64   `json:"count"`
	Seconds float64 `json:"seconds"`
}

func rateSince(started time.Time, count int64) Rate {
	return Rate{count, time.Since(started).Seconds()}
}
