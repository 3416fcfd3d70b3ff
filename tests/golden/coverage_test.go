package golden

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

// The tests in this file look under the stores, to show that the files hold what is new in format 2.
// Background jobs shape what -write stores, so its code alone does not prove that.

func TestFormat2HasTheNewShapes(t *testing.T) {
	eachFormat(t, 2, func(t *testing.T, dir string) {
		for _, db := range databases {
			state, err := manifest.Load(vfs.OS{}, filepath.Join(dir, db.name))
			must(t, err)
			if !slices.ContainsFunc(state.SSTables(), func(s *shape.SSTable) bool { return s.Offset > 0 }) {
				t.Errorf("%s has no file of several sstables", db.name)
			}
			opened, err := lsm.Open(filepath.Join(dir, db.name), &lsm.Options{ReadOnly: true})
			must(t, err)
			wantSSTablesAndWAL(t, opened.Metrics())
			must(t, opened.Close())
		}
		for name, family := range map[string]string{"plain-unclosed": "eras", "cq-own": "entries"} {
			eras := map[uint64]bool{}
			for _, run := range storedRuns(t, filepath.Join(dir, name), family) {
				eras[run.Era] = true
			}
			delete(eras, 0)
			if len(eras) < 2 {
				t.Errorf("%s has %d sealed eras", name, len(eras))
			}
		}

		unclosed := filepath.Join(dir, "plain-unclosed")
		guided := storedRuns(t, unclosed, "guided")[0].SSTables[0]
		file, err := os.ReadFile(base.SSTableFile.Path(unclosed, guided.File))
		must(t, err)
		r, err := sstable.Open(bytes.NewReader(file[guided.Offset:]), guided.Bytes, "guided", nil)
		must(t, err)
		if r.Format1Bytes() == guided.Bytes {
			t.Error("the large sstable has no guide")
		}
	})
}

func TestFormat2HasEachKindOfRecord(t *testing.T) {
	eachFormat(t, 2, func(t *testing.T, dir string) {
		for _, c := range []struct{ database, family, kinds string }{
			{"mq", "own/mq.batches", "\x00\xff"},
			{"mq", "own/mq.delayed", "mnt"},
			{"mq", "own/mq.groups", "dp"},
			{"table", "own/$tables", "ls"},
			{"table-spooled", "own/$spool", "cpr"},
		} {
			var kinds []byte
			for _, key := range storedKeys(t, filepath.Join(dir, c.database), c.family) {
				kinds = append(kinds, key[0])
			}
			wantEqual(t, "first bytes of the keys in "+c.family, string(slices.Compact(kinds)), c.kinds)
		}

		// The first version of the log "left" has marks in four chunks.
		const vectorPrefix = "\x00\x04leftd\x00\x00\x00\x00\x00\x00\x00\x01"
		keys := storedKeys(t, filepath.Join(dir, "binlog-own"), "meta")
		chunks := slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, vectorPrefix) })
		wantEqual(t, "chunks of a delete vector", len(chunks), 4)
	})
}

func storedRuns(t *testing.T, dir, family string) []shape.Run {
	state, err := manifest.Load(vfs.OS{}, dir)
	must(t, err)
	for _, f := range state.Families {
		if string(f.Name) == family {
			return f.Runs
		}
	}
	t.Fatalf("%s has no family %q", dir, family)
	return nil
}

// storedKeys returns the keys of one of the engine's families, or none if it is absent.
func storedKeys(t *testing.T, dir, family string) (keys []string) {
	db, err := lsm.Open(dir, &lsm.Options{ReadOnly: true})
	must(t, err)
	defer func() { must(t, db.Close()) }()
	f, err := db.Family(family)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil
	}
	must(t, err)
	it, err := f.NewIter(nil, nil)
	must(t, err)
	for it.Next() {
		keys = append(keys, string(it.Key()))
	}
	must(t, it.Close())
	return keys
}
