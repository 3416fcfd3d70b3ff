package messages

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
	"github.com/tidemark/tidemark/vfs"
)

var queue = mq.Queue{Topic: "t"}

// publishAndCutPower returns the bodies that survive, each followed by a bar.
func publishAndCutPower(t *testing.T, in io.Reader) (bodies string, count int64, _ error) {
	disk := vfs.NewMem()
	open := func(disk vfs.FS) *mq.Store {
		store, err := mq.Open("db", &mq.Options{Engine: lsm.Options{FS: disk}})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		return store
	}
	count, publishErr := PublishLines(open(disk), in, mq.Message{Queue: queue}, 0)
	var text strings.Builder
	for message, err := range open(disk.Crash(0)).Read(queue, 0) {
		if err != nil {
			t.Fatal(err)
		}
		text.WriteString(string(message.Body) + "|")
	}
	return text.String(), count, publishErr
}

func FuzzPublishLines(f *testing.F) {
	for _, seed := range []string{"", "\n", "a", "a\r\n\nb\r", strings.Repeat("line\n", 1500)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, lines := "", bufio.NewScanner(strings.NewReader(text))
		lines.Buffer(nil, len(text)+1)
		for lines.Scan() {
			want += lines.Text() + "|"
		}
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, _, err := publishAndCutPower(t, in); got != want || err != nil {
				t.Errorf("got %.100q and %v, want %.100q", got, err, want)
			}
		}
	})
}

type endlessLine struct{}

func (endlessLine) Read(data []byte) (int, error) {
	clear(data)
	return len(data), nil
}

func TestAnInputThatEndsBadlyKeepsItsWholeLines(t *testing.T) {
	for want, rest := range map[error]io.Reader{io.ErrNoProgress: iotest.ErrReader(io.ErrNoProgress), lsm.ErrTooLarge: endlessLine{}} {
		got, count, err := publishAndCutPower(t, io.MultiReader(strings.NewReader("a\nb\ncut"), rest))
		if got != "a|b|" || count != 2 || !errors.Is(err, want) {
			t.Errorf("got %.100q, a count of %d and %v; want %v", got, count, err, want)
		}
	}
}
