package salvage

import (
	"context"
	"errors"
	"math"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/picker"
	"github.com/tidemark/tidemark/internal/sstable"
	"github.com/tidemark/tidemark/internal/tables"
	"github.com/tidemark/tidemark/internal/tree"
	"github.com/tidemark/tidemark/vfs"
)

func isVersioned(family manifest.Family) bool { return family.Policy == picker.Versioned{}.Name() }

func (j *job) copyTables(ctx context.Context) error {
	done, total := int64(0), tree.Bytes(j.state.Tables())
	for _, family := range j.state.Sorted() {
		var runs []tree.Run
		for _, run := range family.Runs {
			var kept []*tree.Table
			for _, table := range run.Tables {
				copies, err := j.copyTable(family, table)
				if err = errors.Join(err, ctx.Err()); err != nil {
					return err
				}
				kept = append(kept, copies...)
				done += table.Bytes
				j.progress(done, total)
			}
			runs = appendRuns(runs, run, kept, isVersioned(family))
		}
		family.Runs = runs
		j.state.Families[family.ID] = family
	}
	return nil
}

// appendRuns appends what is left of old. A versioned run must not span a gap, so it may become several.
func appendRuns(runs []tree.Run, old tree.Run, kept []*tree.Table, versioned bool) []tree.Run {
	for i, table := range kept {
		if i == 0 || versioned && table.Versions().First != kept[i-1].Versions().Last+1 {
			runs = append(runs, tree.Run{ID: uint64(len(runs)) + 1, Level: old.Level, Overlapping: old.Overlapping})
		}
		last := &runs[len(runs)-1]
		last.Tables = append(last.Tables, table)
	}
	return runs
}

// copyTable returns the tables of the copy that stand for table.
func (j *job) copyTable(family manifest.Family, table *tree.Table) ([]*tree.Table, error) {
	source, err := openSource(base.TableFile.Path(j.from, table.Number), table)
	if err != nil {
		return nil, err
	}
	defer source.close()
	if source.damage == nil {
		return []*tree.Table{table}, base.CopyFile(vfs.OS{}, source.path, j.tables.Path(table), table.Bytes)
	}
	j.noteDamage(source.damage)
	lost, err := source.lostSpans()
	if err != nil {
		return nil, err
	}
	for i, span := range lost {
		if isVersioned(family) {
			lost[i] = wholeVersions(span)
		}
	}
	lost = base.Coalesce(lost)
	reported := lost
	if source.lostTombstones() {
		reported = []base.Span{table.Bounds}
	}
	for _, span := range reported {
		j.noteLost(family, span)
	}
	return j.rewrite(source, lost, isVersioned(family))
}

func (j *job) noteLost(family manifest.Family, span base.Span) {
	if !isVersioned(family) {
		j.report.Keys = append(j.report.Keys, LostKeys{string(family.Name), span.Clone()})
		return
	}
	versions := tree.Versions{First: max(tree.Version(span.Lower), family.TideMark, 1), Last: tree.Version(span.Upper) - 1}
	if versions.First <= versions.Last {
		j.report.Versions = append(j.report.Versions, LostVersions{string(family.Name), versions})
	}
}

// rewrite writes the entries of source that are outside lost.
func (j *job) rewrite(source *source, lost []base.Span, versioned bool) ([]*tree.Table, error) {
	builder := tables.Builder{
		Output:     j.tables.NewOutput(),
		Layout:     picker.Layout{TableBytes: math.MaxInt64, Versioned: versioned},
		Stamp:      stampLike(source.table, versioned),
		Tombstones: source.tombstones(),
	}
	err := source.visit(func(key []byte, parts [][]byte, kind base.Kind) error {
		if _, isLost := base.FindSpan(lost, key); isLost {
			return nil
		}
		writer, err := builder.WriterFor(key)
		if err != nil {
			return err
		}
		return addEntry(writer, key, parts, kind)
	})
	var runs [][]*tree.Table
	if err == nil {
		runs, err = builder.Finish()
	}
	if err = errors.Join(err, builder.Output.Sync()); err != nil {
		builder.Output.Discard()
		return nil, err
	}
	var written []*tree.Table
	for _, run := range runs {
		written = append(written, run...)
	}
	return written, nil
}

func addEntry(w *sstable.Writer, key []byte, parts [][]byte, kind base.Kind) error {
	switch {
	case len(parts) == 0:
		return w.Add(key, kind, nil)
	case len(parts) == 1 && kind != base.KindDelete:
		return w.Add(key, kind, parts[0])
	}
	return w.AddParts(key, parts, kind)
}

// stampLike stands in for the family's own stamp. It gives every entry the range of the old table,
// so the new one expires no earlier than that would have.
func stampLike(old *tree.Table, versioned bool) base.Stamp {
	switch {
	case versioned:
		return func(key, _ []byte) (uint64, uint64) { return tree.Version(key), tree.Version(key) }
	case len(old.Stamps) == 0:
		return nil
	}
	return func(_, _ []byte) (uint64, uint64) { return old.Stamps[0], old.Stamps[len(old.Stamps)-1] }
}
