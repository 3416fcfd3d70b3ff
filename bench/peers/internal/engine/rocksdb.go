//go:build rocksdb

package engine

// #cgo CXXFLAGS: -std=c++20 -O2 -DNDEBUG -fno-rtti
// #cgo LDFLAGS: -lrocksdb
// #include <stdlib.h>
// #include "rocksdb_driver.h"
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

// rocksDB calls the driver in rocksdb_driver.cc.
type rocksDB struct {
	driver *C.Driver
	read   [32 << 10]byte // takes the largest pair of the workloads, or the rows of a commit
}

var packBuffers = sync.Pool{New: func() any { return new([]byte) }}

func rocksDBVersion() string { return C.GoString(C.driver_version()) }

func openRocksDB(c Config, shape keyShape) (peer, error) {
	dir := C.CString(c.Dir)
	defer C.free(unsafe.Pointer(dir))
	var driver *C.Driver
	err := takeError(C.driver_open(dir, C.DriverConfig{
		shape:              C.KeyShape(shape),
		memtable_bytes:     C.size_t(c.MemtableBytes),
		cache_bytes:        C.size_t(c.CacheBytes),
		block_bytes:        C.size_t(shape.blockBytes(c)),
		bloom_bits_per_key: bloomBitsPerKey,
		sync:               C.bool(c.Sync),
		beyond_cache:       C.bool(c.BeyondCache),
	}, &driver))
	return &rocksDB{driver: driver}, err
}

func takeError(message *C.char) error {
	if message == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(message))
	return errors.New(C.GoString(message))
}

func pointer(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }
func size(b []byte) C.size_t   { return C.size_t(len(b)) }

func (r *rocksDB) Close() error   { return takeError(C.driver_close(r.driver)) }
func (r *rocksDB) Settle() error  { return takeError(C.driver_settle(r.driver)) }
func (r *rocksDB) compact() error { return takeError(C.driver_compact(r.driver)) }

func (r *rocksDB) expire(minPhyOffset int64, _ []keyRange) error {
	return takeError(C.driver_expire(r.driver, C.int64_t(minPhyOffset)))
}

func (r *rocksDB) forget(minPhyOffset int64, _ []keyRange) error {
	C.driver_forget(r.driver, C.int64_t(minPhyOffset))
	return nil
}

func (r *rocksDB) Set(key, value []byte) error { return r.Write([]Pair{{key, value}}) }

func (r *rocksDB) Write(pairs []Pair) error {
	buffer := packBuffers.Get().(*[]byte)
	defer packBuffers.Put(buffer)
	packed := (*buffer)[:0]
	for _, p := range pairs {
		packed = pack(packed, p.Key, p.Value)
	}
	*buffer = packed
	return takeError(C.driver_write(r.driver, pointer(packed), size(packed)))
}

func (r *rocksDB) get(key []byte) C.ReadResult {
	return C.driver_get(r.driver, pointer(key), size(key), pointer(r.read[:]), size(r.read[:]))
}

func (r *rocksDB) Get(key []byte, visit Visitor) error {
	result := r.get(key)
	if !result.found {
		return errors.Join(fmt.Errorf("key %q was not found", key), takeError(result.error))
	}
	return visit(key, r.read[:result.bytes])
}

func (r *rocksDB) Has(key []byte) (bool, error) {
	result := r.get(key)
	return bool(result.found), takeError(result.error)
}

func (r *rocksDB) getEach(keys [][]byte, visit Visitor) error {
	buffer := packBuffers.Get().(*[]byte)
	defer packBuffers.Put(buffer)
	packed := (*buffer)[:0]
	for _, key := range keys {
		packed = pack(packed, key, nil)
	}
	*buffer = packed
	result := C.driver_get_each(r.driver, pointer(packed), size(packed), pointer(r.read[:]), size(r.read[:]))
	return errors.Join(takeError(result.error), unpack(r.read[:result.bytes], visit))
}

func (r *rocksDB) Scan(lower, upper []byte, limit int, visit Visitor) error {
	buffer, capacity := pointer(r.read[:]), size(r.read[:])
	result := C.driver_scan(
		r.driver, pointer(lower), size(lower), pointer(upper), size(upper), C.size_t(limit), buffer, capacity)
	for ; ; result = C.cursor_next(result.cursor, buffer, capacity) {
		if err := errors.Join(takeError(result.error), unpack(r.read[:result.bytes], visit)); err != nil {
			C.cursor_close(result.cursor)
			return err
		}
		if result.cursor == nil {
			return nil
		}
	}
}

func pack(packed, key, value []byte) []byte {
	packed = binary.NativeEndian.AppendUint32(packed, uint32(len(key)))
	packed = binary.NativeEndian.AppendUint32(packed, uint32(len(value)))
	return append(append(packed, key...), value...)
}

func unpack(packed []byte, visit Visitor) error {
	const headerBytes = 8
	for len(packed) > 0 {
		keyEnd := headerBytes + binary.NativeEndian.Uint32(packed)
		valueEnd := keyEnd + binary.NativeEndian.Uint32(packed[4:])
		if err := visit(packed[headerBytes:keyEnd], packed[keyEnd:valueEnd]); err != nil {
			return err
		}
		packed = packed[valueEnd:]
	}
	return nil
}
