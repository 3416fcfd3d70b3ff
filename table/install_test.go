package table_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// disksDuring returns what a power cut would leave before each operation that work does after it has called begin.
func disksDuring(mem *vfs.Mem, work func(disk vfs.FS, begin func())) (disks []*vfs.Mem) {
	var mu sync.Mutex
	cut := func(faultfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		disks = append(disks, mem.Crash(uint64(len(disks))))
		return nil
	}
	disk := faultfs.New(mem)
	work(disk, func() { disk.SetHook(cut) })
	return disks
}

func TestPowerLossDuringATakeoverLosesNoRow(t *testing.T) {
	mem := vfs.NewMem()
	logs := must(binlog.Open("db", &binlog.Options{Engine: lsm.Options{FS: mem}}))
	log := must(logs.Log("t"))
	for i := range 4 {
		must(log.Append(binlog.Commit{Rows: []binlog.Row{change(binlog.Insert, fmt.Sprint("k", i), "-", "v")}}))
	}
	check(errors.Join(log.Expire(3), logs.Close()))
	for _, disk := range disksDuring(mem, func(disk vfs.FS, begin func()) {
		begin()
		check(plainNode(t, onDisk(disk)).store.Close())
	}) {
		n := plainNode(t, onDisk(disk))
		wantEqual(t, n.rows(), "k2=v k3=v")
		check(n.store.Close())
	}
}

func TestPowerLossDuringAnInstallationLeavesALogThatFits(t *testing.T) {
	for _, replica := range []string{"new", "behind", "replaced"} {
		source := plainNode(t).fill(2)
		var before string
		disks := disksDuring(vfs.NewMem(), func(disk vfs.FS, begin func()) {
			n := plainNode(t, onDisk(disk))
			copyFrom := n.Clone
			switch replica {
			case "behind":
				must(n.Clone(ctx, source.Table))
			case "replaced":
				n.fill(30)
				copyFrom = n.Replace
			}
			check(errors.Join(n.store.Binlog().Sync(), source.fill(18).Log().Expire(10)))
			before = n.rows()
			begin()
			must(copyFrom(ctx, source.Table))
			check(n.store.Close())
		})
		for _, disk := range disks {
			n := plainNode(t, onDisk(disk))
			wantEqual(t, n.Log().Next(), n.version()+1)
			n.wantNoLeftovers()
			if n.rows() != before {
				n.wantCopyOf(source)
			}
			check(n.store.Close())
		}
	}
}

func TestAVersionIsMissingUntilItsCloneHasArrived(t *testing.T) {
	source := plainNode(t).fill(50)
	for range 50 {
		n := plainNode(t)
		cloned := make(chan error, 1)
		go func() { cloned <- errOf(n.Clone(ctx, source.Table)) }()
		for isDone := false; !isDone; {
			isDone = len(cloned) > 0
			s, err := n.SnapshotAt(49)
			if err == nil {
				check(s.Close())
			} else if isDone || !errors.Is(err, binlog.ErrMissingVersion) {
				t.Errorf("the clone is done: %v, and SnapshotAt gave %v", isDone, err)
			}
		}
		check(errors.Join(<-cloned, n.store.Close()))
	}
}
