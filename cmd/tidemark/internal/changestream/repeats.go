package changestream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

const conflictAdvice = "load a server's files in order, and another server's into another database"

// holdsTransaction reports whether the table has the open transaction, which is framed.
func (t *target) holdsTransaction() (bool, error) {
	p, l := t.pending, t.loader
	if l.open.lsn != 0 {
		t.noteForm(withLSNs)
		return t.holdsLSN(l.open.lsn)
	}
	t.noteForm(withoutLSNs)
	p.origin = origin{mark: l.chain.mark(), first: l.chain.last}
	if _, imported, err := t.importedEnd(l.chain.last); imported || err != nil {
		return t.noteHeld(imported), err
	}
	var millis int64
	if !l.open.time.IsZero() {
		millis = l.open.time.UnixMilli()
	}
	return t.holdsFingerprint(millis, l.chain.last, true)
}

// holdsLSN refuses an old transaction that the table lacks: to skip it would lose it silently, and to
// store it would break the order of commits.
func (t *target) holdsLSN(lsn uint64) (bool, error) {
	p, key := t.pending, historyKey{kind: lsnEntry, place: lsn}
	if lsn > p.record.LSNs.Newest {
		p.origin = origin{mark: markOfLSN(lsn)}
		p.marks = map[historyKey]struct{}{key: {}}
		return false, t.checkSameServer()
	}
	witness, found, err := t.history.get(key)
	switch {
	case err != nil:
		return false, err
	case found:
		p.witness = witness
		t.unsureLSN = 0
	case lsn < p.record.LSNs.Horizon:
		t.unsureLSN = lsn
	default:
		return false, fmt.Errorf("%w: it lacks the transaction at LSN %s but holds a later one, at %s; %s",
			binlog.ErrConflict, formatLSN(lsn), formatLSN(p.record.LSNs.Newest), conflictAdvice)
	}
	return true, nil
}

// checkSameServer fails if transactions too old to be remembered did not lead up to one that is.
func (t *target) checkSameServer() error {
	if t.unsureLSN == 0 {
		return nil
	}
	return fmt.Errorf("%w: the transaction at LSN %s is older than any that it remembers, and is not stored; %s",
		binlog.ErrConflict, formatLSN(t.unsureLSN), conflictAdvice)
}

// holdsChange reports whether the table has a change of a stream with no commit lines. Such a stream
// may be cut, or sent again, from any change on.
func (t *target) holdsChange(e *event, keyed bool) (bool, error) {
	p, chain := t.pending, &t.loader.chain
	held, err := t.holdsImportedChange(e)
	if held || err != nil {
		return t.noteHeld(held), err
	}
	id, again := chain.identify(e, keyed)
	// Rows that someone wrote by hand as a snapshot's may have any time.
	held, err = t.holdsFingerprint(e.millis, id, !e.snapshot || e.stage != noStage)
	if held || err != nil {
		return held, err
	}
	if again && !keyed {
		t.warnOnce("equal changes at one position are all stored, though the connector may have sent one twice")
	}
	p.origin.mark = chain.mark()
	if len(p.marks) == 1 && p.attempt == nil {
		p.origin.first = chain.last
	}
	return false, nil
}

// holdsFingerprint looks a change or a transaction up, and notes it if it is new.
func (t *target) holdsFingerprint(millis int64, id fingerprint, trustTime bool) (bool, error) {
	p := t.pending
	key := historyKey{kind: timeEntry, place: uint64(max(millis, 0)), id: id}
	_, held := p.marks[key]
	if !held && key.place <= p.record.Times.Newest {
		var err error
		held, err = t.remembers(key)
		if err != nil {
			return false, err
		}
	}
	if held {
		return t.noteHeld(true), nil
	}
	if trustTime && 0 < key.place && key.place < p.record.Times.Horizon {
		t.warnOnce("changes older than any that it remembers are taken as held, and skipped")
		return true, nil
	}
	if p.marks == nil {
		p.marks = map[historyKey]struct{}{}
	}
	p.marks[key] = struct{}{}
	return false, nil
}

// storeMarksEarly keeps a large transaction's fingerprints out of memory. They are stored ahead of its commit,
// under an attempt's random name, and count for later transactions only if the commit stores that name.
func (t *target) storeMarksEarly() error {
	p := t.pending
	if len(p.marks) == 0 {
		return nil
	}
	if p.attempt == nil {
		p.attempt = binary.BigEndian.AppendUint64(nil, rand.Uint64())
	}
	var b lsm.Batch
	for key := range p.marks {
		t.history.remember(&b, &p.record, key, p.attempt, t.table.Log())
	}
	p.marks = nil
	return t.commitOwn(&b)
}

// remembers reports whether a fingerprint is that of a commit, or was stored early by the open transaction.
func (t *target) remembers(key historyKey) (bool, error) {
	attempt, found, err := t.history.get(key)
	if !found || len(attempt) == 0 || bytes.Equal(attempt, t.pending.attempt) {
		return found, err
	}
	_, committed, err := get(t.history.family, t.history.key(attemptEntry, attempt...))
	return committed, err
}

func (t *target) noteHeld(held bool) bool {
	if held && !t.loader.placed {
		t.warnOnce("the stream gives no positions, so transactions were skipped because they look like ones already held; " +
			"turn on wal2json's include-lsn")
	}
	return held
}

// A form is a way in which wal2json marks transactions. What one stored, another cannot recognise.
type form string

const (
	withLSNs    form = "LSNs"
	withoutLSNs form = "no LSNs"
	unframed    form = "no begin or commit lines"
)

func (t *target) noteForm(now form) {
	r := &t.pending.record
	if r.Form != "" && r.Form != now {
		t.warnOnce("it was loaded from a stream with %s, and this one has %s: a change that is in both is stored twice", r.Form, now)
	}
	r.Form = now
}

// checkSource refuses the middle of a transaction, as a rotated file may hold, and notices another server.
func (t *target) checkSource(e *event) error {
	r := &t.pending.record
	if len(e.server) > 0 && string(e.server) != r.Server {
		if r.Server != "" {
			t.warnOnce("it was loaded from the connector %s, and now from %s; their rows are mixed", r.Server, e.server)
		}
		r.Server = string(e.server)
	}
	if _, isWal2JSON := t.loader.decoder.(*wal2json); t.loader.framed || !isWal2JSON || r.Form == unframed {
		return nil
	}
	framed := r.Form != ""
	if t.table == nil {
		var err error
		framed, err = t.loader.tookFramedStream()
		if err != nil {
			return err
		}
	}
	if framed {
		return errors.New("the change has no begin before it, and earlier loads' had; if the file was rotated inside " +
			"a transaction, load its parts joined")
	}
	r.Form = unframed
	return nil
}

// tookFramedStream reports whether any load has met a begin line.
func (l *loader) tookFramedStream() (bool, error) {
	if _, err := l.family.Get([]byte(framedKey)); !errors.Is(err, lsm.ErrNotFound) {
		return true, err
	}
	logs := l.store.Binlog()
	for _, name := range logs.Logs() {
		log, err := logs.Lookup(name)
		if err != nil {
			return false, err
		}
		if newest, err := originAt(log, 0); err != nil || newest.mark.kind == lsnMark {
			return true, err
		}
	}
	return false, nil
}
