//go:build linux || darwin || freebsd

package offheap

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"
)

func mapMemory(size int) []byte {
	memory, err := syscall.Mmap(-1, 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		return make([]byte, size)
	}
	return memory
}

// releasePages lets the system take the pages that lie wholly inside buffer. They stay mapped.
func releasePages(buffer []byte) {
	const adviseFree = 5 // MADV_FREE on the BSDs, where MADV_DONTNEED frees nothing.
	advice := uintptr(adviseFree)
	if runtime.GOOS == "linux" {
		advice = syscall.MADV_DONTNEED
	}
	page := uintptr(os.Getpagesize())
	address := uintptr(unsafe.Pointer(unsafe.SliceData(buffer)))
	start := (address + page - 1) / page * page
	end := (address + uintptr(len(buffer))) / page * page
	if start < end {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, advice) // If it fails, the pages stay resident.
	}
}
