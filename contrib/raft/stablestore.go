package tidemarkraft

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/lsm"
)

// Set stores a value.
func (s *Store) Set(key, value []byte) error {
	return s.stable.Set(key, append([]byte{formatVersion}, value...))
}

// Get returns a value, or nil if the key has none.
func (s *Store) Get(key []byte) ([]byte, error) {
	record, err := s.stable.Get(key)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	d, err := openRecord(record)
	if err != nil {
		return nil, fmt.Errorf("raft value %q: %w", key, err)
	}
	return d.Rest, nil
}

// SetUint64 stores a number.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 returns a number, or 0 if the key has none.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if value == nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, fmt.Errorf("raft value %q has %d bytes, so it is no number", key, len(value))
	}
	return binary.BigEndian.Uint64(value), nil
}
