package sstable

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
)

func numberedEntries(count int) []entry {
	entries := make([]entry, count)
	for i := range entries {
		entries[i] = entry{fmt.Sprintf("key %07d", i), KindSet, []string{fmt.Sprintf("%050x", i*i)}}
	}
	return entries
}

type countingFile struct {
	io.ReaderAt
	bytes int
}

func (f *countingFile) ReadAt(dst []byte, offset int64) (int, error) {
	f.bytes += len(dst)
	return f.ReaderAt.ReadAt(dst, offset)
}

func TestAColdGetReadsAFewPieces(t *testing.T) {
	entries := numberedEntries(100_000)
	data := build(t, entries)
	guided, err := openBytes(data, nil)
	must(t, err)
	for _, size := range []int64{int64(len(data)), guided.Format1Bytes()} {
		file := &countingFile{ReaderAt: bytes.NewReader(data)}
		r, err := Open(file, size, "", nil)
		must(t, err)
		if size < int64(len(data)) {
			file.bytes = 0 // Format 1 has its meta section read once.
		}
		if got, err := get(r, entries[77_777].key); err != nil || !got.equal(entries[77_777]) || file.bytes > 12<<10 {
			t.Errorf("Get read %d bytes, and gave %v, %v", file.bytes, got, err)
		}
		must(t, r.Verify(nil))
		checkReads(t, r, entries, entries[0].key, entries[50_000].key+"x", "z")
	}
}

func TestFormat1IsTheSameWithoutTheGuide(t *testing.T) {
	entries := numberedEntries(20_000)
	var plain bytes.Buffer
	w := NewWriter(&plain, stampLength)
	w.Format1 = true
	for _, e := range entries {
		must(t, w.Set([]byte(e.key), []byte(e.parts[0])))
	}
	_, err := w.Finish()
	must(t, err)
	guided := build(t, entries)
	r, err := openBytes(guided, nil)
	must(t, err)
	if plain.Len() == len(guided) || !bytes.Equal(plain.Bytes(), guided[:r.Format1Bytes()]) {
		t.Errorf("format 1 has %d bytes, and is not the first %d of %d", plain.Len(), r.Format1Bytes(), len(guided))
	}
}

func TestDamageToTheGuideOrAPieceIsFoundAndSalvaged(t *testing.T) {
	entries := numberedEntries(16_000)
	intact := build(t, entries)
	r, err := openBytes(intact, nil)
	must(t, err)
	var places []int64
	for at := r.metaOffset; at < int64(len(intact)); at++ {
		if at >= r.metaEnd && at%7 == 0 || at%997 == 0 || at == r.metaOffset {
			places = append(places, at)
		}
	}
	for _, at := range places {
		flipped := slices.Clone(intact)
		flipped[at] ^= 1 << (at % 8)
		damaged, err := openBytes(flipped, nil)
		if err == nil {
			err = damaged.Verify(nil)
			for i := 0; i < len(entries); i += 100 {
				if got, err := get(damaged, entries[i].key); !errors.Is(err, ErrCorrupt) && !got.equal(entries[i]) {
					t.Fatalf("with damage at %d, Get gives %v, %v", at, got, err)
				}
			}
		}
		if !errors.Is(err, ErrCorrupt) {
			t.Fatalf("damage at %d of %d: error = %v", at, len(intact), err)
		}
		saved := 0
		must(t, Salvage(bytes.NewReader(flipped), int64(len(flipped)), "", func([]byte, [][]byte, Kind) error {
			saved++
			return nil
		}, func(_, _ []byte, _ error) {}))
		if saved != len(entries) {
			t.Fatalf("with damage at %d, after all blocks, %d of %d entries are saved", at, saved, len(entries))
		}
	}
}

func TestOffsetsLeadToKeysInProportion(t *testing.T) {
	entries := numberedEntries(20_000)
	r, err := openBytes(build(t, entries), nil)
	must(t, err)
	it := &Iter{reader: r}
	defer it.Reset(nil)
	const slack = 400
	for i := slack; i < len(entries)-slack; i += 333 {
		offset := r.metaOffset * int64(i) / int64(len(entries))
		if !it.SeekOffset(offset) || string(it.Key()) < entries[i-slack].key || string(it.Key()) > entries[i+slack].key {
			t.Fatalf("offset %d leads to %q, %v, want about %q", offset, it.Key(), it.Err(), entries[i].key)
		}
	}
	if it.SeekOffset(r.metaOffset) || it.SeekOffset(-1) {
		t.Error("an offset outside the blocks has an entry")
	}
}

func TestAScanInEitherDirectionLeavesTheCacheAlone(t *testing.T) {
	blocks := NewCache(64 << 20)
	defer blocks.Close()
	r, err := openBytes(build(t, numberedEntries(50_000)), blocks)
	must(t, err)
	for _, backwards := range []bool{false, true} {
		it := &Iter{reader: r}
		start, step := it.First, it.Next
		if backwards {
			start, step = it.Last, it.Prev
		}
		for found := start(); found; {
			found = step()
		}
		it.Reset(nil)
	}
	if cached, _, _ := blocks.Stats(); cached == 0 || cached > 64<<10 {
		t.Errorf("two scans cached %d bytes", cached)
	}
}
