package mq

import (
	"bytes"
	"time"

	"github.com/tidemark/tidemark/internal/base"
)

// One commit delivers up to pageMessages or about pageBytes, so that publishers get their turn.
const (
	pageMessages = 512
	pageBytes    = 1 << 20
)

// addDelayed sets m aside in the coming commit. The message is kept by topic, so that DeleteTopic can take all of a
// topic's at once, and a small timer is kept by due time.
func (s *Store) addDelayed(m *Message) {
	w := &s.writer
	w.key = appendWaitingKey(w.key[:0], m.Queue.Topic, w.serial)
	w.value = appendWaiting(w.value[:0], m)
	w.batch.Set(s.delayed.Family, w.key, w.value)
	s.addTimer(m, w.serial)
}

func (s *Store) addTimer(m *Message, serial int64) {
	w := &s.writer
	w.key = appendTimerKey(w.key[:0], m.DeliverAt, serial)
	w.value = append(w.value[:0], m.Queue.Topic...)
	w.batch.Set(s.delayed.Family, w.key, w.value)
	if bytes.Compare(w.key, w.firstTimer) < 0 {
		w.firstTimer = bytes.Clone(w.key)
		s.timer.wake()
	}
	w.serial = max(w.serial, serial+1)
	w.value = appendInt64(w.value[:0], w.serial)
	w.batch.Set(s.delayed.Family, []byte{serialPrefix}, w.value)
}

// deliverDue moves one page of due messages to their queues, and returns how long it is until the next is due. They
// leave the waiting ones in the commit in which they join their queues, so no crash can lose or double one.
func (s *Store) deliverDue() (pause time.Duration, err error) {
	if err := s.life.Enter(); err != nil {
		return 0, err
	}
	defer s.life.Leave()
	delivered := false
	err = s.withWriter(func(w *writer) error {
		if err := s.makeRoom(0, 0); err != nil {
			return err
		}
		now, timers := time.Now().Round(0), withPrefix([]byte{timerPrefix})
		remaining := timers.Upper
		pause = forever
		err := s.delayed.scan(base.Span{Lower: w.firstTimer, Upper: timers.Upper}, func(key, topic []byte) error {
			due, serial, err := parseTimerKey(key)
			if err != nil {
				return err
			}
			if due.After(now) || w.batch.Len() >= 3*pageMessages || w.size >= pageBytes {
				remaining, pause = bytes.Clone(key), min(due.Sub(now), maxPause)
				return errStop
			}
			w.batch.Delete(s.delayed.Family, key)
			return s.addDue(appendWaitingKey(nil, string(topic), serial), now)
		})
		if err == nil && w.batch.Len() > 0 {
			err = s.commit(now)
			delivered = true
		}
		if err == nil {
			w.firstTimer = remaining
		}
		return err
	})
	if err == nil && delivered && s.opts.Engine.SyncWrites {
		err = s.index.Sync()
	}
	return pause, err
}

func (s *Store) addDue(key []byte, now time.Time) error {
	value, found, err := s.delayed.get(key)
	if !found {
		return err // Its topic was deleted.
	}
	m, _, err := parseWaiting(key, value)
	if err != nil {
		return err
	}
	s.writer.batch.Delete(s.delayed.Family, key)
	s.addMessage(&m, now)
	return nil
}
