package table

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// recover loads the tables, finishes what a crash cut short, and takes over logs that have no table.
func (s *Store) recover() (err error) {
	s.catalog, err = s.logs.Family(catalogFamily)
	if s.readOnly() && errors.Is(err, lsm.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if err := s.loadTables(); err != nil || s.readOnly() {
		return err
	}
	if err := s.dropLeftovers(); err != nil {
		return err
	}
	if err := s.finishSpool(); err != nil {
		return err
	}
	for _, name := range s.Tables() {
		t, err := s.Lookup(name)
		if err == nil {
			err = t.catchUp()
		}
		if err != nil {
			// The table's own calls will try again and report it. It must not keep the others shut.
			s.warn("the table is behind its log", name, err)
		}
	}
	return nil
}

// loadTables reads the catalog. A table's highest generation is its current one.
func (s *Store) loadTables() error {
	families := s.logs.Families()
	var newestFirst []*generation
	for entry, err := range (stored{family: s.catalog}).scan([]byte{stateRecord}, []byte{stateRecord + 1}) {
		if err != nil {
			return err
		}
		d := base.Decoder{Rest: entry.Key[1:]}
		number := d.Uint64()
		if d.Failed {
			return corruptf("malformed key %x in the catalog of tables", entry.Key)
		}
		s.numbers.Store(number)
		newestFirst = append(newestFirst, nameGeneration(number, string(d.Rest)))
	}
	slices.Reverse(newestFirst)
	for _, rows := range newestFirst {
		var err error
		if _, exists := slices.BinarySearch(families, rows.familyName); exists && s.loaded(rows.table) == nil {
			err = s.loadTable(rows)
		} else if !s.readOnly() {
			err = s.dropGeneration(rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) loadTable(rows *generation) (err error) {
	rows.family, err = s.logs.Family(rows.familyName)
	if err != nil {
		return err
	}
	st, err := readState(stored{family: s.catalog}, rows)
	if err != nil {
		return err
	}
	if st.phase == dropping && !s.readOnly() {
		return s.finishDrop(rows.table, rows)
	}
	log, err := s.logs.Log(rows.table)
	if errors.Is(err, lsm.ErrNotFound) {
		return nil // The store is read-only, and the log was dropped.
	} else if err != nil {
		return err
	}
	t := s.add(log, rows, st)
	t.lineage, err = readLineage(stored{family: s.catalog}, rows)
	return err
}

// dropLeftovers deletes what clones and reads had staged when the process ended.
func (s *Store) dropLeftovers() error {
	current := map[string]bool{}
	for _, t := range s.tables.Range {
		current[t.(*Table).rows.Load().familyName] = true
	}
	var err error
	for _, name := range s.logs.Families() {
		if strings.HasPrefix(name, scratchPrefix) || strings.HasPrefix(name, rowsPrefix) && !current[name] {
			err = errors.Join(err, s.logs.DropFamily(name))
		}
	}
	for _, name := range s.logs.Logs() {
		if strings.HasPrefix(name, stagingPrefix) {
			err = errors.Join(err, s.logs.DropLog(name))
		}
	}
	return err
}
