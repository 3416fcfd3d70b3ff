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
	messages := noisyMessages(orders, count, bodyBytes)
	for i := range messages {
		messages[i].Tag = [...]string{"even", "odd"}[i%2]
		if i%rareEvery == 0 {
			messages[i].Tag = "rare"
		}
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

func noisyMessages(q Queue, count, bodyBytes int) []Message {
	messages, noise := make([]Message, count), rand.NewChaCha8([32]byte{})
	for i := range messages {
		messages[i] = Message{Queue: q, Body: make([]byte, bodyBytes)}
		_, _ = noise.Read(messages[i].Body) // It cannot fail.
	}
	return messages
}

func TestAReadByTagLeavesLargeMessagesBetweenUnread(t *testing.T) {
	const bodyBytes = 1 << 20
	disk := faultfs.New(vfs.NewMem())
	f := openFixture(t, Options{Engine: lsm.Options{FS: disk}})
	messages := noisyMessages(orders, 25, bodyBytes)
	for i := 0; i < len(messages); i += 8 {
		messages[i].Tag, messages[i].Body = "note", []byte("short")
	}
	must(t, f.Publish(messages))
	f.settle()
	before := disk.Stats().ReadBytes
	notes, err := readAll(f.Store, orders, 0, "note")
	must(t, err)
	if read := disk.Stats().ReadBytes - before; len(notes) != 4 || read > bodyBytes {
		t.Errorf("%d notes took %d bytes, want 4 in less than one other message has", len(notes), read)
	}
}

func TestASlowConsumerHoldsNoFilesOrMemtables(t *testing.T) {
	f := newFixture(t)
	f.publish(audit, "a", "b", "c", "d")
	must(t, f.Publish(noisyMessages(orders, 100, 1<<10)))
	must(t, f.Flush())
	f.publish(orders, "in memory")
	var bodies []string
	for m, err := range f.Read(audit, 0) {
		must(t, err)
		bodies = append(bodies, string(m.Body))
		must(t, f.Compact(background))
		eventually(t, "nothing is pinned", func() bool { return f.Metrics().PinnedMemtableBytes+f.Metrics().PinnedTableBytes == 0 })
	}
	wantEqual(t, "bodies", bodies, []string{"a", "b", "c", "d"})
}

func TestAReadEndsWhenTheStoreIsClosed(t *testing.T) {
	f := newFixture(t)
	f.publish(orders, "a", "b", "c", "d")
	var errs []error
	for _, err := range f.Read(orders, 0) {
		errs = append(errs, err)
		if len(errs) == 1 {
			must(t, f.Close())
		}
	}
	wantEqual(t, "steps", errs, []error{nil, lsm.ErrClosed})
}
