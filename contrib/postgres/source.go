package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/table"
)

// Errors that [Options.Recopy] cures.
var (
	// ErrSlotLost means that the server can no longer send all changes since the store's position.
	ErrSlotLost = errors.New("the server no longer has the changes that the store needs")
	// ErrOtherSource means that the store mirrors another server or database.
	ErrOtherSource = errors.New("the store mirrors another database")
)

// Options configure [Source.Follow]. The zero value is a good default.
type Options struct {
	// Recopy starts over with a new slot, on whichever server the source names, and compares every row.
	// The tables keep their logs, which get the differences.
	Recopy bool
	// Retention, unless it is zero, is stored for the log of every mirrored table.
	Retention binlog.Retention
	// Progress hears of each copy: at its start, every few MiB, and at its end. The copy waits for it.
	Progress func(Progress)
	// Logger hears of lost connections, tables that are left out, and what is changed on the server.
	Logger *slog.Logger
}

// Progress is how far the copy of a table has come.
type Progress struct {
	Table    string
	Rows     int64
	Estimate int64 // of all rows, from the server's statistics; 0 if it has none
	Done     bool
}

// A Source is a PostgreSQL database.
type Source struct{ config *pgconn.Config }

// NewSource reads a postgres:// URL or a list of keyword=value settings, with the PG environment variables
// and the password file as defaults. It does not connect. No error of this package holds the password.
func NewSource(url string) (*Source, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil || isMisread(url, config) {
		// The parser's message quotes the URL, and cannot find the password in one that is malformed.
		var file *fs.PathError
		if errors.As(err, &file) {
			return nil, fmt.Errorf("a file that the connection needs: %w", file)
		}
		return nil, fmt.Errorf("%w: the URL or a PG variable is malformed; the form is "+
			"postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with special characters as %%XX", fs.ErrInvalid)
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "tidemark"
	}
	return &Source{config}, nil
}

var (
	settingName = regexp.MustCompile(`^[\w.]+$`)
	// An unescaped / or # in a password ends the URL's host early, and so leaves the @ after it.
	lateAtSign = regexp.MustCompile(`^postgres(ql)?://[^/#?]*[/#][^?]*@`)
	wholeURL   = regexp.MustCompile(`(?i)://|password=`)
)

// isMisread reports whether the parser has put what may be the password into a setting that errors quote.
func isMisread(url string, config *pgconn.Config) bool {
	for name := range config.RuntimeParams {
		if !settingName.MatchString(name) {
			return true
		}
	}
	quoted := []string{config.Host, config.User, config.Database}
	for _, fallback := range config.Fallbacks {
		quoted = append(quoted, fallback.Host)
	}
	return lateAtSign.MatchString(url) || slices.ContainsFunc(quoted, wholeURL.MatchString)
}

// The pause before connecting again doubles between these.
const (
	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 5 * time.Second
)

// Follow copies the database's tables into the store, and then follows their changes. It goes on from
// where the store is, and connects again whenever that can help. Once ctx ends it returns nil, with the
// store synced. opts may be nil.
//
// The store may be read meanwhile. Nothing else may write to the mirrored tables, and a store has one
// Follow or Remove at a time.
func (s *Source) Follow(ctx context.Context, store *table.Store, opts *Options) error {
	f := &follower{source: s, store: store, warned: map[string]string{}}
	if opts != nil {
		f.opts = *opts
	}
	if f.opts.Logger == nil {
		f.opts.Logger = slog.New(slog.NewTextHandler(io.Discard, nil))
	}
	if f.opts.Progress == nil {
		f.opts.Progress = func(Progress) {}
	}
	delay := minRetryDelay
	for ctx.Err() == nil {
		began := time.Now()
		var err error
		f.state, err = loadState(store) // What was read or half applied is void with its connection.
		if err != nil {
			return err
		}
		err = f.runUntilError(ctx)
		if ctx.Err() != nil {
			break
		}
		// If the store has never reached a server, the likeliest cause is a wrong URL.
		if !mayPass(err) || f.state.source.Name == "" {
			return errors.Join(err, store.Binlog().Sync())
		}
		if time.Since(began) > maxRetryDelay {
			delay = minRetryDelay
		}
		f.opts.Logger.Warn("connecting again", "in", delay, "cause", err)
		sleep(ctx, delay)
		delay = min(2*delay, maxRetryDelay)
	}
	return store.Binlog().Sync()
}

// Remove takes from the server what Follow made there for this store, and puts back the replica identities
// that it changed. The store keeps its tables. A later Follow makes all anew, as with [Options.Recopy].
func (s *Source) Remove(ctx context.Context, store *table.Store) error {
	st, err := loadState(store)
	if err != nil {
		return err
	}
	if st.source.Name == "" {
		return fmt.Errorf("%w: the store has never followed PostgreSQL", fs.ErrInvalid)
	}
	server, err := s.identify(ctx)
	if err != nil {
		return err
	}
	if err := st.source.requireSame(server); err != nil {
		return err
	}
	c, err := s.connect(ctx, forQueries)
	if err != nil {
		return err
	}
	defer c.close()
	if err := st.forgetPosition(); err != nil {
		return err
	}
	if err := c.dropSlot(ctx, st.source.Name); err != nil {
		return err
	}
	return removePublication(ctx, c, st)
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
