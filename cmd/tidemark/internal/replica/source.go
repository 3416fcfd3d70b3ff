package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/binlog/clonehttp"
	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/table/tablehttp"
)

// A Source says what there is to clone just now.
type Source func(context.Context) ([]Offer, error)

// An Offer is one log of a source.
type Offer struct {
	Name    string
	Log     binlog.Source
	Table   table.Source // nil if the source keeps no rows
	Version uint64       // the table's newest, or 0 if the source does not say
}

// FromURL offers the named log of a server, or all of them if name is empty.
func FromURL(url, token, name string) Source {
	return func(ctx context.Context) (offers []Offer, err error) {
		listings, err := tablehttp.Tables(ctx, nil, url, token)
		switch {
		case errors.Is(err, lsm.ErrNotFound) && name != "":
			listings = []tablehttp.Listing{{Name: name, LogOnly: true}} // A server of package clonehttp lists nothing.
		case errors.Is(err, lsm.ErrNotFound):
			return nil, fmt.Errorf("the source does not list its tables, so LOG is needed: %w", err)
		case err != nil:
			return nil, err
		}
		for _, listing := range listings {
			offer := Offer{Name: listing.Name, Log: clonehttp.Source(nil, url, listing.Name, token)}
			if !listing.LogOnly {
				offer.Table = tablehttp.Source(nil, url, listing.Name, token)
				offer.Version = listing.Version
			}
			offers = append(offers, offer)
		}
		return only(name, offers)
	}
}

// FromStore offers the named log of an open store, or all of them if name is empty.
func FromStore(store *stores.LogStore, name string) Source {
	return func(context.Context) (offers []Offer, err error) {
		for _, name := range store.Logs() {
			offer := Offer{Name: name}
			offer.Log, err = store.Lookup(name)
			if err == nil && store.Tables != nil {
				offer.Table, err = store.Tables.Lookup(name)
			}
			if err != nil {
				return nil, err
			}
			offers = append(offers, offer)
		}
		return only(name, offers)
	}
}

func only(name string, offers []Offer) ([]Offer, error) {
	if name == "" {
		return offers, nil
	}
	for _, offer := range offers {
		if offer.Name == name {
			return []Offer{offer}, nil
		}
	}
	return nil, fmt.Errorf("the source has no log %q: %w", name, lsm.ErrNotFound)
}

// FromFile offers a saved export, of a log or of a table, under the given name.
func FromFile(path, name string) Source {
	return func(context.Context) ([]Offer, error) {
		offer := Offer{Name: name, Log: binlog.FileSource(path)}
		if holdsTable(path) {
			offer.Table = table.FileSource(path)
		}
		return []Offer{offer}, nil
	}
}

// holdsTable leaves it to the clone to say what is wrong with a file. It takes a pipe for a log's
// export, since looking would use its first bytes up.
func holdsTable(path string) bool {
	const magic = "tidemkTB"
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, int64(len(magic))))
	return string(head) == magic
}
