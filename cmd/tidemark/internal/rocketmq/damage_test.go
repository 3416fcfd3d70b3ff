package rocketmq_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
	"github.com/tidemark/tidemark/cq"
)

// No checksum covers a header, so damage to its queue offset shows only as a jump.
func TestAWrongQueueOffsetIsNamedLikeDamage(t *testing.T) {
	log, ix := logtest.New(t, 2048), newIndex(t)
	records := log.Fill("t", 0, 0, 50)
	at := records[25].Entry.PhyOffset
	log.WriteAt([]byte{7}, at+25)
	ix.mustFail(log.Dir, cq.ErrOutOfOrder, fmt.Sprint(log.Path(at), " at physical offset ", at))
	ix.wantRecords(records[:25])
	log.WriteAt([]byte{0}, at+25)
	ix.mustIndex(log.Dir)
	ix.wantRecords(records)
}

func TestDamageIsNamedAndALaterRunResumes(t *testing.T) {
	be32 := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	for _, test := range []struct {
		at    int64
		bytes []byte
		cause string
	}{
		{0, be32(1<<31 - 1), "overruns the file"},
		{0, be32(1 << 31), "cannot be -2147483648 bytes"},
		{0, be32(120), "do not add up"},
		{0, make([]byte, 100), "zeros in place of a record"},
		{4, be32(0x12345678), "12345678 is not the magic number"},
		{4, be32(0xCBD43194), "the end marker counts"},
		{20, be32(1 << 31), "is not a queue offset"},
		{28, be32(1), "belongs at physical offset"},
		{84, be32(1<<32 - 1), "do not add up"},
		{90, []byte("X"), "checksum"},
	} {
		t.Run(test.cause, func(t *testing.T) {
			log, ix := logtest.New(t, 2048), newIndex(t)
			records := log.Fill("t", 0, 0, 50)
			at := records[25].Entry.PhyOffset
			sound, err := os.ReadFile(log.Path(at))
			must(t, err)
			log.WriteAt(test.bytes, at+test.at)
			for range 2 {
				ix.mustFail(log.Dir, rocketmq.ErrDamaged, log.Path(at), fmt.Sprint("physical offset ", at), test.cause)
				ix.wantRecords(records[:25])
			}
			writeFile(t, log.Path(at), sound)
			ix.mustIndex(log.Dir)
			ix.wantRecords(records)
			ix.wantWarnings()
		})
	}
}

func TestRecordChecksumCoversTheHeader(t *testing.T) {
	log, ix := logtest.New(t, 2048), newIndex(t)
	log.Append(logtest.Message{Topic: "t", RecordCRC: true})
	log.Fill("t", 0, 1, 2)
	log.WriteAt([]byte{9}, 15)
	ix.options.RecordCRC = true
	ix.mustFail(log.Dir, rocketmq.ErrDamaged, "the record's checksum")
}

func TestLostAndCutFilesAreDamage(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"missing": os.Remove,
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"cut":     func(path string) error { return os.Truncate(path, 50) },
		"zeroed":  func(path string) error { return os.WriteFile(path, make([]byte, 1024), 0o644) },
	} {
		t.Run(name, func(t *testing.T) {
			log, ix := logtest.New(t, 1024), newIndex(t)
			records := log.Fill("t", 0, 0, 30)
			must(t, damage(log.Path(1024)))
			ix.mustFail(log.Dir, rocketmq.ErrDamaged, log.Path(1024), "physical offset 1024")
			ix.wantRecords(records[:10])
		})
	}
}

func TestALongStretchOfZerosIsNotTheEnd(t *testing.T) {
	log, ix := logtest.New(t, 2<<20), newIndex(t)
	before := log.Fill("t", 0, 0, 3)
	log.End += 1 << 20
	log.Fill("t", 0, 3, 4)
	ix.mustFail(log.Dir, rocketmq.ErrDamaged, "zeros")
	ix.wantRecords(before)
}

// A broker's record appears byte by byte in a file of zeros, and must never be indexed in part.
func TestAHalfWrittenRecordIsUnfinished(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	before := log.Fill("t", 0, 0, 2)
	message := logtest.Message{Topic: "t", Offset: 2, Body: []byte("body"), Properties: "TAGS\x01TagA\x02"}
	whole := message.Encode(log.End)
	for written := 4; written < len(whole); written++ {
		log.WriteAt(whole[:written], log.End)
		ix.mustFail(log.Dir, rocketmq.ErrUnfinished, fmt.Sprint("physical offset ", log.End))
		ix.wantRecords(before)
	}
	log.Append(message)
	ix.mustIndex(log.Dir)
	ix.wantBounds("t", 0, 0, 3)
}

func TestStrayAndPreallocatedFilesAreIgnored(t *testing.T) {
	log, ix := logtest.New(t, 1024), newIndex(t)
	records := log.Fill("t", 0, 0, 12)
	writeFile(t, log.Path(2048), make([]byte, 1024))
	writeFile(t, log.Path(3072), nil)
	for _, name := range []string{".DS_Store", "123", offsetName(0) + ".bak", offsetName(4096) + "/x", "+" + offsetName(5)[1:]} {
		writeFile(t, filepath.Join(log.Dir, name), []byte("stray"))
	}
	ix.mustIndex(filepath.Dir(log.Dir))
	ix.wantRecords(records)
	ix.mustFail(t.TempDir(), rocketmq.ErrNoFiles)
}
