package binlog

import "bytes"

type position struct {
	version uint64
	index   uint32
}

func (c *Change) position() position { return position{c.Version, c.Index} }

// keyHistory is what folding needs of a key's changes, apart from the last one itself.
type keyHistory struct {
	inserted bool   // its first change was an insert
	before   []byte // otherwise, that change's Before
	last     position
}

// minDelta reads r twice. The first pass finds each key's first and last change, so the second can
// fold at the last one and never holds an After.
func (v *view) minDelta(r Range, yield func(*Change) bool) error {
	keys := map[string]*keyHistory{}
	start := position{version: r.First}
	err := v.scan(r, func(c *Change) bool {
		if c.Op == Truncate {
			keys = map[string]*keyHistory{}
			start = c.position()
		} else if len(c.Key) > 0 {
			remember(keys, c)
		}
		return true
	})
	if err != nil {
		return err
	}
	return v.scan(Range{start.version, r.Last}, func(c *Change) bool {
		if c.Version == start.version && c.Index < start.index {
			return true
		}
		if c.Op == Truncate || len(c.Key) == 0 {
			return yield(c)
		}
		history := keys[string(c.Key)]
		if history.last != c.position() {
			return true
		}
		changed := history.fold(&c.Row)
		return !changed || yield(c)
	})
}

func remember(keys map[string]*keyHistory, c *Change) {
	history := keys[string(c.Key)]
	if history == nil {
		history = &keyHistory{inserted: c.Op == Insert}
		if !history.inserted {
			history.before = bytes.Clone(c.Before)
		}
		keys[string(c.Key)] = history
	}
	history.last = c.position()
}

// fold turns a key's last change into its net change, and reports whether there is one.
func (h *keyHistory) fold(last *Row) bool {
	last.Before = h.before
	switch {
	case last.Op == Delete:
		last.After = nil
		return !h.inserted
	case h.inserted:
		last.Op = Insert
		return true
	default:
		last.Op = Update
		return h.before == nil || !bytes.Equal(h.before, last.After) // An unknown old value may have differed.
	}
}
