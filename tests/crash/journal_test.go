package crash

import (
	"context"
	"log/slog"
	"sync"
)

// The events that a journal notes, besides the reason for each compaction.
const warning, flush, rollover, padding, repack = "warning", "flush", "manifest rollover", "padded log", "repack"

// A journal is a log's destination that remembers which kinds of event it has seen.
type journal struct{ events sync.Map }

func (j *journal) note(event string) { j.events.Store(event, true) }

func (j *journal) has(event string) bool {
	_, found := j.events.Load(event)
	return found
}

func (j *journal) Handle(_ context.Context, record slog.Record) error {
	switch {
	case record.Level >= slog.LevelWarn:
		j.note(warning)
	case record.Message == "flushed":
		j.note(flush)
	case record.Message == "repacked":
		j.note(repack)
	}
	for attr := range record.Attrs {
		if attr.Key == "reason" {
			j.note(attr.Value.String())
		}
	}
	return nil
}

func (*journal) Enabled(context.Context, slog.Level) bool { return true }
func (j *journal) WithAttrs([]slog.Attr) slog.Handler     { return j }
func (j *journal) WithGroup(string) slog.Handler          { return j }
