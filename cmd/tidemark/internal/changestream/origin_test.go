package changestream

import (
	"crypto/sha256"
	"errors"
	"testing"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Later versions of the program must recognise the transactions that this one stored.
func TestOriginBytesAreFixed(t *testing.T) {
	sum := sha256.Sum256([]byte(string(make([]byte, 16)) + "\x0107\x001700000000123,\x00\"public\"\x00\"t\"\x00{}{\"id\":1}"))
	for text, want := range map[string]string{
		insertAt(0x102):                         "TCS\x02\x01" + string(make([]byte, 14)) + "\x01\x02\"id\"",
		debeziumRow(7, "c", "null", `{"id":1}`): "TCS\x02\x02" + string(sum[:16]) + string(sum[:16]) + `"id"`,
	} {
		store := openStore(t)
		load(t, store, text)
		if got, err := lookup(t, store, "public.t").Origin(1); string(got) != want {
			t.Errorf("origin = %q, %v, want %q", got, err, want)
		}
	}
}

func TestOriginsOfOtherWriters(t *testing.T) {
	for origin, want := range map[string]error{"mine": nil, "TCS\x03" + string(make([]byte, 17)): lsm.ErrIncompatible} {
		store := openStore(t)
		other, err := store.Table("public.t")
		must(t, err)
		txn, err := store.Begin()
		must(t, err)
		must(t, errors.Join(txn.Write(other), txn.Commit(table.Commit{Origin: []byte(origin)})))
		if _, err := tryLoad(t, store, insertAt(1)); !errors.Is(err, want) {
			t.Errorf("origin %q: %v, want %v", origin, err, want)
		}
	}
}
