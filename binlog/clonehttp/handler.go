package clonehttp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
)

// Handler serves the exports of a store's logs, and never changes the store.
//
// A request without the token gets 401. An empty token turns the check off, which is for loopback
// or a server that does its own. An unknown log gets 404. A client is dropped, and its snapshot
// released, if it takes a minute over its request's body or stalls for a minute in the answer.
// These limits replace the server's ReadTimeout and WriteTimeout.
func Handler(s *binlog.Store, token string) http.Handler { return &handler{s, token} }

type handler struct {
	store *binlog.Store
	token string
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !httpguard.Admit(w, r, h.token) {
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		w.Header().Set("Allow", "GET, POST")
		http.Error(w, "use GET or POST", http.StatusMethodNotAllowed)
		return
	}
	log, err := h.store.Lookup(r.URL.Query().Get("log"))
	if err != nil {
		refuse(w, err)
		return
	}
	body, ok := httpguard.ReadBody(w, r)
	if !ok {
		return
	}
	have, err := parseRanges(bytes.NewReader(body))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	export := func(ctx context.Context) (io.ReadCloser, error) { return log.Export(ctx, have) }
	if err := httpguard.Stream(w, r, export); err != nil {
		refuse(w, err)
	}
}

func refuse(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	switch {
	case errors.Is(err, lsm.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, lsm.ErrClosed), errors.Is(err, context.Canceled):
		status = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), status)
}
