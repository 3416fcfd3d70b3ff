package binlog

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// A scan unpacks one group at a time at first. After longScanBytes, another goroutine unpacks aheadBytes at a
// time ahead of it. Handing over less would cost more than it saves.
const (
	longScanBytes = 4 << 20
	aheadBytes    = 1 << 20
)

// page is the rows of consecutive groups, unpacked but still encoded.
type page struct {
	rows   []byte
	groups []unpackedGroup
	isLast bool
	err    error // It comes after the rows.
}

// unpackedGroup is a group's rows, and all that it takes to make changes of them.
type unpackedGroup struct {
	version     uint64
	time        time.Time
	first, next uint32 // The indexes of its rows.
	hidden      deleteVector
	rows        []byte
}

// scanner fills pages from the stored entries of a range.
type scanner struct {
	entries *lsm.Iter
	order   sequence
	vectors vectorScanner
	hidden  deleteVector // of the current commit
}

// scan yields the rows of a held range that are not marked.
func (v *view) scan(r Range, yield func(*Change) bool) (err error) {
	s := scanner{order: newSequence(r)}
	if s.vectors, err = v.scanVectors(r); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, s.vectors.close()) }()
	if s.entries, err = v.entries(r); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, closeIter(s.entries)) }()
	// The pages are not reused by another scan, since a caller who leaves the loop may keep the last change.
	current, next, change := new(page), new(page), new(Change)
	var ahead sync.WaitGroup
	defer ahead.Wait()

	s.fill(current, 1)
	for scanned := 0; ; scanned = min(scanned+len(current.rows), longScanBytes) {
		// After a page of one very large row, a second would double the memory.
		isAhead := !current.isLast && scanned == longScanBytes && len(current.rows) <= maxPooledBytes
		if isAhead {
			ahead.Add(1)
			go func(p *page) {
				defer ahead.Done()
				p.rows = slices.Grow(p.rows[:0], aheadBytes+groupBytes)
				s.fill(p, aheadBytes)
			}(next)
		}
		for i := range current.groups {
			if more, err := current.groups[i].eachRow(yield, change); !more {
				return err
			}
		}
		switch {
		case current.isLast:
			return current.err
		case isAhead:
			ahead.Wait()
			current, next = next, current
		default:
			s.fill(current, 1)
		}
	}
}

// fill makes a page of the next groups, until it has at least that many bytes.
func (s *scanner) fill(p *page, bytes int) {
	p.rows, p.groups = p.rows[:0], p.groups[:0]
	for len(p.rows) < bytes && !p.isLast {
		if s.entries.Next() {
			p.err = s.add(p, s.entries.Key(), s.entries.Value())
			p.isLast = p.err != nil
		} else {
			p.err = cmp.Or(s.entries.Err(), s.order.finish())
			p.isLast = true
		}
	}
}

func (s *scanner) add(p *page, key, value []byte) error {
	g, err := s.order.step(key, value)
	if err != nil {
		return err
	}
	if g.count == 0 {
		s.hidden, err = s.vectors.take(commitID{s.order.version, s.order.header.digest})
		return err
	}
	start := len(p.rows)
	if p.rows, err = g.appendRows(p.rows); err != nil {
		return s.order.locate(err)
	}
	unpacked := s.order.describe(g, p.rows[start:])
	skipped, _ := slices.BinarySearch(s.hidden, unpacked.first)
	unpacked.hidden = s.hidden[skipped:]
	p.groups = append(p.groups, unpacked)
	return nil
}

// eachRow yields the rows, but for the dropped and the marked.
func (g *unpackedGroup) eachRow(yield func(*Change) bool, change *Change) (more bool, err error) {
	change.Version = g.version
	change.Time = g.time
	rows := g.rows
	var ok bool
	for index := g.first; index < g.next; index++ {
		rows, ok = cutRow(rows, &change.Row)
		if !ok {
			return false, base.Corruptf("version %d: malformed row %d", g.version, index)
		}
		if change.Op == dropped || g.hidden.hides(index) {
			continue
		}
		change.Index = index
		if !yield(change) {
			return false, nil
		}
	}
	if len(rows) > 0 {
		return false, base.Corruptf("version %d: %d bytes follow row %d", g.version, len(rows), g.next-1)
	}
	return true, nil
}
