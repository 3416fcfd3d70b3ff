package walchain

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/internal/files"
	"github.com/tidemark/tidemark/vfs"
	"github.com/tidemark/tidemark/wal"
)

const testSalt = 77

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The sizes of package wal.
const fileHeaderBytes, recordHeaderBytes, copyLimitBytes, readAheadBytes = 28, 20, 128 << 10, 256 << 10

func newLogOn(t testing.TB, fsys vfs.FS) *Chain {
	dir, err := files.Open(".", files.Options{FS: fsys, Logger: slog.New(slog.NewTextHandler(io.Discard, nil))})
	must(t, err)
	log := New(dir, Anchor{Salt: testSalt}, Replayed{})
	t.Cleanup(func() { must(t, errors.Join(log.Close(), dir.Close())) })
	rotate(t, log)
	return log
}

func newLog(t testing.TB) (*Chain, *vfs.Mem) {
	mem := vfs.NewMem()
	return newLogOn(t, mem), mem
}

func rotate(t testing.TB, log *Chain) {
	t.Helper()
	next, err := log.Prepare()
	must(t, err)
	_, _, err = log.Rotate(next)
	must(t, err)
}

func write(t testing.TB, log *Chain, payloads ...string) {
	t.Helper()
	for _, payload := range payloads {
		must(t, log.Append([]byte(payload)))
	}
}

func readFile(t testing.TB, mem *vfs.Mem, number uint64) []byte {
	file, err := mem.Open(base.WALFile.Name(number))
	must(t, err)
	data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<40))
	must(t, errors.Join(err, file.Close()))
	return data
}

func header(t testing.TB, format wal.Format, salt uint32) []byte {
	mem := vfs.NewMem()
	file, err := mem.Create(base.WALFile.Name(1))
	must(t, err)
	_, err = wal.NewWriter(file, format, wal.Header{Salt: salt})
	must(t, err)
	return readFile(t, mem, 1)
}

func writeFile(t testing.TB, mem *vfs.Mem, number uint64, data []byte) {
	must(t, base.RemoveFile(mem, base.WALFile.Name(number)))
	file, err := mem.Create(base.WALFile.Name(number))
	must(t, err)
	_, err = file.WriteAt(data, 0)
	must(t, errors.Join(err, file.Close()))
}

func replay(mem *vfs.Mem, synced uint64) (payloads []string, err error) {
	listing, err := base.List(mem, ".")
	if err == nil {
		_, err = Replay(mem, ".", Anchor{Salt: testSalt, First: 1, Synced: synced}, listing[base.WALFile], func(p []byte) error {
			payloads = append(payloads, string(p))
			return nil
		})
	}
	return payloads, err
}

func TestPayloadsOfEverySizeReplayAcrossFiles(t *testing.T) {
	log, mem := newLog(t)
	var want []string
	for i, size := range []int{1, 500, copyLimitBytes, copyLimitBytes + 1, 3, readAheadBytes + 1, 2} {
		want = append(want, strings.Repeat(string(rune('a'+i)), size))
		if write(t, log, want[i]); i%3 == 1 {
			rotate(t, log)
		}
	}
	if got, err := replay(mem, log.Written()); err != nil || !slices.Equal(got, want) {
		t.Fatalf("replayed %.5q, %v", got, err)
	}
}

func TestPowerLossLeavesAPrefixWithAllThatWasSynced(t *testing.T) {
	log, mem := newLog(t)
	var written []string
	const syncedRecords = 8
	for i := range 16 {
		written = append(written, fmt.Sprintf("%0300d", i))
		if write(t, log, written[i]); i%5 == 4 {
			rotate(t, log)
		}
		if len(written) == syncedRecords {
			must(t, log.SyncTo(log.Written()))
		}
	}
	lengths := map[int]bool{}
	for seed := range uint64(300) {
		got, err := replay(mem.Crash(seed), 0)
		if err != nil || len(got) < syncedRecords || !slices.Equal(got, written[:len(got)]) {
			t.Fatalf("seed %d: replayed %d records, %v", seed, len(got), err)
		}
		lengths[len(got)] = true
	}
	if len(lengths) < 3 {
		t.Errorf("the power cuts left only the lengths %v", lengths)
	}
}

func TestEveryFlipInSyncedBytesIsCorruption(t *testing.T) {
	log, mem := newLog(t)
	write(t, log, "one", "two")
	must(t, log.SyncTo(log.Written()))
	synced := int(log.Written())
	write(t, log, "three")
	intact := readFile(t, mem, 1)
	for at := range intact {
		damaged := slices.Clone(intact)
		damaged[at] ^= 0x10
		writeFile(t, mem, 1, damaged)
		got, err := replay(mem, 0)
		if at < synced && !errors.Is(err, base.ErrCorrupt) || at >= synced && (err != nil || len(got) != 2) {
			t.Fatalf("a flip at %d, with %d synced: replayed %q, %v", at, synced, got, err)
		}
	}
}

// A value may hold a copy of a log. Searching past a torn record must not take that for records.
func TestRecordsInsideAPayloadDoNotCount(t *testing.T) {
	inner, innerMem := newLog(t)
	write(t, inner, "one")
	must(t, inner.SyncTo(inner.Written()))
	write(t, inner, "two")
	log, mem := newLog(t)
	write(t, log, string(readFile(t, innerMem, 1)))
	torn := readFile(t, mem, 1)
	clear(torn[fileHeaderBytes:][:recordHeaderBytes])
	writeFile(t, mem, 1, torn)
	if got, err := replay(mem, 0); err != nil || len(got) > 0 {
		t.Fatalf("replayed %q, %v", got, err)
	}
}

func TestForeignAndMissingFilesAreRefused(t *testing.T) {
	newer := wal.Format{Magic: Format.Magic, Version: Format.Version + 1}
	for name, c := range map[string]struct {
		number uint64
		data   []byte
		want   error
	}{
		"first file missing": {2, header(t, Format, testSalt+2), base.ErrCorrupt},
		"another database":   {1, header(t, Format, 5), base.ErrCorrupt},
		"another format":     {1, header(t, wal.Format{Version: 1}, testSalt+1), base.ErrCorrupt},
		"newer version":      {1, header(t, newer, testSalt+1), base.ErrIncompatible},
	} {
		mem := vfs.NewMem()
		writeFile(t, mem, c.number, c.data)
		if _, err := replay(mem, 0); !errors.Is(err, c.want) {
			t.Errorf("%s: error = %v, want %v", name, err, c.want)
		}
	}
}

func TestAFailureIsFinal(t *testing.T) {
	for _, fault := range []faultfs.Fault{faultfs.ShortWrite, faultfs.SyncKept} {
		disk := faultfs.New(vfs.NewMem())
		log := newLogOn(t, disk)
		disk.FailNth(1, fault, faultfs.Once)
		_ = log.Append([]byte("one")) // It, or the first sync, is what fails.
		_ = log.SyncTo(log.Written())
		appendErr := log.Append([]byte("two"))
		_, rotateErr := log.Prepare()
		for _, err := range []error{appendErr, rotateErr, log.SyncTo(log.Written())} {
			if !errors.Is(err, syscall.EIO) {
				t.Errorf("after %s: error = %v", fault.Name, err)
			}
		}
	}
}

func TestWaitersShareASync(t *testing.T) {
	disk := faultfs.New(vfs.NewMem())
	log := newLogOn(t, disk)
	began, proceed := make(chan struct{}, 100), make(chan struct{})
	disk.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Sync {
			began <- struct{}{}
			<-proceed
		}
		return nil
	})
	var waiters sync.WaitGroup
	for i := range 10 {
		write(t, log, "record")
		waiters.Add(1)
		go func(position uint64) {
			defer waiters.Done()
			if err := log.SyncTo(position); err != nil || log.Synced() < position {
				t.Errorf("synced to %d of %d, %v", log.Synced(), position, err)
			}
		}(log.Written())
		if i == 0 {
			<-began
		}
	}
	close(proceed)
	if waiters.Wait(); log.Syncs() != 2 {
		t.Errorf("%d syncs, want the one under way and one for all the rest", log.Syncs())
	}
}
