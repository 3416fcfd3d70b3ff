package tidemarkraft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

func TestStoreBytesAreFixed(t *testing.T) {
	entry := raft.Log{Index: 258, Term: 300, Type: raft.LogNoop, AppendedAt: time.Unix(1, 3), Extensions: []byte("e"), Data: []byte("data")}
	disk := vfs.NewMem()
	store := openStore(t, disk)
	must(t, errors.Join(store.StoreLog(&entry), store.Set([]byte("vote"), []byte("n2")), store.SetUint64([]byte("term"), 258), store.Close()))

	db, err := lsm.Open("raft", &lsm.Options{FS: disk, Application: "raft"})
	must(t, err)
	for _, r := range []struct{ family, key, value string }{
		{"log", "\x00\x00\x00\x00\x00\x00\x01\x02", "\x01\x01\xac\x02" + "\x02\x03" + "\x02e" + "\x05data"},
		{"stable", "vote", "\x01n2"},
		{"stable", "term", "\x01\x00\x00\x00\x00\x00\x00\x01\x02"},
	} {
		family, err := db.Family(r.family)
		must(t, err)
		if got, err := family.Get([]byte(r.key)); string(got) != r.value {
			t.Errorf("%s %q = %q, %v, want %q", r.family, r.key, got, err, r.value)
		}
	}
	must(t, db.Close())

	store = openStore(t, disk)
	var got raft.Log
	logErr := store.GetLog(258, &got)
	vote, voteErr := store.Get([]byte("vote"))
	term, termErr := store.GetUint64([]byte("term"))
	must(t, errors.Join(logErr, voteErr, termErr))
	if !reflect.DeepEqual(got, entry) || string(vote) != "n2" || term != 258 {
		t.Errorf("decoded as %+v, %q, %d", got, vote, term)
	}
}

// Raft's log stores commands. TestCommandBytesAreFixed has the append.
func TestBytesOfOtherCommandsAreFixed(t *testing.T) {
	write := command{kind: writeKind, Commit: binlog.Commit{Version: 7, Time: time.Unix(1, 3)}, writes: []table.Write{
		{Key: []byte("a"), Value: []byte("v")}, {Key: []byte("b"), Delete: true}, {Key: []byte("c"), Value: []byte("+"), Patch: true},
	}}
	for want, c := range map[string]command{
		"\x01\x02\x07" + "\x02\x01\xac\x02": markOf(7, 1, 300),
		"\x01\x03\x07":                      expireOf(7),
		"\x01\x04\x07" + "\x02\x03" + "\x03" + "\x00\x02a\x02v" + "\x01\x02b\x00" + "\x02\x02c\x02+": write,
	} {
		if got := c.encode(); string(got) != want {
			t.Errorf("encoded as %q, want %q", got, want)
		}
		if got, err := decodeCommand([]byte(want)); err != nil || !reflect.DeepEqual(got, c) {
			t.Errorf("%q decoded as %+v, %v", want, got, err)
		}
	}
}

// The origin tells a restarted node which entries it must not apply again.
func TestOriginBytesAreFixed(t *testing.T) {
	const want = "TRO\x01\x00\x00\x00\x00\x00\x00\x01\x02mine"
	log := openLog(t, vfs.NewMem())
	c := appendOf(0, "a")
	c.Origin = []byte("mine")
	must(t, applyData(newFSM(t, log), 258, c.encode()).err)
	if got, err := log.Origin(1); string(got) != want {
		t.Errorf("origin = %q, %v, want %q", got, err, want)
	}
	if applied := newFSM(t, log).applied; applied != 258 {
		t.Errorf("a restarted FSM is at entry %d, want 258", applied)
	}
}

// The exports inside snapshots are pinned by tests/golden.
func TestLogSnapshotIsAFixedHeaderAndAnExport(t *testing.T) {
	const header = "TRS\x01\x00\x00\x00\x00\x00\x00\x00\x02" + "\x6b\xb1\xc5\xa2"
	snapshot := snapshotOfHistory(t)
	export, found := bytes.CutPrefix(snapshot, []byte(header))
	if !found {
		t.Fatalf("the snapshot starts with %.16q, want %q", snapshot, header)
	}
	log := openLog(t, vfs.NewMem())
	_, err := log.Clone(context.Background(), logSource{bytes.NewReader(export)})
	must(t, err)
	wantContents(t, log, "2:b", "3:d")
	if floor, err := readSnapshotHeader(bytes.NewReader(snapshot)); err != nil || floor != 2 {
		t.Errorf("floor = %d, %v, want 2", floor, err)
	}
}

func TestTableSnapshotIsABareExport(t *testing.T) {
	f := openTable(t, vfs.NewMem(), "db")
	must(t, applyData(f, 1, writeOf(0, "a").encode()).err)
	snapshot, err := f.Snapshot()
	must(t, err)
	defer snapshot.Release()
	var sink bufferSink
	must(t, snapshot.Persist(&sink))
	export, err := f.table.Export(context.Background(), nil)
	must(t, err)
	want, err := io.ReadAll(export)
	must(t, errors.Join(err, export.Close()))
	if !bytes.Equal(sink.Bytes(), want) {
		t.Errorf("snapshot = %q, want %q", sink.Bytes(), want)
	}
}
