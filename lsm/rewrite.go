package lsm

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/merge"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

// rewriter turns the keys of a flush or compaction into sstables. It leaves out what no read can see,
// and joins each key's parts into one entry.
type rewriter struct {
	ctx      context.Context
	done     <-chan struct{}
	family   *Family
	builder  runs.Builder
	resolver merge.Resolver
	filter   jobFilter
	// older is the runs under the input. A delete is needed only where one of them may hold the key.
	older         []shape.Run
	deletedRanges []base.Span
	// neighbours is set for a purge, which looks into the other runs rather than at their bounds.
	neighbours *neighbours

	joined   [1][]byte
	mergeErr error
}

func (f *Family) newRewriter(ctx context.Context, output *runs.Output, older []shape.Run, deleted []base.Span) *rewriter {
	deleted = base.Coalesce(slices.DeleteFunc(deleted, func(s base.Span) bool { return !shape.Overlaps(older, s) }))
	return &rewriter{
		ctx: ctx, done: ctx.Done(), family: f, resolver: f.resolver(f.TideMark()), older: older, deletedRanges: deleted,
		builder: f.newBuilder(output, slices.Clone(deleted)),
	}
}

func (f *Family) newBuilder(output *runs.Output, deleted []base.Span) runs.Builder {
	layout := f.picker.Layout()
	return runs.Builder{
		Output: output, SSTableBytes: layout.SSTableBytes, Ordered: layout.Ordered,
		Stamp: f.opts.Stamp, LargeBlocks: f.opts.Streamed, DeletedRanges: deleted,
	}
}

// add takes the next key, with its parts newest first.
func (r *rewriter) add(key []byte, parts [][]byte, kind sstable.Kind) error {
	select {
	case <-r.done:
		return context.Cause(r.ctx)
	default:
	}
	parts, kind = r.resolver.Live(key, parts, kind)
	if len(parts) == 0 {
		return r.addAbsent(key, kind)
	}
	if r.neighbours != nil {
		if hidden, _, err := r.neighbours.newerHides(key); hidden || err != nil {
			return err
		}
	}
	if kind == sstable.KindMerge {
		if held, err := r.olderMayHold(key); err != nil {
			return err
		} else if !held {
			kind = sstable.KindDelete // Nothing is under the operands, so they make a whole value.
		}
	}
	value, err := r.resolver.Join(key, parts, kind)
	if size := len(key) + len(value); err == nil && size > base.MaxEntryBytes {
		err = base.TooLarge("merged value", size, base.MaxEntryBytes)
	}
	if err != nil { // The parts are kept as they are: one bad operand must not stop every flush of the database.
		r.mergeErr = err
		return r.builder.Add(key, parts, kind)
	}
	r.resolver.MakeRoom(len(value))
	if kind != sstable.KindMerge {
		kind = sstable.KindSet
	}
	value, kept, err := r.filter.apply(key, value, kind == sstable.KindSet)
	switch {
	case err != nil:
		return err
	case !kept:
		return r.addAbsent(key, kind)
	}
	r.joined[0] = value
	return r.builder.Add(key, r.joined[:], kind)
}

// addAbsent takes a key of which nothing is left. Unless that was only operands, it must go on hiding older values.
func (r *rewriter) addAbsent(key []byte, kind sstable.Kind) error {
	if _, covered := base.FindSpan(r.deletedRanges, key); covered || kind == sstable.KindMerge {
		return nil
	}
	if held, err := r.olderMayHold(key); !held || err != nil {
		return err
	}
	return r.builder.Add(key, nil, sstable.KindDelete)
}

func (r *rewriter) olderMayHold(key []byte) (bool, error) {
	if r.neighbours != nil {
		return r.neighbours.olderHolds(key)
	}
	return shape.MayHold(r.older, key), nil
}

// finish returns the sstables, as runs.
func (r *rewriter) finish() ([][]*shape.SSTable, error) {
	if r.mergeErr != nil {
		r.family.db.dir.Report("merging operands", r.mergeErr)
	}
	return r.builder.Finish()
}
