package binlog

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/tidemark/tidemark/lsm"
)

// Retention limits a log, by expiring its oldest versions. A zero or negative field is off.
// The store applies the limits about once a second, and in [Log.Compact].
type Retention struct {
	// MaxAge expires commits from the old end, up to the first whose Time is more recent.
	MaxAge time.Duration
	// MaxBytes limits the stored size of the held versions. Past it, the log is cut to nine tenths
	// of it, but keeps its newest commit. Cursors do not hold this limit back.
	MaxBytes int64
	// MaxVersions limits how many versions are held.
	MaxVersions int64
}

func (r Retention) active() bool { return r.MaxAge > 0 || r.MaxBytes > 0 || r.MaxVersions > 0 }

// SetRetention stores the log's limits, and applies them.
func (l *Log) SetRetention(r Retention) (err error) {
	defer l.annotate(&err)
	if err := l.storeRetention(r); err != nil {
		return err
	}
	select {
	case l.store.retentionWake <- struct{}{}:
	default:
	}
	return l.trim(l.store.life.Context())
}

func (l *Log) storeRetention(r Retention) (err error) {
	// Wait out a pass under the old limits, or it could expire what the new ones keep.
	l.trimmer.mu.Lock()
	defer l.trimmer.mu.Unlock()
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.endWrite(&err)
	if err := l.setMeta(l.keys.of(metaRetention), r.encode()); err != nil {
		return err
	}
	l.update(func() { l.retention = r })
	l.trimmer.measured = false
	return nil
}

// Retention returns the log's limits.
func (l *Log) Retention() Retention {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.retention
}

func (r Retention) encode() []byte {
	value := binary.AppendVarint([]byte{recordFormat}, int64(r.MaxAge))
	return binary.AppendVarint(binary.AppendVarint(value, r.MaxBytes), r.MaxVersions)
}

func decodeRetention(value []byte) (Retention, error) {
	d := decodeRecord(value)
	return Retention{time.Duration(d.Varint()), d.Varint(), d.Varint()}, d.finish("retention")
}

// retentionLoop trims the logs until the store closes. It sleeps for good while none has a limit.
func (s *Store) retentionLoop() {
	const (
		interval  = time.Second
		restRatio = 10 // With many logs a pass is many fsyncs, which must not crowd out appends.
	)
	for pause := interval; ; {
		select {
		case <-time.After(pause):
		case <-s.life.Context().Done():
			return
		}
		start := time.Now()
		active := s.trimLogs()
		pause = max(interval, restRatio*time.Since(start))
		if active {
			continue
		}
		select {
		case <-s.retentionWake:
		case <-s.life.Context().Done():
			return
		}
	}
}

// trimLogs applies every log's limits, and reports whether any has one.
func (s *Store) trimLogs() (active bool) {
	for _, l := range s.allLogs() {
		if !l.Retention().active() {
			continue
		}
		active = true
		err := l.trim(s.life.Context())
		if err != nil && s.life.Err() == nil && !errors.Is(err, lsm.ErrClosed) {
			l.logError("retention failed", err)
		}
	}
	return active
}
