package commit

import "testing"

func TestWritersSortOnlyWhileIteratorsKeepComing(t *testing.T) {
	x := newFixture(t)
	wantAfterAWrite := func(sorting bool) {
		t.Helper()
		want(t, x.commit(setting(x.f, "k")), nil)
		if x.f.isIteratedBetweenWrites() != sorting {
			t.Fatalf("writers keep the memtable sorted: %v", !sorting)
		}
	}
	x.f.NoteIterator()
	wantAfterAWrite(false)
	x.f.NoteIterator()
	wantAfterAWrite(true)
	x.freeze()
	wantAfterAWrite(true)
	x.freeze()
	wantAfterAWrite(false)
}
