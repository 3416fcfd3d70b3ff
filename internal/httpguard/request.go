// Package httpguard holds what Tidemark's HTTP handlers and sources share: the token, and the limits on
// size and time that keep a peer which stalls from holding anything for good.
package httpguard

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	maxBodyBytes = 16 << 20
	// A client is dropped if it takes longer than stallTimeout to send its body, or to take chunkBytes.
	stallTimeout = time.Minute
	chunkBytes   = 512 << 10
)

// Admit starts a request's time limits and checks its token. If it returns false, it has answered.
// An empty token admits everybody.
func Admit(w http.ResponseWriter, r *http.Request, token string) bool {
	// Middleware may hide the deadlines, and then the server's own timeouts apply.
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetWriteDeadline(time.Now().Add(2 * stallTimeout)) // Time for the body, and then for a refusal.
	if r.ContentLength != 0 {
		// A request that is refused needs this too: the server reads the rest of a body before it answers.
		_ = deadlines.SetReadDeadline(time.Now().Add(stallTimeout))
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if token != "" && !hasToken(r, token) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the token is wrong or missing", http.StatusUnauthorized)
		return false
	}
	return true
}

// hasToken compares hashes, so that the time taken shows neither the token nor its length.
func hasToken(r *http.Request, token string) bool {
	scheme, text, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given, wanted := sha256.Sum256([]byte(text)), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

// ReadBody returns the body of a request that [Admit] let in. If it returns false, it has answered.
func ReadBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	var timeout interface{ Timeout() bool }
	switch {
	case err == nil:
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // Left in place, it would cancel a long answer.
		return body, true
	case errors.As(err, new(*http.MaxBytesError)):
		http.Error(w, fmt.Sprintf("the body is over %d bytes", maxBodyBytes), http.StatusRequestEntityTooLarge)
	case errors.As(err, &timeout) && timeout.Timeout():
		http.Error(w, fmt.Sprintf("the body took over %v", stallTimeout), http.StatusRequestTimeout)
	default:
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return nil, false
}

// A Response writes an answer of any length, and drops a client that stalls. Its limit replaces the
// server's WriteTimeout.
type Response struct {
	to     http.ResponseWriter
	giveUp func()
}

// NewResponse returns a Response that calls giveUp when the client stalls. That lets the caller release
// what it holds even where middleware hides the deadline, and the write stays blocked.
func NewResponse(w http.ResponseWriter, giveUp func()) Response { return Response{w, giveUp} }

func (r Response) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = r.writeChunk(data[written:min(written+chunkBytes, len(data))])
		written += n
	}
	return written, err
}

func (r Response) writeChunk(chunk []byte) (int, error) {
	_ = http.NewResponseController(r.to).SetWriteDeadline(time.Now().Add(stallTimeout))
	stalled := time.AfterFunc(stallTimeout, r.giveUp)
	defer stalled.Stop()
	return r.to.Write(chunk)
}

// Abort breaks an answer that has begun, so that the client cannot take it for whole.
func Abort(r *http.Request) {
	if isServed := r.Context().Value(http.ServerContextKey) != nil; isServed {
		panic(http.ErrAbortHandler) // The server recovers from this, and cuts the connection.
	}
}

// Stream answers with the bytes that open gives. It returns only the error of open, which is still to
// be answered.
func Stream(w http.ResponseWriter, r *http.Request, open func(context.Context) (io.ReadCloser, error)) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stream, err := open(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	if _, err := io.CopyBuffer(NewResponse(w, cancel), stream, make([]byte, chunkBytes)); err != nil {
		Abort(r)
	}
	return nil
}
