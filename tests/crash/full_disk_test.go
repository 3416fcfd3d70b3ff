package crash

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// growingScript has at least length steps, and only adds data.
func growingScript(of subject, seed uint64, length int) *script {
	s := beginScript(of, seed)
	for len(s.steps) < length {
		s.model.grow()
	}
	return s
}

// fillAndFree fills the disk, restarts on it, expires old data and writes again. Nothing else frees any space.
func fillAndFree(of subject, seed uint64, room int64) error {
	disk := faultfs.New(newDisk(seed))
	r := &run{script: growingScript(of, seed, 200), disk: disk}
	defer r.close()
	if err := r.resume(window{}); err != nil {
		return err
	}
	disk.SetFreeBytes(room)
	if err := r.play(len(r.steps)); !errors.Is(err, syscall.ENOSPC) {
		return errors.Join(errors.New("want a full disk"), err)
	}
	if _, err := r.check(r.store, r.progress.afterKill()); err != nil {
		return fmt.Errorf("on the full disk: %w", err)
	}
	if err := restartOnFullDisk(r); err != nil {
		return err
	}
	r.script = growingScript(of, seed, r.progress.Returned)
	r.model.expire()
	r.emit(step{name: "wait for space", do: flushWhenThereIsRoom})
	r.model.grow()
	r.emit(on("flush", store.Flush))
	r.emit(step{name: "reopen", do: (*run).reopen})
	err := r.play(len(r.steps))
	// A compaction may take the last of the room just as a write needs it, which stops writes again.
	for restarts := 0; restarts < 2 && errors.Is(err, syscall.ENOSPC); restarts++ {
		if err = restartOnFullDisk(r); err == nil {
			err = r.play(len(r.steps))
		}
	}
	if err != nil {
		return fmt.Errorf("on the full disk: %w", err)
	}
	_, err = r.check(r.store, r.progress.afterKill())
	return err
}

// flushWhenThereIsRoom gives up at once if writes have stopped, since only a restart helps then.
func flushWhenThereIsRoom(r *run) error {
	err := eventually(func() error {
		if r.store.Err() != nil {
			return nil
		}
		return r.store.Flush()
	})
	return cmp.Or(err, r.store.Err())
}

func restartOnFullDisk(r *run) error {
	if err := r.close(); err != nil && !errors.Is(err, syscall.ENOSPC) {
		return err
	}
	if err := r.resume(r.progress.afterKill()); err != nil {
		return fmt.Errorf("the restart on the full disk failed: %v", err)
	}
	return nil
}

func TestExpiryFreesAFullDisk(t *testing.T) {
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		trials := effort(1, 6, 200)
		for i := range uint64(trials) {
			room := 60<<10 + int64(seed+i)*997%(20<<10)
			try(t, fmt.Sprintf("%s with TIDEMARK_SEED=%d", of.name, seed+i), func() error { return fillAndFree(of, seed+i, room) })
		}
		count(t, trials, "full disks")
	})
}

// A program that restarts and writes on, with nothing expired, must not use up the room that Open needs.
func TestAFullDiskOpensAfterASecondFilling(t *testing.T) {
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		disk := faultfs.New(newDisk(seed))
		r := &run{script: growingScript(of, seed, 200), disk: disk}
		r.options.MemtableBytes = -1 // The log takes every last byte.
		defer r.close()
		must(t, r.resume(window{}))
		for range 2 {
			disk.SetFreeBytes(0)
			if err := r.play(len(r.steps)); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("got %v, want a full disk", err)
			}
			must(t, restartOnFullDisk(r))
		}
	})
}

// Close gives up the reserve. Its copy of the manifest can take all of that room, and so can the flush in Open.
func TestAClosedStoreOpensWithAnyRoom(t *testing.T) {
	forEachSubject(t, func(t *testing.T, of subject, seed uint64) {
		mem := newDisk(seed)
		closed := &run{script: growingScript(of, seed, 20), disk: mem}
		must(t, closed.resume(window{}))
		must(t, errors.Join(closed.play(len(closed.steps)), closed.close()))
		for room := int64(0); room < 24<<10; room += int64(effort(999, 199, 13)) {
			disk := faultfs.New(mem.Crash(seed))
			disk.SetFreeBytes(room)
			r := &run{script: closed.script, disk: disk, progress: closed.progress}
			if err := r.resume(r.progress.afterKill()); err != nil {
				t.Fatalf("with %d bytes free: %v", room, err)
			}
			if err := r.close(); err != nil && !errors.Is(err, syscall.ENOSPC) {
				t.Fatal(err)
			}
		}
	})
}

// closedWithUnflushedFamilies returns a database whose next flush makes an edit that is many times its manifest.
func closedWithUnflushedFamilies(t *testing.T, families int, key []byte) *vfs.Mem {
	mem := vfs.NewMem()
	db, err := lsm.Open("db", &lsm.Options{FS: mem})
	must(t, err)
	for i := range families {
		family, err := db.Family(fmt.Sprint(i))
		must(t, err)
		must(t, family.Set(key, key))
	}
	must(t, db.Close())
	return mem
}

func TestOpenWorksWhenOnlyItsFlushsEditFindsNoRoom(t *testing.T) {
	for families, key := range map[int][]byte{100: {1}, 1: bytes.Repeat([]byte{1}, 4<<10)} {
		mem := closedWithUnflushedFamilies(t, families, key)
		for room := int64(0); room < 48<<10; room += 997 {
			disk := faultfs.New(mem.Crash(1))
			disk.SetFreeBytes(room)
			db, err := lsm.Open("db", &lsm.Options{FS: disk})
			if err != nil {
				t.Fatalf("%d families with %d bytes free: %v", families, room, err)
			}
			disk.SetFreeBytes(-1)
			must(t, errors.Join(eventually(db.Flush), db.Verify(context.Background()), db.Close()))
			db, err = lsm.Open("db", &lsm.Options{FS: disk})
			must(t, err)
			family, err := db.Family(fmt.Sprint(families - 1))
			must(t, err)
			if value, err := family.Get(key); !bytes.Equal(value, key) {
				t.Fatalf("%d families with %d bytes free: the value is %.8q, %v", families, room, value, err)
			}
			must(t, db.Close())
		}
	}
}

func TestAnUndoneEditLeavesNoTrace(t *testing.T) {
	mem := vfs.NewMem()
	disk := faultfs.New(mem)
	db, err := lsm.Open("db", &lsm.Options{FS: disk})
	must(t, err)
	defer db.Close()
	family, err := db.Family("f")
	must(t, err)
	must(t, family.Set(nil, nil))
	var manifest string
	var sizeBefore int64
	var reader *lsm.DB
	var flushes atomic.Int32
	disk.SetHook(func(op faultfs.Op) error {
		if op.Kind == faultfs.Create && filepath.Ext(op.Name) == ".sst" && flushes.Add(1) > 1 {
			return syscall.EIO
		}
		if op.Kind != faultfs.Write || filepath.Ext(op.Name) != ".manifest" {
			return nil
		}
		disk.SetFreeBytes(50)
		info, err := mem.Stat(op.Name)
		switch {
		case err != nil:
		case manifest == "":
			manifest, sizeBefore = op.Name, info.Size()
		case reader == nil: // It sees a part of the edit, and makes that durable.
			if reader, err = lsm.Open("db", &lsm.Options{FS: mem, Peek: true}); err == nil {
				err = reader.Sync()
			}
		}
		return err
	})
	if err := db.Flush(); !errors.Is(err, syscall.ENOSPC) || db.Err() != nil {
		t.Fatalf("the flush gave %v, and writes stopped for %v", err, db.Err())
	}
	must(t, errors.Join(reader.Verify(context.Background()), reader.Close()))
	for seed := range uint64(20) {
		info, err := mem.Crash(seed).Stat(manifest)
		must(t, err)
		if info.Size() != sizeBefore {
			t.Fatalf("after a power loss the manifest has %d bytes, want %d", info.Size(), sizeBefore)
		}
	}
}

// The flush in Open fills the disk, and nothing can be deleted afterwards, as if the process had died there.
func TestAFullDiskOpensAfterADeathInOpen(t *testing.T) {
	key := make([]byte, 16<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(key)
	mem := closedWithUnflushedFamilies(t, 1, key)
	for room := int64(2 << 10); room < 32<<10; room += 997 {
		disk := faultfs.New(mem.Crash(1))
		disk.SetFreeBytes(room)
		var dead atomic.Bool
		disk.SetHook(func(op faultfs.Op) error {
			if op.Kind == faultfs.Close && filepath.Ext(op.Name) == ".sst" {
				dead.Store(true)
			} else if op.Kind.Mutates() && dead.Load() {
				return syscall.EIO
			}
			return nil
		})
		if db, err := lsm.Open("db", &lsm.Options{FS: disk}); err == nil {
			dead.Store(true)
			_ = db.Close() // It can write nothing.
		}
		disk.SetHook(nil)
		db, err := lsm.Open("db", &lsm.Options{FS: disk})
		if err != nil {
			t.Fatalf("with %d bytes free: %v", room, err)
		}
		if err := db.Close(); err != nil && !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
	}
}

func TestCompactionLeavesAFullDiskToTheCallerAtFirst(t *testing.T) {
	disk, policy := faultfs.New(vfs.NewMem()), compaction.Leveled{L0Runs: 100}
	options := &lsm.Options{FS: disk, Family: func(string) lsm.FamilyOptions { return lsm.FamilyOptions{Policy: policy} }}
	db, err := lsm.Open("db", options)
	must(t, err)
	family, err := db.Family(leveled)
	must(t, err)
	must(t, errors.Join(family.Set(nil, nil), db.Flush(), family.Set(nil, nil), db.Flush(), db.Close()))
	disk.SetFreeBytes(20 << 10)
	policy.L0Runs = 2
	began := time.Now()
	db, err = lsm.Open("db", options)
	must(t, err)
	defer db.Close()
	must(t, eventually(func() error {
		if db.Metrics().Compactions == 0 {
			return errors.New("no compaction ran")
		}
		return nil
	}))
	if took := time.Since(began); took < time.Second {
		t.Errorf("a compaction ran after %v, want a second's grace", took)
	}
}
