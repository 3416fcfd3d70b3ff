package mq

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

func TestAReadFetchesLittleMoreThanItsMessages(t *testing.T) {
	const count, bodyBytes, rareEvery, blockBytes = 2048, 1 << 10, 100, 8 << 10
	disk := faultfs.New(vfs.NewMem())
	f := openFixture(t, Options{Engine: lsm.Options{FS: disk}})
	messages, noise := make([]Message, count), rand.NewChaCha8([32]byte{})
	for i := range messages {
		messages[i] = Message{Queue: orders, Body: make([]byte, bodyBytes), Tag: [...]string{"even", "odd"}[i%2]}
		if i%rareEvery == 0 {
			messages[i].Tag = "rare"
		}
		must(t, errorOf(noise.Read(messages[i].Body)))
	}
	must(t, f.Publish(messages))
	f.settle()
	for _, c := range []struct {
		tags     []string
		take     int
		maxBytes int64
	}{
		{nil, firstPull, firstPull*bodyBytes + 4*blockBytes},
		{[]string{"odd"}, firstPull, 2*firstPull*bodyBytes + 4*blockBytes},
		{[]string{"rare"}, 10, 12 * blockBytes},
	} {
		before, taken := disk.Stats().ReadBytes, 0
		for m, err := range f.Read(orders, count/4, c.tags...) {
			must(t, err)
			wantEqual(t, "the body is that published", bytes.Equal(m.Body, messages[m.Offset].Body), true)
			taken++
			if taken == c.take {
				break
			}
		}
		read := disk.Stats().ReadBytes - before
		if taken != c.take || read < int64(c.take*bodyBytes) || read > c.maxBytes {
			t.Errorf("tags %q: %d messages took %d bytes, want %d in up to %d", c.tags, taken, read, c.take, c.maxBytes)
		}
	}
}
