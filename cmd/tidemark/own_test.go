package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// A host is a store that has own families.
type host interface {
	Family(name string) (*lsm.Family, error)
	Flush() error
	Close() error
}

// withOwn opens a store as its program would, and gives the own family "offsets" to use.
func withOwn(t *testing.T, store, dir string, options lsm.FamilyOptions, use func(*lsm.Family)) {
	t.Helper()
	engine := lsm.Options{Family: func(string) lsm.FamilyOptions { return options }}
	var opened host
	var err error
	if store == "cq" {
		opened, err = cq.Open(dir, &cq.Options{Engine: engine})
	} else {
		opened, err = binlog.Open(dir, &binlog.Options{Engine: engine})
	}
	must(t, err)
	family, err := opened.Family("offsets")
	must(t, err)
	use(family)
	must(t, errors.Join(opened.Flush(), opened.Close()))
}

func TestOwnFamiliesSurviveOrAreRefused(t *testing.T) {
	skipInShort(t)
	t.Parallel()
	stamp := func(_, _ []byte) (uint64, uint64) { return 1, 1 }
	for name, options := range map[string]lsm.FamilyOptions{
		"plain": {}, "tiered": {Policy: compaction.Tiered{}}, "merger": {Merger: lastWins{}}, "stamp": {Stamp: stamp},
	} {
		for store, dir := range map[string]string{"cq": queueFixture(t), "binlog": binlogFixture(t, binlog.Range{})} {
			t.Run(store+"/"+name, func(t *testing.T) {
				needsCode := options.Merger != nil || options.Stamp != nil
				withOwn(t, store, dir, options, func(f *lsm.Family) { must(t, f.Set([]byte("k"), []byte("v"))) })
				survives := func(dir string) {
					withOwn(t, store, dir, options, func(f *lsm.Family) {
						value, err := f.Get([]byte("k"))
						wantEqual(t, fmt.Sprint(string(value), err), "v<nil>")
					})
				}
				backup, rescued, mended := newPath(t, "backup"), newPath(t, "rescued"), newPath(t, "mended")
				call(t, "backup", dir, backup).succeeds()
				call(t, "salvage", dir, rescued).succeeds()
				if needsCode {
					call(t, "compact", rescued).exits(exitFailure, `"offsets" has a merger or stamps`)
				} else {
					call(t, "compact", rescued).succeeds()
				}
				survives(backup)
				survives(rescued)

				flipMiddleBit(t, largest(t, dir, "*.sst"))
				if needsCode && store == "cq" {
					call(t, "salvage", dir, mended).exits(exitFailure, "index is damaged", `"offsets" has a merger or stamps`)
					wantAbsent(t, mended)
					return
				}
				wantText(t, call(t, "salvage", dir, mended).succeeds(), "lost: ")
				survives(mended)
			})
		}
	}
}
