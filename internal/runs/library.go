// Package runs reads and writes a database's runs of sstables. A [Builder] writes them into an [Output],
// and a [Pinned] reads them and keeps their files from deletion.
package runs

import (
	"fmt"
	"io"
	"sync"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/cache"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

const (
	// Open readers get a sixteenth of the cache's size on top of it, and at least minReaderCacheBytes.
	readerCacheShare    = 16
	minReaderCacheBytes = 8 << 20
)

// Library is the sstables in one directory. It is safe for concurrent use.
type Library struct {
	Dir   *files.Dir
	Cache *sstable.Cache

	readers *cache.Cache

	mu          sync.Mutex // Never held across I/O.
	handles     map[shape.Place]*handle
	pinnedBytes int64
}

// handle is an sstable that is pinned.
type handle struct {
	bounds base.Span
	reader cache.Slot[*sstable.Reader]
	*shape.SSTable
	file *files.Shared
	pins int // Guarded by Library.mu.
}

// NewLibrary returns the library in dir.
func NewLibrary(dir *files.Dir, cacheBytes int64) *Library {
	return &Library{
		Dir: dir, Cache: sstable.NewCache(cacheBytes), handles: map[shape.Place]*handle{},
		readers: cache.New(max(cacheBytes/readerCacheShare, minReaderCacheBytes)),
	}
}

// Close frees the caches.
func (l *Library) Close() {
	l.readers.Close()
	l.Cache.Close()
}

// PinnedBytes returns the size of all sstables that are pinned.
func (l *Library) PinnedBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.pinnedBytes
}

// Path returns where a file of sstables is.
func (l *Library) Path(file uint64) string { return l.Dir.PathOf(base.SSTableFile, file) }

// CheckSize returns an ErrCorrupt if a file of sstables is missing or of the wrong length.
func (l *Library) CheckSize(file uint64, bytes int64) error {
	info, err := l.Dir.FS.Stat(l.Path(file))
	if err == nil && info.Size() != bytes {
		return base.Corrupt(l.Path(file), min(info.Size(), bytes), fmt.Sprintf("it has %d bytes, not %d", info.Size(), bytes))
	}
	return base.MissingIfAbsent(l.Path(file), err)
}

// Describe reads the description of an sstable that no manifest names yet.
func (l *Library) Describe(file uint64, offset, bytes int64) (*shape.SSTable, error) {
	info, err := l.Dir.FS.Stat(l.Path(file))
	if err != nil {
		return nil, err
	}
	reader := l.Dir.Descriptors.Reader(l.Path(file))
	defer reader.Close()
	r, err := OpenAt(reader, l.Path(file), offset, bytes, nil)
	if err != nil {
		return nil, err
	}
	return shape.Describe(l.Dir.NewNumber(), shape.Place{File: file, Offset: offset, FileBytes: info.Size()}, r.Properties()), nil
}

// OpenAt opens the sstable that lies at offset in a file.
func OpenAt(file io.ReaderAt, path string, offset, bytes int64, blocks *sstable.Cache) (*sstable.Reader, error) {
	return sstable.Open(io.NewSectionReader(file, offset, bytes), bytes, NameAt(path, offset), blocks)
}

// NameAt names the sstable at offset in a file, for errors, whose own offsets count from there.
func NameAt(path string, offset int64) string {
	if offset == 0 {
		return path
	}
	return fmt.Sprintf("%s (the sstable from byte %d)", path, offset)
}

func (l *Library) reader(h *handle) (*sstable.Reader, error) {
	if r := h.reader.Get(); r != nil {
		return *r, nil
	}
	r, err := l.open(h)
	if err != nil {
		return nil, err
	}
	e := cache.NewEntry[*sstable.Reader](nil)
	e.Value = r
	// Charged in full, a reader with very many deleted ranges would never stay, and every Get would open it again.
	h.reader.Put(l.readers, e, min(readerBytes(h.SSTable), l.readers.Capacity()/4))
	return r, nil
}

// readerBytes estimates the memory of an open reader.
func readerBytes(t *shape.SSTable) int64 {
	const fixedBytes, rangeBytes, bytesPerGuideByte, entriesPerGuideByte = 1 << 10, 96, 4 << 10, 128
	return fixedBytes + int64(t.DeletedRanges)*rangeBytes + t.Bytes/bytesPerGuideByte + t.Entries/entriesPerGuideByte
}

func (l *Library) open(h *handle) (*sstable.Reader, error) {
	r, err := OpenAt(h.file, h.file.Path(), h.Offset, h.Bytes, l.Cache)
	if err == nil && !h.Matches(r.Properties()) {
		return nil, base.Corrupt(h.file.Path(), h.Offset, "it is not the sstable that the manifest describes")
	}
	return r, err
}
