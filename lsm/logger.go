package lsm

import (
	"context"
	"log/slog"
)

// guardedHandler drops a record whose handler panics. Most are written on the engine's own goroutines,
// where a panic would end the process. With no handler it is silent.
type guardedHandler struct{ slog.Handler }

func (h guardedHandler) Enabled(ctx context.Context, level slog.Level) bool {
	defer func() { _ = recover() }()
	return h.Handler != nil && h.Handler.Enabled(ctx, level)
}

func (h guardedHandler) Handle(ctx context.Context, record slog.Record) error {
	defer func() { _ = recover() }()
	return h.Handler.Handle(ctx, record)
}
