//go:build !linux && !darwin && !freebsd && !windows

package offheap

func mapMemory(size int) []byte { return make([]byte, size) }

func releasePages([]byte) {}
