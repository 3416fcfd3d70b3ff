package live

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tidemark/tidemark/internal/httpguard"
)

// maxMoments limits the memory that slow clients hold: each moment has its own copy of the WAL's writes.
const maxMoments = 8

// An Opener opens the database as it is now, and returns its handler and the way to close it.
type Opener func() (_ http.Handler, closeStore func() error, _ error)

// A Handler answers each request from the newest moment of a database.
type Handler struct {
	dir   string
	open  Opener
	warnf func(format string, args ...any)

	mu      sync.Mutex // guards current, and the start of its requests
	current *moment

	opening time.Duration // how long the last open took
	moments chan struct{} // one for each that is open
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

type moment struct {
	handler  http.Handler
	close    func() error
	fresh    context.Context
	spoil    context.CancelFunc
	requests sync.WaitGroup
}

// NewHandler opens the database in dir, and keeps up with it until Close.
func NewHandler(dir string, open Opener, warnf func(format string, args ...any)) (*Handler, error) {
	h := &Handler{dir: dir, open: open, warnf: warnf, moments: make(chan struct{}, maxMoments)}
	ctx, stop := context.WithCancel(context.Background())
	h.stop = stop
	watch := StartWatch(dir)
	if err := h.advance(ctx); err != nil {
		stop()
		return nil, err
	}
	h.tasks.Add(1)
	go h.keepUp(ctx, watch)
	return h, nil
}

func (h *Handler) keepUp(ctx context.Context, watch *Watch) {
	defer h.tasks.Done()
	var failing bool
	for watch.Wait(ctx, h.opening) == nil {
		watch = StartWatch(h.dir)
		err := h.advance(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			h.warnf("serving an earlier state of the database, and will keep trying: %v", err)
		}
		failing = err != nil
		if failing {
			watch.settled = false // Try again even if nothing changes.
		}
	}
}

// advance opens a new moment, and retires the one before.
func (h *Handler) advance(ctx context.Context) error {
	select {
	case h.moments <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	started := time.Now()
	handler, closeStore, err := h.open()
	h.opening = time.Since(started)
	if err != nil {
		<-h.moments
		return err
	}
	next := &moment{handler: handler, close: closeStore}
	next.fresh, next.spoil = context.WithCancel(context.Background())
	h.mu.Lock()
	old := h.current
	h.current = next
	h.mu.Unlock()
	if old != nil {
		h.tasks.Add(1)
		go func() {
			defer h.tasks.Done()
			if err := h.retire(old); err != nil {
				h.warnf("%v", err)
			}
		}()
	}
	return nil
}

// retire ends a moment's long polls, lets its other requests finish, and closes it.
func (h *Handler) retire(m *moment) error {
	m.spoil()
	m.requests.Wait()
	err := m.close()
	<-h.moments
	return err
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	m := h.current
	m.requests.Add(1)
	h.mu.Unlock()
	defer m.requests.Done()
	m.handler.ServeHTTP(w, r.WithContext(httpguard.WhileFresh(r.Context(), m.fresh)))
}

// Close closes the database. No request may start after it.
func (h *Handler) Close() error {
	h.stop()
	h.tasks.Wait()
	return h.retire(h.current)
}
