package lsm

import "slices"

// loan is the caller's copy of an iterator's key or value. Close is no move, so what the caller has must outlast
// it, and the memory of blocks and memtables may be reused then.
type loan struct {
	// A short copy is Iter.short[from:to]. It is read without the lock: whatever a move in another goroutine does
	// to the two numbers, they stay inside that array.
	from, to uint8

	long       []byte
	longIsMade bool
}

func (l *loan) end() { l.to, l.longIsMade = 0, false }

// lendShort copies a short key, and its value if that fits too. Doing so now is cheaper than taking the lock again.
func (it *Iter) lendShort() {
	it.lentKey.end()
	it.lentValue.end()
	if len(it.key) > len(it.short) {
		return
	}
	it.lentKey.to = uint8(copy(it.short[:], it.key))
	if room := it.short[it.lentKey.to:]; len(it.value) <= len(room) {
		it.lentValue.from = it.lentKey.to
		it.lentValue.to = it.lentKey.to + uint8(copy(room, it.value))
	}
}

// lend takes a pointer to stored, since Close changes it and it may be read only under the lock.
func (it *Iter) lend(l *loan, stored *[]byte) []byte {
	if from, to := l.from, l.to; from < to && !it.closed.Load() {
		return it.short[from:to:to]
	}
	mu := it.mutex()
	mu.Lock()
	defer mu.Unlock()
	return l.longCopyOf(*stored)
}

func (l *loan) longCopyOf(stored []byte) []byte {
	if len(stored) == 0 {
		return stored[:0:0]
	}
	if !l.longIsMade {
		l.long = append(l.long[:0], stored...)
		l.longIsMade = true
	}
	return slices.Clip(l.long)
}
