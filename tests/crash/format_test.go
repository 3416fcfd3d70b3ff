package crash

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/lsm"
)

// fromTheFuture returns a file with format version 77, and a checksum to match. The version is in
// an sstable's last 28 bytes, and in the first 28 of any other file.
func (s specimen) fromTheFuture(name string) []byte {
	content := slices.Clone(s.files[name])
	frame, versionAt := content[:28], 8
	if live := s.liveSSTables(name); len(live) > 0 {
		frame, versionAt = content[live[0].Offset+live[0].Bytes-28:], 12
	}
	binary.LittleEndian.PutUint32(frame[versionAt:], 77)
	binary.LittleEndian.PutUint32(frame[24:], crc32.Checksum(frame[:24], crc32.MakeTable(crc32.Castagnoli)))
	return content
}

func TestNewerFormatIsRefused(t *testing.T) {
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		s, refused := newSpecimen(t, of, seed), map[string]bool{}
		for name := range s.files {
			kind := filepath.Ext(name)
			if kind == ".copy" { // Only salvage reads it.
				continue
			}
			r, err := s.with(name, s.fromTheFuture(name))
			must(t, err)
			before, err := readFiles(r.disk, r.dir())
			must(t, err)
			if kind == ".sst" { // Tables are opened lazily.
				_, err = r.inspect(window{len(s.steps), len(s.steps)})
			} else {
				err = r.reopen()
			}
			readable := "version 2"
			if kind == ".wal" {
				readable = "version 1"
			}
			lacks := func(part string) bool { return !strings.Contains(err.Error(), part) }
			if !errors.Is(err, lsm.ErrIncompatible) || errors.Is(err, lsm.ErrCorrupt) ||
				slices.ContainsFunc([]string{name, "version 77", readable}, lacks) {
				t.Errorf("a newer %s gives %v, want ErrIncompatible with its name and both versions", name, err)
			}
			must(t, r.unchangedSince(before))
			refused[kind] = true
		}
		if len(refused) != 3 {
			t.Errorf("tried %v, want a table, a WAL and a manifest", refused)
		}
	})
}
