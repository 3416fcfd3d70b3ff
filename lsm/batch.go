package lsm

import (
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
)

// Batch is writes that [DB.Apply] makes atomically, in the order they were added. It copies its
// arguments. The zero value is ready, and Apply reports what was wrong with the contents.
type Batch struct {
	data     []byte    // As the log stores it.
	families []*Family // In the order that data names them, without repeats in a row.
	writes   int
	err      error
}

// Set stores a value.
func (b *Batch) Set(f *Family, key, value []byte) { b.add(f, base.KindSet, key, value) }

// Delete removes a key.
func (b *Batch) Delete(f *Family, key []byte) { b.add(f, base.KindDelete, key, nil) }

// DeleteRange removes the keys in [lower, upper). nil is unbounded.
func (b *Batch) DeleteRange(f *Family, lower, upper []byte) {
	// One byte over the limit of a key is what it takes to end a range just after the longest.
	if size := max(len(lower), len(upper)); size > MaxKeyBytes+1 {
		b.refuse(base.TooLarge("range bound", size, MaxKeyBytes+1))
	}
	if b.use(f) && !(base.Span{Lower: lower, Upper: upper}).Empty() {
		b.encode(f, batch.KindDeleteRange, lower, upper)
	}
}

// Merge adds an operand, for the family's [Merger] to join with the key's value.
func (b *Batch) Merge(f *Family, key, operand []byte) {
	if f != nil && f.opts.Merger == nil {
		b.refuse(base.Invalid("a merge into family %q, which has no Merger", f.name))
	}
	b.add(f, base.KindMerge, key, operand)
}

// Append adds the writes of another batch, which may be nil.
func (b *Batch) Append(other *Batch) {
	if other == nil {
		return
	}
	b.refuse(other.err)
	if size := len(b.data) + len(other.data); size > MaxBatchBytes {
		b.refuse(base.TooLarge("batch", size, MaxBatchBytes))
		return
	}
	b.data = append(b.data, other.data...)
	b.families = append(b.families, other.families...)
	b.writes += other.writes
}

// Len returns the number of writes in the batch. A range with no key in it is none.
func (b *Batch) Len() int { return b.writes }

// Size returns the bytes that the batch counts against [MaxBatchBytes].
func (b *Batch) Size() int { return len(b.data) }

// Reset empties the batch, and keeps its memory.
func (b *Batch) Reset() {
	clear(b.families)
	*b = Batch{data: b.data[:0], families: b.families[:0]}
}

func (b *Batch) add(f *Family, kind base.Kind, key, value []byte) {
	switch {
	case len(key) > MaxKeyBytes:
		b.refuse(base.TooLarge("key", len(key), MaxKeyBytes))
	case len(value) > MaxValueBytes:
		b.refuse(base.TooLarge("value", len(value), MaxValueBytes))
	case b.use(f):
		b.encode(f, kind, key, value)
	}
}

// use notes that the next write is to f, and reports whether the batch is still sound.
func (b *Batch) use(f *Family) bool {
	if f == nil {
		b.refuse(errForeignFamily)
	} else if n := len(b.families); n == 0 || b.families[n-1] != f {
		b.families = append(b.families, f)
	}
	return b.err == nil
}

func (b *Batch) encode(f *Family, kind base.Kind, key, value []byte) {
	if size := len(b.data) + batch.MaxFramingBytes + len(key) + len(value); size > MaxBatchBytes {
		b.refuse(base.TooLarge("batch", size, MaxBatchBytes))
		return
	}
	b.data = batch.Append(b.data, kind, f.id, key, value)
	b.writes++
}

func (b *Batch) refuse(err error) {
	if b.err == nil {
		b.err = err
	}
}

// check returns why db cannot take the batch.
func (b *Batch) check(db *DB) error {
	for _, f := range b.families {
		if f.db != db {
			return errForeignFamily
		}
	}
	return b.err
}
