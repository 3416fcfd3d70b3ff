package rocketmq

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

var (
	// ErrNotALog is a folder whose files are named like a commit log's, and hold something else.
	ErrNotALog = errors.New("is not a RocketMQ commit log")
	// ErrDLedger is a store whose newer messages are in a DLedger log.
	ErrDLedger = errors.New("holds a DLedger log, which cannot be read")
)

// holdsRecords reports whether the log has any record. One that has none must be as a new broker's
// is: zeros, or the first bytes of its first record.
func (l *Log) holdsRecords() (bool, error) {
	found, err := l.recordFollows(l.Start()-1, false)
	if found || err != nil {
		return found, err
	}
	return false, l.withFile(l.Start(), func(f *logFile) error {
		head, err := f.peek(f.start, searchStep)
		if err != nil || len(head) > 0 && isBlank(head) || startsLikeRecord(head) {
			return err
		}
		return fmt.Errorf("%s %w: %s holds no record (DLedger's files and consume queues cannot be indexed)",
			l.name(), ErrNotALog, l.pathAt(f.start))
	})
}

// startsLikeRecord reports whether a record has been begun, but not as far as its own offset.
func startsLikeRecord(head []byte) bool {
	return len(head) >= searchOverlap && string(head[4:7]) == string(magicPrefix) && isBlank(head[searchOverlap:])
}

// checkLog runs before the store is changed, because a mark that has risen never falls.
func (ix *indexer) checkLog() error {
	found, err := ix.log.holdsRecords()
	if err != nil {
		return err
	}
	if !found && ix.store.Dispatched() > 0 && ix.log.Start() > ix.store.MinPhyOffset() {
		return fmt.Errorf("%w: %s holds no record", ErrOtherLog, ix.log.name())
	}
	return ix.checkEnd()
}

// checkNothingFollows looks for signs that the log goes on elsewhere, once it has been read to end.
func (ix *indexer) checkNothingFollows(end int64) error {
	if ix.opts.End != 0 {
		return nil
	}
	if err := ix.log.checkNoDLedger(); err != nil {
		return fmt.Errorf("%w; only the older messages, below physical offset %d, are indexed", err, end)
	}
	// A broker makes the next file before it closes one with an end marker.
	left, err := ix.log.bytesFrom(end)
	if err == nil && left == 0 && end != ix.store.Dispatched() {
		ix.warnOnce("next file", "the commit log's last file is full, and the next, %020d, is missing; %s", end, otherFolders)
	}
	return err
}

// checkNoDLedger looks beside the commitlog folder, where a broker keeps dledger-ID/data.
func (l *Log) checkNoDLedger() error {
	for _, dir := range l.dirs {
		store, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		if filepath.Base(store) == "commitlog" {
			store = filepath.Dir(store)
		}
		entries, _ := os.ReadDir(store) // The user may have the right to read the log alone.
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), "dledger-") {
				continue
			}
			data := filepath.Join(store, entry.Name(), "data")
			if files, err := listOffsetFiles(data); err == nil && len(files) > 0 {
				return fmt.Errorf("%s %w", data, ErrDLedger)
			}
		}
	}
	return nil
}
