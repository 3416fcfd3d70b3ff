//go:build !race

package memtable

const indexMayLeaveHeap = true
