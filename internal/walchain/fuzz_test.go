package walchain

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/tidemark/tidemark/internal/alloctest"
	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/vfs"
)

// repair makes a file's checksums right, but for the records whose bit is set in skip.
func repair(data []byte, skip uint8) []byte {
	if data = bytes.Clone(data); len(data) < fileHeaderBytes {
		return data
	}
	binary.LittleEndian.PutUint32(data[24:], base.Checksum(0, data[:24]))
	salt := binary.LittleEndian.Uint32(data[12:])
	for offset := fileHeaderBytes; offset+recordHeaderBytes <= len(data); skip >>= 1 {
		header, payload := data[offset:], data[offset+recordHeaderBytes:]
		payload = payload[:min(uint64(binary.LittleEndian.Uint32(header[4:])), uint64(len(payload)))]
		if skip&1 == 0 {
			binary.LittleEndian.PutUint32(header[16:], base.Checksum(0, payload))
			binary.LittleEndian.PutUint32(header, base.Checksum(salt+uint32(offset), header[4:recordHeaderBytes]))
		}
		offset += recordHeaderBytes + len(payload)
	}
	return data
}

// A log of two files replays bytes that it holds, in order, or is refused as damaged or too new.
func FuzzReplay(f *testing.F) {
	chain, mem := newChain(f)
	write(f, chain, "one", "two")
	must(f, chain.SyncTo(chain.Written()))
	write(f, chain, "three")
	rotate(f, chain)
	write(f, chain, "four", "five")
	first, second := readFile(f, mem, 1), readFile(f, mem, 2)
	f.Add(first, second, uint8(0), uint16(0))
	f.Add(first[:len(first)-2], second, uint8(1), uint16(40))
	f.Add(first, make([]byte, 60), uint8(0), uint16(0))
	f.Fuzz(func(t *testing.T, first, second []byte, skip uint8, synced uint16) {
		files, mem := [][]byte{repair(first, skip&15), repair(second, skip>>4)}, vfs.NewMem()
		writeFile(t, mem, 1, files[0])
		writeFile(t, mem, 2, files[1])
		rest, size := bytes.Join(files, nil), int64(len(first)+len(second))
		var replayed Replayed
		var err error
		used := alloctest.Bytes(func() {
			chain := Anchor{Salt: testSalt, First: 1, Synced: uint64(synced)}
			replayed, err = Replay(mem, ".", chain, []uint64{1, 2}, func(payload []byte) error {
				var found bool
				if _, rest, found = bytes.Cut(rest, payload); !found || len(payload) == 0 {
					t.Fatalf("replayed %q, which is not next in the files", payload)
				}
				return nil
			})
		})
		switch {
		case used > alloctest.SlackBytes+4*size:
			t.Fatalf("%d bytes made it allocate %d", size, used)
		case err != nil && !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, base.ErrIncompatible):
			t.Fatal(err)
		case err == nil && (replayed.End < uint64(synced) || int64(replayed.End)+replayed.DroppedBytes != size):
			t.Fatalf("replayed %+v of %d bytes, of which %d were synced", replayed, size, synced)
		}
	})
}
