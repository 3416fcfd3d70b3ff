// Package manifest is the file that says what a database consists of: its families, their runs and its WAL.
//
// A manifest has the framing of package wal, with JSON records. The first describes everything, and each
// later one only what changed, so growing a run of 10,000 sstables by one costs one entry. Each is synced
// before the next. Of several manifests, the highest-numbered one with an intact first record counts, so
// replacing one needs no rename and no pointer file.
//
// The manifest's version is the database's format. Format 1 is read, and format 2 is written. Since Open
// starts a new manifest anyway, that is the whole upgrade.
//
// Nothing here is safe for concurrent use.
package manifest

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/wal"
)

// Format is the manifest's file format.
var Format = wal.Format{Magic: [8]byte([]byte("tidemkMF")), Version: 2}

// OrderedPolicy is the name under which the tiered policy of an ordered family is stored.
const OrderedPolicy = "versioned"

// Family is a family's stored state.
type Family struct {
	Info
	Runs []shape.Run // Oldest first.
}

// State is what a manifest adds up to.
type State struct {
	Header
	Families map[uint32]Family
}

// Sorted returns the families in order of creation.
func (s *State) Sorted() []Family {
	return slices.SortedFunc(maps.Values(s.Families), func(a, b Family) int { return cmp.Compare(a.ID, b.ID) })
}

// Runs returns the runs of every family.
func (s *State) Runs() (runs []shape.Run) {
	for _, family := range s.Sorted() {
		runs = append(runs, family.Runs...)
	}
	return runs
}

// SSTables returns the sstables of every family.
func (s *State) SSTables() []*shape.SSTable { return shape.SSTables(s.Runs()) }

// Files returns the size of each file that holds sstables, by its number.
func (s *State) Files() map[uint64]int64 {
	sizes := map[uint64]int64{}
	for _, t := range s.SSTables() {
		sizes[t.File] = t.FileBytes
	}
	return sizes
}

// HighestNumber returns the highest number of an sstable or its file.
func (s *State) HighestNumber() (highest uint64) {
	for _, t := range s.SSTables() {
		highest = max(highest, t.ID, t.File)
	}
	return highest
}

// Equal reports whether both describe the same database.
func (s *State) Equal(o *State) bool {
	return s.Header == o.Header && maps.EqualFunc(s.Families, o.Families, func(a, b Family) bool {
		return a.Info == b.Info && slices.EqualFunc(a.Runs, b.Runs, sameRun)
	})
}

// Edit is one atomic change to the state.
type Edit struct {
	Header
	Families []Family // New or changed.
	Dropped  []uint32
}

func (s *State) apply(edit Edit) {
	s.Header = edit.Header
	for _, family := range edit.Families {
		s.Families[family.ID] = family
	}
	for _, id := range edit.Dropped {
		delete(s.Families, id)
	}
}
