package changestream

import (
	"context"
	"time"
)

// A transaction is the one being read.
type transaction struct {
	line    int // where it starts; 0 if none is open
	id      []byte
	lsn     uint64
	time    time.Time
	events  int64
	bytes   int64
	targets []*target
}

func (l *loader) start(e *event) {
	if e.hasPlace() {
		l.placed = true
		if l.framed {
			l.chain.restart()
		}
	}
	l.open.line, l.open.id = l.lines.number, append(l.open.id[:0], e.transaction...)
	l.open.lsn, l.open.time = e.lsn, e.time
}

func (l *loader) add(ctx context.Context, e *event) error {
	t, err := l.target(e)
	if err != nil {
		return err
	}
	if !t.inTransaction {
		t.inTransaction = true
		l.open.targets = append(l.open.targets, t)
	}
	l.open.events++
	l.open.bytes += int64(e.after.objectBytes())
	if err := t.add(e, &l.keys, &l.arena); err != nil {
		return t.describe(err)
	}
	if l.open.lsn != 0 {
		return nil
	}
	l.chain.add(e)
	if l.framed {
		return nil
	}
	if t.mark = l.chain.mark(); len(t.changes) == 1 {
		t.first = t.mark.value
	}
	// With no commit lines, an earlier load may have ended after any row.
	return t.describe(t.dropIfHeld(ctx))
}

func (l *loader) target(e *event) (*target, error) {
	l.targetKey = append(append(l.targetKey[:0], e.schema...), e.table...)
	if t := l.targets[string(l.targetKey)]; t != nil {
		return t, nil
	}
	name := e.logName()
	t := l.logs[name]
	if t == nil {
		t = &target{store: l.store, decoder: l.decoder, summary: Summary{Log: name}}
		if err := t.open(); err != nil {
			return nil, t.describe(err)
		}
		l.logs[name] = t
	}
	l.targets[string(l.targetKey)] = t
	return t, nil
}

// commit stores the open transaction, if there is one. All that can be wrong with it shows before
// the first append. A crash between two appends is mended by the next load, log by log.
func (l *loader) commit(ctx context.Context) error {
	for _, t := range l.open.targets {
		if l.open.lsn != 0 {
			t.mark, t.first = markOfLSN(l.open.lsn), fingerprint{}
		} else if l.framed {
			t.mark, t.first = l.chain.mark(), l.chain.last
		}
		if err := t.prepare(ctx, &l.arena); err != nil {
			return t.describe(err)
		}
	}
	for _, t := range l.open.targets {
		if err := t.append(l.open.time); err != nil {
			l.open.line = 0 // Some logs may hold it.
			return t.describe(err)
		}
	}
	l.close()
	return nil
}

// close forgets the open transaction but for its id.
func (l *loader) close() {
	for _, t := range l.open.targets {
		t.reset()
		t.inTransaction = false
	}
	l.open = transaction{id: l.open.id, targets: l.open.targets[:0]}
	l.arena.reset()
}
