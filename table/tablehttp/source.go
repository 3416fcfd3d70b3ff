package tablehttp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
)

// Source returns a source from which [table.Table.Clone] fetches the named table of the [Handler] at
// baseURL. A nil client means [http.DefaultClient]. A refused token gives [io/fs.ErrPermission], an
// unknown table [lsm.ErrNotFound], and a server that sends nothing for 30 seconds [os.ErrDeadlineExceeded].
func Source(client *http.Client, baseURL, name, token string) table.Source {
	return &source{newClient(client, baseURL, token), name}
}

func newClient(client *http.Client, baseURL, token string) httpguard.Client {
	return httpguard.Client{HTTP: client, BaseURL: baseURL, Token: token, NotFound: lsm.ErrNotFound}
}

type source struct {
	client httpguard.Client
	name   string
}

func (s *source) Export(ctx context.Context, request []byte) (io.ReadCloser, error) {
	return s.client.Do(ctx, httpguard.Call{Method: http.MethodPost, Path: "clone", Query: url.Values{"table": {s.name}}, Body: request})
}

// Tables lists the tables of the [Handler] at baseURL, with the errors of [Source]. A server that only
// clones logs gives [lsm.ErrNotFound].
func Tables(ctx context.Context, client *http.Client, baseURL, token string) ([]Listing, error) {
	const maxBytes = 64 << 20
	body, err := newClient(client, baseURL, token).Do(ctx, httpguard.Call{Method: http.MethodGet, Path: "tables"})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxBytes:
		return nil, fmt.Errorf("%w: the list of tables is over %d bytes", lsm.ErrTooLarge, maxBytes)
	}
	return parseListings(text)
}

func parseListings(text []byte) (listings []Listing, err error) {
	for lines := json.NewDecoder(bytes.NewReader(text)); ; {
		var line listingLine
		err := lines.Decode(&line)
		if errors.Is(err, io.EOF) {
			return listings, nil
		}
		line.Name = cmp.Or(string(line.ExactName), line.Name)
		if err != nil || line.Name == "" {
			return nil, fmt.Errorf("the answer is not a list of tables: %.60q", text)
		}
		listings = append(listings, line.Listing)
	}
}
