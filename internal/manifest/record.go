package manifest

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
)

// This file has every struct that is stored, except base.Span. A field that format 1 lacks means, when it is
// absent, what format 1 meant.

// Record is an edit as it is stored.
type Record struct {
	Header
	Families []FamilyDelta `json:"families,omitempty"`
	Dropped  []uint32      `json:"dropped,omitempty"`
}

// Header is the part of the state that every record repeats.
type Header struct {
	// Application says which store made the database.
	Application Text `json:"application,omitempty"`
	WAL         WAL  `json:"log"`
	// NextFamily is above every ID ever given, so the WAL's writes to a dropped family stay dropped.
	NextFamily uint32 `json:"next_family"`
	// Closed is set by a clean Close, which also leaves a copy of the manifest.
	Closed bool `json:"closed,omitempty"`
}

// WAL is a walchain.Anchor.
type WAL struct {
	Salt   uint32 `json:"salt"`
	First  uint64 `json:"first"`
	Start  uint64 `json:"start"`
	Synced uint64 `json:"synced"`
}

// Info is a family without its runs.
type Info struct {
	ID       uint32 `json:"id"`
	Name     Text   `json:"name"`
	Policy   string `json:"policy"`
	Merger   Text   `json:"merger,omitempty"`
	TideMark uint64 `json:"tide_mark,omitempty"`
	// The bytes that flushes and compactions have written in the family's life.
	FlushedBytes   int64 `json:"flushed_bytes,omitempty"`
	CompactedBytes int64 `json:"compacted_bytes,omitempty"`
}

// FamilyDelta is a change to one family.
type FamilyDelta struct {
	Info
	// The family's runs are the first Kept that it had, and then those whose IDs are in Order.
	Kept  int      `json:"kept,omitempty"`
	Order []uint64 `json:"order,omitempty"`
	// Runs has those that are new or changed.
	Runs []RunDelta `json:"runs,omitempty"`
}

// RunDelta is a change to one run. An sstable that moved is both removed and added.
type RunDelta struct {
	ID          uint64    `json:"id"`
	Level       int       `json:"level"`
	Era         uint64    `json:"era,omitempty"`
	Overlapping bool      `json:"overlapping,omitempty"`
	Removed     []uint64  `json:"removed,omitempty"`
	Added       []SSTable `json:"added,omitempty"`
}

// SSTable is a shape.SSTable. Without an ID and the size of its file, it has the file to itself.
type SSTable struct {
	File      uint64 `json:"number"`
	ID        uint64 `json:"id,omitempty"`
	Offset    int64  `json:"offset,omitempty"`
	FileBytes int64  `json:"file_bytes,omitempty"`
	Contents
	SweptMark uint64      `json:"swept_mark,omitempty"`
	Erases    []base.Span `json:"erases,omitempty"`
}

// Contents is what an sstable says of itself.
type Contents struct {
	Bytes         int64     `json:"bytes"`
	Checksum      uint32    `json:"checksum"`
	Entries       int64     `json:"entries"`
	Deletes       int64     `json:"deletes,omitempty"`
	DeletedRanges int       `json:"tombstones,omitempty"`
	Bounds        base.Span `json:"bounds"`
	Stamps        []uint64  `json:"stamps,omitempty"`
}

// DecodeRecord parses the payload of one of a manifest's records.
func DecodeRecord(payload []byte) (r Record, err error) {
	err = json.Unmarshal(payload, &r)
	return r, err
}

// ContentsOf returns the stored form of an sstable's properties.
func ContentsOf(t *shape.SSTable) Contents {
	return Contents{
		Bytes: t.Bytes, Checksum: t.Checksum, Entries: t.Entries, Deletes: t.Deletes,
		DeletedRanges: t.DeletedRanges, Bounds: t.Bounds, Stamps: t.Stamps,
	}
}

func storedSSTable(t *shape.SSTable) SSTable {
	stored := SSTable{File: t.File, Offset: t.Offset, Contents: ContentsOf(t), SweptMark: t.SweptMark, Erases: t.Erases}
	if t.ID != t.File {
		stored.ID = t.ID
	}
	if t.FileBytes != t.Bytes {
		stored.FileBytes = t.FileBytes
	}
	return stored
}

func (s *SSTable) describe() *shape.SSTable {
	return &shape.SSTable{
		ID: cmp.Or(s.ID, s.File), Place: shape.Place{File: s.File, Offset: s.Offset, FileBytes: cmp.Or(s.FileBytes, s.Bytes)},
		Bytes: s.Bytes, Checksum: s.Checksum, Entries: s.Entries, Deletes: s.Deletes,
		DeletedRanges: s.DeletedRanges, Bounds: s.Bounds, Stamps: s.Stamps, SweptMark: s.SweptMark, Erases: s.Erases,
	}
}

// Text is a string of any bytes. It is stored with Go's escapes, since JSON would alter invalid UTF-8.
type Text string

// MarshalText implements [encoding.TextMarshaler].
func (t Text) MarshalText() ([]byte, error) {
	quoted := strconv.AppendQuoteToASCII(nil, string(t))
	return quoted[1 : len(quoted)-1], nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Text) UnmarshalText(escaped []byte) error {
	text, err := strconv.Unquote(`"` + string(escaped) + `"`)
	*t = Text(text)
	return err
}
