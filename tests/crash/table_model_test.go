package crash

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// The primary and its replica show their rows at every version. The pair takes transactions, of which the
// large ones spill, and shows only its newest rows.
var pair = []string{"left", "right"}

var tables = subject{"table", openTables, newTableModel}

type tableStore struct {
	*binlog.Store
	tables *table.Store
}

func openTables(dir string, options lsm.Options) (store, error) {
	opened, err := table.Open(dir, &table.Options{Binlog: binlog.Options{Compaction: smallTiers, Engine: options}, SpillBytes: 1500})
	if err != nil {
		return nil, err
	}
	return tableStore{opened.Binlog(), opened}, nil
}

func (s tableStore) Verify(ctx context.Context) error { return s.tables.Verify(ctx) }
func (s tableStore) Close() error                     { return s.tables.Close() }

func (s tableStore) facts() (facts, error) {
	found := facts{}
	for _, name := range s.tables.Tables() {
		t, err := s.tables.Lookup(name)
		if err != nil && s.Err() != nil {
			continue // Writes stopped between making the log and making the rows. The oracle misses any other.
		}
		if err == nil {
			err = readTable(t, found)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, readOwn(s.Store, found)
}

func readTable(t *table.Table, found facts) error {
	status, err := t.Status()
	if err != nil {
		return err
	} else if status.Incomplete {
		return fmt.Errorf("%s is incomplete", t.Name())
	}
	for version := status.Version; version > 0; version-- {
		rows, err := readRows(t, version)
		switch {
		case errors.Is(err, binlog.ErrExpired):
			return nil
		case err != nil:
			return err
		case slices.Contains(pair, t.Name()):
			for key, value := range rows {
				found[t.Name()+"/"+key] = value
			}
			return nil
		}
		found[versionFact(t.Name(), version)] = fmt.Sprint(rows)
	}
	return nil
}

func readRows(t *table.Table, version uint64) (map[string]string, error) {
	snapshot, err := t.SnapshotAt(version)
	if err != nil {
		return nil, err
	}
	defer snapshot.Close()
	rows := map[string]string{}
	for row, err := range snapshot.Rows(nil, nil) {
		if err != nil {
			return nil, err
		}
		rows[string(row.Key)] = string(row.Value)
	}
	return rows, nil
}

type tableModel struct {
	*script
	history []map[string]string // The primary's rows, by version.
	floor   uint64
	copied  binlog.Range // The replica's floor and version.
	others  facts
}

func newTableModel(s *script) model {
	return &tableModel{script: s, history: []map[string]string{{}}, floor: 1, copied: binlog.Range{First: 1}, others: facts{}}
}

func (m *tableModel) version() uint64 { return uint64(len(m.history) - 1) }

func (m *tableModel) facts() facts {
	state := maps.Clone(m.others)
	for name, held := range map[string]binlog.Range{primary: {First: m.floor, Last: m.version()}, replica: m.copied} {
		for version := max(held.First-1, 1); version <= held.Last; version++ {
			state[versionFact(name, version)] = fmt.Sprint(m.history[version])
		}
	}
	return state
}

func onTable(what, name string, do func(tableStore, *table.Table) error) step {
	return on(what+" "+name, func(s tableStore) error {
		t, err := s.tables.Table(name)
		if err != nil {
			return err
		}
		return do(s, t)
	})
}

func (m *tableModel) begin() {}

func (m *tableModel) change() {
	switch roll := m.random.IntN(100); {
	case roll < 4:
		m.copied = binlog.Range{First: 1}
		m.emit(onTable("drop", replica, func(s tableStore, _ *table.Table) error { return s.tables.DropTable(replica) }).thenDurable())
	case roll < 16:
		m.expire()
	case roll < 36:
		m.clone(roll < 21)
	case roll < 52:
		m.transact(pick(m.script, []int{2, 2, 12}))
	case roll < 70:
		m.grow()
	default:
		m.add()
	}
}

func (m *tableModel) add()  { m.write(20) }
func (m *tableModel) grow() { m.write(300) }

func (m *tableModel) write(valueBytes int) {
	rows := maps.Clone(m.history[m.version()])
	writes := make([]table.Write, m.random.IntN(5))
	for i := range writes {
		writes[i] = table.Write{Key: []byte{'a' + byte(m.random.IntN(5))}, Value: m.text(valueBytes), Delete: m.random.IntN(4) == 0}
		rows[string(writes[i].Key)] = string(writes[i].Value)
		if writes[i].Delete {
			delete(rows, string(writes[i].Key))
		}
	}
	m.history = append(m.history, rows)
	m.emitWrite(onTable("write", primary, func(_ tableStore, t *table.Table) error {
		_, err := t.Write(writes)
		return err
	}))
}

func (m *tableModel) transact(rows int) {
	value := slices.Concat(m.text(300), fmt.Append(nil, len(m.steps)))
	m.others[ownFact] = string(value)
	for i := range rows {
		m.others[fmt.Sprint(pair[i%2], "/", i)] = string(value)
	}
	commit := on("transact", func(s tableStore) error {
		own, err := ownBatch(s.Store, value)
		if err != nil {
			return err
		}
		txn, err := s.tables.Begin()
		if err != nil {
			return err
		}
		defer txn.Close()
		for i := range rows {
			t, err := s.tables.Table(pair[i%2])
			if err == nil {
				err = txn.Write(t, table.Write{Key: fmt.Append(nil, i), Value: value})
			}
			if err != nil {
				return err
			}
		}
		return txn.Commit(table.Commit{Own: own})
	})
	commit.gradual = rows > 2
	m.emitWrite(commit)
}

func (m *tableModel) expire() {
	floor := m.version() + 1 - m.random.Uint64N((m.version()+1-m.floor)/2+1)
	if floor > m.floor {
		m.floor = floor
		m.emit(onTable("expire", primary, func(_ tableStore, t *table.Table) error { return t.Log().Expire(floor) }).thenDurable())
	}
}

func (m *tableModel) clone(replace bool) {
	if replace || m.copied.Last == 0 || m.copied.Last+1 < m.floor {
		m.copied.First = m.floor
	}
	m.copied.Last = m.version()
	cloning := onTable("clone", replica, func(s tableStore, to *table.Table) error {
		from, err := s.tables.Table(primary)
		if err == nil && replace {
			_, err = to.Replace(context.Background(), from)
		} else if err == nil {
			_, err = to.Clone(context.Background(), from)
		}
		return err
	}).thenDurable()
	cloning.piecewise = true
	m.emit(cloning)
}

func TestTablesSurvivePowerLossAtEveryOperation(t *testing.T) {
	t.Parallel()
	losses := 0
	for seed := firstSeed(t); losses < effort(1, 2000, 280_000); seed++ {
		r := &run{script: newScript(tables, seed, effort(15, 40, 100))}
		try(t, r.String(), func() error {
			checked, err := cutPowerThroughout(r)
			losses += checked
			return err
		})
	}
	count(t, losses, "power losses")
}

func TestTablesSurviveFailureOfEveryOperation(t *testing.T) {
	t.Parallel()
	trials, seed := 0, firstSeed(t)
	for _, fault := range faults {
		for _, duration := range []faultfs.Duration{faultfs.Once, faultfs.ForGood} {
			if fault.Name == faultfs.TooManyFiles.Name && duration == faultfs.Once {
				continue // It often hits a job that is being cancelled, which rightly reports nothing.
			}
			stride := effort(100, 10, 1)
			if fault.Kinds == nil {
				stride *= 4 // Most operations are reads.
			}
			trials += failEach(t, newScript(tables, seed, effort(15, 20, 40)), fault, duration, int64(stride))
			seed++
		}
	}
	count(t, trials, "injected faults")
}
