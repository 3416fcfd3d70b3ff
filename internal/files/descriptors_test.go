package files

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/vfs"
)

// newPool returns readers of 40 files, each holding its index as a byte.
func newPool(t *testing.T, limit int) (*Descriptors, []*Reader, *faultfs.FS) {
	disk := faultfs.New(vfs.NewMem())
	pool, files := NewDescriptors(disk, limit), make([]*Reader, 40)
	for i := range files {
		file, err := disk.Create(fmt.Sprint(i))
		if err != nil {
			t.Fatal(err)
		}
		if _, err = file.WriteAt([]byte{byte(i)}, 0); errors.Join(err, file.Close()) != nil {
			t.Fatal(err)
		}
		files[i] = pool.Reader(fmt.Sprint(i))
	}
	return pool, files, disk
}

func read(files []*Reader, i int) error {
	var data [1]byte
	if _, err := files[i].ReadAt(data[:], 0); err != nil || int(data[0]) == i {
		return err
	}
	return fmt.Errorf("file %d holds %d", i, data[0])
}

func TestReadersShareFewDescriptors(t *testing.T) {
	pool, files, disk := newPool(t, 2)
	var readers sync.WaitGroup
	for stride := range 6 {
		readers.Add(1)
		go func() {
			defer readers.Done()
			for i := range 500 {
				if err := read(files, i*stride%len(files)); err != nil {
					t.Error(err)
				}
			}
		}()
	}
	readers.Wait()
	pool.Close()
	if stats := disk.Stats(); stats.PeakOpenFiles != 2 || stats.OpenFiles != 0 || !errors.Is(read(files, 0), base.ErrClosed) {
		t.Errorf("%+v; a read after Close gives %v", stats, read(files, 0))
	}
}

func TestPoolGivesWayWhenDescriptorsRunOut(t *testing.T) {
	pool, files, disk := newPool(t, 1000)
	disk.SetMaxOpenFiles(20)
	for i := range files {
		if err := read(files, i); err != nil {
			t.Fatal(err)
		}
	}
	if pool.Len() != 10 || pool.Yield(syscall.EIO) {
		t.Errorf("%d files are open, want half of those there was room for", pool.Len())
	}
	disk.SetMaxOpenFiles(0)
	if err := read(files, 0); !errors.Is(err, syscall.EMFILE) {
		t.Errorf("with no descriptor at all: %v", err)
	}
}

func TestAMissingFileIsDamageAndTakesNoPlace(t *testing.T) {
	pool, _, _ := newPool(t, 1)
	if err := read([]*Reader{pool.Reader("absent")}, 0); !errors.Is(err, base.ErrCorrupt) || pool.Len() != 0 {
		t.Errorf("error %v, with %d files open", err, pool.Len())
	}
}
