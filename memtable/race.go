//go:build race

package memtable

// The race detector ignores atomic operations outside Go's heap, and would then report the reads that they order.
const indexMayLeaveHeap = false
