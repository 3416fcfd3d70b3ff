package rocketmq_test

import (
	"context"
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
)

// classicFile has room for four units. A negative physical offset stands for filler.
func classicFile(phyOffsets ...int64) []byte {
	file := make([]byte, 80)
	for i, phyOffset := range phyOffsets {
		size := uint32(100)
		if phyOffset < 0 {
			phyOffset, size = 0, 0x7FFFFFFF
		}
		binary.BigEndian.PutUint64(file[20*i:], uint64(phyOffset))
		binary.BigEndian.PutUint32(file[20*i+8:], size)
	}
	return file
}

func TestClassicEnds(t *testing.T) {
	dir := t.TempDir()
	for path, content := range map[string][]byte{
		"first/0/" + offsetName(0):     classicFile(0),
		"filled/1/" + offsetName(800):  classicFile(-1, -1, 300),
		"rolled/0/" + offsetName(80):   classicFile(400, 500, 600, 700),
		"rolled/0/" + offsetName(160):  classicFile(),
		"unused/0/" + offsetName(0):    classicFile(),
		"live/0/" + offsetName(0):      classicFile(900, 1024),
		"live/backup/" + offsetName(0): []byte("stray"),
		"notes.txt":                    []byte("stray"),
	} {
		writeFile(t, filepath.Join(dir, path), content)
	}
	log, ix := logtest.New(t, 1024), newIndex(t)
	log.End = 1024
	records := log.Fill("live", 0, 1, 3)
	var err error
	ix.options.ExpiredEnds, err = rocketmq.ReadExpiredEnds(context.Background(), dir, 1024)
	must(t, err)
	ix.mustIndex(log.Dir)
	ix.reopen()
	ix.wantRecords(records)
	ix.wantBounds("first", 0, 1, 1)
	ix.wantBounds("filled", 1, 43, 43)
	ix.wantBounds("rolled", 0, 8, 8)
	ix.wantBounds("unused", 0, 0, 0)
}

func TestWhatIsNotAClassicQueue(t *testing.T) {
	for path, want := range map[string]string{
		"consumequeue/CURRENT": "RocksDB",
		"t/0/notes":            "no classic queue files",
		"t/0/" + offsetName(7): "does not start at a unit",
		"t/0/" + offsetName(0): "at byte 0: unexpected EOF",
	} {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, path), []byte("short"))
		if _, err := rocketmq.ReadExpiredEnds(context.Background(), dir, 1024); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", path, err, want)
		}
	}
}
