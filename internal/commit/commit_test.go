package commit

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/faultfs"
)

func TestWaitingWritersShareARecordUpToItsLimit(t *testing.T) {
	x := newFixture(t)
	x.views.Remove(x.g.ID)
	large := strings.Repeat("z", MaxGroupBytes/2)
	errs := x.commitTogether(setting(x.f, "b"), setting(x.g, "x"), setting(x.f, "a"), setting(x.f, large), setting(x.f, "c"))
	for i, target := range []error{nil, base.ErrClosed, nil, nil, nil} {
		want(t, errs[i], target)
	}
	if got := x.records(); !slices.Equal(got, []string{"ba", "z", "c"}) {
		t.Errorf("the WAL holds %q", got)
	}
	x.expect(x.f, "abc")
}

func TestAWriteShowsOnlyOnceItIsInTheWAL(t *testing.T) {
	x := newFixture(t)
	want(t, x.commit(setting(x.f, "a")), nil)
	before := x.now(x.f)
	want(t, x.commit(setting(x.f, "b")), nil)
	if got := shown(before); got != "a" {
		t.Errorf("an earlier moment shows %q", got)
	}
	x.disk.SetHook(func(faultfs.Op) error { return syscall.EIO })
	for _, err := range x.commitTogether(setting(x.f, "c"), setting(x.g, "d")) {
		want(t, err, syscall.EIO)
	}
	x.expect(x.f, "ab")
	x.expect(x.g, "")
}

func TestFreezeTakesAllWrittenFamiliesAtOnePlaceInTheWAL(t *testing.T) {
	x := newFixture(t)
	want(t, x.commit(setting(x.f, "a")), nil)
	end, err := x.Commit(setting(x.g, "b"))
	want(t, err, nil)
	g := x.freeze()
	if !slices.Equal(g.Targets, []*Target{x.f, x.g}) || g.NextStart != end || x.budget.ActiveBytes() != 0 {
		t.Fatalf("%+v with %d active bytes, and the WAL ended at %d", g, x.budget.ActiveBytes(), end)
	}
	want(t, x.commit(setting(x.f, "c")), nil)
	x.expect(x.f, "ac")
	x.expect(x.g, "b")
	if keys := g.Layers[0].Memtable.Keys(); keys != 1 || len(x.records()) != 2 {
		t.Errorf("a later write left %d keys in the frozen memtable, and %q in its WAL file", keys, x.records())
	}
}

// The shortcut is over "a", which is live here, so that one can see whether it was laid.
func TestAShortcutIsRefusedIfItsSpanMayHaveBeenWritten(t *testing.T) {
	write := func(x *fixture, key string) { want(x.t, x.commit(setting(x.f, key)), nil) }
	ingest := func(x *fixture, meanwhile func()) {
		want(x.t, x.Bypass(Edit{Target: x.f, Spans: []base.Span{{}}}, func() error { meanwhile(); return nil }), nil)
	}
	for name, c := range map[string]struct {
		run  func(x *fixture, offer func())
		left string
	}{
		"at once":               {func(_ *fixture, offer func()) { offer() }, ""},
		"after a write outside": {func(x *fixture, offer func()) { write(x, "e"); offer() }, "e"},
		"after a write inside":  {func(x *fixture, offer func()) { write(x, "b"); offer() }, "ab"},
		"after a freeze":        {func(x *fixture, offer func()) { write(x, "b"); x.freeze(); offer() }, "ab"},
		"during an ingest":      {ingest, "a"},
		"after an ingest":       {func(x *fixture, offer func()) { ingest(x, func() {}); offer() }, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			x := newFixture(t)
			write(x, "a")
			m := x.now(x.f)
			isDead := func(key, _ []byte) bool { return string(key) == "a" }
			c.run(x, func() {
				x.Offer(&Shortcut{Target: x.f, Span: span("a", "d"), Epoch: m.Epoch, Seq: m.Seq, IsDead: isDead})
			})
			x.expect(x.f, c.left)
		})
	}
}

func TestATxnConflictsWithEarlierMembersOfItsGroup(t *testing.T) {
	x := newFixture(t)
	errs := x.commitTogether(
		x.reading("a", setting(x.f, "b")), // "a" is written only after it.
		setting(x.f, "a"),
		x.reading("a", setting(x.f, "c")),
		x.reading("b", setting(x.f, "c")),
		x.reading("c", setting(x.f, "d")), // Those that wrote "c" were refused.
	)
	for i, target := range []error{nil, nil, ErrConflict, ErrConflict, nil} {
		want(t, errs[i], target)
	}
	if got := x.records(); !slices.Equal(got, []string{"bad"}) {
		t.Errorf("the WAL holds %q", got)
	}
}

func TestATxnConflictsWithAWriteAfterValidate(t *testing.T) {
	x := newFixture(t)
	b := x.reading("a", setting(x.f, "b"))
	want(t, x.commit(setting(x.f, "a")), nil)
	want(t, x.commit(b), ErrConflict)
}

func TestATxnConflictsWithABypassFromItsStart(t *testing.T) {
	x := newFixture(t)
	edit := Edit{Target: x.f, Spans: []base.Span{span("a", "b")}, TideMark: 10}
	after, afterFailure, outside := x.reading("a", setting(x.g, "a")), x.reading("a", setting(x.g, "b")), x.reading("b", setting(x.g, "c"))
	want(t, x.Bypass(edit, func() error { return syscall.EIO }), syscall.EIO)
	want(t, x.commit(afterFailure), nil)
	want(t, x.Bypass(edit, func() error {
		want(t, x.commit(x.reading("a", setting(x.g, "d"))), ErrConflict)
		expiring := x.reading("z", setting(x.g, "d"))
		expiring.Txn.ReadsOf(x.f).AddStamp(9)
		want(t, x.commit(expiring), ErrConflict)
		return x.commit(x.reading("z", setting(x.g, "e")))
	}), nil)
	want(t, x.commit(after), ErrConflict)
	want(t, x.commit(outside), nil)
	x.expect(x.g, "bce")
}

func TestHistoryIsKeptOnlyForAnotherOpenTxn(t *testing.T) {
	x := newFixture(t)
	want(t, x.commit(setting(x.f, "a")), nil)
	want(t, x.commit(x.reading("a", setting(x.f, "b"))), nil)
	if x.history.bytes != 0 {
		t.Errorf("%d bytes of history were made for nobody", x.history.bytes)
	}
	open := x.reading("a", setting(x.f))
	want(t, x.commit(setting(x.f, strings.Repeat("k", 1000))), nil)
	if got := x.history.bytes; got < 1000 || got >= 2000 {
		t.Errorf("a key and a value of 1000 bytes each take %d", got)
	}
	x.End(open.Txn)
	if x.history.last != nil {
		t.Error("the history outlives the last transaction")
	}
}

func TestRepeatedReadsTakeNoMoreMemory(t *testing.T) {
	reads := new(Txn).ReadsOf(&Target{})
	for i := range 10_000 {
		reads.AddKey([]byte{byte(i % 10)})
	}
	if len(reads.spans) > minCoalesceSpans {
		t.Errorf("ten keys take %d spans", len(reads.spans))
	}
}
