package lsm

import (
	"cmp"
	"log/slog"
	"math"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

const (
	defaultCacheBytes   = 64 << 20
	defaultMaxOpenFiles = 512
	// unlimitedBytes is never reached, and can be multiplied without overflow.
	unlimitedBytes = 1 << 50
)

// Options configure a [DB]. A nil pointer or a zero field means the default.
type Options struct {
	// Family is asked once for each family, old or new. It must not call the database.
	Family func(name string) FamilyOptions
	// MemtableBytes is the memory for unflushed writes, of all families together. A flush starts at
	// half of it. The default is 64 MiB, and with a negative value only Flush flushes.
	MemtableBytes int64
	// CacheBytes is the memory for blocks and indexes read from sstables. The default is 64 MiB,
	// and a negative value caches no blocks. Below 1 MiB, indexes get 1 MiB more.
	CacheBytes int64
	// MaxOpenFiles caps the files that are open for reading. The default is 512; negative is no cap.
	MaxOpenFiles int
	// SyncWrites makes every write also a Sync.
	SyncWrites bool
	// ReadOnly opens an existing database, and changes nothing on disk. Other readers may share it.
	// A family's options may then be left out: keys that need its merger give ErrIncompatible, and
	// without its stamp function expired entries show.
	ReadOnly bool
	// Peek is ReadOnly without the lock, so another process may be writing. It opens the database as it was
	// at one moment during the call, and keeps that moment's files open. If there are more than MaxOpenFiles,
	// a read of one that the writer has since deleted gives ErrTryAgain. Sync makes the moment durable.
	Peek bool
	// MustExist makes Open fail with fs.ErrNotExist where it would make a database.
	MustExist bool
	// Application is recorded in a new database, and must be the same at every later Open.
	// It keeps one program from compacting another's data. With ReadOnly, empty matches any.
	Application string
	// FS is the file system. The default is the operating system's.
	FS vfs.FS
	// Logger hears of recovery, flushes, compactions, stalls and background errors. The default is silent.
	// Its handler must not call the database.
	Logger *slog.Logger
}

// FamilyOptions configure a [Family]. The names of its policy and merger are recorded, and Open
// refuses others. A merger may be added to a family that had none.
type FamilyOptions struct {
	// Policy decides what is compacted when. The default is compaction.Leveled{}.
	Policy compaction.Policy
	// CompactionFilterFactory makes a filter for each compaction job.
	CompactionFilterFactory CompactionFilterFactory
	// Merger is needed for [Batch.Merge].
	Merger Merger
	// Stamp is needed for [Family.RaiseTideMark]. It returns the place of a value or merge operand on
	// a scale of the caller's choice, such as time. One that packs many items gives the range of their
	// stamps, and any other the same number twice. It expires when newest is below the mark.
	//
	// Stamp is called concurrently, and must give the same answer for the same bytes for good.
	// A value on which it panics never expires.
	Stamp func(key, value []byte) (oldest, newest uint64)
	// Ordered is set for a family whose keys are written once. It needs compaction.Tiered, and takes
	// the place of Stamp.
	Ordered Ordered
	// Streamed suits large values that are read a range at a time. An iterator with an upper bound reads towards it
	// in calls of up to 256 KiB, and leaves caching to the system. Blocks are 8 KiB, and not 4 KiB.
	Streamed bool
}

// Merger joins the operands that [Batch.Merge] writes. It is called concurrently, by reads, writes,
// flushes and compactions, on any stretch of a key's history, so it must be associative. If it fails, reads
// of that key fail and the operands are kept.
type Merger interface {
	// Name is recorded, and must not be empty.
	Name() string
	// Merge appends the result to dst, and must not change or keep the other arguments. If whole,
	// nothing older exists and the result is a value, else an operand. A value that was set is
	// oldestFirst[0].
	Merge(dst, key []byte, oldestFirst [][]byte, whole bool) ([]byte, error)
}

func (given *Options) withDefaults() (o Options) {
	if given != nil {
		o = *given
	}
	o.ReadOnly = o.ReadOnly || o.Peek
	o.MustExist = o.MustExist || o.ReadOnly
	if o.Family == nil {
		o.Family = func(string) FamilyOptions { return FamilyOptions{} }
	}
	o.MemtableBytes = cmp.Or(o.MemtableBytes, base.DefaultMemtableBytes)
	if o.MemtableBytes < 0 || o.MemtableBytes > unlimitedBytes {
		o.MemtableBytes = unlimitedBytes
	}
	o.CacheBytes = max(cmp.Or(o.CacheBytes, defaultCacheBytes), 0)
	o.MaxOpenFiles = cmp.Or(o.MaxOpenFiles, defaultMaxOpenFiles)
	if o.MaxOpenFiles < 0 {
		o.MaxOpenFiles = math.MaxInt
	}
	if o.FS == nil {
		o.FS = vfs.OS{}
	}
	var handler guardedHandler
	if o.Logger != nil {
		handler.Handler = o.Logger.Handler()
	}
	o.Logger = slog.New(handler)
	return o
}

// scaleBytes is the size from which the defaults of sstables, levels and manifests follow.
func (o *Options) scaleBytes() int64 {
	if o.MemtableBytes == unlimitedBytes {
		return base.DefaultMemtableBytes
	}
	return o.MemtableBytes
}
