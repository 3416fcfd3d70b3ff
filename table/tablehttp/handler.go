package tablehttp

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/binlog/clonehttp"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Handler serves a store. It changes nothing but cursors.
//
// A request without the token gets 401. An empty token turns the check off, which is for loopback or a
// server that does its own. A client is dropped if it takes a minute over its request's body, or stalls
// for a minute in the answer. These limits replace the server's ReadTimeout and WriteTimeout.
func Handler(s *table.Store, token string) http.Handler {
	return &handler{
		store:    s,
		token:    token,
		logClone: clonehttp.Handler(s.Binlog(), token),
		streams:  make(slots, maxStreams),
		polls:    make(slots, maxPolls),
	}
}

// Serve runs [Handler] until ctx ends, and returns nil once no request is running. It also limits the
// time for a request's headers and for an idle connection. Without a token it answers only requests
// that name a loopback host, so that a web page cannot read the store. logger may be nil.
func Serve(ctx context.Context, listener net.Listener, s *table.Store, token string, logger *slog.Logger) error {
	return httpguard.Serve(ctx, listener, Handler(s, token), token, logger)
}

type handler struct {
	store    *table.Store
	token    string
	logClone http.Handler

	streams slots      // snapshots and clones, which each pin files and memory
	polls   slots      // requests for changes
	cursors sync.Mutex // makes counting a table's cursors and adding one a single step
}

// A route answers a request, or returns an error before any of the answer is sent.
type route func(*handler, *request) error

// routes is keyed by the last element of the path, and then by the method.
var routes = map[string]map[string]route{
	"tables":   {http.MethodGet: (*handler).listTables},
	"row":      {http.MethodGet: (*handler).getRow},
	"snapshot": {http.MethodGet: (*handler).getSnapshot},
	"changes":  {http.MethodGet: (*handler).getChanges},
	"clone":    {http.MethodGet: (*handler).export, http.MethodPost: (*handler).export},
	"cursor": {
		http.MethodGet:    (*handler).getCursor,
		http.MethodPut:    (*handler).putCursor,
		http.MethodDelete: (*handler).deleteCursor,
	},
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query, queryErr := url.ParseQuery(r.URL.RawQuery)
	if query.Has("log") {
		h.logClone.ServeHTTP(w, r)
		return
	}
	if !httpguard.Admit(w, r, h.token) {
		return
	}
	methods := routes[path.Base(r.URL.Path)]
	switch answer := methods[r.Method]; {
	case methods == nil:
		http.Error(w, "the routes are /"+strings.Join(slices.Sorted(maps.Keys(routes)), ", /"), http.StatusNotFound)
	case answer == nil:
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed)
		http.Error(w, "use "+allowed, http.StatusMethodNotAllowed)
	case queryErr != nil:
		http.Error(w, "bad query: "+queryErr.Error(), http.StatusBadRequest)
	default:
		h.run(answer, w, r, query)
	}
}

func (h *handler) run(answer route, w http.ResponseWriter, r *http.Request, query url.Values) {
	body, ok := httpguard.ReadBody(w, r)
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	out := newLines(w, cancel)
	err := answer(h, &request{Request: r.WithContext(ctx), query: query, body: body, response: w, out: out})
	if err == nil {
		err = out.flush()
	}
	switch {
	case err == nil:
	case out.begun:
		httpguard.Abort(r)
	case errors.Is(err, lsm.ErrReadOnly):
		http.Error(w, "this server has the database open read-only, and so cannot change cursors", http.StatusForbidden)
	default:
		http.Error(w, err.Error(), statusOf(err))
	}
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, fs.ErrInvalid):
		return http.StatusBadRequest
	case errors.Is(err, lsm.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, binlog.ErrMissingVersion), errors.Is(err, binlog.ErrConflict):
		return http.StatusConflict
	case errors.Is(err, binlog.ErrExpired):
		return http.StatusGone
	case errors.Is(err, lsm.ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, errBusy), errors.Is(err, lsm.ErrClosed), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// tableOf returns the table that a request names.
func (h *handler) tableOf(r *request) (*table.Table, error) {
	name, err := r.text("table")
	if err != nil {
		return nil, err
	}
	return h.store.Lookup(name)
}

// sync makes all that the store shows durable, so that no client learns of a version which a power cut
// could give to another commit.
func (h *handler) sync() error {
	if err := h.store.Binlog().Sync(); !errors.Is(err, lsm.ErrReadOnly) {
		return err
	}
	return nil
}

func (h *handler) export(r *request) error {
	t, err := h.tableOf(r)
	if err != nil {
		return err
	}
	if err := h.streams.take(); err != nil {
		return err
	}
	defer h.streams.release()
	return httpguard.Stream(r.response, r.Request, func(ctx context.Context) (io.ReadCloser, error) {
		return t.Export(ctx, r.body)
	})
}
