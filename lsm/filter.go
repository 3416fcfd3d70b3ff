package lsm

import (
	"errors"
	"fmt"
	"io"
)

// CompactionFilterFactory makes a family's filters. Jobs of different families run concurrently.
type CompactionFilterFactory interface {
	// NewCompactionFilter is called once for each job, on the job's goroutine. nil keeps everything.
	NewCompactionFilter(CompactionContext) CompactionFilter
}

// CompactionContext describes the job that a filter is made for.
type CompactionContext struct {
	Family      string
	OutputLevel int
	// Manual is set for [Family.Compact], and Bottommost if no older sstable can hold the job's keys.
	Manual, Bottommost bool
}

// CompactionFilter sees the values that one compaction job rewrites, in key order and on one
// goroutine. A flush runs no filter. A filter may read the database, but a write could wait for
// the very job that makes it.
//
// If the filter has a method Close() error, it is called at the end of the job. If that fails, or
// the filter panics, the job fails, and nothing that it decided takes effect. After five such jobs in a
// row in the background, one runs with no filter.
type CompactionFilter interface {
	// Filter must not change or keep its arguments. The bytes are the new value, for Change.
	Filter(key, value []byte) (Decision, []byte)
}

// OperandFilter is a [CompactionFilter] that also asks to see merge operands whose older history
// is outside the job. Removing one leaves that history as it is.
type OperandFilter interface {
	CompactionFilter
	FilterOperand(key, operand []byte) (Decision, []byte)
}

// Decision is a filter's verdict on one entry.
type Decision int

// The decisions of a filter.
const (
	Keep   Decision = iota // leave it as it is
	Remove                 // delete it; no older value comes back
	Change                 // replace it with the bytes returned
)

// jobFilter is a job's filter with its optional methods looked up. The zero value keeps everything.
type jobFilter struct {
	values   CompactionFilter
	operands OperandFilter
	acted    bool // It has decided anything but Keep.
}

// filterError is a failure of the user's filter, and not of the disk.
type filterError struct{ error }

func (e filterError) Unwrap() error { return e.error }

// withFilter runs a job's work with a new filter from factory, which may be nil, and then closes the filter.
func withFilter(factory CompactionFilterFactory, ctx CompactionContext, work func(jobFilter) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.Join(err, filterError{fmt.Errorf("panic: %v", cause)})
		}
	}()
	var f jobFilter
	if factory != nil {
		f.values = factory.NewCompactionFilter(ctx)
		f.operands, _ = f.values.(OperandFilter)
	}
	defer func() { err = errors.Join(err, f.close()) }()
	return work(f)
}

// apply returns what is left of a whole value or an operand.
func (f *jobFilter) apply(key, value []byte, whole bool) (left []byte, kept bool, err error) {
	decision := Keep
	if whole && f.values != nil {
		decision, left = f.values.Filter(key, value)
	} else if f.operands != nil {
		decision, left = f.operands.FilterOperand(key, value)
	}
	f.acted = f.acted || decision != Keep
	switch decision {
	case Keep:
		return value, true, nil
	case Remove:
		return nil, false, nil
	case Change:
		return left, true, nil
	}
	return nil, false, filterError{fmt.Errorf("the compaction filter returned the unknown decision %d", decision)}
}

func (f *jobFilter) close() error {
	if closer, ok := f.values.(io.Closer); ok {
		if err := closer.Close(); err != nil {
			return filterError{fmt.Errorf("closing the compaction filter: %w", err)}
		}
	}
	return nil
}
