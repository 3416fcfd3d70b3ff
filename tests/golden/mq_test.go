package golden

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
)

var (
	tagged  = mq.Queue{Topic: "orders", ID: 0}
	mended  = mq.Queue{Topic: "orders", ID: -2}
	overdue = mq.Queue{Topic: "retry", ID: 1} // Its message fell due after the store was closed.
	distant = mq.Queue{Topic: "retry", ID: 2} // Its message is due in centuries.
	clock   = mq.Queue{Topic: "clock", ID: 0} // Its message holds the messageTimes.
)

// messageTimes are the times that depend on when the store was written.
type messageTimes struct {
	Batches []time.Time
	Overdue time.Time
}

const lostBody = "lost to damage"

// messageBatches returns what was published, with the offsets that it got. The first batch has expired,
// and the last is in the WAL.
func messageBatches() [][]mq.Message {
	batches := [][]mq.Message{
		{{Queue: tagged, Body: bytes.Repeat([]byte("old "), 2000)}},
		{{Queue: mended, Body: []byte(lostBody)}, {Queue: mended, Offset: 1, Key: []byte("no body")}},
		{{Queue: mended, Offset: 2, DeliverAt: time.Unix(1_000_000_000, 7), Body: []byte("due at once")}},
		nil,
	}
	for i := range 30 {
		m := mq.Message{Queue: tagged, Offset: int64(1 + i), Tag: []string{"", "paid", "früh"}[i%3], Body: []byte(numberedValue(i))}
		if i%2 == 0 {
			m.Key = []byte(numberedKey(i))
		}
		batches[1+i/10] = append(batches[1+i/10], m)
	}
	return batches
}

func overdueMessage(due time.Time) mq.Message {
	return mq.Message{Queue: overdue, DeliverAt: due, Tag: "again", Key: []byte("key"), Body: []byte("overdue")}
}

var (
	flushedPosition = mq.Position{Group: "billing", Queue: tagged, Next: 7}
	loggedPosition  = mq.Position{Group: "search", Queue: mended, Next: 3}
)

func writeMessages(t *testing.T, dir string) {
	s, err := mq.Open(dir, nil)
	must(t, err)
	var times messageTimes
	publish := func(batch []mq.Message, positions ...mq.Position) {
		must(t, s.Publish(batch, positions...))
		times.Batches = append(times.Batches, batch[0].Time)
	}
	batches := messageBatches()
	publish(batches[0])
	must(t, s.Flush())
	publish(batches[1], flushedPosition)
	must(t, s.Close())

	loseBody(t, dir)
	s, err = mq.Open(dir, nil)
	must(t, err)
	_, err = s.Mend(context.Background())
	must(t, err)
	publish(batches[2])
	must(t, s.Publish([]mq.Message{{Queue: deleted, Body: []byte("gone")}}, mq.Position{Group: "gone", Queue: deleted, Next: 1}))
	must(t, s.Publish([]mq.Message{{Queue: distant, DeliverAt: time.Date(2500, 1, 1, 0, 0, 0, 0, time.UTC), Body: []byte("distant")}}))
	must(t, s.DeleteTopic(deleted.Topic))
	must(t, s.Expire(0, 4000))
	must(t, s.Flush())

	publish(batches[3], loggedPosition)
	times.Overdue = time.Now().Add(2 * time.Second)
	encoded, err := json.Marshal(times)
	must(t, err)
	must(t, s.Publish([]mq.Message{overdueMessage(times.Overdue), {Queue: clock, Body: encoded}}))
	must(t, s.Close())
	if time.Now().After(times.Overdue) {
		t.Fatal("the delayed message fell due before the store was closed")
	}
}

// loseBody does what salvage does to a message in a damaged block.
func loseBody(t *testing.T, dir string) {
	s, err := cq.Open(dir, nil)
	must(t, err)
	bodies, err := s.Family("mq.bodies")
	must(t, err)
	it, err := bodies.NewIter(nil, nil)
	must(t, err)
	for it.Next() {
		if bytes.HasSuffix(it.Value(), []byte(lostBody)) {
			must(t, bodies.Delete(it.Key()))
		}
	}
	must(t, errors.Join(it.Close(), s.Close()))
}

func describeMessage(m mq.Message) string {
	return fmt.Sprintf("%v %d at %v for %v %q %#v %#v", m.Queue, m.Offset, m.Time.UTC(), m.DeliverAt.UTC(), m.Tag, m.Key, m.Body)
}

// readMessages returns copies of a queue's live messages.
func readMessages(t *testing.T, s *mq.Store, q mq.Queue, tags ...string) (messages []mq.Message) {
	first, _, err := s.Bounds(q)
	must(t, err)
	for m, err := range s.Read(q, first, tags...) {
		must(t, err)
		m.Key = bytes.Clone(m.Key)
		m.Body = bytes.Clone(m.Body)
		messages = append(messages, m)
	}
	return messages
}

func wantMessages(t *testing.T, got, want []mq.Message) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b mq.Message) bool { return describeMessage(a) == describeMessage(b) }) {
		t.Errorf("messages:\n got %v\nwant %v", got, want)
	}
}

func checkMessages(t *testing.T, dir string, engine lsm.Options) {
	s, err := mq.Open(dir, &mq.Options{Engine: engine})
	must(t, err)
	times := readTimes(t, s)
	want := map[mq.Queue][]mq.Message{distant: nil, deleted: nil}
	for i, batch := range messageBatches() {
		for _, m := range batch {
			m.Time = times.Batches[i]
			if i > 0 && string(m.Body) != lostBody {
				want[m.Queue] = append(want[m.Queue], m)
			}
		}
	}
	checkOverdue(t, s, times.Overdue, writable(engine))
	for q, messages := range want {
		wantMessages(t, readMessages(t, s, q), messages)
	}
	wantMessages(t, readMessages(t, s, tagged, "früh"), slices.DeleteFunc(want[tagged], func(m mq.Message) bool { return m.Tag != "früh" }))

	groups, err := s.Groups()
	must(t, err)
	wantEqual(t, "groups", groups, []string{flushedPosition.Group, loggedPosition.Group})
	for _, p := range []mq.Position{flushedPosition, loggedPosition} {
		next, err := s.Committed(p.Group, p.Queue)
		must(t, err)
		wantEqual(t, "position of "+p.Group, next, p.Next)
	}
	brief, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := s.Wait(brief, deleted, 1); !errors.Is(err, mq.ErrTopicDeleted) {
		t.Errorf("waiting in the deleted topic gave %v", err)
	}
	must(t, s.Verify(context.Background()))
	must(t, s.Close())
}

// checkOverdue wants the delayed message once. A store that cannot write has it only if an earlier one delivered it.
func checkOverdue(t *testing.T, s *mq.Store, due time.Time, delivers bool) {
	if time.Until(due) > 30*time.Second { // This machine's clock is behind that of the one that wrote the store.
		wantMessages(t, readMessages(t, s, overdue), nil)
		return
	}
	if delivers {
		brief, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		must(t, s.Wait(brief, overdue, 0))
	}
	got := readMessages(t, s, overdue)
	if len(got) == 0 && !delivers {
		return
	}
	want := overdueMessage(due)
	want.Time = got[0].Time // It joined its queue during this test.
	wantMessages(t, got, []mq.Message{want})
}

// Retention goes by the stored sizes of batches, which no read shows.
func TestRetentionOfStoredMessages(t *testing.T) {
	eachFormat(t, 2, func(t *testing.T, dir string) {
		s, err := mq.Open(filepath.Join(dir, "mq"), nil)
		must(t, err)
		defer func() { must(t, s.Close()) }()
		times := readTimes(t, s)
		checkOverdue(t, s, times.Overdue, true)
		kept := slices.Concat(slices.Concat(messageBatches()[2:]...), readMessages(t, s, clock), readMessages(t, s, overdue))
		var keptBytes int64
		for _, m := range kept {
			keptBytes += int64(len(m.Queue.Topic) + len(m.Tag) + len(m.Key) + len(m.Body) + 32)
		}
		for _, c := range []struct{ maxBytes, wantFirst int64 }{{keptBytes, 11}, {keptBytes - 1, 21}} {
			must(t, s.Expire(0, c.maxBytes))
			first, _, err := s.Bounds(tagged)
			must(t, err)
			wantEqual(t, fmt.Sprint("first offset within ", c.maxBytes, " bytes"), first, c.wantFirst)
		}
	})
}

func readTimes(t *testing.T, s *mq.Store) (times messageTimes) {
	must(t, json.Unmarshal(readMessages(t, s, clock)[0].Body, &times))
	return times
}
