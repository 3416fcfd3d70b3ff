package manifest

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/internal/shape"
)

// encode returns the record that takes s through edit.
func (s *State) encode(edit Edit) ([]byte, error) {
	r := Record{Header: edit.Header, Dropped: edit.Dropped}
	for _, family := range edit.Families {
		delta, err := diffFamily(s.Families[family.ID].Runs, family)
		if err != nil {
			return nil, err
		}
		r.Families = append(r.Families, delta)
	}
	return json.Marshal(r)
}

func diffFamily(old []shape.Run, family Family) (FamilyDelta, error) {
	delta := FamilyDelta{Info: family.Info}
	for delta.Kept < min(len(old), len(family.Runs)) && sameRun(old[delta.Kept], family.Runs[delta.Kept]) {
		delta.Kept++
	}
	oldByID := runsByID(old[delta.Kept:])
	for _, run := range family.Runs[delta.Kept:] {
		delta.Order = append(delta.Order, run.ID)
		if sameRun(oldByID[run.ID], run) {
			continue
		}
		if err := run.Check(); err != nil { // It could not be read back.
			return delta, err
		}
		delta.Runs = append(delta.Runs, diffRun(oldByID[run.ID], run))
	}
	return delta, nil
}

func sameRun(a, b shape.Run) bool {
	return a.ID == b.ID && a.Level == b.Level && a.Era == b.Era && a.Overlapping == b.Overlapping &&
		slices.EqualFunc(a.SSTables, b.SSTables, func(a, b *shape.SSTable) bool { return a.ID == b.ID && a.Place == b.Place })
}

func diffRun(old, run shape.Run) RunDelta {
	delta := RunDelta{ID: run.ID, Level: run.Level, Era: run.Era, Overlapping: run.Overlapping}
	gone := make(map[uint64]shape.Place, len(old.SSTables))
	for _, t := range old.SSTables {
		gone[t.ID] = t.Place
	}
	for _, t := range run.SSTables {
		if place, held := gone[t.ID]; held && place == t.Place {
			delete(gone, t.ID)
		} else {
			delta.Added = append(delta.Added, storedSSTable(t))
		}
	}
	for _, t := range old.SSTables {
		if _, isGone := gone[t.ID]; isGone {
			delta.Removed = append(delta.Removed, t.ID)
		}
	}
	return delta
}

// replay is the inverse of encode: it takes s through a record.
func (s *State) replay(payload []byte) error {
	r, err := DecodeRecord(payload)
	if err != nil {
		return err
	}
	if r.NextFamily < s.NextFamily {
		return errors.New("family IDs would be given again")
	}
	edit := Edit{Header: r.Header, Dropped: r.Dropped}
	for _, delta := range r.Families {
		if delta.ID >= r.NextFamily {
			return errors.New("a family's ID was never given")
		}
		runs, err := delta.patch(s.Families[delta.ID].Runs)
		if err != nil {
			return err
		}
		edit.Families = append(edit.Families, Family{delta.Info, runs})
	}
	s.apply(edit)
	return nil
}

func (d FamilyDelta) patch(old []shape.Run) ([]shape.Run, error) {
	if d.Kept < 0 || d.Kept > len(old) {
		return nil, errors.New("more runs are kept than there were")
	}
	byID := runsByID(old[d.Kept:])
	for _, delta := range d.Runs {
		run := delta.patch(byID[delta.ID])
		if err := run.Check(); err != nil {
			return nil, err
		}
		byID[run.ID] = run
	}
	runs := append([]shape.Run(nil), old[:d.Kept]...)
	for _, run := range runs {
		delete(byID, run.ID)
	}
	for _, id := range d.Order {
		run, ok := byID[id]
		if !ok {
			return nil, errors.New("a run is unknown, or listed twice")
		}
		delete(byID, id)
		runs = append(runs, run)
	}
	return runs, nil
}

func (d RunDelta) patch(old shape.Run) shape.Run {
	slices.Sort(d.Removed)
	sstables := slices.DeleteFunc(slices.Clone(old.SSTables), func(t *shape.SSTable) bool {
		_, removed := slices.BinarySearch(d.Removed, t.ID)
		return removed
	})
	for i := range d.Added {
		sstables = append(sstables, d.Added[i].describe())
	}
	shape.Sort(sstables)
	return shape.Run{ID: d.ID, Level: d.Level, Era: d.Era, Overlapping: d.Overlapping, SSTables: sstables}
}

func runsByID(runs []shape.Run) map[uint64]shape.Run {
	byID := make(map[uint64]shape.Run, len(runs))
	for _, run := range runs {
		byID[run.ID] = run
	}
	return byID
}
