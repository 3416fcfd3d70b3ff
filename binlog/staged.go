package binlog

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"reflect"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

// staged is a table in the store's folder that no manifest names yet. After a crash, Open deletes it.
type staged struct {
	offer
	fs            vfs.FS
	path          string
	offset, bytes int64    // of the sstable in the file
	unsynced      vfs.File // open from write until sync
}

func newStaged(l *Log, t offer) *staged {
	return &staged{offer: t, fs: l.store.fs, path: l.family.StagingPath()}
}

// linkStaged stages an sstable by a hard link if it can. If not, the result is still to be written.
func linkStaged(l *Log, t *offer) (_ *staged, linked bool) {
	if t.local == nil {
		return newStaged(l, *t), false
	}
	extent := t.local.extent
	source := staged{fs: t.localFS, path: extent.Path, offset: extent.Offset, bytes: extent.Bytes}
	s := newStaged(l, *t)
	s.offset, s.bytes = extent.Offset, extent.Bytes
	if source.fillsItsFile() && s.fs.Link(source.path, s.path) == nil {
		if s.sameAs(&source) { // On another vfs.FS, the same path may name another file.
			return s, true
		}
		s.discard()
	}
	return newStaged(l, *t), false
}

// fillsItsFile reports whether a link to the file would bring along little else.
func (s *staged) fillsItsFile() bool {
	info, err := s.fs.Stat(s.path)
	return err == nil && s.bytes > info.Size()/2
}

// sameAs reports whether both sstables can be read, and are the same.
func (s *staged) sameAs(other *staged) (same bool) {
	err := s.read(func(ours *sstable.Reader) error {
		return other.read(func(theirs *sstable.Reader) error {
			same = reflect.DeepEqual(ours.Properties(), theirs.Properties())
			return nil
		})
	})
	return err == nil && same
}

// write makes the file, or on failure leaves none.
func (s *staged) write(content func(io.Writer) error) error {
	file, err := s.fs.Create(s.path)
	if err != nil {
		return err
	}
	s.unsynced = file
	w := io.NewOffsetWriter(file, 0)
	err = content(w)
	if err == nil {
		s.bytes, err = w.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		s.discard()
	}
	return err
}

func (s *staged) sync() error {
	file := s.unsynced
	s.unsynced = nil
	if file == nil {
		return nil
	}
	return cmp.Or(file.Sync(), file.Close())
}

// discard deletes the file. If that fails, the next Open does it.
func (s *staged) discard() {
	if s.unsynced != nil {
		_ = s.unsynced.Close()
	}
	s.unsynced = nil
	_ = s.fs.Remove(s.path)
}

func (s *staged) read(use func(*sstable.Reader) error) error {
	file, err := s.fs.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	r, err := sstable.Open(io.NewSectionReader(file, s.offset, s.bytes), s.bytes, fmt.Sprintf("the source's sstable of versions %v", s.Range), nil)
	if err != nil {
		return err
	}
	return use(r)
}

// audit checks that the table is just what this store would have written for its versions, since the
// engine trusts a table's bounds and stamps. It gives visit each commit as it comes to it.
func (s *staged) audit(visit func(commitID) error) error {
	return s.read(func(r *sstable.Reader) error {
		audit := auditor{sequence: newSequence(s.Range)}
		var lastKey []byte
		err := r.Verify(func(key []byte, parts [][]byte, kind sstable.Kind) error {
			if kind != sstable.KindSet || len(parts) != 1 {
				return base.Corruptf("the source's sstable of versions %v holds a delete or a merge", s.Range)
			}
			lastKey = append(lastKey[:0], key...)
			if err := audit.check(key, parts[0]); err != nil || len(key) != headerKeyBytes {
				return err
			}
			return visit(commitID{audit.version, audit.header.digest})
		})
		if err = cmp.Or(err, audit.finish()); err != nil {
			return err
		}
		p := r.Properties()
		if p.DeletedRanges > 0 || !bytes.Equal(p.Lower, versionKey(s.First)) || !bytes.Equal(p.Upper, base.Successor(lastKey)) ||
			len(p.Stamps) == 0 || p.Stamps[0] != s.First || p.Stamps[len(p.Stamps)-1] != s.Last {
			return base.Corruptf("the source's sstable of versions %v describes itself wrongly", s.Range)
		}
		return nil
	})
}

// eachEntry visits some versions of a table that has passed its audit.
func (s *staged) eachEntry(versions Range, visit func(key, value []byte) error) error {
	return s.read(func(r *sstable.Reader) error {
		it, end := sstable.Iter{Uncached: true}, versionKey(versions.Last+1)
		it.Reset(r)
		defer it.Reset(nil)
		var parts [][]byte
		for ok := it.SeekGE(versionKey(versions.First)); ok && bytes.Compare(it.Key(), end) < 0; ok = it.Next() {
			parts, _ = it.Parts(parts[:0])
			if err := visit(it.Key(), parts[0]); err != nil {
				return err
			}
		}
		return it.Err()
	})
}

// cut stages and syncs a table of some of the versions.
func (s *staged) cut(l *Log, versions Range) (*staged, error) {
	part := newStaged(l, s.offer)
	part.Range, part.extends = versions, s.extends && versions.First == s.First
	if err := part.write(func(w io.Writer) error { return buildTable(w, s, versions) }); err != nil {
		return nil, err
	}
	if err := part.sync(); err != nil {
		part.discard()
		return nil, err
	}
	return part, nil
}
