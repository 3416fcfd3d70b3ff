package postgres

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/contrib/postgres/internal/pgtest"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/vfs"
)

var must = pgtest.Must

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The tests mostly wait, each for its own server. The command line overrides it.
	m.Run()
}

// largeText is an SQL expression for a value that is stored out of line.
const largeText = `(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)`

// A mirror is a server, and a store in memory that may be following it.
type mirror struct {
	*pgtest.Server
	t       *testing.T
	url     string
	disk    *vfs.Mem
	store   *table.Store
	options Options
	cancel  context.CancelFunc
	result  chan error // nil unless Follow was started and not stopped

	mu     sync.Mutex
	log    strings.Builder
	copies []string // the tables whose copies ended
}

func newMirror(t *testing.T, setup ...string) *mirror {
	t.Parallel()
	m := &mirror{Server: pgtest.Start(t), t: t}
	m.url = m.URL()
	m.Exec(setup...)
	m.open(vfs.NewMem())
	t.Cleanup(func() {
		if m.result != nil {
			m.stop()
		}
		if t.Failed() {
			t.Logf("the follower's log:\n%s", &m.log)
		}
	})
	return m
}

func (m *mirror) open(disk *vfs.Mem) {
	m.disk = disk
	m.openOn(disk)
}

func (m *mirror) openOn(disk vfs.FS) {
	store, err := table.Open("mirror", &table.Options{SpillBytes: 256 << 10, Binlog: binlog.Options{Engine: lsm.Options{FS: disk}}})
	must(m.t, err)
	m.t.Cleanup(func() {
		if m.result != nil {
			m.stop()
		}
		_ = store.Close() // Some tests break its disk.
	})
	m.store = store
}

func (m *mirror) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(line)
}

func (m *mirror) source() *Source {
	source, err := NewSource(m.url)
	must(m.t, err)
	return source
}

func (m *mirror) start() {
	options := m.options
	options.Logger = slog.New(slog.NewTextHandler(m, nil))
	progress := options.Progress
	options.Progress = func(p Progress) {
		if progress != nil {
			progress(p)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		if p.Done {
			m.copies = append(m.copies, p.Table)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	source, store, result := m.source(), m.store, make(chan error, 1)
	go func() { result <- source.Follow(ctx, store, &options) }()
	m.cancel = cancel
	m.result = result
}

func (m *mirror) stop() {
	m.t.Helper()
	m.cancel()
	if err := m.wait(); err != nil {
		m.t.Errorf("Follow: %v", err)
	}
}

// wait returns the error with which Follow ends.
func (m *mirror) wait() error {
	m.t.Helper()
	pgtest.Eventually(m.t, func() error {
		if len(m.result) == 0 {
			return errors.New("the follower goes on")
		}
		return nil
	})
	err := <-m.result
	m.result = nil
	return err
}

func (m *mirror) wantFailure(want error, words string) {
	m.t.Helper()
	m.start()
	if err := m.wait(); err == nil || want != nil && !errors.Is(err, want) || !strings.Contains(err.Error(), words) {
		m.t.Fatalf("Follow = %v, want %v with %q", err, want, words)
	}
}

// converge runs the transactions, and waits until the store equals the server.
func (m *mirror) converge(transactions ...string) {
	m.t.Helper()
	m.Exec(transactions...)
	m.await(m.Tables())
}

func (m *mirror) await(want pgtest.Tables) {
	m.t.Helper()
	pgtest.Eventually(m.t, func() error {
		if len(m.result) > 0 {
			m.t.Fatalf("Follow ended: %v", m.wait())
		}
		got, err := pgtest.Stored(m.store)
		must(m.t, err)
		return pgtest.Compare(got, want)
	})
	m.AwaitSlot()
}

func (m *mirror) awaitLog(words string) {
	m.t.Helper()
	pgtest.Eventually(m.t, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if !strings.Contains(m.log.String(), words) {
			return fmt.Errorf("the log lacks %q", words)
		}
		return nil
	})
}

// wantCopies checks which tables were copied since the last call. A copy would hide a change that went wrong.
func (m *mirror) wantCopies(want ...string) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	slices.Sort(m.copies) // A table that the test was reading is published, and so copied, after the others.
	if !slices.Equal(m.copies, want) {
		m.t.Fatalf("copied %q, want %q", m.copies, want)
	}
	m.copies = nil
}

func (m *mirror) table(name string) *table.Table {
	m.t.Helper()
	t, err := m.store.Lookup(name)
	must(m.t, err)
	return t
}

// wantChanges checks a table's log from a version on.
func (m *mirror) wantChanges(name string, from uint64, want ...string) {
	m.t.Helper()
	var got []string
	for c, err := range m.table(name).Log().Read(binlog.Range{First: from}, binlog.Detail) {
		must(m.t, err)
		got = append(got, strings.Join(strings.Fields(fmt.Sprintf("%d %s %s %s %s", c.Version, c.Op, c.Key, c.Before, c.After)), " "))
	}
	if !slices.Equal(got, want) {
		m.t.Fatalf("the log of %s has\n%s\nwant\n%s", name, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
