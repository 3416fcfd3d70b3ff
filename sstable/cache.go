package sstable

import (
	"sync/atomic"

	"github.com/tidemark/tidemark/internal/cache"
	"github.com/tidemark/tidemark/internal/offheap"
)

// minIndexCacheBytes is kept for indexes and filters however small the cache is.
const minIndexCacheBytes = 1 << 20

// Cache keeps blocks, and pieces of indexes and filters, for any number of readers. Its memory lies
// outside Go's heap, so it must be closed.
type Cache struct {
	blocks, indexes *cache.Cache // The same, unless that would be too small.
	hits, misses    atomic.Int64
}

// NewCache returns a cache of that size. Indexes and filters get 1 MiB more if it is below that.
func NewCache(bytes int64) *Cache {
	c := &Cache{blocks: cache.New(bytes)}
	c.indexes = c.blocks
	if bytes < minIndexCacheBytes {
		c.indexes = cache.New(minIndexCacheBytes)
	}
	return c
}

// Stats returns the size of what is cached within the size given, and how many reads of a block found it there or did not.
func (c *Cache) Stats() (bytes, hits, misses int64) {
	return c.blocks.Bytes(), c.hits.Load(), c.misses.Load()
}

// Close frees the cache. Its readers go on without it.
func (c *Cache) Close() {
	c.blocks.Close()
	c.indexes.Close()
	offheap.Trim()
}
