package stores

import (
	"context"

	"github.com/tidemark/tidemark/lsm"
)

// Plain is any database that no store made.
var Plain = &Kind{
	Name:   "plain",
	Noun:   "plain database",
	Lister: "scan",
	Open:   opener(OpenPlain),
	Advice: func(Loss) string { return "It lacks what is listed above." },
}

// A PlainDB is an open plain database.
type PlainDB struct{ *lsm.DB }

// OpenPlain opens a plain database.
func OpenPlain(dir string, engine lsm.Options) (PlainDB, error) {
	db, err := lsm.Open(dir, &engine)
	return PlainDB{db}, err
}

// Compact rewrites every family.
func (db PlainDB) Compact(ctx context.Context) error {
	for _, name := range db.Families() {
		family, err := db.Family(name)
		if err != nil {
			return err
		}
		if err := family.Compact(ctx, nil, nil); err != nil {
			return err
		}
	}
	return nil
}
