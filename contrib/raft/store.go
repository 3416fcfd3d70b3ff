package tidemarkraft

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/lsm"
)

// A Store keeps Raft's log and its few stable values in one database. It is safe for concurrent use.
type Store struct {
	db            *lsm.DB
	log, stable   *lsm.Family
	maxBatchBytes int64

	mu     sync.Mutex // orders changes to the log, and guards batch and record
	batch  lsm.Batch
	record []byte
	bounds atomic.Pointer[bounds] // nil once closed
}

var (
	_ raft.LogStore    = (*Store)(nil)
	_ raft.StableStore = (*Store)(nil)
)

// Open opens the store in dir, and makes it if there is none. opts may be nil; the store sets
// Family and Application itself.
func Open(dir string, opts *lsm.Options) (*Store, error) {
	var engine lsm.Options
	if opts != nil {
		engine = *opts
	}
	engine.Family, engine.Application, engine.SyncWrites = nil, "raft", true
	db, err := lsm.Open(dir, &engine)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, maxBatchBytes: lsm.MaxBatchBytes}
	if err := s.load(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *Store) load() (err error) {
	s.log, err = s.db.Family("log")
	if err != nil {
		return err
	}
	s.stable, err = s.db.Family("stable")
	if err != nil {
		return err
	}
	b, err := s.findBounds(nil, nil)
	s.bounds.Store(&b)
	return err
}

// Metrics returns the engine's metrics.
func (s *Store) Metrics() lsm.Metrics { return s.db.Metrics() }

// Err returns why writes have stopped, or nil.
func (s *Store) Err() error { return s.db.Err() }

// Checkpoint writes a copy of the store that Open can open, by hard links where possible. Raft may go on
// meanwhile.
func (s *Store) Checkpoint(dir string) error { return s.db.Checkpoint(dir) }

// Close closes the database. Shut Raft down first.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bounds.Store(nil)
	return s.db.Close()
}
