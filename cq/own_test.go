package cq

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func (f *fixture) own(name string) *lsm.Family {
	f.t.Helper()
	family, err := f.Family(name)
	must(f.t, err)
	return family
}

func (f *fixture) wantOwn(name, want string) {
	f.t.Helper()
	got, err := f.own(name).Get(stateKey)
	must(f.t, err)
	wantEqual(f.t, "the value in "+name, string(got), want)
}

type joiner struct{}

func (joiner) Name() string { return "join" }

func (joiner) Merge(dst, _ []byte, oldestFirst [][]byte, _ bool) ([]byte, error) {
	for _, part := range oldestFirst {
		dst = append(dst, part...)
	}
	return dst, nil
}

func TestOwnFamiliesTakeAnyNameAndTheirOwnOptions(t *testing.T) {
	names, asked := []string{"", entriesFamily, metaFamily, ownPrefix + metaFamily}, map[string]bool{}
	f := openFixture(t, Options{Engine: lsm.Options{Family: func(name string) lsm.FamilyOptions {
		asked[name] = true
		return lsm.FamilyOptions{Merger: joiner{}}
	}}})
	wantEqual(t, "families asked about at Open", len(asked), 0)
	records := run(orders, 0, 0, 3)
	for _, batch := range [][]Record{records, records, nil} { // New records, replays, and none.
		var own lsm.Batch
		for _, name := range names {
			own.Merge(f.own(name), stateKey, []byte(name+"."))
		}
		must(t, f.AppendWith(batch, &own))
	}
	f.inEveryPlace(func() {
		f.wantRecords(records...)
		wantSlice(t, "families", f.Families(), names)
		for _, name := range names {
			wantEqual(t, "asked about "+name, asked[name], true)
			f.wantOwn(name, strings.Repeat(name+".", 3))
		}
	})
	_, err := f.Family(strings.Repeat("n", lsm.MaxNameBytes))
	wantError(t, err, lsm.ErrTooLarge)
}

func TestABadHalfRefusesTheOtherHalf(t *testing.T) {
	f := newFixture(t)
	records := f.fill(orders, 3)
	must(t, f.own("offsets").Set(stateKey, []byte("old")))
	var good, bad lsm.Batch
	good.Set(f.own("offsets"), stateKey, []byte("new"))
	bad.Set(f.own("offsets"), make([]byte, lsm.MaxKeyBytes+1), nil)
	wantError(t, f.AppendWith(run(orders, 9, 2000, 1), &good), ErrOutOfOrder)
	wantError(t, f.AppendWith(run(orders, 3, 2000, 1), &bad), lsm.ErrTooLarge)
	wantError(t, f.AppendWith(nil, &bad), lsm.ErrTooLarge)
	wantError(t, f.DeleteTopicWith(orders.Topic, &bad), lsm.ErrTooLarge)
	f.inEveryPlace(func() {
		f.wantRecords(records...)
		f.wantOwn("offsets", "old")
	})
}

func TestSyncWritesCoversADirectWriteToAnOwnFamily(t *testing.T) {
	disk := vfs.NewMem()
	f := openFixture(t, Options{Engine: lsm.Options{FS: disk, SyncWrites: true}})
	must(t, errors.Join(f.own("offsets").Set(stateKey, []byte("synced")), f.Err()))
	openFixture(t, onDisk(disk.Crash(0))).wantOwn("offsets", "synced")
}
