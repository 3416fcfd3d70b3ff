package binlog

import (
	"context"

	"github.com/tidemark/tidemark/lsm"
)

// Wait returns once the log holds version, or with [ErrExpired] once it never will.
// Version 0 means the next to be appended.
func (l *Log) Wait(ctx context.Context, version uint64) (err error) {
	defer l.annotate(&err)
	return l.wait(ctx, &version)
}

// wait is Wait. It replaces a version of 0 by the one that it waited for.
func (l *Log) wait(ctx context.Context, version *uint64) error {
	for {
		changed, err := l.watch(version)
		if changed == nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watch returns a channel to wait on, or none if the wait for version is over.
func (l *Log) watch(version *uint64) (<-chan struct{}, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if *version == 0 {
		*version = nextVersion(l.held, l.floor)
	}
	switch {
	case l.closed:
		return nil, lsm.ErrClosed
	case *version < l.floor:
		return nil, expired(*version, l.floor)
	case l.held.has(*version):
		return nil, nil
	case l.changed == nil:
		l.changed = make(chan struct{})
	}
	return l.changed, nil
}
