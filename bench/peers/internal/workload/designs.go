package workload

import (
	"errors"
	"path/filepath"

	"github.com/tidemark/tidemark/bench/internal/dataset"
	"github.com/tidemark/tidemark/bench/internal/scenario"
	"github.com/tidemark/tidemark/compaction"
)

// The ways of doing a job that are compared on Tidemark alone. Each names the figure of its time.
const (
	byFilter  Figure = "filter"
	byDeletes Figure = "deletes"
	byQuick   Figure = "quick"
	byRewrite Figure = "rewrite"
)

func (f Figure) written() Figure { return f + "-written" }

var filterWorkload = Workload{
	Name: "design-filter", Title: "Expiry by filter against scan and delete",
	Describe: func(size int) string {
		return "A plain family with default options holds " + Count(size) +
			" compacted entries in RocketMQ's layout. The older half is removed and its space freed."
	},
	Engines:  onlyTidemark,
	FullSize: 1_000_000,
	Rows: []Row{
		{"by the compaction filter", byFilter, milliseconds,
			Target{Rival: Itself, Workload: "design-filter", Figure: byDeletes, Name: "scan and delete"}},
		{"by scan, delete and compact", byDeletes, milliseconds, Target{}},
		{"written by the filter", byFilter.written(), mebibytes, Target{}},
		{"written by scan, delete and compact", byDeletes.written(), mebibytes, Target{}},
	},
	memory: defaultMemory,
	run: func(t *trial) error {
		return errors.Join(
			runExpiry(t, byFilter, (*scenario.Expiry).ByFilter),
			runExpiry(t, byDeletes, (*scenario.Expiry).ByDeletes))
	},
}

// mergedRows keeps the files small, since a rewrite links the large ones as quick compaction does.
const mergedRows = 280_000

var quickWorkload = Workload{
	Name: "design-quick", Title: "Quick compaction against a rewrite",
	Describe: func(size int) string {
		return "A log holds " + describeCommits(min(size, mergedRows)) + " in seven small rowsets at its last level. " +
			"(A rewrite links large files, and then costs no more than quick compaction.) The time includes opening and closing the store."
	},
	Engines:  onlyTidemark,
	FullSize: mergedRows,
	Rows: []Row{
		{"quick compaction", byQuick, milliseconds,
			Target{Rival: Itself, Workload: "design-quick", Figure: byRewrite, Name: "a rewrite"}},
		{"rewrite", byRewrite, milliseconds, Target{}},
		{"written by quick compaction", byQuick.written(), mebibytes, Target{}},
		{"written by the rewrite", byRewrite.written(), mebibytes, Target{}},
	},
	memory: defaultMemory,
	run: func(t *trial) error {
		return errors.Join(runMerge(t, byQuick, compaction.Quick), runMerge(t, byRewrite, compaction.Rewrite))
	},
}

// cost records the time and the bytes written of one way.
func (t *trial) cost(way Figure, op func() error) error {
	before := t.written()
	err := t.clock(way, op)
	t.Figures[way.written()] = float64(t.written() - before)
	return err
}

func runExpiry(t *trial, way Figure, expire func(*scenario.Expiry) error) error {
	e, err := scenario.NewExpiry(filepath.Join(t.config.Dir, string(way)), t.Size)
	if err != nil {
		return err
	}
	return errors.Join(t.cost(way, func() error { return expire(e) }), e.Check(), e.Close())
}

func runMerge(t *trial, way Figure, kind compaction.Kind) error {
	dir := filepath.Join(t.config.Dir, string(way))
	if err := scenario.LoadRowsets(dir, min(t.Size, mergedRows)/dataset.CommitRows); err != nil {
		return err
	}
	return t.cost(way, func() error {
		_, err := scenario.MergeRowsets(dir, kind)
		return err
	})
}
