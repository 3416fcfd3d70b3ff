// Package base holds what every layer shares: limits, key spans, errors, file names and checked decoding.
package base

// Limits on what one write may hold.
const (
	MaxKeyBytes   = 1 << 20
	MaxValueBytes = 256 << 20
	MaxBatchBytes = 1 << 30
	MaxNameBytes  = 4096
)

// What package sstable and its users must agree on.
const (
	// SSTableMagic is in every footer, before its last four bytes.
	SSTableMagic = "tidemkST"
	// MaxEntryBytes is the most that a key and its merged value can take together.
	MaxEntryBytes = 3<<29 - 15
	// StampQuantiles is into how many equal shares of its bytes an sstable's stamps cut it.
	StampQuantiles = 8
)

// Stamp gives the range of stamps in a value or operand.
type Stamp func(key, value []byte) (oldest, newest uint64)
