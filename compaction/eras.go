package compaction

const (
	// The open runs are sealed at a sixth of the family, but not below a sixteenth of a full sstable.
	sealShare   = 6
	minEraShare = 16
	// As a family grows, two neighbouring eras are joined once they are together a quarter of it or less.
	// A family of steady size never gets there.
	joinShare = 4
)

// era is the runs [from, to).
type era struct {
	from, to int
	bytes    int64
}

// pickInEras is Pick for a family whose runs before open are sealed.
func (l Leveled) pickInEras(runs []LeveledRun, open int, eras []era) (Step, bool) {
	total, openBytes := bytesOf(runs), bytesOf(runs[open:])
	eraBytes := max(total/sealShare, l.TableBytes/minEraShare, 1)
	if openBytes >= eraBytes {
		return Step{Inputs: whole(runs, open, len(runs)), Era: unusedEra(runs)}, true
	}
	if 2*openBytes >= eraBytes {
		l.L0Runs *= 2 // They will soon be merged anyway.
	}
	if step, due := l.pickLevel(runs, open); due {
		return step, true
	}
	for _, e := range eras {
		if e.to-e.from > 1 {
			return l.consolidate(runs, e), true
		}
	}
	return joinSmallest(runs, eras, total/joinShare)
}

func sealedEras(sealed []LeveledRun) (eras []era) {
	for i, run := range sealed {
		if i == 0 || run.Era != sealed[i-1].Era {
			eras = append(eras, era{from: i})
		}
		e := &eras[len(eras)-1]
		e.to = i + 1
		e.bytes += sizeOf(run.SSTables)
	}
	return eras
}

func unusedEra(runs []LeveledRun) (era uint64) {
	for _, run := range runs {
		era = max(era, run.Era)
	}
	return era + 1
}

// consolidate returns a step towards one run for an era. A large era takes many, so that none needs much
// room or keeps level 0 waiting.
func (l Leveled) consolidate(runs []LeveledRun, e era) Step {
	first := firstAtLevel0(runs, e.from, e.to)
	switch {
	case e.bytes <= l.L1Bytes || first == e.from:
		return Step{Inputs: whole(runs, e.from, e.to), Level: max(runs[e.from].Level, 1)}
	case first < e.to:
		return l.push(runs, whole(runs, first, e.to), first-1, runs[first-1].Level)
	}
	newest := e.to - 1
	return l.push(runs, []Input{cheapestToPush(runs, newest, newest-1)}, newest-1, runs[newest-1].Level)
}

// joinSmallest makes one era of the two neighbours that are smallest together, if they are within limit.
func joinSmallest(runs []LeveledRun, eras []era, limit int64) (step Step, due bool) {
	for i := 1; i < len(eras); i++ {
		older, newer := eras[i-1], eras[i]
		if size := older.bytes + newer.bytes; size <= limit && runs[older.from].Era != 0 {
			step, due, limit = Step{Inputs: whole(runs, newer.from, newer.to), Era: runs[older.from].Era}, true, size-1
		}
	}
	return step, due
}
