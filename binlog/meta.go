package binlog

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/tidemark/tidemark/lsm"
)

// What the meta family holds for each log.
const (
	metaCursor    = 'c' // by name: the version that a consumer needs next
	metaMarks     = 'd' // by version and digest: a delete vector
	metaOrigin    = 'o' // the version and origin of the newest commit, once that has expired
	metaRetention = 'r' // the last kind, which Reset keeps
	metaReset     = 'x' // under no log's prefix, by name: a log whose Reset has begun
)

// metaKeys is the start of a log's keys in the meta family: the length of its name, and the name.
type metaKeys []byte

func newMetaKeys(log string) metaKeys {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(log))), log...)
}

func (k metaKeys) of(kind byte) []byte { return append(slices.Clip(k), kind) }

func (k metaKeys) end() []byte { return k.of(math.MaxUint8) }

func (k metaKeys) cursor(name string) []byte { return append(k.of(metaCursor), name...) }

func (k metaKeys) marks(id commitID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(k.of(metaMarks), id.version), uint64(id.digest))
}

// marksFrom returns the lowest key that marks of a version can have.
func (k metaKeys) marksFrom(version uint64) []byte { return k.marks(commitID{version: version}) }

// markedCommit is the inverse of marks.
func (k metaKeys) markedCommit(key []byte) (commitID, error) {
	d := decoder{data: key[len(k)+1:]}
	return d.commitID(), d.finish("key of a delete vector")
}

// loadMeta reads the log's settings, and notes which versions have marks.
func (l *Log) loadMeta() error {
	var marked rangeSet
	it, err := l.store.meta.NewIter(l.keys, l.keys.end())
	if err != nil {
		return err
	}
	err = eachEntry(it, func(key, value []byte) (err error) {
		d := decoder{data: key[len(l.keys):]}
		switch d.byte() {
		case metaCursor:
			l.cursors[string(d.rest())], err = decodeCursor(value)
		case metaMarks:
			if id := d.commitID(); !d.failed {
				marked = addRoughly(marked, id.version)
			}
		case metaOrigin:
			record := decodeRecord(value)
			l.lastExpired = record.versionOrigin()
			err = record.finish("origin")
		case metaRetention:
			l.retention, err = decodeRetention(value)
		default:
			d.require(false)
		}
		return errors.Join(err, d.finish("key in the meta family"))
	})
	l.marked.Store(&marked)
	return err
}

// purgeMeta removes what a dropped log left, if anything.
func (s *Store) purgeMeta(keys metaKeys) error {
	it, err := s.meta.NewIter(keys, keys.end())
	if err != nil {
		return err
	}
	found := it.First()
	if err := closeIter(it); err != nil || !found {
		return err
	}
	var batch lsm.Batch
	batch.DeleteRange(s.meta, keys, keys.end())
	if err := s.db.Apply(&batch); err != nil {
		return err
	}
	return s.db.Sync()
}

// errStop ends eachEntry early, without an error.
var errStop = errors.New("stop")

// eachEntry visits all of an iterator, and closes it.
func eachEntry(it *lsm.Iter, visit func(key, value []byte) error) (err error) {
	defer func() { err = firstError(err, closeIter(it)) }()
	for ok := it.First(); ok; ok = it.Next() {
		if err := visit(it.Key(), it.Value()); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func closeIter(it *lsm.Iter) error { return firstError(it.Err(), it.Close()) }

// firstError prefers a failure to what its clean-up then reported.
func firstError(err, cleanUp error) error {
	if err != nil {
		return err
	}
	return cleanUp
}
