package lsm

import (
	"context"
	"slices"

	"github.com/tidemark/tidemark/internal/catalog"
	"github.com/tidemark/tidemark/internal/manifest"
	"github.com/tidemark/tidemark/internal/runs"
	"github.com/tidemark/tidemark/internal/shape"
)

// repack moves the sstables that choose returns into one new file, and reports whether it did.
func (p *packer) repack(ctx context.Context, choose func(all []*shape.SSTable) []*shape.SSTable) (bool, error) {
	db := p.db
	var chosen []shape.Run
	var pinned *runs.Pinned
	db.catalog.Inspect(func(state *manifest.State) {
		for _, t := range choose(state.SSTables()) {
			chosen = append(chosen, shape.Run{SSTables: []*shape.SSTable{t}})
		}
		pinned = db.library.Pin(chosen)
	})
	defer pinned.Unref()
	if len(chosen) == 0 {
		return false, nil
	}
	db.dir.AwaitRemovals() // On a full disk, it needs the room that the last one freed.
	output := db.library.NewOutput()
	output.FreesRoom = true
	defer output.Close()
	moved := map[uint64]*shape.SSTable{}
	for _, t := range shape.SSTables(chosen) {
		if err := context.Cause(ctx); err != nil {
			return false, err
		}
		copied, err := output.Copy(pinned.File(t), db.library.Path(t.File), t)
		if err != nil {
			return false, err
		}
		moved[t.ID] = copied
	}
	if err := output.Finish(); err != nil {
		return false, err
	}
	if err := db.catalog.Edit(catalog.Rearrange, func(d *catalog.Draft) error { return relocate(d, moved) }); err != nil {
		return false, err
	}
	bytes := shape.Bytes(shape.SSTables(chosen))
	db.sstableBytes.Add(bytes)
	db.opts.Logger.Info("repacked", "sstables", len(chosen), "bytes", bytes)
	return true, nil
}

// relocate gives the sstables that still exist their new places.
func relocate(d *catalog.Draft, moved map[uint64]*shape.SSTable) error {
	for id, family := range d.State().Families {
		for i, run := range family.Runs {
			if !slices.ContainsFunc(run.SSTables, func(t *shape.SSTable) bool { return moved[t.ID] != nil }) {
				continue
			}
			sstables := slices.Clone(run.SSTables)
			for j, t := range sstables {
				if moved[t.ID] != nil {
					sstables[j] = moved[t.ID]
				}
			}
			d.Family(id).Runs[i].SSTables = sstables
		}
	}
	return nil
}
