package base

import (
	"math"
	"time"
)

// DefaultMemtableBytes is the default of lsm.Options.MemtableBytes, from which other sizes follow.
const DefaultMemtableBytes = 64 << 20

// The defaults of compaction.Tiered, which are those of Doris's row binlog.
const (
	DefaultGoalBytes      = 128 << 20
	DefaultScoreThreshold = 100
	DefaultTimeThreshold  = time.Hour
	DefaultMaxInputs      = 2000
	DefaultMaxScore       = 300_000
	DefaultMaxLevel       = 2
)

// SmallSSTableShare says below which share of a full sstable one is better merged with its neighbours than moved.
const SmallSSTableShare = 8

// LeveledDefaults fills in the fields of a compaction.Leveled that are not positive.
func LeveledDefaults(l0Runs int, l1Bytes, sstableBytes, memtableBytes int64) (int, int64, int64) {
	const defaultL0Runs, minSSTableBytes = 4, 4 << 10
	if l0Runs <= 0 {
		l0Runs = defaultL0Runs
	}
	if l1Bytes <= 0 {
		l1Bytes = 2 * max(memtableBytes, minSSTableBytes)
	}
	if sstableBytes <= 0 {
		sstableBytes = max(memtableBytes/4, minSSTableBytes)
	}
	return l0Runs, l1Bytes, sstableBytes
}

// LevelBytes returns the size of a level of compaction.Leveled.
func LevelBytes(l1Bytes int64, level int) float64 { return float64(l1Bytes) * math.Pow10(level-1) }
