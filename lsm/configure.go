package lsm

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/jobs"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/internal/manifest"
)

// configureFamily asks for a family's options, checks them against what is stored, and fills in the rest of that.
func configureFamily(db *DB, stored *manifest.Info) (*Family, error) {
	f := &Family{db: db}
	f.target.ID, f.target.Name = stored.ID, string(stored.Name)
	f.compactor = compactor{family: f, lock: lifetime.NewLock(), opened: time.Now()}
	if err := f.configure(stored); err != nil {
		return nil, fmt.Errorf("family %q: %w", f.Name(), err)
	}
	return f, nil
}

func (f *Family) configure(stored *manifest.Info) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // The options, and the names of policy and merger, are the user's code.
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	f.opts = f.db.opts.Family(f.Name())
	var needsFilter func(first, last uint64) bool
	if ordered := f.opts.Ordered; ordered != nil {
		needsFilter = guardNeedsFilter(ordered)
		f.opts.Stamp = func(key, _ []byte) (oldest, newest uint64) {
			position := ordered.Position(key)
			return position, position
		}
	}
	if f.opts.Stamp != nil {
		f.opts.Stamp = f.guardStamp(f.opts.Stamp)
	}
	if f.picker, err = jobs.NewPicker(f.opts.Policy, f.db.opts.scaleBytes(), needsFilter); err != nil {
		return err
	}
	return f.opts.reconcile(stored, f.db.opts.ReadOnly)
}

// guardStamp makes a value whose stamp panics one that never expires. Failing instead would stop every
// flush of the database for as long as the value is in the WAL.
func (f *Family) guardStamp(stamp base.Stamp) base.Stamp {
	var reported atomic.Bool
	return func(key, value []byte) (oldest, newest uint64) {
		defer func() {
			if cause := recover(); cause != nil {
				oldest, newest = math.MaxUint64, math.MaxUint64
				if !reported.Swap(true) {
					f.db.dir.Report("stamping", fmt.Errorf("family %q, key %.64q: panic: %v; such values never expire", f.Name(), key, cause))
				}
			}
		}()
		return stamp(key, value)
	}
}

// guardNeedsFilter takes a panic for a yes, which is always safe.
func guardNeedsFilter(ordered Ordered) func(first, last uint64) bool {
	return func(first, last uint64) (needs bool) {
		defer func() {
			if recover() != nil {
				needs = true
			}
		}()
		return ordered.NeedsFilter(first, last)
	}
}

func (o FamilyOptions) reconcile(stored *manifest.Info, readOnly bool) error {
	policy, merger := compaction.Leveled{}.Name(), manifest.Text("")
	switch {
	case o.Ordered != nil:
		policy = manifest.OrderedPolicy
	case o.Policy != nil:
		policy = o.Policy.Name()
	case readOnly:
		policy = stored.Policy
	}
	if o.Merger != nil {
		merger = manifest.Text(o.Merger.Name())
	} else if readOnly {
		merger = stored.Merger
	}
	switch {
	case o.Merger != nil && merger == "":
		return base.Invalid("the merger, a %T, has an empty name", o.Merger)
	case stored.Policy != "" && stored.Policy != policy:
		return fmt.Errorf("%w: its policy is %q, not %q", ErrIncompatible, stored.Policy, policy)
	case stored.Merger != "" && stored.Merger != merger:
		return fmt.Errorf("%w: its merger is %q, not %q", ErrIncompatible, stored.Merger, merger)
	case stored.TideMark > 0 && o.Stamp == nil && !readOnly:
		return fmt.Errorf("%w: it has a tide mark, and the options have no Stamp", ErrIncompatible)
	}
	stored.Policy, stored.Merger = policy, merger
	return nil
}
