package postgres

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pglogrepl"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

const (
	stateFamily = "postgres"
	stateFormat = 1

	sourceKey   = "source"
	positionKey = "position"
	tablePrefix = "table/"
	seenPrefix  = "seen/"
)

// A mirror's name goes into SQL as it is.
var mirrorName = regexp.MustCompile(`^tidemark_[0-9a-f]{16}$`)

// A sourceState says which database the store mirrors, and what was done to it.
type sourceState struct {
	Format      int               `json:"Format"`
	Name        string            `json:"Name"` // of the mirror: its slot, publication, schema and trigger
	SystemID    string            `json:"SystemID"`
	DatabaseOID string            `json:"DatabaseOID"`
	Identities  []replicaIdentity `json:"Identities"` // as they were before the follower changed them
}

func (s sourceState) requireSame(server serverIdentity) error {
	if s.SystemID != server.systemID || s.DatabaseOID != server.databaseOID {
		return fmt.Errorf("%w: it has database %s of server %s, and the URL leads to database %s of server %s",
			ErrOtherSource, s.DatabaseOID, s.SystemID, server.databaseOID, server.systemID)
	}
	return nil
}

// A tableState is a table as of its last copy.
type tableState struct {
	OID        uint32   `json:"OID"` // 0 while a copy is under way: the stream's changes are then left to the next copy
	Partitions []uint32 `json:"Partitions"`
	Columns    []column `json:"Columns"`
	Definition string   `json:"Definition"` // empty if the table needs a copy whatever the catalog says
}

// state is what the follower keeps in the store beside the tables. After a failed write it is loaded anew.
type state struct {
	logs     *binlog.Store
	family   *lsm.Family
	source   sourceState
	position pglogrepl.LSN // every transaction that committed before it is stored; 0 until there is a slot
	tables   map[string]tableState
}

func loadState(store *table.Store) (*state, error) {
	family, err := store.Binlog().Family(stateFamily)
	if err != nil {
		return nil, err
	}
	s := &state{logs: store.Binlog(), family: family, tables: map[string]tableState{}}
	for _, prefix := range []string{sourceKey, positionKey, tablePrefix} {
		if err := s.load(prefix); err != nil {
			return nil, fmt.Errorf("reading the follower's state: %w", err)
		}
	}
	return s, nil
}

func (s *state) load(prefix string) error {
	it, err := s.family.NewIter(lsm.PrefixBounds([]byte(prefix)))
	if err != nil {
		return err
	}
	defer it.Close()
	for ok := it.First(); ok; ok = it.Next() {
		if err := s.decode(string(it.Key()), it.Value()); err != nil {
			return err
		}
	}
	return it.Err()
}

func (s *state) decode(key string, value []byte) error {
	var valid bool
	switch key {
	case sourceKey:
		valid = json.Unmarshal(value, &s.source) == nil && mirrorName.MatchString(s.source.Name)
		if s.source.Format > stateFormat {
			return fmt.Errorf("%w: it has format %d, and this program knows %d", lsm.ErrIncompatible, s.source.Format, stateFormat)
		}
	case positionKey:
		d := base.Decoder{Rest: value}
		s.position = pglogrepl.LSN(d.Uint64())
		valid = d.Done()
	default:
		var t tableState
		valid = json.Unmarshal(value, &t) == nil
		s.tables[strings.TrimPrefix(key, tablePrefix)] = t
	}
	if !valid {
		return fmt.Errorf("%w: the record %q is malformed", lsm.ErrCorrupt, key)
	}
	return nil
}

// adopt makes the server the store's source, with nothing copied from it yet.
func (s *state) adopt(server serverIdentity) error {
	if err := s.forgetPosition(); err != nil {
		return err
	}
	if s.source.requireSame(server) == nil {
		return nil
	}
	var random [8]byte
	if _, err := rand.Read(random[:]); err != nil {
		return err
	}
	s.source = sourceState{
		Format: stateFormat, Name: fmt.Sprintf("tidemark_%x", random),
		SystemID: server.systemID, DatabaseOID: server.databaseOID,
	}
	return s.saveSource()
}

// saveSource syncs, so that nothing is made on the server that the store could forget.
func (s *state) saveSource() error {
	return errors.Join(s.family.Set([]byte(sourceKey), encodeJSON(s.source)), s.logs.Sync())
}

// forgetPosition makes the next run start over: with a new slot, and a copy of every table.
func (s *state) forgetPosition() error {
	var batch lsm.Batch
	s.setPosition(&batch, 0)
	for name := range s.tables {
		s.setTable(&batch, name, tableState{})
	}
	return errors.Join(s.apply(&batch), s.logs.Sync())
}

func (s *state) savePosition(position pglogrepl.LSN) error {
	var batch lsm.Batch
	s.setPosition(&batch, position)
	return s.apply(&batch)
}

func (s *state) setPosition(batch *lsm.Batch, position pglogrepl.LSN) {
	s.position = position
	batch.Set(s.family, []byte(positionKey), binary.BigEndian.AppendUint64(nil, uint64(position)))
}

func (s *state) setTable(batch *lsm.Batch, name string, t tableState) {
	s.tables[name] = t
	batch.Set(s.family, []byte(tablePrefix+name), encodeJSON(t))
}

func (s *state) forgetTable(batch *lsm.Batch, name string) {
	delete(s.tables, name)
	batch.Delete(s.family, []byte(tablePrefix+name))
}

func (s *state) apply(batch *lsm.Batch) error {
	_, err := s.logs.Append(nil, batch)
	return err
}

func encodeJSON[T sourceState | tableState](record T) []byte {
	encoded, _ := json.Marshal(record) // It cannot fail for these types.
	return encoded
}
