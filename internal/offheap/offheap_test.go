package offheap

import (
	"bytes"
	"runtime"
	"testing"
)

func TestClassesWasteAtMostAQuarter(t *testing.T) {
	for size := minBytes; size <= maxBytes; size += size/16 + 1 {
		index, classBytes := classOf(size)
		again, _ := classOf(classBytes)
		if classBytes < size || classBytes > size*5/4+PageBytes || index != again || index >= len(pool.classes) {
			t.Fatalf("%d bytes get class %d of %d bytes, which is class %d", size, index, classBytes, again)
		}
	}
}

func TestBuffersAreApartReusedAndOffTheHeap(t *testing.T) {
	const count, size = 200, 300_000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	buffers := make([][]byte, count)
	for i := range buffers {
		buffers[i] = Alloc(size)
		for j := range buffers[i] {
			buffers[i][j] = byte(i)
		}
	}
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > count*size/10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	freed := map[*byte]bool{}
	for i, buffer := range buffers {
		if bytes.Count(buffer, []byte{byte(i)}) != size {
			t.Fatalf("buffer %d shares memory with another", i)
		}
		freed[&buffer[0]] = true
		Free(buffer)
	}
	if pool.idleBytes > maxIdleBytes {
		t.Errorf("%d freed bytes are resident", pool.idleBytes)
	}
	Trim()
	buffers[0][size-1]++ // Use after Free must not crash.
	if !freed[&Alloc(size)[0]] || pool.idleBytes != 0 {
		t.Errorf("no buffer was reused, or %d bytes are idle after Trim", pool.idleBytes)
	}
}
