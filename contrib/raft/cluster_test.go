package tidemarkraft

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// patience only keeps a broken test from hanging.
const patience = time.Minute

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// A node has real files and listens on loopback.
type node struct {
	raft.Server
	dir   string
	raft  *raft.Raft
	store *Store
	fsm   *FSM
	stop  func()
}

// An opener makes a node's FSM, and returns the store under it too.
type opener func(t *testing.T, dir string) (*FSM, io.Closer)

func openLogFSM(t *testing.T, dir string) (*FSM, io.Closer) {
	logs, err := binlog.Open(dir, nil)
	must(t, err)
	log, err := logs.Log("t")
	must(t, err)
	return newFSM(t, log), logs
}

func (c *cluster) startNode(id raft.ServerID, dir string) *node {
	t := c.t
	t.Helper()
	store, err := Open(filepath.Join(dir, "raft"), nil)
	must(t, err)
	fsm, logs := c.open(t, filepath.Join(dir, "binlog"))
	snapshots, err := raft.NewFileSnapshotStore(dir, 1, io.Discard)
	must(t, err)
	transport, err := raft.NewTCPTransport("127.0.0.1:0", nil, 2, 2*time.Second, io.Discard)
	must(t, err)
	config := raft.DefaultConfig()
	config.LocalID, config.LogOutput, config.TrailingLogs, config.CommitTimeout = id, io.Discard, 2, 5*time.Millisecond
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = patience/200, patience/200, patience/200
	n := &node{Server: raft.Server{ID: id, Address: transport.LocalAddr()}, dir: dir, store: store, fsm: fsm}
	n.raft, err = raft.NewRaft(config, n.fsm, store, store, snapshots, transport)
	must(t, err)
	n.stop = sync.OnceFunc(func() { must(t, errors.Join(n.raft.Shutdown().Error(), n.fsm.Err(), store.Close(), logs.Close())) })
	t.Cleanup(n.stop)
	return n
}

type cluster struct {
	t            *testing.T
	open         opener
	nodes        []*node
	acknowledged []string // as contents gives them
}

func startCluster(t *testing.T, open opener, ids ...raft.ServerID) *cluster {
	c := &cluster{t: t, open: open}
	var members raft.Configuration
	for _, id := range ids {
		n := c.startNode(id, t.TempDir())
		c.nodes, members.Servers = append(c.nodes, n), append(members.Servers, n.Server)
	}
	must(t, c.nodes[0].raft.BootstrapCluster(members).Error())
	return c
}

// onLeader repeats do until it succeeds on the leader, and returns that node.
func (c *cluster) onLeader(do func(*raft.Raft) error) (leader *node) {
	c.t.Helper()
	eventually(c.t, "a leader", func() bool {
		at := slices.IndexFunc(c.nodes, func(n *node) bool { return n.raft.State() == raft.Leader })
		if at < 0 {
			return false
		}
		leader = c.nodes[at]
		err := do(leader.raft)
		if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipLost) {
			return false
		}
		must(c.t, err)
		return true
	})
	return leader
}

// appendUpTo names its versions, so that a repeated call adds nothing.
func (c *cluster) appendUpTo(first, last uint64) (leader *node) {
	c.t.Helper()
	for version := first; version <= last; version++ {
		leader = c.onLeader(func(r *raft.Raft) error {
			_, err := Append(r, commitOf(version, "key"), patience)
			return err
		})
		c.acknowledged = append(c.acknowledged, fmt.Sprintf("%d:key", version))
	}
	return leader
}

func (c *cluster) join(n *node) {
	c.nodes = append(c.nodes, n)
	c.onLeader(func(r *raft.Raft) error { return r.AddVoter(n.ID, n.Address, 0, patience).Error() })
}

func (c *cluster) converge(last uint64) {
	c.t.Helper()
	for _, n := range c.nodes {
		eventually(c.t, string(n.ID)+" to catch up", func() bool {
			held := n.fsm.log.Versions()
			return len(held) == 1 && held[0].Last == last
		})
		wantContents(c.t, n.fsm.log, c.acknowledged...)
	}
}

// loseLeaderWhileWriting returns the stopped leader, and the last version that it acknowledged.
func (c *cluster) loseLeaderWhileWriting(first uint64) (lost *node, last uint64) {
	lost, last = c.appendUpTo(first, first), first
	underway, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			if _, err := Append(lost.raft, commitOf(last+1, "key"), patience); err != nil {
				return
			}
			last++
			c.acknowledged = append(c.acknowledged, fmt.Sprintf("%d:key", last))
			if last == first+10 {
				close(underway)
			}
		}
	}()
	select {
	case <-underway:
	case <-done:
	}
	lost.stop()
	<-done
	c.nodes = slices.DeleteFunc(c.nodes, func(n *node) bool { return n == lost })
	return lost, last
}

func TestClusterLosesItsLeaderAndGainsAnEmptyNode(t *testing.T) {
	c := startCluster(t, openLogFSM, "a", "b", "c")
	c.appendUpTo(1, 20)
	lost, last := c.loseLeaderWhileWriting(21)
	c.appendUpTo(last+1, last+20)
	c.onLeader(func(r *raft.Raft) error { return MarkDeleted(r, 4, []uint32{0}, patience) })
	c.onLeader(func(r *raft.Raft) error { return Expire(r, 3, patience) })
	c.acknowledged = slices.Delete(c.acknowledged, 3, 4)[2:]
	c.onLeader(func(r *raft.Raft) error { return r.RemoveServer(lost.ID, 0, patience).Error() })
	c.appendUpTo(last+21, last+25)
	c.converge(last + 25)

	for _, n := range c.nodes {
		must(t, n.raft.Snapshot().Error())
		if first, err := n.store.FirstIndex(); first < last+20 {
			t.Fatalf("%s's Raft log still starts at %d (%v)", n.ID, first, err)
		}
	}
	c.join(c.startNode("empty", t.TempDir()))
	c.appendUpTo(last+26, last+30)
	c.converge(last + 30)

	c.join(c.startNode(lost.ID, lost.dir)) // It has some versions, and lacks others that the Raft log has lost.
	c.appendUpTo(last+31, last+35)
	c.converge(last + 35)
}

func TestRestartedNodeAppendsNothingTwice(t *testing.T) {
	c := startCluster(t, openLogFSM, "alone")
	for want := uint64(1); want <= 3; want++ {
		var version uint64
		n := c.onLeader(func(r *raft.Raft) (err error) {
			version, err = Append(r, binlog.Commit{}, patience)
			return err
		})
		if version != want {
			t.Fatalf("version = %d, want %d", version, want)
		}
		if want == 2 {
			must(t, n.raft.Snapshot().Error())
		}
		n.stop()
		c.nodes[0] = c.startNode(n.ID, n.dir)
	}
}

func (c *cluster) restore(snapshot []byte) {
	c.onLeader(func(r *raft.Raft) error {
		return r.Restore(&raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Size: int64(len(snapshot))}, bytes.NewReader(snapshot), patience)
	})
}

func TestRaftRestoreReplacesAnotherHistory(t *testing.T) {
	c := startCluster(t, openLogFSM, "a", "b", "c")
	c.appendUpTo(1, 5)
	c.converge(5)
	c.restore(snapshotOfHistory(t))
	c.acknowledged = []string{"2:b", "3:d"}
	c.appendUpTo(4, 4)
	c.converge(4)
	c.nodes[0].stop()
	restarted := c.startNode(c.nodes[0].ID, c.nodes[0].dir)
	c.nodes = c.nodes[1:]
	c.join(restarted)
	c.converge(4)
}

func TestCommitTooLargeForTheLogStoreIsNotSent(t *testing.T) {
	row := binlog.Row{Op: binlog.Insert, After: make([]byte, 1<<20)}
	_, err := Append(nil, binlog.Commit{Rows: slices.Repeat([]binlog.Row{row}, lsm.MaxValueBytes>>20)}, 0)
	wantIs(t, err, lsm.ErrTooLarge)
}
