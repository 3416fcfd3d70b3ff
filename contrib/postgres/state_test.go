package postgres

import (
	"errors"
	"maps"
	"reflect"
	"testing"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// Later releases must resume from the records that this one stored.
func TestStateBytesAreFixed(t *testing.T) {
	stored := map[string]string{
		"source": `{"Format":1,"Name":"tidemark_0123456789abcdef","SystemID":"7001","DatabaseOID":"5",` +
			`"Identities":[{"OID":16384,"Schema":"public","Name":"t","Identity":"i","Index":"t_key"}]}`,
		"position":             "\x00\x00\x00\x01\x02\x03\x04\x05",
		"table/public.t":       `{"OID":16384,"Partitions":[16390],"Columns":[{"Name":"id","Type":23,"Key":true}],"Definition":"abc"}`,
		"table/public.copying": `{"OID":0,"Partitions":null,"Columns":null,"Definition":""}`,
	}
	const position = 0x1_0203_0405
	source := sourceState{
		Format: 1, Name: "tidemark_0123456789abcdef", SystemID: "7001", DatabaseOID: "5",
		Identities: []replicaIdentity{{relation: relation{OID: 16384, Schema: "public", Name: "t"}, Identity: "i", Index: "t_key"}},
	}
	tables := map[string]tableState{
		"public.t":       {OID: 16384, Partitions: []uint32{16390}, Columns: []column{{Name: "id", Type: 23, Key: true}}, Definition: "abc"},
		"public.copying": {},
	}
	open := func(t *testing.T) (*mirror, *lsm.Family) {
		m := &mirror{t: t}
		m.open(vfs.NewMem())
		family, err := m.store.Binlog().Family("postgres")
		must(t, err)
		return m, family
	}

	t.Run("decode", func(t *testing.T) {
		m, family := open(t)
		for key, value := range stored {
			must(t, family.Set([]byte(key), []byte(value)))
		}
		s, err := loadState(m.store)
		must(t, err)
		if !reflect.DeepEqual(s.source, source) || s.position != position || !reflect.DeepEqual(s.tables, tables) {
			t.Errorf("decoded as %+v, %v, %+v", s.source, s.position, s.tables)
		}
	})

	t.Run("encode", func(t *testing.T) {
		m, family := open(t)
		s, err := loadState(m.store)
		must(t, err)
		s.source = source
		var batch lsm.Batch
		for name, table := range tables {
			s.setTable(&batch, name, table)
		}
		must(t, errors.Join(s.saveSource(), s.savePosition(position), s.apply(&batch)))
		it, err := family.NewIter(nil, nil)
		must(t, err)
		got := map[string]string{}
		for ok := it.First(); ok; ok = it.Next() {
			got[string(it.Key())] = string(it.Value())
		}
		must(t, errors.Join(it.Err(), it.Close()))
		if !maps.Equal(got, stored) {
			t.Errorf("encoded as %q, want %q", got, stored)
		}
	})
}

// A copy that was cut off leaves these keys, and the next one must find them to clear them.
func TestSeenKeyBytesAreFixed(t *testing.T) {
	if got, want := seenKey([]byte(`{"id":1}`)), `seen/{"id":1}`; string(got) != want {
		t.Errorf("key = %q, want %q", got, want)
	}
}
