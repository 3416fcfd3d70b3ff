package cq

import (
	"cmp"
	"errors"
	"math"
)

const (
	defaultLimit  = 32
	defaultBudget = 800

	// Estimate reads at most this many stretches of chunkEntries: a little over RocketMQ's 20,000 entries.
	estimateSamples = 160
)

// PullOptions select and bound the entries of [Store.PullTags]. A negative bound is off.
type PullOptions struct {
	// Tags are the codes to match, by their low 32 bits as in RocketMQ. None matches every entry.
	Tags []int64
	// Limit is the most entries to return. The default is 32.
	Limit int
	// Budget is the most entries to examine. The default is 800, or Limit if that is more.
	Budget int
	// MaxBytes bounds the sum of the entries' sizes, though the first match is always returned. The default is off.
	MaxBytes int64
}

// PullTags is [Store.Pull] for a subscription. It appends the matching entries to dst, and returns the offset to go
// on from. Unless offset is the end of the queue, that is further on, even if nothing matched. With [ErrExpired] and
// [ErrOutOfRange] it is the nearest offset that can be pulled.
func (s *Store) PullTags(dst []Entry, q Queue, offset int64, opts *PullOptions) (entries []Entry, next int64, err error) {
	var o PullOptions
	if opts != nil {
		o = *opts
	}
	o.Limit = cmp.Or(o.Limit, defaultLimit)
	o.Budget = cmp.Or(o.Budget, max(defaultBudget, o.Limit))
	err = s.read(q, func(r *reader) (err error) {
		entries, next, err = r.pullTags(dst, offset, &o)
		if errors.Is(err, ErrExpired) || errors.Is(err, ErrOutOfRange) {
			next = min(max(offset, r.first), r.next)
		}
		return err
	})
	switch {
	case err == nil:
		return entries, next, nil
	case errors.Is(err, ErrExpired) || errors.Is(err, ErrOutOfRange):
		return dst, next, err
	}
	return dst, offset, err
}

func (r *reader) pullTags(dst []Entry, offset int64, o *PullOptions) (_ []Entry, next int64, err error) {
	if offset < r.first || offset >= r.next {
		return dst, offset, r.checkOffset(offset)
	}
	stop := r.stop(offset, int64(o.Budget))
	if len(o.Tags) == 0 {
		stop = min(stop, r.stop(offset, int64(o.Limit)))
	}
	var matched int
	var bytes int64
	for next = offset; next < stop; {
		entries, err := r.pull(r.scratch[:0], next, min(stop-next, chunkEntries-next%chunkEntries))
		if err != nil {
			return nil, 0, err
		}
		for i := range entries {
			if e := &entries[i]; matches(o.Tags, e) {
				bytes += int64(e.Size)
				if matched > 0 && o.MaxBytes > 0 && bytes > o.MaxBytes {
					return dst, e.Offset, nil
				}
				dst = append(dst, *e)
				matched++
				if matched == o.Limit {
					return dst, e.Offset + 1, nil
				}
			}
		}
		next += int64(len(entries))
	}
	return dst, next, nil
}

func matches(tags []int64, e *Entry) bool {
	for _, tag := range tags {
		if int32(tag) == int32(e.TagsCode) {
			return true
		}
	}
	return len(tags) == 0
}

// Estimate counts the live entries of q in [from, to) that match any of tags, or all of them if there are no tags.
// It is exact with no tags or up to 20,000 entries. Beyond that it scales up samples from across the range.
func (s *Store) Estimate(q Queue, from, to int64, tags ...int64) (int64, error) {
	var count int64
	err := s.read(q, func(r *reader) (err error) {
		if err := r.findFirst(); err != nil {
			return err
		}
		count, err = r.estimate(max(from, r.first), min(to, r.next), tags)
		return err
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

func (r *reader) estimate(from, to int64, tags []int64) (int64, error) {
	if from >= to {
		return 0, nil
	}
	if len(tags) == 0 {
		return to - from, nil
	}
	// Samples are whole chunks but at the two ends, evenly spaced; all of them if there are few enough.
	firstChunk := from / chunkEntries
	chunkCount := (to-1)/chunkEntries - firstChunk + 1
	samples := min(chunkCount, estimateSamples)
	var examined, matched int64
	for i := range samples {
		index := firstChunk + chunkCount/samples*i + chunkCount%samples*i/samples
		entries, err := r.peek(max(from, index*chunkEntries), to)
		if err != nil {
			return 0, err
		}
		examined += int64(len(entries))
		for j := range entries {
			if matches(tags, &entries[j]) {
				matched++
			}
		}
	}
	return int64(math.Round(float64(matched) * float64(to-from) / float64(examined))), nil
}
