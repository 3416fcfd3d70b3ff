package tidemarkraft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/hashicorp/raft"

	"github.com/tidemark/tidemark/lsm"
)

// keptBufferBytes is the largest write whose buffers are kept for the next.
const keptBufferBytes = 4 << 20

// bounds are the lowest and highest index held. The zero value is an empty log.
type bounds struct {
	first, last uint64
	held        bool
}

func (b bounds) with(index uint64) bounds {
	if !b.held {
		return bounds{index, index, true}
	}
	return bounds{min(b.first, index), max(b.last, index), true}
}

func indexKey(index uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 8), index) }

// keyAfter returns the upper bound that includes index.
func keyAfter(index uint64) []byte {
	if index == math.MaxUint64 {
		return nil
	}
	return indexKey(index + 1)
}

func (s *Store) currentBounds() (bounds, error) {
	if b := s.bounds.Load(); b != nil {
		return *b, nil
	}
	return bounds{}, lsm.ErrClosed
}

// FirstIndex returns the lowest index held, or 0 if the log is empty.
func (s *Store) FirstIndex() (uint64, error) {
	b, err := s.currentBounds()
	return b.first, err
}

// LastIndex returns the highest index held, or 0 if the log is empty.
func (s *Store) LastIndex() (uint64, error) {
	b, err := s.currentBounds()
	return b.last, err
}

// GetLog reads an entry, or returns raft.ErrLogNotFound.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	record, err := s.log.Get(indexKey(index))
	if errors.Is(err, lsm.ErrNotFound) {
		return raft.ErrLogNotFound // Raft compares it with ==.
	}
	if err != nil {
		return err
	}
	if err := decodeEntry(record, entry); err != nil {
		return fmt.Errorf("raft log entry %d: %w", index, err)
	}
	entry.Index = index
	return nil
}

func appendEntry(dst []byte, entry *raft.Log) []byte {
	dst = binary.AppendUvarint(append(dst, formatVersion, byte(entry.Type)), entry.Term)
	dst = appendTime(dst, entry.AppendedAt)
	return appendNullable(appendNullable(dst, entry.Extensions), entry.Data)
}

func decodeEntry(record []byte, entry *raft.Log) error {
	d, err := openRecord(record)
	if err != nil {
		return err
	}
	*entry = raft.Log{
		Type: raft.LogType(d.Byte()), Term: d.Uvarint(),
		AppendedAt: readTime(&d), Extensions: readNullable(&d), Data: readNullable(&d),
	}
	if !d.Done() {
		return errMalformed
	}
	return nil
}

// StoreLog stores one entry.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs stores entries, whose indexes may leave gaps and replace others. Up to 1 GiB it stores all
// or none. More goes in several writes, in order, so a crash may leave the first entries alone: to Raft
// that is a shorter log.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := s.currentBounds()
	if err != nil {
		return err
	}
	var total int64
	for _, entry := range entries {
		size := entryBytes(entry)
		if size > lsm.MaxValueBytes {
			return fmt.Errorf("%w: raft log entry %d has %d bytes, and may have %d", lsm.ErrTooLarge, entry.Index, size, lsm.MaxValueBytes)
		}
		total += size
	}
	if total > keptBufferBytes {
		defer s.dropBuffers()
	}
	s.batch.Reset()
	for _, entry := range entries {
		if s.batch.Len() > 0 && int64(s.batch.Size())+entryBytes(entry) > s.maxBatchBytes {
			if err := s.apply(b); err != nil {
				return err
			}
			s.batch.Reset()
		}
		s.record = appendEntry(s.record[:0], entry)
		s.batch.Set(s.log, indexKey(entry.Index), s.record)
		b = b.with(entry.Index)
	}
	return s.apply(b)
}

// entryBytes is at least what an entry adds to a batch.
func entryBytes(entry *raft.Log) int64 {
	const overhead = 80
	return overhead + int64(len(entry.Extensions)) + int64(len(entry.Data))
}

func (s *Store) dropBuffers() {
	s.batch = lsm.Batch{}
	s.record = nil
}

// DeleteRange deletes the entries from first to last, both included, in one small write.
func (s *Store) DeleteRange(first, last uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	b, err := s.currentBounds()
	if err != nil {
		return err
	}
	first = max(first, b.first)
	last = min(last, b.last)
	if !b.held || first > last {
		return nil
	}
	switch {
	case first == b.first && last == b.last:
		b = bounds{}
	case first == b.first:
		b, err = s.findBounds(keyAfter(last), nil)
	case last == b.last:
		b, err = s.findBounds(indexKey(b.first), indexKey(first))
	}
	if err != nil {
		return err
	}
	s.batch.Reset()
	s.batch.DeleteRange(s.log, indexKey(first), keyAfter(last))
	return s.apply(b)
}

// apply writes the batch, after which the log has the bounds b.
func (s *Store) apply(b bounds) error {
	if err := s.db.Apply(&s.batch); err != nil {
		return err
	}
	s.bounds.Store(&b)
	return nil
}

func (s *Store) findBounds(lower, upper []byte) (b bounds, err error) {
	it, err := s.log.NewIter(lower, upper)
	if err != nil {
		return b, err
	}
	for _, move := range []func() bool{it.First, it.Last} {
		if !move() {
			break
		}
		if len(it.Key()) != 8 {
			return b, errors.Join(fmt.Errorf("raft log key %.20q: %w", it.Key(), errMalformed), it.Close())
		}
		b = b.with(binary.BigEndian.Uint64(it.Key()))
	}
	return b, errors.Join(it.Err(), it.Close())
}
