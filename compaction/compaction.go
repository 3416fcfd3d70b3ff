// Package compaction holds the policies that decide which of a family's sstables are merged, and when.
// Each is a pure function of sizes and keys, with no lock, file or clock.
//
// A family is an ordered list of runs. A run is a list of sstables with disjoint keys, and has a level.
// [Leveled] keeps few runs, so reads are cheap. [Tiered] keeps many, so data is rewritten less often.
//
// A database records each family's policy by name. A policy's fields may change from one Open to
// the next; the policy may not.
package compaction

// Policy is [Leveled] or [Tiered].
type Policy interface {
	// Name is what the database records.
	Name() string
	sealed()
}
