package golden

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/compaction"
	"github.com/tidemark/tidemark/lsm"
)

var (
	heldVersions = []binlog.Range{{First: 3, Last: 40}, {First: 45, Last: 47}}
	retention    = binlog.Retention{MaxBytes: 1 << 40, MaxVersions: 1000}
	// lateMarks were given after their commits: before a rewrite, after it, and last of all.
	lateMarks = map[uint64]uint32{6: 0, 13: 2, 39: 1}
)

func commitAt(version uint64) binlog.Commit {
	c := binlog.Commit{
		Version: version, Time: time.Unix(1_700_000_000+int64(version), int64(version)), Origin: fmt.Append(nil, "lsn ", version),
	}
	key := fmt.Append(nil, "row", version%4)
	if version%10 != 0 { // The others are empty.
		c.Rows = []binlog.Row{
			{Op: binlog.Insert, Key: key, After: bytes.Repeat(key, int(version))},
			{Op: binlog.Update, Key: key, Before: []byte{}, After: []byte{0, byte(version)}},
			{Op: binlog.Delete, Key: key},
		}
	}
	switch version {
	case 8:
		c.Rows = append(c.Rows, binlog.Row{Op: binlog.Truncate})
	case 9, 46:
		c.Deleted = []uint32{1}
	case 11:
		c.Rows = slices.Repeat(c.Rows, 2000) // It takes several values.
	}
	return c
}

func writeLogs(t *testing.T, dir string) {
	ctx := context.Background()
	s, err := binlog.Open(dir, &binlog.Options{Compaction: compaction.Tiered{ScoreThreshold: 2}})
	must(t, err)
	l, err := s.Log("shop.orders")
	must(t, err)
	_, err = s.Log("empty")
	must(t, err)
	for _, version := range slices.Concat(versionsIn(binlog.Range{First: 1, Last: 40}), []uint64{47, 45, 46}) {
		_, err := l.Append(commitAt(version))
		must(t, err)
		if version == 6 {
			must(t, l.MarkDeleted(6, lateMarks[6]))
		}
		if version%3 == 0 && version <= 33 {
			must(t, s.Flush())
			must(t, l.Compact(ctx))
		}
	}
	must(t, l.MarkDeleted(13, lateMarks[13]))
	must(t, l.MarkDeleted(39, lateMarks[39]))
	must(t, l.SetRetention(retention))
	must(t, l.SetCursor("search", 20))
	must(t, l.Expire(3))

	saveExport(t, beside(dir, "orders.export"), l.Export)
	wantSSTablesAndWAL(t, s.Metrics())
	must(t, s.Close())
}

func versionsIn(r binlog.Range) (versions []uint64) {
	for version := r.First; version <= r.Last; version++ {
		versions = append(versions, version)
	}
	return versions
}

func checkLogs(t *testing.T, dir string, engine lsm.Options) {
	s, err := binlog.Open(dir, &binlog.Options{Engine: engine})
	must(t, err)
	if got := s.Logs(); !slices.Equal(got, []string{"empty", "shop.orders"}) {
		t.Fatalf("logs = %q", got)
	}
	l, err := s.Lookup("shop.orders")
	must(t, err)
	if l.Retention() != retention || !maps.Equal(l.Cursors(), map[string]uint64{"search": 20}) {
		t.Errorf("retention = %v, cursors = %v", l.Retention(), l.Cursors())
	}
	checkLog(t, l)
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}

func TestExportedStream(t *testing.T) {
	eachFormat(t, 1, func(t *testing.T, dir string) { checkExport(t, filepath.Join(dir, "orders.export")) })
}

func checkExport(t *testing.T, path string) { checkLog(t, cloneLog(t, path)) }

// cloneLog returns a new log that holds the export at path.
func cloneLog(t *testing.T, path string) *binlog.Log {
	s, err := binlog.Open(t.TempDir(), nil)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	l, err := s.Log("replica")
	must(t, err)
	_, err = l.Clone(context.Background(), binlog.FileSource(path))
	must(t, err)
	return l
}

func describeChange(c binlog.Change) string {
	return fmt.Sprintf("%d.%d %d %#v", c.Version, c.Index, c.Time.UnixNano(), c.Row)
}

// describeCommit describes the changes that a read of c must give.
func describeCommit(c binlog.Commit) (changes []string) {
	for i, row := range c.Rows {
		if !slices.Contains(c.Deleted, uint32(i)) {
			changes = append(changes, describeChange(binlog.Change{Version: c.Version, Index: uint32(i), Time: c.Time, Row: row}))
		}
	}
	return changes
}

func checkLog(t *testing.T, l *binlog.Log) {
	if l.Floor() != 3 || !slices.Equal(l.Versions(), heldVersions) {
		t.Fatalf("floor = %d, versions = %v", l.Floor(), l.Versions())
	}
	var got, want []string
	for _, held := range heldVersions {
		for change, err := range l.Read(held, binlog.Detail) {
			must(t, err)
			got = append(got, describeChange(change))
		}
		for _, version := range versionsIn(held) {
			c := commitAt(version)
			if origin, err := l.Origin(version); err != nil || !bytes.Equal(origin, c.Origin) {
				t.Errorf("Origin(%d) = %q, %v", version, origin, err)
			}
			if row, marked := lateMarks[version]; marked {
				c.Deleted = append(c.Deleted, row)
			}
			want = append(want, describeCommit(c)...)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %d changes that differ from the %d written", len(got), len(want))
	}
}
