package golden

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
)

// joiner joins operands end to end. While it refuses, they are stored unmerged.
type joiner struct{ refuse bool }

func (joiner) Name() string { return "join" }

func (j joiner) Merge(dst, key []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	if j.refuse && string(key) == "unmerged" {
		return nil, errors.New("refused")
	}
	return append(dst, bytes.Join(oldestFirst, nil)...), nil
}

const oddName = "tiered/\xff\n"

func openPlain(t *testing.T, dir string, engine lsm.Options, merger joiner) *lsm.DB {
	engine.Family = func(name string) lsm.FamilyOptions {
		if name == oddName {
			firstByte := func(_, value []byte) (uint64, uint64) { return uint64(value[0]), uint64(value[0]) }
			return lsm.FamilyOptions{Policy: compaction.Tiered{}, Stamp: firstByte}
		}
		return lsm.FamilyOptions{Merger: merger}
	}
	db, err := lsm.Open(dir, &engine)
	must(t, err)
	return db
}

func numberedKey(i int) string { return fmt.Sprintf("key%04d", i) }

func numberedValue(i int) string { return strings.Repeat(fmt.Sprint(i*i), 1+i%5) }

func writePlain(t *testing.T, dir string) {
	db := openPlain(t, dir, lsm.Options{}, joiner{refuse: true})
	family := func(name string) *lsm.Family {
		f, err := db.Family(name)
		must(t, err)
		return f
	}
	main, tiered, dropped := family("main"), family(oddName), family("dropped")
	family("empty")
	var b lsm.Batch
	apply := func() {
		must(t, db.Apply(&b))
		b.Reset()
	}
	for i := range 600 {
		b.Set(main, []byte(numberedKey(i)), []byte(numberedValue(i)))
	}
	b.Set(main, nil, nil)
	b.Set(main, []byte("large"), bytes.Repeat([]byte("0123456789"), 10_000))
	b.Set(main, []byte("merged"), []byte("a"))
	b.Set(main, []byte("zebra"), []byte("z"))
	b.Set(tiered, []byte("expired"), []byte{1})
	for _, key := range []string{"live1", "live2", "live3"} {
		b.Set(tiered, []byte(key), []byte{9})
	}
	apply()
	must(t, main.Compact(context.Background(), nil, nil))

	b.Delete(main, []byte(numberedKey(7)))
	b.DeleteRange(main, []byte(numberedKey(100)), []byte(numberedKey(200)))
	b.DeleteRange(main, []byte("z"), nil)
	b.Set(main, []byte(numberedKey(150)), []byte("back"))
	b.Merge(main, []byte("merged"), []byte("b"))
	b.Merge(main, []byte("unmerged"), []byte("x"))
	b.Merge(main, []byte("unmerged"), []byte("y"))
	apply()
	must(t, db.Flush())
	must(t, tiered.RaiseTideMark(5))

	b.Delete(main, []byte(numberedKey(8)))
	b.DeleteRange(main, []byte(numberedKey(300)), []byte(numberedKey(310)))
	b.Merge(main, []byte("merged"), []byte("c"))
	b.Set(tiered, []byte("logged"), []byte{6})
	b.Set(dropped, []byte("gone"), nil)
	apply()
	must(t, db.DropFamily("dropped"))
	wantSSTablesAndWAL(t, db.Metrics())
	must(t, db.Close())
}

func plainContents() map[string]map[string]string {
	main := map[string]string{"": "", "large": strings.Repeat("0123456789", 10_000), "merged": "abc", "unmerged": "xy"}
	for i := range 600 {
		if deleted := i == 7 || i == 8 || i/100 == 1 || i/10 == 30; !deleted {
			main[numberedKey(i)] = numberedValue(i)
		}
	}
	main[numberedKey(150)] = "back"
	tiered := map[string]string{"live1": "\x09", "live2": "\x09", "live3": "\x09", "logged": "\x06"}
	return map[string]map[string]string{"main": main, oddName: tiered, "empty": {}}
}

func checkPlain(t *testing.T, dir string, engine lsm.Options) {
	db := openPlain(t, dir, engine, joiner{})
	checkFamilies(t, db, plainContents())
	must(t, db.Verify(context.Background()))
	must(t, db.Close())
}

// familyHolder is a database, or a store with families of the caller's own.
type familyHolder interface {
	Families() []string
	Family(name string) (*lsm.Family, error)
}

func checkFamilies(t *testing.T, holder familyHolder, want map[string]map[string]string) {
	if got := holder.Families(); !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		t.Fatalf("families = %q", got)
	}
	for name, contents := range want {
		f, err := holder.Family(name)
		must(t, err)
		checkFamily(t, f, contents)
	}
}

// checkFamily reads by Get too, since only that uses the filters.
func checkFamily(t *testing.T, f *lsm.Family, want map[string]string) {
	it, err := f.NewIter(nil, nil)
	must(t, err)
	got := map[string]string{}
	for it.Next() {
		got[string(it.Key())] = string(it.Value())
		if value, err := f.Get(it.Key()); err != nil || !bytes.Equal(value, it.Value()) {
			t.Errorf("Get(%q) = %.20q, %v", it.Key(), value, err)
		}
	}
	must(t, it.Close())
	if !maps.Equal(got, want) {
		t.Errorf("family %q = %.20q, want %.20q", f.Name(), got, want)
	}
}
