package rocketmq

import (
	"errors"
	"fmt"
	"path/filepath"
)

var (
	// ErrDamaged is a place in the commit log that cannot be read, with records after it.
	ErrDamaged = errors.New("damaged commit log")
	// ErrUnfinished is a last record that cannot be read. A broker may still be writing it.
	ErrUnfinished = errors.New("the commit log's last record is unfinished or damaged")
	// ErrOldTail comes with ErrDamaged where no later file holds a record. A broker cuts its log without
	// zeroing it, so the records after the place may be ones that it has dropped.
	ErrOldTail = errors.New("or the broker cut its log here, after a crash or a failover, and dropped records follow")
)

// scan visits each message from offset on, and returns the offset that it reached. At the log's
// clean end the error is nil. See recordFollows for thorough.
func (l *Log) scan(offset int64, thorough bool, visit func(*message) error) (int64, error) {
	for {
		stop, err := l.scanToFlaw(offset, visit)
		var cause flaw
		if !errors.As(err, &cause) {
			return stop, err
		}
		if stop >= l.end {
			return stop, nil
		}
		follows, err := l.recordFollows(stop, thorough)
		if err != nil {
			return stop, err
		}
		if !follows && (cause == errBlank || cause == errFileEnds || cause == errNoFile) {
			return stop, nil
		}
		// A live broker may have written there since we looked, so only a second look counts.
		if err := l.refresh(); err != nil {
			return stop, err
		}
		offset, err = l.scanToFlaw(stop, visit)
		if !errors.As(err, new(flaw)) {
			return offset, err
		}
		if offset == stop {
			return stop, l.describeFlaw(stop, cause, follows)
		}
	}
}

// scanToFlaw visits messages until it meets a flaw, as it does at the end of the log.
func (l *Log) scanToFlaw(offset int64, visit func(*message) error) (int64, error) {
	for {
		err := l.withFile(l.starts[l.fileIndex(offset)], func(f *logFile) error {
			if offset < f.start || offset > f.end {
				return errNoFile
			}
			for m := new(message); ; offset = m.end() {
				if offset >= l.end {
					return errBlank
				}
				err := f.read(offset, m)
				if err == nil {
					err = visit(m)
				}
				if errors.Is(err, errEndMarker) {
					offset = f.end
				}
				if err != nil {
					return err
				}
			}
		})
		if !errors.Is(err, errEndMarker) {
			return offset, err
		}
		if l.starts[l.fileIndex(offset)] != offset {
			return offset, errNoFile
		}
	}
}

func (l *Log) describeFlaw(offset int64, cause flaw, recordFollows bool) error {
	kind, path := ErrUnfinished, l.pathAt(offset)
	if recordFollows {
		kind = ErrDamaged
	}
	if cause == errNoFile {
		return fmt.Errorf("%w: %s at physical offset %d: %w; %s",
			kind, offsetPath(filepath.Dir(path), offset), offset, cause, otherFolders)
	}
	described := fmt.Errorf("%w: %s at physical offset %d: %w", kind, path, offset, cause)
	last, err := l.inLastFile(offset)
	if err != nil || !recordFollows || !last {
		return errors.Join(described, err)
	}
	return fmt.Errorf("%w; %w", described, ErrOldTail)
}

const otherFolders = "if the broker's storePathCommitLog lists several folders, give them all, with commas between them"

// inLastFile reports whether no file after the one at offset holds a record.
func (l *Log) inLastFile(offset int64) (bool, error) {
	next := l.fileIndex(offset) + 1
	if next == len(l.starts) {
		return true, nil
	}
	found, err := l.recordFollows(l.starts[next]-1, false)
	return !found, err
}
