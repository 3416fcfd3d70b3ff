package lsm

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/batch"
	"github.com/tidemark/tidemark/internal/merge"
	"github.com/tidemark/tidemark/internal/views"
	"github.com/tidemark/tidemark/memtable"
	"github.com/tidemark/tidemark/sstable"
)

// maxScannedWrites is how many writes a Get looks through before it is cheaper to index them.
const maxScannedWrites = 8

// ownWrites is a transaction's batch, and private memtables to read it by. Those are filled only when a
// read needs them, which in most transactions is never.
type ownWrites struct {
	batch        Batch
	memtables    map[uint32]*memtable.Memtable // By family ID.
	indexed      int                           // How many writes they hold, and so their last sequence number.
	indexedBytes int
}

// appendParts appends the parts that the transaction has written for key, newest first.
func (w *ownWrites) appendParts(parts [][]byte, f *Family, key []byte) ([][]byte, sstable.Kind) {
	if w.batch.Len()-w.indexed > maxScannedWrites || w.unindexedTouch(f, key) {
		w.index()
	}
	m := w.memtables[f.target.ID]
	if m == nil {
		return parts, sstable.KindMerge
	}
	kind := m.View().Get(uint64(w.indexed), key, func(part []byte) bool {
		parts = append(parts, part)
		return true
	})
	return parts, kind
}

// sourcesOf returns a cursor over the writes to f so far, if there are any.
func (w *ownWrites) sourcesOf(f *Family) []merge.Source {
	w.index()
	if m := w.memtables[f.target.ID]; m != nil {
		return []merge.Source{views.SourceOf(m.View(), uint64(w.indexed))}
	}
	return nil
}

func (w *ownWrites) unindexedTouch(f *Family, key []byte) bool {
	var op batch.Op
	for rest := w.batch.writes.Data[w.indexedBytes:]; len(rest) > 0; {
		rest, _ = op.Decode(rest) // The batch was encoded here.
		if op.Family == f.target.ID && (op.Kind == batch.KindDeleteRange || bytes.Equal(op.Key, key)) {
			return true
		}
	}
	return false
}

func (w *ownWrites) index() {
	var op batch.Op
	for rest := w.batch.writes.Data[w.indexedBytes:]; len(rest) > 0; {
		rest, _ = op.Decode(rest) // The batch was encoded here.
		w.indexed++
		m := w.memtableOf(op.Family)
		if op.Kind == batch.KindDeleteRange {
			m.DeleteRange(uint64(w.indexed), op.Key, op.Span().Upper)
		} else {
			m.Add(uint64(w.indexed), memtable.Write{Kind: op.Kind, Key: op.Key, Value: op.Value})
		}
	}
	w.indexedBytes = w.batch.Size()
}

func (w *ownWrites) memtableOf(family uint32) *memtable.Memtable {
	if w.memtables == nil {
		w.memtables = map[uint32]*memtable.Memtable{}
	}
	if w.memtables[family] == nil {
		w.memtables[family] = memtable.New(nil)
	}
	return w.memtables[family]
}
