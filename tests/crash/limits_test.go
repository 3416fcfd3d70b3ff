package crash

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// inBatch surrounds an edit with two good ones, which must not be written either.
func inBatch(what string, add func(*lsm.Batch, *lsm.Family)) step {
	return on(what, func(e engine) error {
		family, err := e.Family(leveled)
		if err != nil {
			return err
		}
		var batch lsm.Batch
		batch.Set(family, []byte("before"), nil)
		add(&batch, family)
		batch.Set(family, []byte("after"), nil)
		return e.Apply(&batch)
	})
}

// pastEngineLimits and the two after it return calls that each pass one limit. They slice zeros for their bytes.
func pastEngineLimits(zeros []byte) []step {
	key, bound, value := zeros[:lsm.MaxKeyBytes+1], zeros[:lsm.MaxKeyBytes+2], zeros[:lsm.MaxValueBytes+1]
	steps := []step{
		onFamily("a family's name", strings.Repeat("n", lsm.MaxNameBytes+1), func(*lsm.Family) error { return nil }),
		onFamily("Set's key", leveled, func(f *lsm.Family) error { return f.Set(key, nil) }),
		onFamily("Set's value", leveled, func(f *lsm.Family) error { return f.Set(nil, value) }),
		onFamily("Delete's key", leveled, func(f *lsm.Family) error { return f.Delete(key) }),
		inBatch("a key", func(b *lsm.Batch, f *lsm.Family) { b.Set(f, key, nil) }),
		inBatch("a value", func(b *lsm.Batch, f *lsm.Family) { b.Set(f, nil, value) }),
		inBatch("an operand", func(b *lsm.Batch, f *lsm.Family) { b.Merge(f, nil, value) }),
		inBatch("a lower bound", func(b *lsm.Batch, f *lsm.Family) { b.DeleteRange(f, bound, nil) }),
		inBatch("an upper bound", func(b *lsm.Batch, f *lsm.Family) { b.DeleteRange(f, nil, bound) }),
	}
	if !isLong() { // Filling a batch takes gigabytes.
		return steps
	}
	return append(steps, inBatch("a batch", func(b *lsm.Batch, f *lsm.Family) {
		for range lsm.MaxBatchBytes / lsm.MaxValueBytes {
			b.Set(f, nil, zeros[:lsm.MaxValueBytes])
		}
	}))
}

func pastQueueLimits(zeros []byte) []step {
	records := []cq.Record{
		{Queue: cq.Queue{Topic: "good"}, Entry: cq.Entry{PhyOffset: 1 << 40, Size: 1}},
		{Queue: cq.Queue{Topic: string(zeros[:cq.MaxTopicBytes+1])}, Entry: cq.Entry{PhyOffset: 1 << 41, Size: 1}},
	}
	return []step{
		on("a topic", func(s queueStore) error { return s.Append(records) }),
		on("a restarted topic", func(s queueStore) error { return s.RestartQueue(records[1].Queue, 1) }),
	}
}

func pastLogLimits(zeros []byte) []step {
	commit := func(what string, commit binlog.Commit) step {
		return onLog(what, primary, func(l *binlog.Log) error {
			_, err := l.Append(commit)
			return err
		})
	}
	name := strings.Repeat("n", binlog.MaxNameBytes+1)
	largest := binlog.Row{Op: binlog.Insert, After: zeros[:binlog.MaxRowBytes]}
	steps := []step{
		onLog("a log's name", name, func(*binlog.Log) error { return nil }),
		onLog("a cursor's name", primary, func(l *binlog.Log) error { return l.SetCursor(name, 1) }),
		commit("an origin", binlog.Commit{Origin: zeros[:binlog.MaxOriginBytes+1]}),
		commit("a row", binlog.Commit{Rows: []binlog.Row{{Op: binlog.Insert, Key: zeros[:1], After: largest.After}}}),
		commit("a commit", binlog.Commit{Rows: slices.Repeat([]binlog.Row{largest}, binlog.MaxCommitBytes/binlog.MaxRowBytes+1)}),
	}
	if !isLong() { // The rows take a gigabyte.
		return steps
	}
	return append(steps, commit("a row count", binlog.Commit{Rows: slices.Repeat([]binlog.Row{{Op: binlog.Insert}}, binlog.MaxCommitRows+1)}))
}

func TestPastALimitNothingIsWritten(t *testing.T) {
	zeros := make([]byte, lsm.MaxValueBytes+1)
	calls := map[string]func([]byte) []step{"lsm": pastEngineLimits, "cq": pastQueueLimits, "mq": pastMessageLimits, "binlog": pastLogLimits}
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		disk := faultfs.New(vfs.NewMem())
		r := &run{script: beginScript(of, seed), disk: disk}
		must(t, r.resume(window{}))
		must(t, r.play(len(r.steps)))
		written := disk.Stats().WrittenBytes
		for _, call := range calls[of.name](zeros) {
			if err := call.do(r); !errors.Is(err, lsm.ErrTooLarge) || len(err.Error()) > 300 {
				t.Errorf("%.40s past its limit gives %.300v, want a short ErrTooLarge", call.name, err)
			}
		}
		if n := disk.Stats().WrittenBytes - written; n != 0 {
			t.Errorf("%d bytes were written", n)
		}
		r.model.add()
		must(t, r.play(1))
		must(t, r.resume(r.progress.afterKill()))
		must(t, r.close())
	})
}

// The models' steps and facts serve for data of any size.
func emitLargest(s *script, value []byte) {
	switch m := s.model.(type) {
	case *engineModel:
		key, name := bytes.Repeat([]byte("k"), lsm.MaxKeyBytes), strings.Repeat("n", lsm.MaxNameBytes)
		m.create(name)
		m.state[name+"/"+string(key)] = string(value)
		m.emit(onFamily("set", name, func(f *lsm.Family) error { return f.Set(key, value) }))
	case *queueModel:
		m.appendTo([]cq.Queue{{Topic: strings.Repeat("t", cq.MaxTopicBytes)}})
	case *logModel:
		commit := m.newCommit(1, 1)
		commit.Origin, commit.Deleted = value[:binlog.MaxOriginBytes], nil
		commit.Rows[0].After = value
		m.append(primary, commit)
		m.clone()
	case *messageModel:
		m.publishLargest(value[:min(len(value), mq.MaxMessageBytes)])
	case *tableModel:
		key := bytes.Repeat([]byte("k"), lsm.MaxKeyBytes-1)
		m.history = append(m.history, map[string]string{string(key): string(value[:min(len(value), 64<<20)])})
		write := table.Write{Key: key, Value: []byte(m.history[m.version()][string(key)])}
		m.emitWrite(onTable("write", primary, func(_ tableStore, t *table.Table) error {
			_, err := t.Write([]table.Write{write})
			return err
		}))
		m.clone(false)
	default:
		panic(fmt.Sprintf("no large data for a %T", m))
	}
}

// Each store takes its longest names and a value far larger than its memtable, and keeps them through replay.
func TestLargeDataSurvives(t *testing.T) {
	value := bytes.Repeat([]byte("0123456789abcdef"), effort(2, 64, 190)<<20/16)
	survive := func(t *testing.T, of subject, seed uint64) {
		mem := vfs.NewMem()
		r := &run{script: beginScript(of, seed), disk: mem}
		emitLargest(r.script, value)
		must(t, r.resume(window{}))
		must(t, r.play(len(r.steps)))
		killed := &run{script: r.script, disk: mem.Crash(1)}
		must(t, r.close())
		must(t, killed.reopen())
		got, err := killed.store.facts()
		must(t, errors.Join(err, killed.close()))
		if !maps.Equal(got, r.model.facts()) {
			t.Error("the store differs from its model")
		}
	}
	forEachSubject(t, survive)
	t.Run(tables.name, func(t *testing.T) { survive(t, tables, firstSeed(t)) })
}
