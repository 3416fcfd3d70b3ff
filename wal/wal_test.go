package wal

import (
	"bytes"
	"errors"
	"io/fs"
	"testing"

	"github.com/tidemark/tidemark/internal/base"
)

var testFormat = Format{Magic: [8]byte([]byte("testfile")), Version: 2}

// memFile is a file in memory.
type memFile struct{ data []byte }

func (f *memFile) WriteAt(data []byte, offset int64) (int, error) {
	f.data = append(f.data[:offset], data...)
	return len(data), nil
}

func replay(data []byte, format Format) (payloads string, summary Summary, err error) {
	r, err := NewReader(bytes.NewReader(data), int64(len(data)), "test.wal", format)
	if err != nil {
		return "", summary, err
	}
	summary, err = r.Replay(func(payload []byte) error {
		payloads += string(payload)
		return nil
	})
	return payloads, summary, err
}

func TestReplayTellsATornTailFromDamage(t *testing.T) {
	file := &memFile{}
	w, err := NewWriter(file, testFormat, Header{Salt: 9, Start: 1000})
	if err := errors.Join(err, w.Append([]byte("a"), 0)); err != nil {
		t.Fatal(err)
	}
	synced := len(file.data)
	if err := w.Append([]byte("b"), w.End()); err != nil {
		t.Fatal(err)
	}
	for at := range file.data {
		damaged := bytes.Clone(file.data)
		damaged[at] ^= 0x10
		got, summary, err := replay(damaged, testFormat)
		if at < synced && !errors.Is(err, ErrCorrupt) || at >= synced && (err != nil || got != "a" || !summary.Torn) {
			t.Fatalf("a flip at %d, with %d synced: replayed %q, %+v, %v", at, synced, got, summary, err)
		}
	}
	padded := append(bytes.Clone(file.data), make([]byte, 3*readAheadBytes)...)
	if got, summary, err := replay(padded, testFormat); got != "ab" || summary.Torn || err != nil {
		t.Errorf("with zeros at the end: replayed %q, %+v, %v", got, summary, err)
	}
	if _, _, err := replay(file.data, Format{Magic: testFormat.Magic, Version: 1}); !errors.Is(err, ErrIncompatible) {
		t.Errorf("an older reader gets %v", err)
	}
}

// A record may begin with zeros, so jumping over a hole must stop short of its end.
func TestScanFindsARecordAfterAnyNumberOfZeros(t *testing.T) {
	for _, zeros := range []int{1, recordHeaderBytes, 100, readAheadBytes - 30, 2*readAheadBytes + 5} {
		data := append(testFormat.appendHeader(nil, Header{}), make([]byte, zeros+recordHeaderBytes)...)
		at := fileHeaderBytes + zeros
		recordHeader{length: 256, payloadCRC: base.Checksum(0, make([]byte, 256))}.put(data[at:], 0, int64(at))
		data = append(data, make([]byte, 256)...)
		r, err := NewReader(bytes.NewReader(data), int64(len(data)), "", testFormat)
		if err != nil {
			t.Fatal(err)
		}
		var found Record
		if _, err := r.Scan(func(record Record) error { found = record; return nil }); err != nil || found.At != int64(at) || !found.AfterDamage {
			t.Errorf("after %d zeros, found a record at %d, %v", zeros, found.At, err)
		}
	}
}

// A manifest's record has no other limit, and a reader would take a longer one for a torn tail.
func TestARecordThatCouldNotBeReadBackIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes 1 GiB of address space")
	}
	w, err := NewWriter(&memFile{}, testFormat, Header{})
	if err != nil {
		t.Fatal(err)
	}
	if err := w.Append(make([]byte, base.MaxBatchBytes+1), 0); !errors.Is(err, base.ErrTooLarge) || w.End() != fileHeaderBytes {
		t.Errorf("Append gives %v, and the file has %d bytes", err, w.End())
	}
	if err := w.Append(nil, 0); !errors.Is(err, fs.ErrInvalid) {
		t.Errorf("an empty record gives %v", err)
	}
}
