package mq

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// TestMain sizes the property tests, unless a flag or rapid's own variables do.
func TestMain(m *testing.M) {
	flag.Parse()
	defaults := map[string]string{"checks": "100", "steps": "40"}
	if os.Getenv("TIDEMARK_LONG") != "" {
		defaults = map[string]string{"checks": "3000", "steps": "100"}
	} else if testing.Short() {
		defaults["checks"] = "10"
	}
	flag.Visit(func(given *flag.Flag) { delete(defaults, strings.TrimPrefix(given.Name, "rapid.")) })
	for name, value := range defaults {
		if err := flag.Set("rapid."+name, cmp.Or(os.Getenv("RAPID_"+strings.ToUpper(name)), value)); err != nil {
			panic(err)
		}
	}
	m.Run()
}

const testDir = "db"

var (
	orders, audit = Queue{Topic: "orders"}, Queue{Topic: "audit"}
	background    = context.Background()
)

// A failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t failer, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantEqual[T any](t failer, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s = %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func errorOf[T any](_ T, err error) error { return err }

func eventually(t failer, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// A fixture is a store in memory that is verified and closed when its test ends.
type fixture struct {
	*Store
	t       testing.TB
	options Options
}

func openFixture(t testing.TB, options Options) *fixture {
	t.Helper()
	if options.Engine.FS == nil {
		options.Engine.FS = vfs.NewMem()
	}
	f := &fixture{t: t, options: options}
	f.open()
	t.Cleanup(func() {
		if f.Store != nil && f.life.Err() == nil {
			must(t, errors.Join(f.Verify(background), f.Close()))
		}
	})
	return f
}

func newFixture(t testing.TB) *fixture { return openFixture(t, Options{}) }

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.Store, err = Open(testDir, &f.options)
	must(f.t, err)
}

func (f *fixture) reopen() {
	f.t.Helper()
	must(f.t, f.Close())
	f.open()
}

func messagesOf(q Queue, bodies ...string) []Message {
	messages := make([]Message, len(bodies))
	for i, body := range bodies {
		messages[i] = Message{Queue: q, Body: []byte(body)}
	}
	return messages
}

func (f *fixture) publish(q Queue, bodies ...string) {
	f.t.Helper()
	must(f.t, f.Publish(messagesOf(q, bodies...)))
}

// readAll returns copies of the messages, and the error that ended the read.
func readAll(s *Store, q Queue, from int64, tags ...string) (messages []Message, _ error) {
	for m, err := range s.Read(q, from, tags...) {
		if err != nil {
			return messages, err
		}
		m.Key, m.Body = slices.Clone(m.Key), slices.Clone(m.Body)
		messages = append(messages, m)
	}
	return messages, nil
}

func (f *fixture) bounds(q Queue) (first, next int64) {
	f.t.Helper()
	first, next, err := f.Bounds(q)
	must(f.t, err)
	return first, next
}

// wantBodies checks all the live messages of a queue.
func (f *fixture) wantBodies(q Queue, want ...string) {
	f.t.Helper()
	first, _ := f.bounds(q)
	messages, err := readAll(f.Store, q, first)
	must(f.t, err)
	var got []string
	for _, m := range messages {
		got = append(got, string(m.Body))
	}
	wantEqual(f.t, describe(q), got, want)
}

func (f *fixture) family(name string) lsm.FamilyMetrics {
	families := f.Metrics().Families
	return families[slices.IndexFunc(families, func(m lsm.FamilyMetrics) bool { return m.Name == "own/"+name })]
}

func (f *fixture) settle() {
	f.t.Helper()
	must(f.t, f.Flush())
	eventually(f.t, "compaction rests", func() bool { return f.Metrics().PendingJobs == 0 })
}
