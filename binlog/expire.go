package binlog

import (
	"encoding/binary"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// Floor returns the lowest version that has not expired. It is 1 for a new log, and never falls.
func (l *Log) Floor() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.floor
}

// Expire forgets the versions below version, held or not, whatever any cursor says. The new floor
// is durable on return, and the space comes back in the background, file by file.
func (l *Log) Expire(version uint64) (err error) {
	defer l.annotate(&err)
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.writer.Unlock()
	return l.raiseFloor(version)
}

// raiseFloor is Expire for a caller who holds l.writer.
func (l *Log) raiseFloor(floor uint64) error {
	if floor <= l.floor {
		return nil
	}
	if newest := l.held.last(); newest != 0 && newest < floor {
		h, err := l.header(newest)
		if err != nil {
			return err
		}
		if err := l.keepOrigin(versionOrigin{newest, append([]byte(nil), h.origin...)}); err != nil {
			return err
		}
	}
	if err := l.family.RaiseTideMark(floor); err != nil {
		return err
	}
	l.update(func() {
		l.floor = floor
		l.held = l.held.from(floor)
		if len(l.held) > 0 {
			l.held[0].First = max(l.held[0].First, floor)
		}
	})
	l.forgetVectors()
	return nil
}

// versionOrigin is what is left of the newest commit once it has expired.
type versionOrigin struct {
	version uint64 // 0 if there is none
	origin  []byte
}

func (o versionOrigin) appendTo(dst []byte) []byte {
	return append(binary.AppendUvarint(dst, o.version), o.origin...)
}

func decodeVersionOrigin(d *base.Decoder) versionOrigin {
	o := versionOrigin{d.UvarintUpTo(maxVersion), append([]byte(nil), d.TakeRest()...)}
	d.Require(len(o.origin) <= MaxOriginBytes)
	return o
}

// keepOrigin stores o, unless a newer one is stored. The caller holds l.writer.
func (l *Log) keepOrigin(o versionOrigin) error {
	if o.version <= l.lastExpired.version {
		return nil
	}
	if err := l.setMeta(l.keys.of(metaOrigin), o.appendTo([]byte{recordFormat})); err != nil {
		return err
	}
	l.update(func() { l.lastExpired = o })
	return nil
}

// forgetVectors removes the delete vectors below the floor. If that fails they are harmless, and the next
// expiry tries again.
func (l *Log) forgetVectors() {
	if !l.mayBeMarked(Range{1, l.floor - 1}) {
		return
	}
	var batch lsm.Batch
	batch.DeleteRange(l.store.meta, l.keys.of(metaVector), l.keys.vectorsFrom(l.floor))
	if l.commit(&batch) == nil {
		marked := l.marked.Load().within(Range{l.floor, maxVersion})
		l.marked.Store(&marked)
	}
}
