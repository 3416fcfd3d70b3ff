// Package messages does the work behind the command's mq publish and mq tail.
package messages

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
)

const (
	readBytes     = 1 << 20
	batchMessages = 1024
)

// PublishLines publishes each line as the body of a message that is otherwise like the given one, and
// returns how many it published. It syncs them before it waits for more input. A last line needs no
// line break, unless the input ends in an error.
func PublishLines(store *mq.Store, in io.Reader, like mq.Message, delay time.Duration) (published int64, err error) {
	p := publisher{store: store, like: like, delay: delay}
	var text []byte // starts at a line that is not yet published
	for {
		text = slices.Grow(text, readBytes)
		n, readErr := in.Read(text[len(text):cap(text)])
		arrived := text[len(text) : len(text)+n]
		whole := 0
		if last := bytes.LastIndexByte(arrived, '\n'); last >= 0 {
			whole = len(text) + last + 1
		}
		text = text[:len(text)+n]
		if errors.Is(readErr, io.EOF) {
			whole = len(text)
		}
		if whole > 0 {
			if err := errors.Join(p.publish(text[:whole]), store.Sync()); err != nil {
				return p.published, err
			}
			text = append(text[:0], text[whole:]...)
		}
		switch {
		case errors.Is(readErr, io.EOF):
			return p.published, nil
		case readErr != nil:
			return p.published, readErr
		case len(text) > mq.MaxMessageBytes+len("\r"):
			return p.published, p.tooLong()
		}
	}
}

type publisher struct {
	store     *mq.Store
	like      mq.Message
	delay     time.Duration
	batch     []mq.Message
	published int64
}

func (p *publisher) publish(lines []byte) error {
	if p.delay > 0 {
		p.like.DeliverAt = time.Now().Add(p.delay)
	}
	for len(lines) > 0 {
		line, rest, _ := bytes.Cut(lines, []byte("\n"))
		lines = rest
		message := p.like
		message.Body = bytes.TrimSuffix(line, []byte("\r"))
		if len(message.Body) > mq.MaxMessageBytes {
			return cmp.Or(p.flush(), p.tooLong())
		}
		p.batch = append(p.batch, message)
		if len(p.batch) == batchMessages {
			if err := p.flush(); err != nil {
				return err
			}
		}
	}
	return p.flush()
}

func (p *publisher) flush() error {
	if err := p.store.Publish(p.batch); err != nil {
		return err
	}
	p.published += int64(len(p.batch))
	p.batch = p.batch[:0]
	return nil
}

func (p *publisher) tooLong() error {
	return fmt.Errorf("line %d is %w: a message has at most %d bytes", p.published+1, lsm.ErrTooLarge, mq.MaxMessageBytes)
}
