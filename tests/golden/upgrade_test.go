package golden

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

const dirInMemory = "db"

// copyToMemory returns a disk on which the files of dir are durable.
func copyToMemory(t *testing.T, dir string) *vfs.Mem {
	disk := vfs.NewMem()
	must(t, disk.Mkdir(dirInMemory))
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		file, err := disk.Create(filepath.Join(dirInMemory, entry.Name()))
		must(t, err)
		_, err = file.WriteAt(data, 0)
		must(t, errors.Join(err, file.Sync(), file.Close()))
	}
	must(t, errors.Join(disk.SyncDir(dirInMemory), disk.SyncDir(".")))
	return disk
}

func TestPowerLossAtEveryOperationOfAnUpgrade(t *testing.T) {
	for _, db := range databases {
		if db.since > 1 {
			continue
		}
		t.Run(db.name, func(t *testing.T) {
			disk := copyToMemory(t, filepath.Join(folderOf(1), db.name))
			var mu sync.Mutex
			var survivors []*vfs.Mem
			watched := faultfs.New(disk)
			watched.SetHook(func(op faultfs.Op) error {
				if op.Kind != faultfs.Read {
					mu.Lock()
					defer mu.Unlock()
					survivors = append(survivors, disk.Crash(uint64(len(survivors))))
				}
				return nil
			})
			db.check(t, dirInMemory, lsm.Options{FS: watched})
			if len(survivors) < 20 {
				t.Fatalf("the upgrade took only %d operations", len(survivors))
			}
			for _, survivor := range survivors {
				db.check(t, dirInMemory, lsm.Options{FS: survivor, ReadOnly: true})
				db.check(t, dirInMemory, lsm.Options{FS: survivor})
			}
		})
	}
}
