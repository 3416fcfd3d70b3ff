package clonehttp

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/internal/httpguard"
	"github.com/tidemark/tidemark/lsm"
)

// Source returns a source that fetches a log from the [Handler] at baseURL. A nil client means
// [http.DefaultClient]. A refused token gives [io/fs.ErrPermission], an unknown log [lsm.ErrNotFound],
// and a server that sends nothing for 30 seconds [os.ErrDeadlineExceeded].
func Source(client *http.Client, baseURL, log, token string) binlog.Source {
	return &source{httpguard.Client{HTTP: client, BaseURL: baseURL, Token: token, NotFound: lsm.ErrNotFound}, log}
}

type source struct {
	client httpguard.Client
	log    string
}

func (s *source) Export(ctx context.Context, have []binlog.Range) (io.ReadCloser, error) {
	return s.client.Do(ctx, httpguard.Call{Method: http.MethodPost, Query: url.Values{"log": {s.log}}, Body: formatRanges(have)})
}
