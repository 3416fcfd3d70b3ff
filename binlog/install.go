package binlog

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/lsm"
)

// installQueue is how many staged sstables may wait for the installer.
const installQueue = 2

// installer is the half of a clone that changes the log. It takes staged sstables on its own goroutine.
//
// An export that was saved earlier repeats versions that the log holds, and any of them may show a
// fork. So nothing changes until the last of them has been compared.
type installer struct {
	log     *Log
	opening *opening
	have    rangeSet
	vectors vectorSpool // written by the clone's goroutine, before it submits the first sstable

	queue  chan *staged
	failed chan struct{} // closed once err is set
	done   chan struct{}
	err    error

	compareTo uint64    // the last offered version that the log held at the start
	waiting   []*staged // checked and synced
	accepted  bool
}

func startInstaller(l *Log, o *opening, have rangeSet) *installer {
	in := &installer{
		log: l, opening: o, have: have, vectors: vectorSpool{log: l},
		queue: make(chan *staged, installQueue), failed: make(chan struct{}), done: make(chan struct{}),
	}
	floor := l.Floor()
	for _, r := range o.offered {
		in.compareTo = max(in.compareTo, have.within(Range{max(r.First, floor), r.Last}).last())
	}
	go in.run()
	return in
}

// submit hands over an sstable, and returns the error of an earlier one if there is any.
func (in *installer) submit(s *staged) error {
	in.queue <- s
	select {
	case <-in.failed:
		return in.err
	default:
		return nil
	}
}

// finish installs what has been submitted, even if fetching failed, and removes what is still staged.
func (in *installer) finish(fetchErr error) error {
	close(in.queue)
	<-in.done
	err := cmp.Or(in.err, fetchErr)
	if err == nil {
		err = in.accept()
	}
	in.vectors.discard()
	for _, s := range in.waiting {
		s.discard()
	}
	return err
}

func (in *installer) run() {
	defer close(in.done)
	for s := range in.queue {
		if in.err != nil {
			s.discard()
			continue
		}
		in.err = in.take(s)
		if in.err != nil {
			close(in.failed)
		}
	}
}

func (in *installer) take(s *staged) error {
	needed := len(in.have.gaps(s.Range)) > 0
	if err := in.check(s, needed); err != nil {
		s.discard()
		return err
	}
	if needed {
		in.waiting = append(in.waiting, s)
	} else {
		s.discard()
	}
	if s.Last < in.compareTo {
		return nil
	}
	err := in.accept()
	for err == nil && len(in.waiting) > 0 {
		err = in.install(in.waiting[0])
		in.waiting = in.waiting[1:]
	}
	return err
}

// check audits an sstable, and meanwhile syncs it if it is to be kept.
func (in *installer) check(s *staged, sync bool) error {
	synced := make(chan error, 1)
	if sync {
		go func() { synced <- s.sync() }()
	} else {
		synced <- nil
	}
	err := s.audit(func(id commitID) error {
		if err := in.log.store.life.Err(); err != nil || !in.have.has(id.version) {
			return err
		}
		return in.log.compare(id)
	})
	return cmp.Or(<-synced, err) // A failed sync may have lost the bytes, which is not the source's fault.
}

// compare fails if the log holds other rows under a commit's version.
func (l *Log) compare(id commitID) error {
	value, err := l.family.Get(versionKey(id.version))
	if errors.Is(err, lsm.ErrNotFound) {
		return nil // It has expired.
	}
	h, err := foundHeader(id.version, value, err)
	if err == nil && h.digest != id.digest {
		return fmt.Errorf("%w: the source has other rows in version %d", ErrConflict, id.version)
	}
	return err
}

// accept takes on the source's floor and delete vectors, once. The vectors are synced before any row that they
// hide is installed.
func (in *installer) accept() error {
	if in.accepted {
		return nil
	}
	in.accepted = true
	if err := in.adoptFloor(); err != nil {
		return err
	}
	if err := in.vectors.store(); err != nil {
		return err
	}
	return in.log.store.db.Sync()
}

func (in *installer) adoptFloor() error {
	l, o := in.log, in.opening
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.writer.Unlock()
	if err := checkFloor(l.held, l.floor, o.floor); err != nil {
		return err
	}
	if isNew(l.held, l.floor) {
		if err := l.raiseFloor(o.floor); err != nil {
			return err
		}
	}
	if o.lastExpired.version >= l.floor {
		return nil
	}
	return l.keepOrigin(o.lastExpired)
}

// install adds the versions of an sstable that the log still lacks. Afterwards the engine owns the file, or it is deleted.
func (in *installer) install(s *staged) error {
	l := in.log
	if err := l.lockWriter(); err != nil {
		s.discard()
		return err
	}
	defer l.writer.Unlock()
	missing := l.held.gaps(Range{max(s.First, l.floor), s.Last})
	if len(missing) == 1 && missing[0] == s.Range {
		return l.installWhole(s)
	}
	// Appends wait while the missing versions are cut out. Without the lock, they could make each cut stale.
	defer s.discard()
	if err := in.compareNewcomers(s); err != nil {
		return err
	}
	for _, r := range missing {
		part, err := s.cut(l, r)
		if err != nil {
			return err
		}
		if err := l.installWhole(part); err != nil {
			return err
		}
	}
	return nil
}

// compareNewcomers compares the versions that the log has gained since the clone began.
func (in *installer) compareNewcomers(s *staged) error {
	for _, held := range in.log.held.within(s.Range) {
		for _, r := range in.have.gaps(held) {
			err := s.eachEntry(r, func(key, value []byte) error {
				if len(key) != headerKeyBytes {
					return nil
				}
				h, err := decodeHeader(value)
				return cmp.Or(err, in.log.compare(commitID{versionOf(key), h.digest}))
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// installWhole hands an sstable to the engine. The caller holds l.writer.
func (l *Log) installWhole(s *staged) error {
	// Only a Base may be overlapping: any other rowset's score could exceed the policy's cap for good.
	extent := lsm.Extent{
		First: s.First, Last: s.Last, Path: s.path, Offset: s.offset, Bytes: s.bytes,
		Level: s.level, Overlapping: s.overlapping && s.First == l.floor, Extends: s.extends,
	}
	if err := l.family.Install(extent); err != nil {
		return err
	}
	l.hold(s.Range, s.bytes)
	return nil
}
