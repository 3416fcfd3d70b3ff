package table_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// contents is a table at one version.
type contents struct {
	keyed   map[string]string
	keyless []string
}

func (c contents) clone() contents { return contents{maps.Clone(c.keyed), slices.Clone(c.keyless)} }

func (c contents) String() string {
	var rows []string
	for _, value := range slices.Sorted(slices.Values(c.keyless)) {
		rows = append(rows, "="+value)
	}
	for _, key := range slices.Sorted(maps.Keys(c.keyed)) {
		rows = append(rows, key+"="+c.keyed[key])
	}
	return strings.Join(rows, " ")
}

// sortedRows is show, with the rows that have no key in the order of their values.
func sortedRows(s *table.Snapshot, err error) string {
	rows := strings.Fields(show(s, err))
	keyless := 0
	for keyless < len(rows) && rows[keyless][0] == '=' {
		keyless++
	}
	slices.Sort(rows[:keyless])
	return strings.Join(rows, " ")
}

func (c *contents) write(w table.Write) {
	key, value := string(w.Key), w.Value
	old, held := c.keyed[key]
	if w.Patch {
		value = must(sequenced.Patch(nil, []byte(old), w.Value))
	}
	switch {
	case held && len(value) > 0 && sequenced.Sequence(value) < sequenced.Sequence([]byte(old)):
	case w.Delete:
		delete(c.keyed, key)
	default:
		c.keyed[key] = string(value)
	}
}

func (c *contents) apply(row binlog.Row) {
	switch key := string(row.Key); {
	case row.Op == binlog.Truncate:
		*c = contents{keyed: map[string]string{}}
	case key != "" && row.Op == binlog.Delete:
		delete(c.keyed, key)
	case key != "":
		c.keyed[key] = string(row.After)
	default:
		if at := slices.Index(c.keyless, string(row.Before)); at >= 0 && row.Op != binlog.Insert {
			c.keyless = slices.Delete(c.keyless, at, at+1)
		}
		if row.Op != binlog.Delete {
			c.keyless = append(c.keyless, string(row.After))
		}
	}
}

// machine is a primary, a replica, and what the primary held at each version.
type machine struct {
	primary, replica *node
	history          []contents
	synced           uint64 // the primary's version that survives power loss
	lastInexact      uint64 // the last version that a source made, and that may not be undone
}

var (
	keys   = rapid.StringMatching(`[a-e]`)
	values = rapid.StringMatching(`[1-3]:[xy]{0,2}`)
)

func (m *machine) newest() contents { return m.history[len(m.history)-1].clone() }

func (m *machine) version() uint64 { return uint64(len(m.history) - 1) }

func drawWrite(t *rapid.T) table.Write {
	form := rapid.SampledFrom([]string{"%s=%s", "%s=%s", "%s+%s", "-%s=%s", "-%s%.0s"}).Draw(t, "form")
	return writes(fmt.Sprintf(form, keys.Draw(t, "key"), values.Draw(t, "value")))[0]
}

func (m *machine) write(t *rapid.T) {
	want, all := m.newest(), rapid.SliceOfN(rapid.Custom(drawWrite), 0, 6).Draw(t, "writes")
	for _, w := range all {
		want.write(w)
	}
	wantEqual(t, must(m.primary.Write(all)), m.version()+1)
	m.follow(t, want, true)
}

func (m *machine) transact(t *rapid.T) {
	want, txn := m.newest(), must(m.primary.store.Begin())
	defer txn.Close()
	fromSource := rapid.Bool().Draw(t, "from a source")
	check(txn.Write(m.primary.Table))
	for range rapid.IntRange(0, 12).Draw(t, "changes") {
		key := keys.Draw(t, "key")
		if fromSource {
			op := rapid.SampledFrom([]binlog.Op{1, 1, 1, 2, 2, 2, 3, 3, 3, binlog.Truncate}).Draw(t, "op")
			row := change(op, rapid.SampledFrom([]string{key, key, "-"}).Draw(t, "of"), values.Draw(t, "before"), values.Draw(t, "after"))
			want.apply(row)
			must(txn.Apply(m.primary.Table, row))
		} else {
			w := drawWrite(t)
			want.write(w)
			check(txn.Write(m.primary.Table, w))
		}
		value, err := txn.Get(m.primary.Table, []byte(key))
		wantRow(t, want, key, value, err)
	}
	if rapid.IntRange(0, 4).Draw(t, "discard") == 0 {
		return
	}
	check(txn.Commit(table.Commit{Origin: fmt.Append(nil, "after ", m.version())}))
	m.follow(t, want, !fromSource)
	wantEqual(t, txn.Version(m.primary.Table), m.version())
}

func wantRow(t *rapid.T, rows contents, key string, value []byte, err error) {
	if want, held := rows.keyed[key]; held {
		wantIs(t, err, nil)
		wantEqual(t, string(value), want)
	} else {
		wantIs(t, err, lsm.ErrNotFound)
	}
}

// follow adds the primary's new versions to the history by its log, which must add up to want.
func (m *machine) follow(t *rapid.T, want contents, exact bool) {
	for version := m.version() + 1; version < m.primary.Log().Next(); version++ {
		rows, changed := m.newest(), map[string]bool{}
		for c, err := range m.primary.Log().Read(binlog.Range{First: version, Last: version}, binlog.Detail) {
			check(err)
			if key := string(c.Key); key != "" {
				old, held := rows.keyed[key]
				if changed[key] || held && (c.Op == binlog.Insert || string(c.Before) != old) || !held && exact && c.Op != binlog.Insert {
					t.Fatalf("version %d has %+v, and the rows were %v", version, c.Row, rows)
				}
				changed[key] = true
			}
			rows.apply(c.Row)
		}
		m.history = append(m.history, rows)
	}
	wantEqual(t, m.newest().String(), want.String())
	if !exact {
		m.lastInexact = m.version()
	}
}

func (m *machine) pickNode(t *rapid.T) *node {
	if rapid.Bool().Draw(t, "on the replica") {
		return m.replica
	}
	return m.primary
}

func (m *machine) readAsOf(t *rapid.T) {
	n := m.pickNode(t)
	version := rapid.Uint64Range(0, n.version()+1).Draw(t, "version")
	snapshot, err := n.SnapshotAt(version)
	floor := n.Log().Floor()
	switch {
	case version > n.version():
		wantIs(t, err, binlog.ErrMissingVersion)
	case version+1 < floor:
		wantIs(t, err, binlog.ErrExpired)
	case floor > 1 && version < m.lastInexact && errors.Is(err, binlog.ErrExpired):
	default:
		wantIs(t, err, nil)
		wantEqual(t, snapshot.Version(), version)
		lower, upper := keys.Draw(t, "lower"), keys.Draw(t, "upper")
		value, err := snapshot.Get([]byte(lower))
		wantRow(t, m.history[version], lower, value, err)
		got, want := map[string]string{}, m.history[version].clone().keyed
		for row, err := range snapshot.Rows([]byte(lower), []byte(upper)) {
			check(err)
			got[string(row.Key)] = string(row.Value)
		}
		maps.DeleteFunc(want, func(key, _ string) bool { return key < lower || key >= upper })
		wantEqual(t, got, want)
		wantEqual(t, sortedRows(snapshot, nil), m.history[version].String())
	}
}

// readModes checks that each mode, applied to the rows before a range, gives what it should.
func (m *machine) readModes(t *rapid.T) {
	n := m.pickNode(t)
	if n.Log().Floor() > n.version() {
		t.Skip("the log is empty")
	}
	first := rapid.Uint64Range(n.Log().Floor(), n.version()).Draw(t, "first")
	for _, mode := range []binlog.Mode{binlog.Detail, binlog.MinDelta} {
		rows := m.history[first-1].clone()
		for c, err := range n.Log().Read(binlog.Range{First: first}, mode) {
			check(err)
			if old, held := rows.keyed[string(c.Key)]; held && string(c.Before) != old {
				t.Fatalf("%v gives %+v for the row %q", mode, c.Row, old)
			}
			rows.apply(c.Row)
		}
		// A source's before image of a row that the table lacked can cancel out in min-delta.
		if mode == binlog.Detail || first > m.lastInexact {
			wantEqual(t, rows.String(), m.history[n.version()].String())
		}
	}
	inserts := slices.DeleteFunc(n.changes(first, binlog.Detail), func(line string) bool { return !strings.Contains(line, "insert") })
	wantEqual(t, fmt.Sprint(n.changes(first, binlog.AppendOnly)), fmt.Sprint(inserts))
}

func (m *machine) clone(t *rapid.T) {
	var from table.Source = m.primary.Table
	if rapid.Bool().Draw(t, "from a backup") {
		from = m.primary.export()
	}
	if rapid.IntRange(0, 4).Draw(t, "replace") == 0 {
		must(m.replica.Replace(ctx, from))
	} else {
		must(m.replica.Clone(ctx, from))
	}
	m.synced = m.version()
	m.replica.losePower(0)
	m.replica.wantCopyOf(m.primary)
}

func (m *machine) cutClone(t *rapid.T) {
	stream := m.primary.export()
	m.synced = m.version()
	_, err := m.replica.Clone(ctx, stream[:len(stream)-rapid.IntRange(1, len(stream)).Draw(t, "cut")])
	wantIs(t, err, lsm.ErrCorrupt)
}

func (m *machine) losePower(t *rapid.T) {
	n := m.pickNode(t)
	n.losePower(rapid.Uint64().Draw(t, "seed"))
	if n == m.primary {
		if n.version() < m.synced {
			t.Fatalf("version %d was synced, and the table is at %d", m.synced, n.version())
		}
		m.history = m.history[:n.version()+1]
		m.synced = m.version()
	}
}

// Rows, the log in every mode and as-of reads match a list of maps, through compaction, retention, clones,
// reopening and power loss. Each before image is the row that it replaced.
func TestTableMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spill := spillAt(rapid.SampledFrom([]int{0, 1, 400}).Draw(t, "spill"))
		m := &machine{primary: newNode(t, sequenced, spill), replica: plainNode(t, spill), history: []contents{{keyed: map[string]string{}}}}
		t.Repeat(map[string]func(*rapid.T){
			"write": m.write, "write more": m.write, "transact": m.transact, "transact more": m.transact,
			"read as of": m.readAsOf, "read modes": m.readModes,
			"clone": m.clone, "cut a clone": m.cutClone, "lose power": m.losePower,
			"reopen":  func(t *rapid.T) { m.pickNode(t).reopen() },
			"compact": func(t *rapid.T) { m.pickNode(t).compact() },
			"retain": func(t *rapid.T) {
				log := m.pickNode(t).Log()
				check(log.SetRetention(binlog.Retention{MaxVersions: rapid.Int64Range(1, 8).Draw(t, "versions")}))
				check(cmp.Or(log.SetRetention(binlog.Retention{}), m.primary.store.Binlog().Sync(), m.replica.store.Binlog().Sync()))
				m.synced = m.version()
			},
			"verify": func(t *rapid.T) { wantIs(t, m.pickNode(t).store.Verify(ctx), nil) },
			"": func(t *rapid.T) {
				wantEqual(t, m.primary.version(), m.version())
				for _, n := range []*node{m.primary, m.replica} {
					wantEqual(t, sortedRows(n.Snapshot()), m.history[n.version()].String())
					wantEqual(t, n.Log().Next(), n.version()+1)
					wantEqual(t, must(n.Status()).Incomplete, false)
				}
			},
		})
	})
}
