package offheap

import (
	"syscall"
	"unsafe"
)

const (
	memCommit  = 0x1000
	memReserve = 0x2000
	memReset   = 0x80000
)

var virtualAlloc = syscall.NewLazyDLL("kernel32.dll").NewProc("VirtualAlloc")

func mapMemory(size int) []byte {
	address, _, _ := virtualAlloc.Call(0, uintptr(size), memCommit|memReserve, syscall.PAGE_READWRITE)
	if address == 0 {
		return make([]byte, size)
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

// releasePages tells the system that the contents of buffer need not be kept. It stays mapped.
func releasePages(buffer []byte) {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(buffer)))
	_, _, _ = virtualAlloc.Call(address, uintptr(len(buffer)), memReset, syscall.PAGE_READWRITE) // If it fails, the pages stay resident.
}
