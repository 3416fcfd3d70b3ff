// Package compaction holds the policies that decide which of a family's tables are merged, and when.
//
// A family is an ordered list of runs. A run is a list of tables with disjoint keys, and has a level.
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

// Leveled keeps the runs that flushes make at level 0, and one run at each level below.
// Each level may be ten times the size of the one above. Zero or negative fields mean the defaults.
type Leveled struct {
	// L0Runs is how many runs at level 0 start a merge into level 1. The default is 4.
	// Writers slow down at three times as many, and wait at six times.
	L0Runs int
	// L1Bytes is the size of level 1. The default is twice the database's MemtableBytes.
	L1Bytes int64
	// TableBytes is the size at which a table is cut. The default is a quarter of MemtableBytes.
	TableBytes int64
	// Eras keeps data of different ages apart, so that it expires by deleting whole files.
	Eras bool
}

// Name returns "leveled".
func (Leveled) Name() string { return "leveled" }

func (Leveled) sealed() {}
