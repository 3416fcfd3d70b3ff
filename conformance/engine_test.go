package conformance

import (
	"context"
	"errors"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// engine opens the databases of one test, and adds up what they did.
type engine struct {
	t      *testing.T
	policy compaction.Policy

	compactions, blockReads int64
}

// underEachPolicy fails a test whose data never reached the tables.
func underEachPolicy(t *testing.T, test func(*testing.T, *engine)) {
	for _, policy := range []compaction.Policy{
		compaction.Leveled{L0Runs: 2, L1Bytes: 1000, TableBytes: 1000},
		compaction.Tiered{ScoreThreshold: 3, GoalBytes: 2000},
	} {
		t.Run(policy.Name(), func(t *testing.T) {
			e := &engine{t: t, policy: policy}
			if test(t, e); e.compactions == 0 || e.blockReads == 0 {
				t.Errorf("%d compactions, and %d reads of a table's block", e.compactions, e.blockReads)
			}
		})
	}
}

// store is a database with one family.
type store struct {
	engine *engine
	db     *lsm.DB
	family *lsm.Family
}

func (e *engine) open(memtableBytes int64) store {
	db, err := lsm.Open("db", &lsm.Options{
		FS: vfs.NewMem(), MemtableBytes: memtableBytes, MaxOpenFiles: 4,
		Family: func(string) lsm.FamilyOptions { return lsm.FamilyOptions{Policy: e.policy, Merger: concat{}} },
	})
	if err != nil {
		e.t.Fatal(err)
	}
	family, err := db.Family("default")
	if err != nil {
		e.t.Fatal(err)
	}
	return store{e, db, family}
}

func (s store) Close() error {
	m := s.db.Metrics()
	s.engine.compactions += m.Compactions
	s.engine.blockReads += m.CacheHits + m.CacheMisses
	if err := s.db.Verify(context.Background()); err != nil && !errors.Is(err, lsm.ErrClosed) || m.BackgroundErrors > 0 {
		s.engine.t.Errorf("%d background errors; Verify: %v", m.BackgroundErrors, err)
	}
	return s.db.Close()
}

func (s store) has(key []byte) (bool, error) {
	_, err := s.family.Get(key)
	if errors.Is(err, lsm.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

type concat struct{}

func (concat) Name() string { return "concat" }

func (concat) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	for _, part := range oldestFirst {
		dst = append(dst, part...)
	}
	return dst, nil
}
