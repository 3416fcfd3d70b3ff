package tidemarkraft

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

// addPatch makes a row longer each time, so a patch that is applied twice shows.
func addPatch(dst, old, patch []byte) ([]byte, error) {
	if old == nil {
		return nil, errors.New("no row to patch")
	}
	return append(append(dst, old...), patch...), nil
}

func openTable(t *testing.T, disk vfs.FS, dir string) *FSM {
	store, err := table.Open(dir, &table.Options{
		Binlog: binlog.Options{Engine: lsm.Options{FS: disk}},
		Table:  func(string) table.TableOptions { return table.TableOptions{Patch: addPatch} },
	})
	must(t, err)
	t.Cleanup(func() { _ = store.Close() }) // A node closes it itself.
	fsm, err := NewTableFSM(store, "t")
	must(t, err)
	return fsm
}

func openTableFSM(t *testing.T, dir string) (*FSM, io.Closer) {
	fsm := openTable(t, nil, dir)
	return fsm, fsm.store
}

// writeOf sets "k" to "v", deletes "-k", and patches "+k".
func writeOf(version uint64, keys ...string) command {
	c := command{kind: writeKind, Commit: binlog.Commit{Version: version, Time: time.Unix(1800000000, 0)}}
	for _, key := range keys {
		switch key[0] {
		case '-':
			c.writes = append(c.writes, table.Write{Key: []byte(key[1:]), Delete: true})
		case '+':
			c.writes = append(c.writes, table.Write{Key: []byte(key[1:]), Value: []byte("+"), Patch: true})
		default:
			c.writes = append(c.writes, table.Write{Key: []byte(key), Value: []byte("v")})
		}
	}
	return c
}

func rowsOf(t *testing.T, f *FSM) (rows []string) {
	t.Helper()
	snapshot, err := f.table.Snapshot()
	must(t, err)
	defer snapshot.Close()
	for row, err := range snapshot.Rows(nil, nil) {
		must(t, err)
		rows = append(rows, fmt.Sprintf("%s=%s", row.Key, row.Value))
	}
	return rows
}

func TestTableGetsEachEntryOnceThroughPowerCuts(t *testing.T) {
	steps := []step{
		{writeOf(0, "a", "b"), nil},
		{writeOf(0, "z", "+c"), table.ErrCallback},
		{writeOf(3, "early"), binlog.ErrMissingVersion},
		{writeOf(2, "+a", "c"), nil},
		{writeOf(2, "+a", "c"), binlog.ErrConflict},
		{appendOf(0, "raw"), fs.ErrInvalid},
		{markOf(1, 0), fs.ErrInvalid},
		{writeOf(0, "-b", "+a"), nil},
		{expireOf(3), nil},
	}
	for applied := range len(steps) + 1 {
		for seed := range uint64(3) {
			disk := vfs.NewMem()
			f := openTable(t, disk, "table")
			for i, s := range steps[:applied] {
				wantIs(t, applyData(f, i+1, s.encode()).err, s.want)
			}
			f = openTable(t, disk.Crash(seed), "table")
			for i, s := range steps {
				applyData(f, i+1, s.encode())
			}
			must(t, f.Err())
			wantContents(t, f.log, "3:b", "3:a")
			if got := rowsOf(t, f); !slices.Equal(got, []string{"a=v++", "c=v"}) {
				t.Fatalf("after %d entries and a power cut, the rows are %q", applied, got)
			}
		}
	}
	wantIs(t, applyData(newFSM(t, openLog(t, vfs.NewMem())), 1, writeOf(0, "a").encode()).err, fs.ErrInvalid)
}

func (c *cluster) write(version uint64, keys ...string) (leader *node) {
	return c.onLeader(func(r *raft.Raft) error {
		_, err := Write(r, version, writeOf(0, keys...).writes, patience)
		if errors.Is(err, binlog.ErrConflict) {
			return nil // An earlier try went through.
		}
		return err
	})
}

func (c *cluster) convergeOnRows(want ...string) {
	c.t.Helper()
	for _, n := range c.nodes {
		eventually(c.t, fmt.Sprintf("%s to have %q", n.ID, want), func() bool { return slices.Equal(rowsOf(c.t, n.fsm), want) })
	}
}

func TestClusterReplicatesATableAndRollsItBack(t *testing.T) {
	c := startCluster(t, openTableFSM, "a", "b")
	c.write(1, "a", "b")
	for version := uint64(2); version <= 6; version++ {
		c.write(version, "+a")
	}
	c.onLeader(func(r *raft.Raft) error { return Expire(r, 6, patience) })
	leader := c.write(7, "c")
	c.convergeOnRows("a=v+++++", "b=v", "c=v")
	var backup bufferSink
	snapshot, err := leader.fsm.Snapshot()
	must(t, err)
	must(t, snapshot.Persist(&backup))
	snapshot.Release()

	for _, n := range c.nodes {
		must(t, n.raft.Snapshot().Error())
		must(t, n.fsm.log.SetCursor("reader", 7))
	}
	late := c.startNode("late", t.TempDir()) // Only a snapshot has the row b.
	c.join(late)
	c.write(8, "-c", "+b")
	c.convergeOnRows("a=v+++++", "b=v+")
	wantContents(t, late.fsm.log, "6:a", "7:c", "8:c", "8:b")

	c.restore(backup.Bytes())
	c.write(8, "d")
	c.convergeOnRows("a=v+++++", "b=v", "c=v", "d=v")
	if next := leader.fsm.log.Cursors()["reader"]; next != 7 {
		t.Errorf("the cursor is at %d", next)
	}
	late.stop()
	c.nodes = c.nodes[:2]
	c.join(c.startNode(late.ID, late.dir))
	c.write(9, "+d")
	c.convergeOnRows("a=v+++++", "b=v", "c=v", "d=v+")
}
