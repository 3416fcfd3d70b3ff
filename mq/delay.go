package mq

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/lifetime"
	"github.com/tidemark/tidemark/lsm"
)

// One commit of due messages has up to about this many writes and bytes, so that publishers get their turn.
const pageWrites, pageBytes = 2048, 1 << 20

// addDelayed sets m aside in the coming commit. The message is kept by topic, so that DeleteTopic can take all of a
// topic's at once, and a small timer is kept by due time.
func (s *Store) addDelayed(m *Message, serial int64) {
	w := &s.writer
	w.key = appendWaitingKey(w.key[:0], m.Queue.Topic, serial)
	w.value = appendContent(binary.AppendVarint(w.value[:0], int64(m.Queue.ID)), m)
	w.batch.Set(s.delayed, w.key, w.value)
	w.key = appendTimerKey(w.key[:0], m.DeliverAt, serial)
	w.batch.Set(s.delayed, w.key, []byte(m.Queue.Topic))
	w.serial, w.delays = max(w.serial, serial+1), true
	if bytes.Compare(w.key, w.firstTimer) < 0 {
		w.firstTimer = bytes.Clone(w.key)
		s.timer.Ring()
	}
}

// deliverDue moves one page of due messages to their queues, and returns how long it is until the next is due. Each
// stops waiting in the commit in which it joins its queue, so no crash can lose or double one.
func (s *Store) deliverDue() (time.Duration, error) {
	pause := lifetime.Forever
	err := s.write(func(w *writer) error {
		if err := s.makeRoom(0, 0); err != nil {
			return err
		}
		now, timers := time.Now().Round(0), base.Span{Lower: w.firstTimer, Upper: []byte{timerPrefix + 1}}
		remaining := timers.Upper
		err := scan(s.delayed, timers, func(key, topic []byte) error {
			due, serial, err := parseTimerKey(key)
			if err != nil {
				return err
			}
			if due.After(now) || w.batch.Len() >= pageWrites || w.size >= pageBytes {
				remaining, pause = bytes.Clone(key), min(due.Sub(now), maxPause)
				return errStop
			}
			w.batch.Delete(s.delayed, key)
			return s.addDue(appendWaitingKey(nil, string(topic), serial), now)
		})
		if err == nil && w.batch.Len() > 0 {
			err = s.commit(now)
		}
		if err == nil {
			w.firstTimer = remaining
		}
		return err
	})
	return pause, err
}

func (s *Store) addDue(key []byte, now time.Time) error {
	value, err := s.delayed.Get(key)
	if err != nil {
		return ignore(err, lsm.ErrNotFound) // A deleted topic may leave timers behind.
	}
	m, _, err := parseWaiting(key, value)
	if err != nil {
		return err
	}
	s.writer.batch.Delete(s.delayed, key)
	s.addMessage(&m, now)
	return nil
}
