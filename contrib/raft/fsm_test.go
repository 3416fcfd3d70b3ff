package tidemarkraft

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func openLog(t tester, disk vfs.FS) *binlog.Log {
	t.Helper()
	store, err := binlog.Open("binlog", &binlog.Options{Engine: lsm.Options{FS: disk}})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() }) // Some tests break the disk.
	log, err := store.Log("t")
	must(t, err)
	return log
}

func newFSM(t tester, log *binlog.Log) *FSM {
	t.Helper()
	fsm, err := NewFSM(log)
	must(t, err)
	return fsm
}

func commitOf(version uint64, keys ...string) binlog.Commit {
	c := binlog.Commit{Version: version, Time: time.Unix(1800000000, 0)}
	for _, key := range keys {
		c.Rows = append(c.Rows, binlog.Row{Op: binlog.Insert, Key: []byte(key), After: []byte("row")})
	}
	return c
}

func appendOf(version uint64, keys ...string) command {
	return command{kind: appendKind, Commit: commitOf(version, keys...)}
}

func markOf(version uint64, rows ...uint32) command {
	return command{kind: markKind, Commit: binlog.Commit{Version: version, Deleted: rows}}
}

func expireOf(version uint64) command {
	return command{kind: expireKind, Commit: binlog.Commit{Version: version}}
}

func applyData(f *FSM, index int, data []byte) outcome {
	result, _ := f.Apply(&raft.Log{Index: uint64(index), Data: data}).(outcome)
	return result
}

// contents lists a log's rows as "version:key".
func contents(t tester, log *binlog.Log) (rows []string) {
	t.Helper()
	for c, err := range log.Read(binlog.Range{}, binlog.Detail) {
		must(t, err)
		rows = append(rows, fmt.Sprintf("%d:%s", c.Version, c.Key))
	}
	return rows
}

func wantContents(t tester, log *binlog.Log, want ...string) {
	t.Helper()
	if got := contents(t, log); !slices.Equal(got, want) {
		t.Fatalf("the log holds %q, want %q", got, want)
	}
}

type step struct {
	command
	want error
}

// history has commands that are refused at first, and would not be if they were repeated later.
func history() []step {
	return []step{
		{appendOf(0, "a"), nil},
		{markOf(2, 0), binlog.ErrMissingVersion},
		{appendOf(3, "early"), binlog.ErrMissingVersion},
		{expireOf(4), binlog.ErrMissingVersion},
		{appendOf(2, "b", "c"), nil},
		{appendOf(2, "b", "c"), nil},
		{appendOf(2, "other"), binlog.ErrConflict},
		{markOf(2, 9), fs.ErrInvalid},
		{command{kind: appendKind, Commit: binlog.Commit{Rows: []binlog.Row{{}}}}, fs.ErrInvalid},
		{command{kind: 9}, lsm.ErrCorrupt},
		{appendOf(0, "d"), nil},
		{markOf(2, 1), nil},
		{expireOf(2), nil},
		{markOf(1, 0), binlog.ErrExpired},
	}
}

func applyHistory(t *testing.T, f *FSM, steps int) {
	t.Helper()
	for i, s := range history()[:steps] {
		wantIs(t, applyData(f, i+1, s.encode()).err, s.want)
	}
}

func TestRepeatedEntriesChangeNothing(t *testing.T) {
	for steps := range len(history()) + 1 {
		log := openLog(t, vfs.NewMem())
		applyHistory(t, newFSM(t, log), steps)
		restarted := newFSM(t, log)
		for i, s := range history() {
			applyData(restarted, i+1, s.encode())
		}
		must(t, restarted.Err())
		wantContents(t, log, "2:b", "3:d")
	}
}

type bufferSink struct {
	bytes.Buffer
	raft.DiscardSnapshotSink
}

func (s *bufferSink) Write(p []byte) (int, error) { return s.Buffer.Write(p) }

// snapshotOfHistory is persisted after one more commit, which it must not hold.
func snapshotOfHistory(t *testing.T) []byte {
	t.Helper()
	f := newFSM(t, openLog(t, vfs.NewMem()))
	applyHistory(t, f, len(history()))
	snapshot, err := f.Snapshot()
	must(t, err)
	defer snapshot.Release()
	must(t, applyData(f, 100, appendOf(0, "later").encode()).err)
	var sink bufferSink
	must(t, snapshot.Persist(&sink))
	return sink.Bytes()
}

func restore(f *FSM, snapshot []byte) error {
	return f.Restore(io.NopCloser(bytes.NewReader(snapshot)))
}

func TestRestoreCatchesUpFromAnyPoint(t *testing.T) {
	snapshot := snapshotOfHistory(t)
	for steps := range len(history()) + 1 {
		f := newFSM(t, openLog(t, vfs.NewMem()))
		applyHistory(t, f, steps)
		must(t, restore(f, snapshot))
		wantContents(t, f.log, "2:b", "3:d")
		must(t, f.log.SetCursor("reader", 3))
		must(t, applyData(f, 100, appendOf(0, "later").encode()).err)
		must(t, restore(f, snapshot)) // As at a restart.
		must(t, applyData(f, 100, appendOf(0, "later").encode()).err)
		wantContents(t, f.log, "2:b", "3:d", "4:later")
		if next := f.log.Cursors()["reader"]; next != 3 {
			t.Fatalf("the cursor is at %d", next)
		}
	}
}

func TestRestoreOfAWhollyExpiredLog(t *testing.T) {
	source := newFSM(t, openLog(t, vfs.NewMem()))
	applyHistory(t, source, len(history()))
	must(t, applyData(source, 50, expireOf(4).encode()).err)
	snapshot, err := source.Snapshot()
	must(t, err)
	defer snapshot.Release()
	var sink bufferSink
	must(t, snapshot.Persist(&sink))
	for _, steps := range []int{0, 1} {
		f := newFSM(t, openLog(t, vfs.NewMem()))
		applyHistory(t, f, steps)
		must(t, restore(f, sink.Bytes()))
		must(t, applyData(newFSM(t, f.log), 51, appendOf(0, "e").encode()).err)
		wantContents(t, f.log, "4:e")
	}
}

func TestRestoreRefusesBadSnapshots(t *testing.T) {
	snapshot := snapshotOfHistory(t)
	for at, want := range map[int]error{0: lsm.ErrCorrupt, 3: lsm.ErrIncompatible, 5: lsm.ErrCorrupt} {
		f, damaged := newFSM(t, openLog(t, vfs.NewMem())), bytes.Clone(snapshot)
		applyHistory(t, f, 1)
		damaged[at] ^= 2
		wantIs(t, restore(f, damaged), want)
		wantContents(t, f.log, "1:a")
	}
	f := newFSM(t, openLog(t, vfs.NewMem()))
	wantIs(t, restore(f, snapshot[:len(snapshot)-1]), io.ErrUnexpectedEOF)
	wantIs(t, applyData(f, 100, appendOf(0, "later").encode()).err, io.ErrUnexpectedEOF)
	must(t, restore(f, snapshot))
	must(t, applyData(f, 100, appendOf(0, "later").encode()).err)
}

func TestRestoreDiscardsWhatTheSnapshotLacks(t *testing.T) {
	snapshot := snapshotOfHistory(t)
	for _, later := range []command{appendOf(0, "later"), markOf(3, 0), expireOf(4)} {
		f := newFSM(t, openLog(t, vfs.NewMem()))
		applyHistory(t, f, len(history()))
		must(t, applyData(f, 50, later.encode()).err)
		must(t, restore(f, snapshot))
		wantContents(t, f.log, "2:b", "3:d")
	}
}

// The binlog is not synced, so a power cut leaves any prefix of it for Raft to apply entries to.
func TestRepeatedEntriesMendAPowerCut(t *testing.T) {
	for steps := range len(history()) + 1 {
		for seed := range uint64(4) {
			disk := vfs.NewMem()
			applyHistory(t, newFSM(t, openLog(t, disk)), steps)
			restarted := newFSM(t, openLog(t, disk.Crash(seed)))
			for i, s := range history() {
				applyData(restarted, i+1, s.encode())
			}
			must(t, restarted.Err())
			wantContents(t, restarted.log, "2:b", "3:d")
		}
	}
}

func TestFSMStopsRatherThanSkipAnEntry(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	broken, outdated := newFSM(t, openLog(t, disk)), newFSM(t, openLog(t, vfs.NewMem()))
	disk.FailNth(1, faultfs.IOError, faultfs.Once)
	applyData(broken, 1, appendOf(0, "a").encode())
	applyData(outdated, 1, []byte{formatVersion + 1})
	for f, want := range map[*FSM]error{broken: syscall.EIO, outdated: lsm.ErrIncompatible} {
		wantIs(t, f.Err(), want)
		wantIs(t, applyData(f, 2, appendOf(0, "b").encode()).err, want)
		_, err := f.Snapshot()
		wantIs(t, err, want)
		wantContents(t, f.log)
	}
}

func TestLogWrittenOutsideRaftIsRefused(t *testing.T) {
	log := openLog(t, vfs.NewMem())
	_, err := log.Append(commitOf(0, "a"))
	must(t, err)
	_, err = NewFSM(log)
	wantIs(t, err, lsm.ErrIncompatible)
}

func TestCommandBytesAreFixed(t *testing.T) {
	c := command{kind: appendKind, Commit: binlog.Commit{
		Version: 300, Time: time.Unix(1, 2), Deleted: []uint32{0}, Origin: []byte("o"),
		Rows: []binlog.Row{{Op: binlog.Update, Key: []byte("k"), After: []byte{}}},
	}}
	const want = "\x01\x01\xac\x02" + "\x01\x00" + "\x02\x02" + "\x02o" + "\x01\x02\x02k\x00\x01"
	if got := c.encode(); string(got) != want {
		t.Errorf("encoded as %q, want %q", got, want)
	}
	if got, err := decodeCommand([]byte(want)); err != nil || !reflect.DeepEqual(got, c) {
		t.Errorf("decoded as %+v, %v", got, err)
	}
}

func FuzzCommand(f *testing.F) {
	for _, s := range history() {
		f.Add(s.encode())
	}
	f.Add(writeOf(0, "a", "-b", "+c").encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		fsm := newFSM(t, openLog(t, vfs.NewMem()))
		applyHistory(t, fsm, 1)
		if applyData(fsm, 2, data); fsm.Err() != nil && data[0] <= formatVersion {
			t.Fatalf("a command stopped the FSM: %v", fsm.Err())
		}
	})
}
