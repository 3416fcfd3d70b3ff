package sstable

import "github.com/golang/snappy"

const (
	// After this many bytes in a row that snappy could not shrink, it is tried on samples only. The gaps between
	// those double, up to maxBytesPerSample.
	maxFruitlessBytes = 8 << 10
	maxBytesPerSample = 128 << 10
	// A block of one large value is judged by this much of its middle first. That must shrink by a sixteenth,
	// since snappy often finds a little more in its own output.
	probeBytes = 2 << 10
)

// compressor applies snappy where it pays, and wastes little time on data that is compressed already.
type compressor struct {
	room           []byte
	fruitlessBytes int
	skippedBytes   int
}

// compress returns contents in snappy, or nil if that is not worth decoding on every read.
// The result holds until the next call.
func (c *compressor) compress(contents []byte, isOneValue bool) []byte {
	c.skippedBytes += len(contents)
	if c.fruitlessBytes >= maxFruitlessBytes && c.skippedBytes < c.fruitlessBytes {
		return nil
	}
	sinceLastTry := c.skippedBytes
	c.skippedBytes = 0
	isWorthTrying := !isOneValue || len(contents) < 4*probeBytes || c.saves(contents[len(contents)/2:][:probeBytes], 16)
	if !isWorthTrying || !c.saves(contents, 8) {
		c.fruitlessBytes = min(c.fruitlessBytes+sinceLastTry, maxBytesPerSample)
		return nil
	}
	c.fruitlessBytes = 0
	return c.room
}

// saves compresses data into room, and reports whether that took off more than one of so many shares.
func (c *compressor) saves(data []byte, shares int) bool {
	c.room = snappy.Encode(c.room[:cap(c.room)], data)
	return len(c.room) < len(data)-len(data)/shares
}
