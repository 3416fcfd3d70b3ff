package salvage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
	"github.com/tidemark/tidemark/sstable"
)

// copiedFileBytes is the size at which the copy starts another file.
const copiedFileBytes = 16 << 20

func isOrdered(family manifest.Family) bool { return family.Policy == manifest.OrderedPolicy }

// isLog reports whether a family is a binlog, whose keys start with their version.
func (j *job) isLog(family manifest.Family) bool {
	return isOrdered(family) && j.report.Kind == stores.Logs && strings.HasPrefix(string(family.Name), "log/")
}

func (j *job) copySSTables(ctx context.Context) (err error) {
	output := j.library.NewOutput()
	output.FileBytes = copiedFileBytes
	defer func() {
		if err != nil {
			output.Close()
		}
	}()
	done, total := int64(0), shape.Bytes(j.state.SSTables())
	for _, family := range j.state.Sorted() {
		var copied []shape.Run
		for _, run := range family.Runs {
			var kept []*shape.SSTable
			for _, t := range run.SSTables {
				copies, err := j.copySSTable(output, family, t)
				if err := errors.Join(err, ctx.Err()); err != nil {
					return err
				}
				kept = append(kept, copies...)
				done += t.Bytes
				j.progress(done, total)
			}
			copied = appendRuns(copied, run, kept, isOrdered(family))
		}
		family.Runs = copied
		j.state.Families[family.ID] = family
	}
	return output.Finish()
}

// appendRuns appends what is left of old. An ordered run must not span a gap, so it may become several.
func appendRuns(copied []shape.Run, old shape.Run, kept []*shape.SSTable, ordered bool) []shape.Run {
	for i, t := range kept {
		if i == 0 || ordered && t.Stamps.Oldest() != kept[i-1].Stamps.Newest()+1 {
			copied = append(copied, shape.Run{ID: uint64(len(copied)) + 1, Level: old.Level, Era: old.Era, Overlapping: old.Overlapping})
		}
		last := &copied[len(copied)-1]
		last.SSTables = append(last.SSTables, t)
	}
	return copied
}

// copySSTable returns the sstables of the copy that stand for t.
func (j *job) copySSTable(output *runs.Output, family manifest.Family, t *shape.SSTable) ([]*shape.SSTable, error) {
	source, err := openSource(base.SSTableFile.Path(j.from, t.File), t)
	if err != nil {
		return nil, err
	}
	defer source.close()
	if source.damage == nil {
		copied, err := output.Copy(source.file, source.path, t)
		return []*shape.SSTable{copied}, err
	}
	if !slices.ContainsFunc(j.report.Damage, func(noted error) bool { return noted.Error() == source.damage.Error() }) {
		j.noteDamage(source.damage)
	}
	isLog := j.isLog(family)
	if isOrdered(family) && !isLog { // Only its owner knows where a position begins.
		j.noteLost(family, t.Bounds)
		return nil, nil
	}
	lost, err := source.walk(func([]byte, [][]byte, sstable.Kind) error { return nil })
	if err != nil {
		return nil, err
	}
	for i := 0; isLog && i < len(lost); i++ {
		lost[i] = wholeVersions(lost[i])
	}
	lost = base.Coalesce(lost)
	reported := lost
	if source.lostDeletedRanges() {
		reported = []base.Span{t.Bounds}
	}
	for _, span := range reported {
		j.noteLost(family, span)
	}
	return rewrite(output, source, lost, isLog)
}

func (j *job) noteLost(family manifest.Family, span base.Span) {
	if !j.isLog(family) {
		j.report.Keys = append(j.report.Keys, LostKeys{string(family.Name), span.Clone()})
		return
	}
	versions := binlog.Range{First: max(versionOf(span.Lower), family.TideMark, 1), Last: versionOf(span.Upper) - 1}
	if versions.First <= versions.Last {
		j.report.Versions = append(j.report.Versions, LostVersions{string(family.Name), versions})
	}
}

// rewrite writes the entries of source that are outside lost.
func rewrite(output *runs.Output, source *source, lost []base.Span, isLog bool) ([]*shape.SSTable, error) {
	builder := runs.Builder{
		Output: output, SSTableBytes: math.MaxInt64, Ordered: isLog,
		Stamp: stampLike(source.SSTable, isLog), DeletedRanges: source.deletedRanges(),
	}
	_, err := source.walk(func(key []byte, parts [][]byte, kind sstable.Kind) error {
		if _, isLost := base.FindSpan(lost, key); isLost {
			return nil
		}
		return builder.Add(key, parts, kind)
	})
	if err != nil {
		return nil, err
	}
	built, err := builder.Finish()
	return slices.Concat(built...), err
}

// stampLike stands in for the family's own stamp. It gives every entry the range of the old sstable,
// so the new one expires no earlier than that would have.
func stampLike(old *shape.SSTable, isLog bool) base.Stamp {
	switch {
	case isLog:
		return func(key, _ []byte) (uint64, uint64) { return versionOf(key), versionOf(key) }
	case len(old.Stamps) == 0:
		return nil
	}
	return func(_, _ []byte) (uint64, uint64) { return old.Stamps.Oldest(), old.Stamps.Newest() }
}

func versionOf(key []byte) uint64 {
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}

// wholeVersions widens a span of a binlog to the commits that it touches.
func wholeVersions(span base.Span) base.Span {
	key := func(version uint64) []byte { return binary.BigEndian.AppendUint64(nil, version) }
	end := versionOf(span.Upper)
	if bytes.Compare(span.Upper, key(end)) > 0 {
		end++
	}
	return base.Span{Lower: key(versionOf(span.Lower)), Upper: key(end)}
}
