package stores

import (
	"context"

	"github.com/tidemark/tidemark/lsm"
)

// Plain is any database that no store made.
var Plain = &Kind{
	Name:    "plain",
	Noun:    "plain database",
	Lister:  "scan",
	Open:    asAny(OpenPlain),
	Advice:  func(Loss) string { return "It lacks what is listed above." },
	ownName: func(family string) (string, bool) { return family, true },
}

// A PlainDB is an open plain database.
type PlainDB struct{ *lsm.DB }

// OpenPlain opens a plain database.
func OpenPlain(f Folder, engine lsm.Options) (PlainDB, error) {
	db, err := lsm.Open(f.Dir, &engine)
	return PlainDB{db}, err
}

// Compact rewrites every family.
func (db PlainDB) Compact(ctx context.Context) error {
	return compactFamilies(ctx, db.Families(), db.Family)
}

func compactFamilies(ctx context.Context, names []string, lookup func(string) (*lsm.Family, error)) error {
	for _, name := range names {
		family, err := lookup(name)
		if err != nil {
			return err
		}
		if err := family.Compact(ctx, nil, nil); err != nil {
			return err
		}
	}
	return nil
}
