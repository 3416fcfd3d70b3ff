package files

import (
	"sync"

	"github.com/tidemark/tidemark/internal/base"
)

// sharedFiles counts the references to each file of sstables.
type sharedFiles struct {
	mu    sync.Mutex
	files map[uint64]*Shared
}

// Shared is a file of sstables that is deleted with its last reference.
type Shared struct {
	*Reader
	dir    *Dir
	number uint64
	refs   int // Guarded by sharedFiles.mu.
}

// Ref returns a reference to a file of sstables, without opening it.
func (d *Dir) Ref(number uint64) *Shared {
	d.shared.mu.Lock()
	defer d.shared.mu.Unlock()
	return d.ref(number)
}

// Claim is Ref for a file that nothing refers to yet. It reports false, and takes nothing, for any other.
func (d *Dir) Claim(number uint64) (*Shared, bool) {
	d.shared.mu.Lock()
	defer d.shared.mu.Unlock()
	if d.shared.files[number] != nil {
		return nil, false
	}
	return d.ref(number), true
}

// ref needs sharedFiles.mu.
func (d *Dir) ref(number uint64) *Shared {
	f := d.shared.files[number]
	if f == nil {
		f = &Shared{Reader: d.Descriptors.Reader(d.PathOf(base.SSTableFile, number)), dir: d, number: number}
		d.shared.files[number] = f
	}
	f.refs++
	return f
}

// Unref gives a reference back, and the last one deletes the file. So a file that the manifest names must
// keep a reference until a synced manifest has dropped it, or until StopRemoving.
func (f *Shared) Unref() {
	s := &f.dir.shared
	s.mu.Lock()
	f.refs--
	unused := f.refs == 0
	if unused {
		delete(s.files, f.number)
	}
	s.mu.Unlock()
	if unused {
		f.Close()
		f.dir.Remove(f.path)
	}
}

// RemoveShared ends all reading, and deletes the referenced files that are not live, whoever holds them.
func (d *Dir) RemoveShared(isLive func(number uint64) bool) {
	d.Descriptors.Close()
	d.shared.mu.Lock()
	defer d.shared.mu.Unlock()
	for number, f := range d.shared.files {
		if !isLive(number) {
			d.Remove(f.path)
		}
	}
}
