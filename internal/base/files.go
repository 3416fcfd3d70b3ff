package base

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// FileType is the extension of a numbered file in a database's directory.
type FileType string

// The types of numbered file. All draw on one counter, and a number says nothing about age of data.
const (
	SSTableFile  FileType = ".sst"
	WALFile      FileType = ".wal"
	ManifestFile FileType = ".manifest"
)

// The files that have no number.
const (
	// ManifestCopyName repeats the manifest of a closed database, for salvage.
	ManifestCopyName = "manifest.copy"
	// ReserveName holds room that lets a database reopen on a full disk.
	ReserveName = "reserve"
)

// Name returns the name of the file with that number.
func (t FileType) Name(number uint64) string { return fmt.Sprintf("%06d%s", number, t) }

// Path returns the path of the file with that number.
func (t FileType) Path(dir string, number uint64) string { return filepath.Join(dir, t.Name(number)) }

// ParseFileName is the inverse of [FileType.Name]. It refuses every name that is not ours.
func ParseFileName(name string) (t FileType, number uint64, ok bool) {
	t = FileType(filepath.Ext(name))
	number, err := strconv.ParseUint(strings.TrimSuffix(name, string(t)), 10, 63)
	known := t == SSTableFile || t == WALFile || t == ManifestFile
	return t, number, err == nil && known && t.Name(number) == name
}
