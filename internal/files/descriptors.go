package files

import (
	"container/list"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

const (
	minOpenFiles = 8
	// yieldTime is how long the pool stays small after a shortage of descriptors.
	yieldTime = time.Minute
)

// Descriptors keeps a bounded number of files open for reading, closing the least recently used.
type Descriptors struct {
	fs    vfs.FS
	limit int

	mu           sync.Mutex // Never held while a file is opened or closed.
	changed      sync.Cond  // A file was opened, closed or left idle.
	open         list.List  // Of *Reader, most recently used first; with those being opened or closed.
	yieldedLimit int
	yieldEnds    time.Time
	closed       bool
}

// NewDescriptors returns a pool of up to limit open files.
func NewDescriptors(fsys vfs.FS, limit int) *Descriptors {
	p := &Descriptors{fs: fsys, limit: limit}
	p.changed.L = &p.mu
	return p
}

// Reader reads one file, opening it as needed. A read waits while all of the pool's files are in use.
type Reader struct {
	pool *Descriptors
	path string

	// Guarded by pool.mu. With a place but no file, it is being opened or closed.
	place *list.Element
	file  vfs.File
	reads int
}

// Reader returns a reader of path, without opening it.
func (p *Descriptors) Reader(path string) *Reader { return &Reader{pool: p, path: path} }

// Len returns the number of open files.
func (p *Descriptors) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open.Len()
}

// Close waits for the reads under way and closes every file. Later reads fail with ErrClosed.
func (p *Descriptors) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for p.open.Len() > 0 {
		if !p.closeIdle() {
			p.changed.Wait()
		}
	}
}

// Yield halves the pool for a while if err says that descriptors are short. It reports whether that freed any.
func (p *Descriptors) Yield(err error) (freed bool) {
	if !LacksDescriptors(err) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	keep := p.open.Len() / 2
	p.yieldedLimit = min(p.currentLimit(), max(keep, minOpenFiles))
	p.yieldEnds = time.Now().Add(yieldTime)
	for p.open.Len() > keep && p.closeIdle() {
		freed = true
	}
	return freed
}

func (p *Descriptors) currentLimit() int {
	if time.Now().Before(p.yieldEnds) {
		return p.yieldedLimit
	}
	return p.limit
}

func (p *Descriptors) closeIdle() bool {
	for place := p.open.Back(); place != nil; place = place.Prev() {
		if r := place.Value.(*Reader); r.reads == 0 && r.file != nil {
			r.closeFile()
			return true
		}
	}
	return false
}

// Path returns where the file is.
func (r *Reader) Path() string { return r.path }

// ReadAt implements [io.ReaderAt].
func (r *Reader) ReadAt(dst []byte, offset int64) (int, error) {
	file, err := r.acquire()
	if err != nil && r.pool.Yield(err) {
		file, err = r.acquire()
	}
	if err != nil {
		return 0, err
	}
	defer r.release()
	return file.ReadAt(dst, offset)
}

// Close gives the descriptor back. No read may be under way.
func (r *Reader) Close() {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	if r.file != nil {
		r.closeFile()
	}
	for r.place != nil {
		r.pool.changed.Wait()
	}
}

// closeFile needs pool.mu, and leaves it for the system call.
func (r *Reader) closeFile() {
	file := r.file
	r.file = nil
	r.pool.mu.Unlock()
	_ = file.Close() // Nothing was written through it.
	r.pool.mu.Lock()
	r.leavePool()
}

func (r *Reader) leavePool() {
	r.pool.open.Remove(r.place)
	r.place = nil
	r.pool.changed.Broadcast()
}

func (r *Reader) acquire() (vfs.File, error) {
	p := r.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch {
		case p.closed:
			return nil, base.ErrClosed
		case r.file != nil:
			r.reads++
			p.open.MoveToFront(r.place)
			return r.file, nil
		case r.place == nil && p.open.Len() < p.currentLimit():
			return r.openFile()
		case r.place == nil && p.closeIdle():
			continue
		}
		p.changed.Wait()
	}
}

// openFile needs pool.mu, and leaves it for the system call.
func (r *Reader) openFile() (vfs.File, error) {
	p := r.pool
	r.place = p.open.PushFront(r)
	p.mu.Unlock()
	file, err := p.fs.Open(r.path)
	p.mu.Lock()
	if err != nil {
		r.leavePool()
		return nil, base.MissingIfAbsent(r.path, err)
	}
	r.file = file
	r.reads = 1
	p.changed.Broadcast()
	return file, nil
}

func (r *Reader) release() {
	r.pool.mu.Lock()
	defer r.pool.mu.Unlock()
	r.reads--
	if r.reads == 0 {
		r.pool.changed.Broadcast()
	}
}
