package sstable

import (
	"github.com/tidemark/tidemark/internal/cache"
	"github.com/tidemark/tidemark/internal/offheap"
)

// skipFilterAfter is how many look-ups in a row must find their key before the filter is left unasked. It
// saves nothing on a key that is there, and its pages would take the place of others in the cache.
const skipFilterAfter = 16

// filterPage is a page of the Bloom filter. Its bytes are its cache entry's memory.
type filterPage struct{}

// noteLookUp counts the look-ups in a row that found their key. It writes only on a change, since readers share it.
func (r *Reader) noteLookUp(found bool) {
	switch count := r.foundInARow.Load(); {
	case found && count < skipFilterAfter:
		r.foundInARow.Store(count + 1)
	case !found && count > 0:
		r.foundInARow.Store(0)
	}
}

// prefetchFilter prepares for mayContain.
func (r *Reader) prefetchFilter(hash uint64) {
	offset := lineOffset(hash, r.guide.filterBytes)
	r.pageSlots[offset/filterPageBytes].Prefetch(offset%filterPageBytes, offset%filterPageBytes+1)
}

// mayContain asks the Bloom filter about a key's hash.
func (r *Reader) mayContain(hash uint64) (bool, error) {
	if r.foundInARow.Load() >= skipFilterAfter {
		return true, nil
	}
	var line bloomLine
	offset := lineOffset(hash, r.guide.filterBytes)
	if !r.pageSlots[offset/filterPageBytes].CopyLine((*[bloomLineBytes]byte)(&line), offset%filterPageBytes) {
		page, err := r.filterPage(offset / filterPageBytes)
		if err != nil {
			return false, err
		}
		line = bloomLine(page.Memory[offset%filterPageBytes:])
		page.Unpin()
	}
	return line.mayContain(hash), nil
}

// filterPage returns page i through the cache, pinned.
func (r *Reader) filterPage(i int) (*cache.Entry[filterPage], error) {
	if page := r.pageSlots[i].Pin(); page != nil {
		return page, nil
	}
	start := i * filterPageBytes
	page := cache.NewEntry[filterPage](offheap.Alloc(min(r.guide.filterBytes-start, filterPageBytes)))
	page.Worth = indexWorth
	if err := r.readChecked(page.Memory, r.filterOffset()+int64(start), r.guide.pageCRCs[i]); err != nil {
		page.Unpin()
		return nil, err
	}
	if r.cache != nil {
		r.pageSlots[i].Put(r.cache.indexes, page, entryHeapBytes)
	}
	return page, nil
}

func (r *Reader) filterOffset() int64 { return r.metaEnd - int64(r.guide.filterBytes) }
