package lsm

import (
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/sstable"
)

// Batch is writes that [DB.Apply] makes atomically, in the order they were added. It copies its
// arguments. The zero value is ready, and Apply reports what was wrong with the contents.
type Batch struct {
	writes commit.Batch
	db     *DB // That of its families; nil while it has none.
	err    error
}

// Set stores a value.
func (b *Batch) Set(f *Family, key, value []byte) { b.add(f, sstable.KindSet, key, value) }

// Delete removes a key.
func (b *Batch) Delete(f *Family, key []byte) { b.add(f, sstable.KindDelete, key, nil) }

// DeleteRange removes the keys in [lower, upper). nil is unbounded.
func (b *Batch) DeleteRange(f *Family, lower, upper []byte) {
	// One byte over the limit of a key is what it takes to end a range just after the longest.
	if size := max(len(lower), len(upper)); size > MaxKeyBytes+1 {
		b.refuse(base.TooLarge("range bound", size, MaxKeyBytes+1))
	}
	b.use(f, batch.KindDeleteRange)
	if !(base.Span{Lower: lower, Upper: upper}).Empty() {
		b.encode(f, batch.KindDeleteRange, lower, upper)
	}
}

// Merge adds an operand, for the family's [Merger] to join with the key's value.
func (b *Batch) Merge(f *Family, key, operand []byte) {
	if f != nil && f.opts.Merger == nil {
		b.refuse(base.Invalid("a merge into family %q, which has no Merger", f.Name()))
	}
	b.add(f, sstable.KindMerge, key, operand)
}

// Append adds the writes of another batch, which may be nil.
func (b *Batch) Append(other *Batch) {
	if other == nil {
		return
	}
	b.refuse(other.err)
	if other.db != nil {
		b.belongTo(other.db)
	}
	if size := b.Size() + other.Size(); size > MaxBatchBytes {
		b.refuse(base.TooLarge("batch", size, MaxBatchBytes))
		return
	}
	b.writes.Data = append(b.writes.Data, other.writes.Data...)
	b.writes.Targets = append(b.writes.Targets, other.writes.Targets...)
	b.writes.Writes += other.writes.Writes
}

// Len returns the number of writes in the batch. A range with no key in it is none.
func (b *Batch) Len() int { return b.writes.Writes }

// Size returns the bytes that the batch counts against [MaxBatchBytes].
func (b *Batch) Size() int { return len(b.writes.Data) }

// Reset empties the batch, and keeps its memory.
func (b *Batch) Reset() {
	clear(b.writes.Targets)
	*b = Batch{writes: commit.Batch{Data: b.writes.Data[:0], Targets: b.writes.Targets[:0]}}
}

func (b *Batch) add(f *Family, kind sstable.Kind, key, value []byte) {
	switch {
	case len(key) > MaxKeyBytes:
		b.refuse(base.TooLarge("key", len(key), MaxKeyBytes))
	case len(value) > MaxValueBytes:
		b.refuse(base.TooLarge("value", len(value), MaxValueBytes))
	}
	b.use(f, kind)
	b.encode(f, kind, key, value)
}

// use notes that the next write is to f.
func (b *Batch) use(f *Family, kind sstable.Kind) {
	if f == nil {
		b.refuse(errForeignFamily)
		return
	}
	if kind != sstable.KindSet && f.opts.Ordered != nil {
		b.refuse(base.Invalid("family %q is ordered, so its keys can only be set", f.Name()))
	}
	if n := len(b.writes.Targets); n == 0 || b.writes.Targets[n-1] != &f.target {
		b.belongTo(f.db)
		b.writes.Targets = append(b.writes.Targets, &f.target)
	}
}

func (b *Batch) belongTo(db *DB) {
	if b.db != nil && b.db != db {
		b.refuse(errForeignFamily)
	}
	b.db = db
}

func (b *Batch) encode(f *Family, kind sstable.Kind, key, value []byte) {
	if size := b.Size() + batch.MaxFramingBytes + len(key) + len(value); size > MaxBatchBytes {
		b.refuse(base.TooLarge("batch", size, MaxBatchBytes))
	}
	if b.err == nil {
		b.writes.Data = batch.Append(b.writes.Data, kind, f.target.ID, key, value)
		b.writes.Writes++
	}
}

func (b *Batch) refuse(err error) {
	if b.err == nil {
		b.err = err
	}
}

// check returns why db cannot take the batch.
func (b *Batch) check(db *DB) error {
	if b.db != nil && b.db != db {
		return errForeignFamily
	}
	return b.err
}
