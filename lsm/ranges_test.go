package lsm_test

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/tidemark/tidemark/lsm"
)

func TestPrefixBoundsEncloseJustThatPrefix(t *testing.T) {
	keys := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 1, 0xfe, 0xff}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		prefix := keys.Draw(t, "prefix")
		lower, upper := lsm.PrefixBounds(prefix)
		for _, key := range rapid.SliceOfN(keys, 30, 30).Draw(t, "keys") {
			inside := bytes.Compare(key, lower) >= 0 && (upper == nil || bytes.Compare(key, upper) < 0)
			if inside != bytes.HasPrefix(key, prefix) {
				t.Fatalf("%x in [%x, %x) is %v", key, lower, upper, inside)
			}
		}
	})
}

func TestHasAgreesWithGet(t *testing.T) {
	f := openFamily(t, lsm.FamilyOptions{Merger: concat, Stamp: stampNumber})
	f.flush("set=9 expired=1 deleted=9 ranged=9 revived=1")
	f.write("-deleted r..re merged+9 revived+9 stale+1")
	must(t, f.RaiseTideMark(5))
	for key, want := range map[string]bool{
		"set": true, "merged": true, "revived": true, "expired": false, "stale": false, "deleted": false, "ranged": false, "absent": false,
	} {
		if got, err := f.Has([]byte(key)); err != nil || got != want {
			t.Errorf("%s: Has gives %v, %v", key, got, err)
		}
	}
}
