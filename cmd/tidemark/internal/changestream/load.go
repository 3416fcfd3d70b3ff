package changestream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Options adjust [Load].
type Options struct {
	Keys Keys
	// Live says that the stream is a pipe, whose sender will not repeat it. A transaction that has no
	// commit line then ends at a pause.
	Live bool
	// Warn hears, once for each table and cause, why the stored rows may differ from the source's.
	Warn func(message string)
}

// A Summary tells what a load did to one table.
type Summary struct {
	Log     string `json:"log"`
	Commits int64  `json:"commits"`
	Rows    int64  `json:"rows"`
	Repeats int64  `json:"already_held"` // transactions
}

// Load stores the transactions of a stream, and skips those that are already there. It does not sync.
// An error names its line; the transactions before it have been stored, nothing of its own has, and
// the summaries, which are sorted by name, count them.
//
// The store must have been opened with [TableOptions]. No one else may write to the same tables meanwhile.
func Load(ctx context.Context, store *table.Store, stream io.Reader, opts Options) ([]Summary, error) {
	l := &loader{
		store: store, opts: opts, scratch: &scratch{store: store.Binlog()},
		lines:  lineReader{src: stream, maxBytes: MaxLineBytes},
		byName: map[string]*target{}, bySpelling: map[string]*target{},
	}
	if opts.Live {
		l.lines.src = &pauseReader{src: stream, loader: l, onPause: func() error { return l.commit(ctx) }}
	}
	var err error
	l.family, err = store.Binlog().Family(familyName)
	if err != nil {
		return nil, err
	}
	err = l.run(ctx)
	l.discard()
	var summaries []Summary
	for _, name := range slices.Sorted(maps.Keys(l.byName)) {
		t := l.byName[name]
		if t.summary.Commits+t.summary.Repeats > 0 {
			summaries = append(summaries, t.summary)
		}
		err = cmp.Or(err, t.describe(t.checkSameServer()))
	}
	return summaries, cmp.Or(err, l.scratch.drop())
}

// A loader finds where transactions begin and end, and hands their changes to a target per table.
type loader struct {
	store   *table.Store
	family  *lsm.Family
	scratch *scratch
	opts    Options
	lines   lineReader
	decoder decoder
	framed  bool   // the stream marks where transactions begin and commit
	placed  bool   // it names its transactions or their positions
	owedLSN uint64 // of a cut transaction that the receiver has yet to send again

	replacing *newSnapshot // the last that replaced rows

	byName     map[string]*target
	bySpelling map[string]*target // by the database, schema and table as the stream spells them
	spelling   []byte
	chain      chain
	arena      arena
	open       transaction
}

func (l *loader) warnf(format string, args ...any) {
	if l.opts.Warn != nil {
		l.opts.Warn(fmt.Sprintf(format, args...))
	}
}

func (l *loader) run(ctx context.Context) error {
	var e event
	for ctx.Err() == nil {
		line, err := l.lines.next()
		if errors.Is(err, io.EOF) {
			return l.finish(ctx)
		}
		if len(line) > keptBytes {
			collectEagerly()
		}
		if err == nil {
			err = l.takeLine(ctx, line, &e)
		}
		if err != nil {
			return l.describe(err)
		}
	}
	return l.describe(ctx.Err())
}

// collectEagerly is for streams with huge values. Each is copied several times on its way to the disk, and
// by default the collector lets the heap grow by as much again before it frees those copies.
var collectEagerly = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(10)
	}
})

func (l *loader) describe(err error) error {
	if l.open.line != 0 && l.open.line != l.lines.number {
		err = fmt.Errorf("%w; the transaction that starts at line %d is not stored", err, l.open.line)
	}
	return fmt.Errorf("line %d: %w", l.lines.number, err)
}

func (l *loader) finish(ctx context.Context) error {
	start := l.open.line
	if l.framed && start != 0 {
		return fmt.Errorf("line %d: the transaction that starts here has no commit, and is not stored: %w",
			start, io.ErrUnexpectedEOF)
	}
	if err := l.commit(ctx); err != nil {
		return fmt.Errorf("line %d: %w", start, err)
	}
	if l.owedLSN != 0 {
		l.warnf("the transaction at LSN %s was cut off and has not been sent again, so it is not stored", formatLSN(l.owedLSN))
	}
	return l.warnOfTablesLeftOut()
}

// takeLine takes one event, or several that a killed pg_recvlogical left on one line.
func (l *loader) takeLine(ctx context.Context, line []byte, e *event) error {
	if string(line) == "NULL" { // kcat -Z prints this for a tombstone.
		return nil
	}
	if l.decoder == nil {
		var err error
		l.decoder, err = detect(line)
		if l.decoder == nil {
			return err
		}
	}
	for {
		err := l.decode(line, e)
		if err == nil {
			return l.take(ctx, e)
		}
		first, rest := l.decoder.unglue(line)
		switch {
		case rest == nil && l.standsOutside(line, e):
			return errors.Join(err, l.commit(ctx))
		case rest == nil:
			return err
		}
		if err := l.takeGlued(ctx, first, rest, e); err != nil {
			return err
		}
		line = rest
	}
}

func (l *loader) decode(line []byte, e *event) error {
	e.reset()
	err := l.decoder.decode(line, e)
	// Only rows are stored. A message may hold any bytes, and wal2json passes them on as they are.
	if e.kind == rowChange && !utf8.Valid(line) {
		return errNotUTF8
	}
	return err
}

// takeGlued takes the first part of a line. It may be cut short if the rest starts a transaction.
func (l *loader) takeGlued(ctx context.Context, first, rest []byte, e *event) error {
	restarts := bytes.HasPrefix(rest, []byte(beginPrefix))
	err := l.decode(first, e)
	if err == nil {
		err = l.take(ctx, e)
	} else if restarts {
		err = nil
	}
	if err == nil && restarts && l.open.line != 0 {
		l.dropCutTransaction()
	}
	return err
}

// dropCutTransaction forgets the open transaction, which a restarted receiver sends anew.
func (l *loader) dropCutTransaction() {
	if l.open.lsn == 0 {
		l.warnf("the transaction that starts at line %d was cut off, and is stored only if it comes again", l.open.line)
	}
	l.owedLSN = max(l.owedLSN, l.open.lsn)
	l.discard()
}

func (l *loader) take(ctx context.Context, e *event) error {
	switch e.kind {
	case noChange:
	case begin:
		return l.takeBegin(e)
	case commit:
		return l.takeCommit(ctx, e)
	case endMarker:
		if e.ends(&l.open) {
			return l.commit(ctx)
		}
	case rowChange:
		return l.takeRow(ctx, e)
	}
	return nil
}

// standsOutside reports whether a bad line is surely no part of the open transaction: it is no
// event at all, or names another.
func (l *loader) standsOutside(line []byte, e *event) bool {
	if l.framed || l.open.line == 0 {
		return false
	}
	id := e.group()
	return !bytes.ContainsAny(line, `{}"`) || len(id) > 0 && id[0] == l.open.id[0] && !bytes.Equal(id, l.open.id)
}

func (l *loader) takeBegin(e *event) error {
	if l.open.line != 0 {
		// pg_recvlogical, started again, sends a cut transaction anew, and perhaps earlier ones.
		earlier := e.lsn != 0 && e.lsn <= l.open.lsn
		same := len(e.transaction) > 0 && bytes.Equal(e.transaction, l.open.id)
		if !l.framed || !earlier && !same {
			return errors.New("a transaction begins inside another")
		}
		l.dropCutTransaction()
	}
	if l.owedLSN != 0 && e.lsn > l.owedLSN {
		return fmt.Errorf("the stream skips the transaction at LSN %s, which was cut off", formatLSN(l.owedLSN))
	}
	if !l.framed {
		if err := l.family.Set([]byte(framedKey), nil); err != nil {
			return err
		}
	}
	l.framed = true
	l.start(e)
	return nil
}

func (l *loader) takeCommit(ctx context.Context, e *event) error {
	otherID := len(e.transaction) > 0 && len(l.open.id) > 0 && !bytes.Equal(e.transaction, l.open.id)
	otherLSN := e.lsn != 0 && l.open.lsn != 0 && e.lsn != l.open.lsn
	switch {
	case !l.framed || l.open.line == 0:
		return errors.New("a commit without a begin; the stream must start between transactions")
	case otherID || otherLSN:
		return errors.New("the commit belongs to another transaction than the begin")
	}
	l.open.lsn = cmp.Or(l.open.lsn, e.lsn)
	if l.open.lsn == l.owedLSN {
		l.owedLSN = 0
	}
	return l.commit(ctx)
}

func (l *loader) takeRow(ctx context.Context, e *event) error {
	if l.framed {
		if l.open.line == 0 {
			return errors.New("a change outside any transaction")
		}
		return l.add(ctx, e)
	}
	if l.open.line == 0 || !bytes.Equal(e.group(), l.open.id) {
		if err := l.commit(ctx); err != nil {
			return err
		}
		l.start(e)
	}
	if err := l.add(ctx, e); err != nil {
		return err
	}
	if len(e.group()) == 0 || e.snapshot && l.open.bytes >= snapshotCommitBytes {
		return l.commit(ctx)
	}
	return nil
}
