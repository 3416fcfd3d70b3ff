package cq

import "github.com/tidemark/tidemark/lsm"

const (
	// pageQueues is how many queues go into one batch when an expiry or a truncation touches more.
	pageQueues = 4096
	// The buffers of a batch are kept for the next, unless it had more than keptOperations or keptBytes.
	keptOperations = 1 << 14
	keptBytes      = 4 << 20
	// pointDeletes is the most chunks that are deleted one by one. A range tombstone slows reads until it is compacted.
	pointDeletes = 8
)

// A writer turns changes to queues into a batch for the engine.
type writer struct {
	entries, meta *lsm.Family
	// comingMark is the mark, or the one that Expire is about to store. The engine may drop every chunk of a queue
	// that ends below it, so an append to such a queue must also write the queue's end to its record.
	comingMark int64
	// warnedMark is the last mark that the logger was told hides new records.
	warnedMark int64
	receipt    lsm.Receipt // of the last commit

	batch      lsm.Batch
	plan       plan
	key, value []byte
}

// withWriter runs work as the only writer, with an empty batch and no truncation left unfinished. Its receipt covers
// all that the store has committed. The caller syncs to it after the lock is released, so that writers share an fsync.
func (s *Store) withWriter(work func() error) (lsm.Receipt, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.writer.reset()
	if err := s.checkWritable(); err != nil {
		return 0, err
	}
	if err := s.finishTruncation(); err != nil {
		return 0, err
	}
	err := work()
	return s.writer.receipt, err
}

// commit writes the batch, and empties it.
func (s *Store) commit() error {
	defer s.writer.resetBatch()
	if s.readOnly { // A read-only Open finishes a truncation in memory alone.
		return nil
	}
	receipt, err := s.db.Commit(&s.writer.batch)
	if err != nil {
		return err
	}
	s.writer.receipt = receipt
	return nil
}

// commitAndReplace writes a batch that takes entries away, and then lets update bring the queue index into line.
func (s *Store) commitAndReplace(update func()) error {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	if err := s.commit(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	update()
	s.replacements.Add(1)
	return nil
}

func (w *writer) reset() {
	w.resetBatch()
	w.plan.reset()
}

func (w *writer) resetBatch() {
	if w.batch.Len() > keptOperations || w.batch.Size() > keptBytes {
		w.batch = lsm.Batch{}
	}
	w.batch.Reset()
}

func (w *writer) mergeEntry(number int64, e *Entry) {
	w.key = appendChunkKey(w.key[:0], number, e.Offset/chunkEntries)
	if fitsSingle(e) {
		w.value = appendSingle(w.value[:0], e)
	} else {
		w.pack([]Entry{*e})
	}
	w.batch.Merge(w.entries, w.key, w.value)
}

// setChunk makes entries all that their chunk holds.
func (w *writer) setChunk(number int64, entries []Entry) {
	w.key = appendChunkKey(w.key[:0], number, entries[0].Offset/chunkEntries)
	w.pack(entries)
	w.batch.Set(w.entries, w.key, w.value)
}

func (w *writer) pack(entries []Entry) {
	c := chunks.Get().(*chunk)
	defer chunks.Put(c)
	w.value = c.appendPart(w.value[:0], int(entries[0].Offset%chunkEntries), entries)
}

// deleteChunks deletes the chunks of a queue from index first to the one that holds its last entry.
func (w *writer) deleteChunks(q extent, first int64) {
	last := (q.next - 1) / chunkEntries
	if last-first >= pointDeletes {
		w.batch.DeleteRange(w.entries, appendChunkKey(nil, q.number, first), appendChunkKey(nil, q.number, last+1))
		return
	}
	for index := first; index <= last; index++ {
		w.key = appendChunkKey(w.key[:0], q.number, index)
		w.batch.Delete(w.entries, w.key)
	}
}

func (w *writer) setQueue(name Queue, number int64, end tail) {
	w.key = appendQueueKey(w.key[:0], queuePrefix, name)
	w.value = appendVarints(w.value[:0], number, end.next, end.lastPhy)
	w.batch.Set(w.meta, w.key, w.value)
}

func (w *writer) deleteQueue(name Queue) {
	w.key = appendQueueKey(w.key[:0], queuePrefix, name)
	w.batch.Delete(w.meta, w.key)
}

func (w *writer) setDeletion(key []byte, del deletion) {
	w.value = del.appendTo(w.value[:0])
	w.batch.Set(w.meta, key, w.value)
}

func (w *writer) setState(st state) {
	w.value = st.appendTo(w.value[:0])
	w.batch.Set(w.meta, stateKey, w.value)
}
