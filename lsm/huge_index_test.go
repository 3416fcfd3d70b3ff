//go:build go1.25

package lsm_test

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tidemark/tidemark/lsm"
)

// underHugeIndexes returns a family of 20 keys, under sstables whose deleted ranges are each more than the cache holds.
func underHugeIndexes(t *testing.T, sstables int) family {
	f := open(t, lsm.Options{CacheBytes: -1, Family: always(withPolicy(manualOnly))}).family("f")
	f.flush(numbered(0, 20, 1))
	padding := strings.Repeat("x", 22<<10)
	for range sstables {
		f.s.apply(func(b *lsm.Batch) {
			for n := range 100 {
				b.DeleteRange(f.Family, []byte(numberedKey(n/5)+strconv.Itoa(n)+padding), []byte(numberedKey(n/5)+strconv.Itoa(n)+padding+"x"))
			}
		})
		f.s.flush()
	}
	return f
}

func TestAnIndexTooLargeToCacheIsNotReadForEachKey(t *testing.T) {
	for sstables, read := range map[int]func(family){
		1: func(f family) { f.expect(numbered(0, 20, 1)) },
		3: func(f family) { scan(t, f); f.compact() },
	} {
		// On a real clock, a slow machine would purge the ranges before they are read.
		synctest.Test(t, func(t *testing.T) {
			f := underHugeIndexes(t, sstables)
			size, before := f.metrics().Bytes, f.s.disk.Stats().ReadBytes
			read(f)
			if size < 4<<20 || f.s.disk.Stats().ReadBytes-before > 8*size {
				t.Errorf("%d bytes were read from %d sstables of %d bytes in all", f.s.disk.Stats().ReadBytes-before, sstables, size)
			}
		})
	}
}
