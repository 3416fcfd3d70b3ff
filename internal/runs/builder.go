package runs

import (
	"bytes"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

// Builder cuts rising keys, and the deleted ranges among them, into sstables.
type Builder struct {
	Output       *Output
	SSTableBytes int64
	Stamp        base.Stamp
	LargeBlocks  bool
	// Ordered says that stamps are positions. Sstables are then cut only between positions, and a gap
	// starts a new run.
	Ordered bool
	// DeletedRanges is sorted and disjoint. Each is clipped to the sstables that it reaches into.
	DeletedRanges []base.Span

	writer       *sstable.Writer
	lastPosition uint64
	run          []*shape.SSTable
	runs         [][]*shape.SSTable
}

// Add takes the next key, with its parts newest first.
func (b *Builder) Add(key []byte, parts [][]byte, kind sstable.Kind) error {
	cut, gap := b.writer != nil && b.writer.Size() >= b.SSTableBytes, false
	if b.Ordered {
		position, _ := b.Stamp(key, nil)
		gap = b.writer != nil && position-b.lastPosition > 1
		cut = gap || cut && position != b.lastPosition
		b.lastPosition = position
	}
	if cut {
		if err := b.finishSSTable(key); err != nil {
			return err
		}
	}
	if gap {
		b.runs = append(b.runs, b.run)
		b.run = nil
	}
	if err := b.startSSTable(); err != nil {
		return err
	}
	return b.writer.Add(key, parts, kind)
}

// Finish returns the sstables, in one run unless Ordered. They are fully described once the output is finished.
func (b *Builder) Finish() ([][]*shape.SSTable, error) {
	if b.writer == nil && len(b.DeletedRanges) == 0 {
		return nil, nil
	}
	if err := b.startSSTable(); err != nil {
		return nil, err
	}
	err := b.finishSSTable(nil)
	return append(b.runs, b.run), err
}

func (b *Builder) startSSTable() error {
	if b.writer != nil {
		return nil
	}
	err := b.Output.begin()
	if err == nil {
		b.writer = sstable.NewWriter(b.Output.writer, b.Stamp)
		b.writer.LargeBlocks = b.LargeBlocks
	}
	return err
}

// finishSSTable ends the current sstable just before the key limit, or with nil takes all that is left.
func (b *Builder) finishSSTable(limit []byte) error {
	before := base.Span{Upper: bytes.Clone(limit)}
	var erases []base.Span
	for len(b.DeletedRanges) > 0 && !before.Above(b.DeletedRanges[0].Lower) {
		span := b.DeletedRanges[0]
		if before.Encloses(span) {
			b.DeletedRanges = b.DeletedRanges[1:]
		} else {
			span.Upper = before.Upper
			b.DeletedRanges[0].Lower = before.Upper
		}
		if err := b.writer.DeleteRange(span.Lower, span.Upper); err != nil {
			return err
		}
		if len(erases) < shape.MaxErases {
			erases = append(erases, span.Clone())
		}
	}
	properties, err := b.writer.Finish()
	if err != nil {
		return err
	}
	t := shape.Describe(0, shape.Place{}, properties)
	t.Erases = erases
	b.writer = nil
	b.run = append(b.run, t)
	return b.Output.end(t)
}
