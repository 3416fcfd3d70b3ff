package binlog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/lsm"
)

// What the meta family holds for each log.
const (
	metaCursor    = 'c' // by name: the version that a consumer needs next
	metaVector    = 'd' // by version, digest and chunk: part of a delete vector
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

// vectorChunk returns the key of one record of a delete vector. The first has no number.
func (k metaKeys) vectorChunk(id commitID, chunk uint32) []byte {
	key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(k.of(metaVector), id.version), uint64(id.digest))
	if chunk == 0 {
		return key
	}
	return binary.BigEndian.AppendUint32(key, chunk)
}

// vectorsFrom returns the lowest key that a version's delete vector can have.
func (k metaKeys) vectorsFrom(version uint64) []byte {
	return k.vectorChunk(commitID{version: version}, 0)
}

// commitOfChunk is the inverse of vectorChunk.
func (k metaKeys) commitOfChunk(key []byte) (commitID, error) {
	const chunkNumberBytes = 4
	d := base.Decoder{Rest: key[len(k)+1:]}
	id := decodeCommitID(&d)
	if len(d.Rest) > 0 {
		d.Take(chunkNumberBytes)
	}
	return id, finishDecoding(&d, "key of a delete vector")
}

// loadMeta reads the log's settings, and notes which versions have delete vectors.
func (l *Log) loadMeta() error {
	var marked rangeSet
	it, err := l.store.meta.NewIter(l.keys, l.keys.end())
	if err != nil {
		return err
	}
	err = eachEntry(it, func(key, value []byte) (err error) {
		d := base.Decoder{Rest: key[len(l.keys):]}
		switch d.Byte() {
		case metaCursor:
			l.cursors[string(d.TakeRest())], err = decodeCursor(value)
		case metaVector:
			id, err := l.keys.commitOfChunk(key)
			if err == nil {
				marked = addRoughly(marked, id.version)
			}
			return err
		case metaOrigin:
			record := decodeRecord(value)
			l.lastExpired = decodeVersionOrigin(&record.Decoder)
			err = record.finish("origin")
		case metaRetention:
			l.retention, err = decodeRetention(value)
		default:
			d.Require(false)
		}
		return errors.Join(err, finishDecoding(&d, "key in the meta family"))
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
	defer func() { err = cmp.Or(err, closeIter(it)) }()
	for ok := it.First(); ok; ok = it.Next() {
		if err := visit(it.Key(), it.Value()); errors.Is(err, errStop) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

func closeIter(it *lsm.Iter) error { return cmp.Or(it.Err(), it.Close()) }
