package changestream

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/tidemark/tidemark/binlog"
)

// A chain fingerprints changes that have no commit LSN. It restarts wherever the stream names a new
// transaction or position, so that a change there is recognised in any file. Other changes are
// recognised only after the same changes.
type chain struct {
	last                  fingerprint
	transaction, position []byte // of the last change
	restarted             bool   // at the last change, so that its fingerprint depends on no other

	atPosition map[fingerprint]uint64 // how often each change has come since the restart
	hash       hash.Hash
	writer     *bufio.Writer
}

func (c *chain) restart() {
	c.last = fingerprint{}
	if len(c.atPosition) > 8 {
		c.atPosition = nil // Clearing a map takes as long as it once was.
	}
	clear(c.atPosition)
}

func (c *chain) add(e *event) {
	if e.hasPlace() && (!bytes.Equal(e.transaction, c.transaction) || !bytes.Equal(e.position, c.position)) {
		c.restart()
		c.transaction = append(c.transaction[:0], e.transaction...)
		c.position = append(c.position[:0], e.position...)
	}
	c.restarted = c.last == fingerprint{}
	c.last = c.sum(c.last, e)
}

// sum takes the first half of the SHA-256 of a fingerprint and a change. Fingerprints are stored, so
// this can never change.
func (c *chain) sum(last fingerprint, e *event) (next fingerprint) {
	if c.hash == nil {
		c.hash = sha256.New()
		c.writer = bufio.NewWriter(c.hash)
	}
	after := e.after
	if e.op == binlog.Update && slices.ContainsFunc(after, column.isPlaceholder) {
		after = slices.Clone(after)
		after.replacePlaceholders(e.before, func(column) bool { return true })
	}
	c.hash.Reset()
	head := append(append(c.writer.AvailableBuffer(), last[:]...), byte(e.op))
	for _, field := range [...][]byte{e.transaction, e.position, e.schema, e.table} {
		head = append(append(head, field...), 0)
	}
	c.write(head)
	c.writeObject(e.before)
	c.writeObject(after)
	_ = c.writer.Flush() // A hash takes every write.
	copy(next[:], c.hash.Sum(c.writer.AvailableBuffer()))
	return next
}

func (c *chain) write(data []byte) { _, _ = c.writer.Write(data) }

// writeObject hashes what appendObject would give, without a copy of large values.
func (c *chain) writeObject(im image) {
	c.write(append(c.writer.AvailableBuffer(), '{'))
	for i, column := range im {
		name := c.writer.AvailableBuffer()
		if i > 0 {
			name = append(name, ',')
		}
		c.write(append(append(name, column.name...), ':'))
		c.write(column.value)
	}
	c.write(append(c.writer.AvailableBuffer(), '}'))
}

func (c *chain) mark() mark { return mark{fingerprintMark, c.last} }

// identify returns what tells the last change from every other. Where its position allows, that does not
// depend on its neighbours, which differ between two dumps of a topic. again says that an equal change has
// just come at the same position, and is taken for another.
func (c *chain) identify(e *event, keyed bool) (id fingerprint, again bool) {
	if e.snapshot && (!keyed || !e.hasPlace()) || !e.snapshot && !e.located {
		return c.last, false
	}
	id = c.last
	if !c.restarted {
		id = c.sum(fingerprint{}, e)
	}
	if e.snapshot || e.numbered {
		return id, false
	}
	if c.atPosition == nil {
		c.atPosition = map[fingerprint]uint64{}
	}
	earlier := c.atPosition[id]
	c.atPosition[id]++
	binary.BigEndian.PutUint64(id[:], binary.BigEndian.Uint64(id[:])+earlier)
	return id, earlier > 0
}
