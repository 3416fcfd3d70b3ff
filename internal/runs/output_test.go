package runs

import (
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

// The sync at the end would succeed, without the pages that the early one lost.
func TestAFailedEarlySyncFailsTheOutput(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	dir, err := files.Open(".", files.Options{FS: disk, Logger: slog.New(slog.NewTextHandler(io.Discard, nil)), MaxOpenFiles: 2})
	must(t, err)
	l := NewLibrary(dir, 0)
	b := Builder{Output: l.NewOutput(), SSTableBytes: 1 << 30}
	disk.FailNth(1, faultfs.SyncLost, faultfs.Once)

	value := make([]byte, earlySyncBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	for key := byte(0); key < 4 && err == nil; key++ {
		err = b.Add([]byte{key}, [][]byte{value}, sstable.KindSet)
	}
	if err == nil {
		_, err = b.Finish()
	}
	if err == nil {
		err = b.Output.Finish()
	}
	if !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v, want the disk's error", err)
	}
	b.Output.Close()
	l.Close()
	must(t, dir.Close())
}
