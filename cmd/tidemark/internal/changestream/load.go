package changestream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidemark/tidemark/binlog"
)

// snapshotCommitBytes cuts a Debezium snapshot, which poses as one transaction, into commits.
const snapshotCommitBytes = 4 << 20

// A Summary tells what a load did to one log.
type Summary struct {
	Log           string
	Commits, Rows int64 // added
	Repeats       int64 // transactions that the log already held
	Guessed       bool  // the repeats were told by their content alone
	KeyUnknown    bool  // neither the stream nor the Keys said what the table's key is
}

// Load appends the transactions of a stream to the logs of store, and skips those that are already
// there. It does not sync. An error names its line; the transactions before it have been stored,
// nothing of its own has, and the summaries, which are sorted by log, count them.
//
// No one else may append to the same logs meanwhile.
func Load(ctx context.Context, store *binlog.Store, stream io.Reader, keys Keys) ([]Summary, error) {
	l := newLoader(store, stream, keys)
	err := l.run(ctx)
	var summaries []Summary
	for _, t := range l.logs {
		if t.summary.Commits+t.summary.Repeats > 0 {
			t.summary.Guessed = t.summary.Repeats > 0 && !l.placed
			summaries = append(summaries, t.summary)
		}
	}
	slices.SortFunc(summaries, func(a, b Summary) int { return strings.Compare(a.Log, b.Log) })
	return summaries, err
}

// A loader finds where transactions begin and end, and hands their changes to a target per table.
type loader struct {
	store   *binlog.Store
	keys    Keys
	lines   lineReader
	decoder decoder
	framed  bool // the stream marks where transactions begin and commit
	placed  bool // it names its transactions or their positions

	logs      map[string]*target // by name
	targets   map[string]*target // by the schema and table as the stream spells them
	targetKey []byte
	chain     chain
	arena     arena
	open      transaction
}

func newLoader(store *binlog.Store, stream io.Reader, keys Keys) *loader {
	return &loader{
		store:   store,
		keys:    keys,
		lines:   lineReader{src: stream, maxBytes: MaxLineBytes},
		logs:    map[string]*target{},
		targets: map[string]*target{},
	}
}

func (l *loader) run(ctx context.Context) error {
	var e event
	for ctx.Err() == nil {
		e.reset()
		line, err := l.lines.next()
		if errors.Is(err, io.EOF) {
			return l.finish(ctx)
		}
		if err == nil {
			err = l.take(ctx, line, &e)
		}
		if err != nil {
			return l.describe(err)
		}
	}
	return ctx.Err()
}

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
	return nil
}

func (l *loader) take(ctx context.Context, line []byte, e *event) (err error) {
	if l.decoder == nil {
		if l.decoder, err = detect(line); l.decoder == nil {
			return err
		}
	}
	err = l.decoder.decode(line, e)
	// Only rows are stored. A message may hold any bytes, and wal2json passes them on as they are.
	if e.kind == rowChange && !utf8.Valid(line) {
		err = errNotUTF8
	}
	if err != nil {
		if l.standsOutside(line, e) {
			return errors.Join(err, l.commit(ctx))
		}
		return err
	}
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
	return !bytes.ContainsAny(line, `{}"`) ||
		len(e.transaction) > 0 && e.transaction[0] == l.open.id[0] && !bytes.Equal(e.transaction, l.open.id)
}

func (l *loader) takeBegin(e *event) error {
	if l.open.line != 0 {
		// pg_recvlogical, started again, sends a cut transaction anew, and perhaps earlier ones.
		if e.lsn == 0 || e.lsn > l.open.lsn {
			return errors.New("a transaction begins inside another")
		}
		l.close()
	}
	l.framed = true
	l.start(e)
	return nil
}

func (l *loader) takeCommit(ctx context.Context, e *event) error {
	switch {
	case !l.framed || l.open.line == 0:
		return errors.New("a commit without a begin; the stream must start between transactions")
	case len(e.transaction) > 0 && len(l.open.id) > 0 && !bytes.Equal(e.transaction, l.open.id):
		return errors.New("the commit belongs to another transaction than the begin")
	case e.lsn != 0:
		l.open.lsn = e.lsn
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
	if l.open.line == 0 || !bytes.Equal(e.transaction, l.open.id) {
		if err := l.commit(ctx); err != nil {
			return err
		}
		l.start(e)
	}
	if err := l.add(ctx, e); err != nil {
		return err
	}
	if len(e.transaction) == 0 || e.snapshot && l.open.bytes >= snapshotCommitBytes {
		return l.commit(ctx)
	}
	return nil
}
