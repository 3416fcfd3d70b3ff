package engine

import (
	"context"
	"errors"
	"strconv"

	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

func tidemarkOptions(c Config) lsm.Options {
	return lsm.Options{MemtableBytes: c.MemtableBytes, CacheBytes: c.CacheBytes, SyncWrites: c.Sync}
}

type tidemarkKV struct {
	*lsm.DB
	family *lsm.Family
	batch  lsm.Batch
}

func openTidemarkKV(c Config) (*tidemarkKV, error) {
	opts := tidemarkOptions(c)
	db, err := lsm.Open(c.Dir, &opts)
	if err != nil {
		return nil, err
	}
	family, err := db.Family("plain")
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &tidemarkKV{DB: db, family: family}, nil
}

func (t *tidemarkKV) Settle() error { return scenario.Settle(t) }

func (t *tidemarkKV) Set(key, value []byte) error { return t.family.Set(key, value) }

func (t *tidemarkKV) Write(pairs []Pair) error {
	t.batch.Reset()
	for _, p := range pairs {
		t.batch.Set(t.family, p.Key, p.Value)
	}
	return t.Apply(&t.batch)
}

func (t *tidemarkKV) Get(key []byte, visit Visitor) error {
	value, err := t.family.Get(key)
	if err != nil {
		return err
	}
	return visit(key, value)
}

func (t *tidemarkKV) Has(key []byte) (bool, error) {
	_, err := t.family.Get(key)
	return found(err, lsm.ErrNotFound)
}

func (t *tidemarkKV) Scan(lower, upper []byte, limit int, visit Visitor) error {
	it, err := t.family.NewIter(lower, upper)
	if err != nil {
		return err
	}
	return errors.Join(walk(it, limit, visit), it.Err(), it.Close())
}

type tidemarkQueues struct {
	*cq.Store
	dir string
}

func openTidemarkQueues(c Config) (SlidingQueues, error) {
	store, err := cq.Open(c.Dir, &cq.Options{Engine: tidemarkOptions(c)})
	return tidemarkQueues{store, c.Dir}, err
}

func (t tidemarkQueues) Settle() error { return scenario.Settle(t) }

func (t tidemarkQueues) Compact() error { return t.Store.Compact(context.Background()) }

func (t tidemarkQueues) Slide(minPhyOffset int64, _ func() []Cut) error {
	return t.Store.Expire(minPhyOffset)
}

// Expire raises the tide mark. The store then rewrites only the sstables that are mostly dead, so if much of the space
// is still held it compacts, as the peers do.
func (t tidemarkQueues) Expire(minPhyOffset int64, _ []Cut) error {
	before, err := scenario.DiskBytes(t.dir)
	if err := errors.Join(err, t.Store.Expire(minPhyOffset), t.Settle()); err != nil {
		return err
	}
	after, err := scenario.DiskBytes(t.dir)
	if err != nil || float64(after) <= ExpiredShareLeft*float64(before) {
		return err
	}
	return t.Compact()
}

// TidemarkLogs is the Logs of package binlog. Its fields are open to workloads that no peer has a counterpart for.
type TidemarkLogs struct {
	*binlog.Store
	ByNumber []*binlog.Log
}

// OpenTidemarkLogs opens a store whose logs are named "0", "1" and so on.
func OpenTidemarkLogs(c Config, logs int) (*TidemarkLogs, error) {
	store, err := binlog.Open(c.Dir, &binlog.Options{Engine: tidemarkOptions(c)})
	if err != nil {
		return nil, err
	}
	t := &TidemarkLogs{Store: store, ByNumber: make([]*binlog.Log, logs)}
	for i := range t.ByNumber {
		if t.ByNumber[i], err = store.Log(strconv.Itoa(i)); err != nil {
			return nil, errors.Join(err, store.Close())
		}
	}
	return t, nil
}

// Settle implements Store.
func (t *TidemarkLogs) Settle() error { return scenario.Settle(t) }

// Append implements Logs.
func (t *TidemarkLogs) Append(log int, version uint64, rows []binlog.Row) error {
	_, err := t.ByNumber[log].Append(binlog.Commit{Version: version, Rows: rows})
	return err
}

// Replay implements Logs.
func (t *TidemarkLogs) Replay(log int, visit RowVisitor) error {
	for change, err := range t.ByNumber[log].Read(binlog.Range{}, binlog.Detail) {
		if err == nil {
			err = visit(change.Version, change.Index, change.Key, change.After)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
