package rocketmq

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
)

// FuzzRecord needs no files and no store, so it tries far more inputs than FuzzCommitLog.
// Any bytes give a flaw, or a message inside them whose entries all point at it.
func FuzzRecord(f *testing.F) {
	for _, m := range []logtest.Message{
		{Topic: "t", Body: []byte("body"), Properties: logtest.Properties(
			"TAGS", "a", "INNER_MULTI_DISPATCH", "%LMQ%a,b", "INNER_MULTI_QUEUE_OFFSET", "0,7")},
		{Topic: string(bytes.Repeat([]byte("v2"), 64)), Flags: logtest.BornIPv6 | logtest.StoreIPv6},
		{Topic: delayTopic, Properties: logtest.Properties("DELAY", "3")},
		{Topic: "t", RecordCRC: true},
	} {
		f.Add(m.Encode(0))
	}
	window := make([]byte, 0, windowBytes)
	f.Fuzz(func(t *testing.T, data []byte) {
		file := &logFile{source: bytes.NewReader(data), end: int64(len(data)), window: window, recordCRC: true}
		found, _, err := file.lastRecordIn(0, 1)
		if err != nil {
			t.Fatal(err)
		}
		var m message
		if err := file.read(0, &m); errors.As(err, new(flaw)) || errors.Is(err, errEndMarker) {
			return
		} else if err != nil || found != 0 || m.end() > file.end {
			t.Fatalf("read %+v, %v; a search found a record at %d", m, err, found)
		}
		d := dispatcher{delayLevels: []time.Duration{time.Second}, skip: func(*message, string) {}}
		for _, r := range d.appendRecords(nil, &m) {
			if e := r.Entry; r.Queue.Topic == "" || e.Offset < 0 || e.PhyOffset != 0 || e.Size != m.size {
				t.Fatalf("%+v gave %+v", m, r)
			}
		}
	})
}
