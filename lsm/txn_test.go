package lsm_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func (s *store) begin() *lsm.Txn {
	s.t.Helper()
	txn, err := s.Begin()
	must(s.t, err)
	return txn
}

// within is a family as a transaction reads it.
type within struct {
	*lsm.Txn
	family *lsm.Family
}

func (f family) begin() within { return within{f.s.begin(), f.Family} }

func (w within) Get(key []byte) ([]byte, error) { return w.Txn.Get(w.family, key) }

func (w within) NewIter(lower, upper []byte) (*lsm.Iter, error) {
	return w.Txn.NewIter(w.family, lower, upper)
}

func (w within) set(key, value string) { w.Set(w.family, []byte(key), []byte(value)) }

func TestWriteSkewAndPhantomsNeverCommit(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	f.write("a=on b=on")
	first, second, counter := f.begin(), f.begin(), f.begin()
	lookUp(t, first, "a")
	lookUp(t, second, "b")
	first.set("b", "off")
	second.set("a", "off")
	must(t, first.Commit())
	f.compact()
	wantError(t, second.Commit(), lsm.ErrTxnConflict, `family "f"`, `key "b"`)

	it, err := counter.NewIter([]byte("c"), []byte("d"))
	must(t, err)
	counter.set("n", strconv.Itoa(len(walk(t, it))))
	f.write("c1=phantom")
	wantError(t, counter.Commit(), lsm.ErrTxnConflict, `key "c1"`)
	f.expect("a=on b=off c1=phantom")
}

func TestShortcutsNeitherConflictNorShowUncommittedDeletes(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	for i := range 100 {
		f.write(fmt.Sprintf("k%02d=v", i))
	}
	discarded := f.begin()
	for i := range 100 {
		discarded.Delete(f.Family, fmt.Appendf(nil, "k%02d", i))
	}
	expect(t, discarded, "")
	must(t, discarded.Close())
	if n := len(scan(t, f)); n != 100 {
		t.Fatalf("%d keys are left by a transaction that was discarded", n)
	}

	for i := range 100 {
		f.write(fmt.Sprintf("-k%02d", i))
	}
	txn := f.begin()
	before := f.s.Metrics().MemtableBytes
	expect(t, txn, "")
	if f.s.Metrics().MemtableBytes == before {
		t.Fatal("no shortcut was laid")
	}
	txn.set("k50", "new")
	must(t, txn.Commit())
	f.expect("k50=new")
}

func TestTxnAcrossFamiliesThatComeAndGo(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	doomed := f.s.family("doomed")
	doomed.flush("a=1")
	reader, blind, unrelated, early := doomed.begin(), doomed.begin(), f.begin(), f.s.begin()
	must(t, f.s.DropFamily("doomed"))
	late := f.s.family("doomed")
	late.write("b=2")

	expect(t, reader, "a=1")
	reader.Set(f.Family, []byte("copy"), []byte("1"))
	wantError(t, reader.Commit(), lsm.ErrTxnConflict, "dropped")
	blind.set("a", "2")
	wantError(t, blind.Commit(), lsm.ErrClosed, "dropped")
	expect(t, within{early, late.Family}, "", "b")
	wantError(t, early.Commit(), lsm.ErrTxnConflict)
	expect(t, unrelated, "")
	unrelated.Set(late.Family, []byte("c"), []byte("3"))
	must(t, unrelated.Commit())
	late.expect("b=2 c=3")

	after := doomed.begin()
	wantError(t, errorOf(after.Get(nil)), lsm.ErrClosed, "dropped")
	must(t, after.Close())
}

func TestATideMarkConflictsOnlyIfItExpiresWhatWasRead(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Stamp: stampNumber, Merger: concat})
	f.write("a=10: b=20: c=30: c+15: d=1:")
	must(t, f.RaiseTideMark(5))
	gotOld, gotOperand, gotYoung, scanned := f.begin(), f.begin(), f.begin(), f.begin()
	lookUp(t, gotOperand, "c")
	lookUp(t, gotYoung, "b")
	lookUp(t, gotYoung, "d")
	must(t, f.RaiseTideMark(20))
	if value, _ := lookUp(t, gotOld, "a"); value != "10:" {
		t.Errorf("a = %q after a mark that was raised since Begin", value)
	}
	scan(t, scanned)
	for _, txn := range []within{gotOld, gotOperand, scanned} {
		txn.set("x", "99:")
		wantError(t, txn.Commit(), lsm.ErrTxnConflict, "tide mark")
	}
	gotYoung.set("y", "99:")
	must(t, gotYoung.Commit())
}

// Such an edit may show between a commit's check and its writes, so it conflicts before it shows.
func TestAnEditThroughTheManifestConflictsFromItsStart(t *testing.T) {
	source := openOrdered(t, compaction.Tiered{})
	source.flush("02=b")
	_, extents := source.extents()
	for name, edit := range map[string]func(f family) error{
		"install":   func(f family) error { return f.Install(f.stage(source.s, extents[0])) },
		"tide mark": func(f family) error { return f.RaiseTideMark(2) },
		"drop":      func(f family) error { return f.s.DropFamily("f") },
	} {
		t.Run(name, func(t *testing.T) {
			f := openOrdered(t, compaction.Tiered{})
			f.flush("01=a")
			during, after := f.begin(), f.begin()
			scan(t, during)
			scan(t, after)
			during.set("09", "z")
			commitOnce := sync.OnceValue(during.Commit)
			f.s.disk.SetHook(func(op faultfs.Op) error {
				if op.Kind == faultfs.Sync && strings.HasSuffix(op.Name, ".manifest") {
					_ = commitOnce() // It is checked below.
				}
				return nil
			})
			must(t, edit(f))
			wantError(t, commitOnce(), lsm.ErrTxnConflict)
			wantError(t, after.Commit(), lsm.ErrTxnConflict)
		})
	}
}

func TestALargeTxnReadsItsOwnWritesBesideManyOthers(t *testing.T) {
	f := open(t, lsm.Options{MemtableBytes: 1 << 20}).family("f")
	txn, keys := f.begin(), effort(10_000)
	for i := range keys {
		key := fmt.Sprintf("%08d", i)
		wantError(t, errorOf(txn.Get([]byte(key))), lsm.ErrNotFound)
		txn.set(key, "mine")
		txn.DeleteRange(f.Family, nil, []byte(key))
		it, err := txn.NewIter(nil, nil)
		must(t, err)
		if !it.SeekGE([]byte(key)) || string(it.Value()) != "mine" {
			t.Fatalf("key %s shows as %v", key, current(it))
		}
		must(t, it.Close())
		f.write(key + "x=theirs")
	}
	must(t, txn.Commit())
	f.expect(fmt.Sprintf("%08d=mine %08[1]dx=theirs", keys-1))
}

func TestATxnLeftOpenFailsAndLetsGo(t *testing.T) {
	f := open(t, lsm.Options{MemtableBytes: 4 << 20}).family("f")
	f.write("a=1")
	old := f.begin()
	lookUp(t, old, "a")
	old.set("a", "2")
	f.s.flush()
	key := make([]byte, lsm.MaxKeyBytes)
	for range 63 {
		must(t, f.Delete(key))
	}
	young := f.begin()
	must(t, errorOf(old.Get([]byte("a"))))
	before := f.s.Metrics().Transactions
	must(t, f.Delete(key))
	if after := f.s.Metrics().Transactions; before != 2 || after != 1 {
		t.Errorf("the metrics count %d transactions and then %d, want 2 and 1", before, after)
	}
	wantError(t, errorOf(old.Get([]byte("a"))), lsm.ErrTooLarge, "left open", "64 MiB")
	young.set("b", "3")
	must(t, young.Commit())
	eventually(t, "nothing is pinned", func() bool { return f.s.Metrics().PinnedMemtableBytes == 0 })
	wantError(t, old.Commit(), lsm.ErrTooLarge, "left open")
	f.expect("a=1 b=3")
}

func TestTxnMisuse(t *testing.T) {
	f, foreign := openFamily(t, lsm.FamilyOptions{}), openFamily(t, lsm.FamilyOptions{})
	txn := f.begin()
	wantError(t, errorOf(txn.Txn.Get(nil, nil)), fs.ErrInvalid)
	wantError(t, errorOf(txn.Txn.NewIter(foreign.Family, nil, nil)), fs.ErrInvalid)
	txn.set("a", "1")
	it, err := txn.NewIter(nil, nil)
	must(t, err)
	must(t, txn.Commit())
	if got := words(walk(t, it)); got != "a=1" {
		t.Errorf("an iterator that outlives its transaction shows %q", got)
	}
	txn.set("late", "1")
	wantError(t, txn.Commit(), lsm.ErrClosed, "transaction")
	wantError(t, errorOf(txn.Get(nil)), lsm.ErrClosed)
	must(t, txn.Close())

	for _, spoil := range []func(within){
		func(w within) { w.Set(foreign.Family, nil, nil) },
		func(w within) { w.Merge(f.Family, nil, nil) },
	} {
		txn = f.begin()
		txn.set("b", "2")
		spoil(txn)
		wantError(t, errorOf(txn.Get([]byte("b"))), fs.ErrInvalid)
		wantError(t, txn.Commit(), fs.ErrInvalid)
	}

	txn = f.begin()
	expect(t, txn, "a=1")
	f.s.close()
	wantError(t, errorOf(txn.Get(nil)), lsm.ErrClosed)
	wantError(t, txn.Commit(), lsm.ErrClosed)
	wantError(t, errorOf(f.s.Begin()), lsm.ErrClosed)

	f.s.opts.ReadOnly = true
	f.s.open()
	reader, writer := f.s.family("f").begin(), f.s.family("f").begin()
	expect(t, reader, "a=1")
	must(t, reader.Commit())
	writer.set("c", "3")
	wantError(t, writer.Commit(), lsm.ErrReadOnly)
}

func TestConcurrentTxnsLoseNoUpdate(t *testing.T) {
	const workers, rounds = 8, 300
	f := open(t, lsm.Options{MemtableBytes: 32 << 10}).family("f")
	f.write("n=0")
	increment := func() error {
		txn, err := f.s.Begin()
		if err != nil {
			return err
		}
		defer txn.Close()
		value, err := txn.Get(f.Family, []byte("n"))
		if err != nil {
			return err
		}
		n, _ := strconv.Atoi(string(value))
		txn.Set(f.Family, []byte("n"), []byte(strconv.Itoa(n+1)))
		return txn.Commit()
	}
	var done []<-chan error
	for range workers {
		done = append(done, start(func() error {
			for left := rounds; left > 0; {
				if err := increment(); err == nil {
					left--
				} else if !errors.Is(err, lsm.ErrTxnConflict) {
					return err
				}
			}
			return nil
		}))
	}
	for _, result := range done {
		must(t, <-result)
	}
	f.expect(fmt.Sprint("n=", workers*rounds))
}

// Each transaction writes its number to two families. Power is cut before every operation on the disk.
func TestPowerLossKeepsATxnWholeOrAbsent(t *testing.T) {
	for _, syncWrites := range []bool{false, true} {
		s := open(t, lsm.Options{MemtableBytes: 8 << 10, SyncWrites: syncWrites})
		families := []family{s.family("f"), s.family("g")}
		var mu sync.Mutex
		durable, cuts := 0, map[*vfs.Mem]int{}
		mem := s.mem
		s.disk.SetHook(func(faultfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			cuts[mem.Crash(uint64(len(cuts)))] = durable
			return nil
		})
		for n := 1; n <= 25; n++ {
			txn := s.begin()
			for _, f := range families {
				lookUp(t, within{txn, f.Family}, "n")
				txn.DeleteRange(f.Family, nil, nil)
				txn.Set(f.Family, []byte("n"), fmt.Appendf(nil, "%600d", n))
			}
			must(t, txn.Commit())
			if syncWrites {
				mu.Lock()
				durable = n
				mu.Unlock()
			}
		}
		s.close()
		for image, durable := range cuts {
			s.mount(image)
			s.open()
			first, _ := lookUp(t, s.family("f"), "n")
			second, _ := lookUp(t, s.family("g"), "n")
			if n, _ := strconv.Atoi(strings.TrimSpace(first)); first != second || n < durable {
				t.Fatalf("the families are at %d and %s, and %d was durable", n, strings.TrimSpace(second), durable)
			}
			s.close()
		}
	}
}

func TestApplySyncSurvivesPowerLoss(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{})
	wantError(t, f.s.ApplySync(nil), fs.ErrInvalid)
	for seed := range uint64(10) {
		var b lsm.Batch
		want := fmt.Sprint("a=", seed)
		f.addTo(&b, want)
		must(t, f.s.ApplySync(&b))
		f.s.crash(seed)
		f = f.s.family("f")
		f.expect(want)
	}
}
