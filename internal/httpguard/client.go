package httpguard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"time"
)

// DefaultPatience is how long a server may stay silent before a [Client] gives up on it.
const DefaultPatience = 30 * time.Second

type patienceKey struct{}

// WithPatience returns a context under which a server may stay silent for the given time.
func WithPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// A Client asks one server.
type Client struct {
	HTTP           *http.Client // nil means [http.DefaultClient]
	BaseURL, Token string
	NotFound       error // what an answer of 404 wraps
}

// A Call is one request. Path and Query are added to those of the client's BaseURL.
type Call struct {
	Method, Path string
	Query        url.Values
	Body         []byte
}

// Do returns the body of a successful answer. A server that stays silent, before or within the body,
// gives [os.ErrDeadlineExceeded], and a refused token [fs.ErrPermission].
func (c Client) Do(ctx context.Context, call Call) (io.ReadCloser, error) {
	patience, _ := ctx.Value(patienceKey{}).(time.Duration)
	body := &watchedBody{patience: cmp.Or(patience, DefaultPatience)}
	body.ctx, body.cancel = context.WithCancelCause(ctx)
	request, err := c.newRequest(body.ctx, call)
	if err != nil {
		body.cancel(nil)
		return nil, err
	}
	silence := body.watch()
	response, err := keepingBodies(*cmp.Or(c.HTTP, http.DefaultClient)).Do(request)
	silence.Stop()
	if err != nil {
		defer body.cancel(nil)
		return nil, body.explain(err)
	}
	body.from = response.Body
	if response.StatusCode != http.StatusOK {
		defer body.Close()
		return nil, c.refusal(response.StatusCode, body)
	}
	return body, nil
}

func (c Client) newRequest(ctx context.Context, call Call) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, call.Method, c.BaseURL, bytes.NewReader(call.Body))
	if err != nil {
		return nil, err
	}
	if request.URL.Host == "" {
		return nil, fmt.Errorf("the URL %q has no host", request.URL.Redacted())
	}
	if call.Path != "" {
		request.URL.Path = cmp.Or(request.URL.Path, "/")
		request.URL = request.URL.JoinPath(call.Path)
	}
	query := request.URL.Query()
	for name, values := range call.Query {
		query[name] = values
	}
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Content-Type", "text/plain")
	request.Header["Idempotency-Key"] = nil // Not sent, but lets the client retry on a stale connection.
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return request, nil
}

// keepingBodies makes a client repeat its POST where a redirect would turn it into a GET, which
// fetches everything. A mux redirects like that when a URL lacks its last slash.
func keepingBodies(client http.Client) *http.Client {
	const maxRedirects = 10 // As in a client with no rule of its own.
	check := client.CheckRedirect
	client.CheckRedirect = func(next *http.Request, via []*http.Request) (err error) {
		if first := via[0]; next.Body == nil {
			next.Method, next.GetBody, next.ContentLength = first.Method, first.GetBody, first.ContentLength
			next.Body, err = first.GetBody()
		}
		switch {
		case err != nil:
			return err
		case check != nil:
			return check(next, via)
		case len(via) >= maxRedirects:
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}
	return &client
}

func (c Client) refusal(status int, body io.Reader) error {
	const maxShownBytes = 256
	text, _ := io.ReadAll(io.LimitReader(body, maxShownBytes)) // The status is enough without it.
	answer := fmt.Errorf("the source answered %d %s: %q", status, http.StatusText(status), bytes.TrimSpace(text))
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w: %w", fs.ErrPermission, answer)
	case http.StatusNotFound:
		return fmt.Errorf("%w: %w", c.NotFound, answer)
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return outageError{answer}
	}
	return answer
}

// An outageError is a failure of the connection, or the answer of a proxy whose server is down.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// IsOutage reports whether a client's error may pass by itself, as when the server restarts.
func IsOutage(err error) bool {
	return errors.As(err, new(outageError)) || errors.Is(err, io.ErrUnexpectedEOF)
}

// A watchedBody cancels its request if one read waits too long. Time that the reader spends on
// other work does not count.
type watchedBody struct {
	from     io.ReadCloser
	patience time.Duration
	ctx      context.Context
	cancel   context.CancelCauseFunc
}

func (b *watchedBody) watch() *time.Timer {
	return time.AfterFunc(b.patience, func() { b.cancel(os.ErrDeadlineExceeded) })
}

func (b *watchedBody) Read(data []byte) (int, error) {
	silence := b.watch()
	n, err := b.from.Read(data)
	silence.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.explain(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.from.Close()
}

func (b *watchedBody) explain(err error) error {
	switch {
	case errors.Is(context.Cause(b.ctx), os.ErrDeadlineExceeded):
		return outageError{fmt.Errorf("the source sent nothing for %v: %w", b.patience, os.ErrDeadlineExceeded)}
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.Is(err, http.ErrSchemeMismatch):
		return err // Waiting does not cure these.
	}
	return outageError{err}
}
