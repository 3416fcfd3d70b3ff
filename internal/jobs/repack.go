package jobs

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidemark/tidemark/internal/shape"
)

const (
	// Files are repacked while over a maxDeadShare-th of them all is dead, or over maxSmallFiles are small.
	maxDeadShare  = 8
	maxSmallFiles = 23
	minDeadBytes  = 4 << 10
	// A file that is more live than this is left as it is.
	maxLiveShare = 3.0 / 4
)

// file is a file of sstables, and what the manifest still names of it.
type file struct {
	number           uint64
	bytes, liveBytes int64
	sstables         []*shape.SSTable
}

func filesOf(sstables []*shape.SSTable) []*file {
	byNumber := map[uint64]*file{}
	for _, t := range sstables {
		f := byNumber[t.File]
		if f == nil {
			f = &file{number: t.File, bytes: t.FileBytes}
			byNumber[t.File] = f
		}
		f.liveBytes += t.Bytes
		f.sstables = append(f.sstables, t)
	}
	return slices.SortedFunc(maps.Values(byNumber), func(a, b *file) int { return cmp.Compare(a.number, b.number) })
}

// Survivors returns sstables to move out of files that are largely dead, about maxBytes of them.
func Survivors(all []*shape.SSTable, maxBytes int64) (moved []*shape.SSTable) {
	files := filesOf(all)
	var total, dead, size int64
	for _, f := range files {
		total += f.bytes
		dead += f.bytes - f.liveBytes
	}
	if dead < max(total/maxDeadShare, minDeadBytes) {
		return nil
	}
	liveShare := func(f *file) float64 { return float64(f.liveBytes) / float64(f.bytes) }
	slices.SortStableFunc(files, func(a, b *file) int { return cmp.Compare(liveShare(a), liveShare(b)) })
	for _, f := range files {
		if liveShare(f) > maxLiveShare || len(moved) > 0 && size+f.liveBytes > maxBytes {
			break
		}
		moved = append(moved, f.sstables...)
		size += f.liveBytes
	}
	return moved
}

// RoomToRepack returns the most that a repack may have to move out of one file, once some of its families have expired.
func RoomToRepack(byFamily [][]*shape.SSTable) (room int64) {
	live, most := map[uint64]int64{}, map[uint64]int64{}
	for _, sstables := range byFamily {
		for _, f := range filesOf(sstables) {
			live[f.number] += f.liveBytes
			most[f.number] = max(most[f.number], f.liveBytes)
		}
	}
	for number := range live {
		moved := int64(maxLiveShare * float64(live[number]))
		if most[number] > moved { // The file is repacked only when that family expires.
			moved = live[number] - most[number]
		}
		room = max(room, moved)
	}
	return room
}

// Scattered returns sstables to gather into one file, if many files are below smallBytes.
func Scattered(all []*shape.SSTable, smallBytes, maxBytes int64) (moved []*shape.SSTable) {
	small := slices.DeleteFunc(filesOf(all), func(f *file) bool { return f.bytes >= smallBytes })
	if len(small) <= maxSmallFiles {
		return nil
	}
	slices.SortStableFunc(small, func(a, b *file) int { return cmp.Compare(a.bytes, b.bytes) })
	// A file is copied again only along with at least as much else, so each byte is copied a few times in all.
	var size int64
	for i, f := range small {
		if i > maxSmallFiles/2 && (f.liveBytes > size || size > maxBytes) {
			break
		}
		moved = append(moved, f.sstables...)
		size += f.liveBytes
	}
	return moved
}
