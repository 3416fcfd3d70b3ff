package cq

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tidemark/tidemark/lsm"
)

// errMissing means that the engine lacks an entry that the reader's view promised.
var errMissing = errors.New("entry is missing")

// A partVisitor is the call of [lsm.Family] that reads a chunk without merging it.
type partVisitor interface {
	VisitParts(key []byte, visit func(part []byte) bool) error
}

// A reader reads one queue as it was at one moment. It pins nothing: if the queue loses entries meanwhile,
// [Store.read] notices and starts again.
type reader struct {
	store *Store
	name  Queue
	queue *queue // nil if unknown
	extent
	mark         int64
	replacements uint64

	codec
	scratch [chunkEntries]Entry
	key     []byte

	// The state of readChunk, kept here so that its callback is made only once.
	visit    func(part []byte) bool
	unfilled []Entry
	slot     int // of unfilled[0]
	err      error
}

var readers = sync.Pool{New: func() any {
	r := new(reader)
	r.visit = r.fillFrom
	return r
}}

// read calls use until it has seen the queue in one state throughout.
func (s *Store) read(name Queue, use func(r *reader) error) error {
	r := readers.Get().(*reader)
	defer r.release()
	r.store, r.name = s, name
	for {
		if err := s.life.Err(); err != nil {
			return err
		}
		r.takeView()
		err := use(r)
		missing := errors.Is(err, errMissing)
		expiredMeanwhile := missing && s.MinPhyOffset() != r.mark
		if expiredMeanwhile || r.replaced(missing) {
			continue
		}
		if missing {
			return lostEntries(name, r.first)
		}
		return err
	}
}

func (r *reader) takeView() {
	s := r.store
	readLockEagerly(&s.mu)
	defer s.mu.RUnlock()
	r.mark, r.replacements = s.MinPhyOffset(), s.replacements.Load()
	r.queue = s.queues.find(r.name)
	if r.queue != nil {
		r.extent = r.queue.extent
	} else {
		r.extent = emptyExtent(0, 0, noPhyOffset)
	}
}

// readLockEagerly spins before it sleeps. An append holds the lock for a few microseconds, and waking takes tens,
// which beside a busy writer would set the 99th percentile of pulls.
func readLockEagerly(mu *sync.RWMutex) {
	const tries = 8 << 10
	for range tries {
		if mu.TryRLock() {
			return
		}
	}
	mu.RLock()
}

// replaced reports whether the queue was truncated or deleted since takeView, and if wait is set, also whether that
// is happening now.
func (r *reader) replaced(wait bool) bool {
	s := r.store
	if wait {
		s.replacing.Lock()
		defer s.replacing.Unlock()
	}
	if s.replacements.Load() == r.replacements {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.queues.find(r.name) != r.queue
}

func (r *reader) release() {
	r.store, r.name, r.queue, r.part.data, r.unfilled = nil, Queue{}, nil, nil, nil
	readers.Put(r)
}

// appendEntries appends the stored entries in [from, to), live or not.
func (r *reader) appendEntries(dst []Entry, from, to int64) ([]Entry, error) {
	for from < to {
		count := int(min(to-from, chunkEntries-from%chunkEntries))
		dst = slices.Grow(dst, count)[:len(dst)+count]
		if err := r.readChunk(dst[len(dst)-count:], from); err != nil {
			return nil, err
		}
		from += int64(count)
	}
	return dst, nil
}

// peek returns the entries from offset from up to offset to or the end of the chunk. They hold until the next peek.
func (r *reader) peek(from, to int64) ([]Entry, error) {
	entries := r.scratch[:min(to-from, chunkEntries-from%chunkEntries)]
	return entries, r.readChunk(entries, from)
}

// readChunk fills dst from one chunk. Its parts come newest first, so a pull at the tail touches only the appends
// that it returns.
func (r *reader) readChunk(dst []Entry, from int64) error {
	r.key = appendChunkKey(r.key[:0], r.number, from/chunkEntries)
	r.unfilled, r.slot, r.err = dst, int(from%chunkEntries), nil
	if err := r.store.parts.VisitParts(r.key, r.visit); err != nil && !errors.Is(err, lsm.ErrNotFound) {
		return err
	}
	if r.err != nil {
		return fmt.Errorf("%s at offset %d: %w", r.name.describe(), from, r.err)
	}
	if len(r.unfilled) > 0 {
		return errMissing
	}
	for i := range dst {
		dst[i].Offset = from + int64(i)
	}
	return nil
}

// fillFrom fills the end of r.unfilled from one part, and reports whether older parts are needed.
func (r *reader) fillFrom(data []byte) bool {
	last := len(r.unfilled) - 1
	if isSingle(data) { // The common case at the tail, and so worth a short cut.
		if slot := int(data[formAt]); slot != r.slot+last {
			return slot > r.slot+last
		}
		readSingle(&r.unfilled[last], data)
		r.unfilled = r.unfilled[:last]
		return last > 0
	}
	if startsAfter(data, r.slot+last) {
		return true
	}
	p := &r.part
	r.err = p.parse(data)
	if r.err != nil || p.to <= r.slot+last {
		return false
	}
	left := max(p.from-r.slot, 0)
	r.err = r.read(r.unfilled[left:], r.slot+left)
	r.unfilled = r.unfilled[:left]
	return left > 0 && r.err == nil
}
