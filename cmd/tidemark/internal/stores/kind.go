// Package stores describes each kind of database once: its name, and how to open, verify, compact and
// mend it. The commands that take any database, and salvage, know nothing else of a store.
package stores

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/lsm"
)

// ownPrefix is how both cq and binlog set a program's families apart from their own.
const ownPrefix = "own/"

// A Kind is the descriptor of one kind of database.
type Kind struct {
	Name   string // as --json shows it
	Noun   string // as a sentence names it
	Lister string // the command that shows what such a database holds

	// Open opens a database of this kind.
	Open Opener[Database]

	// StopsAtWALDamage is set if a write makes sense only after all earlier ones, so that salvage must
	// keep none that follows a lost one.
	StopsAtWALDamage bool
	// Mend makes the copy that salvage made obey the store's rules again. It may build the result
	// in scratch, a path that is free. It is nil for a kind whose rules no loss can break.
	Mend func(ctx context.Context, copied Folder, scratch string, loss Loss) (Mended, error)
	// Advice says how to get back what salvage lost.
	Advice func(Loss) string

	application string // what the manifest names
	marker      string // a family that sets it apart from another kind of the same application
	// ownName reports whether a family is the program's own, and not the store's, and what the program calls it.
	ownName func(family string) (name string, isOwn bool)
}

// An Opener opens a database. engine is what [Folder.Complete] gave.
type Opener[D Database] func(_ Folder, engine lsm.Options) (D, error)

// A Database is an open database of any kind.
type Database interface {
	Metrics() lsm.Metrics
	Verify(ctx context.Context) error
	Compact(ctx context.Context) error
	Checkpoint(dir string) error
	Flush() error
	Close() error
}

// Explain says in a few words what a family of db holds, where its name does not.
func Explain(db Database, family string) (string, error) {
	if db, can := db.(interface{ Explain(string) (string, error) }); can {
		return db.Explain(family)
	}
	return "", nil
}

// A Loss is what a salvaged copy lacks.
type Loss struct {
	Families []string // those that lost keys
	Newest   bool     // some of the newest writes or sstables are gone too, of any family
}

// Mended is what [Kind.Mend] did.
type Mended struct {
	Dir          string // where the sound database is
	Queues       []CutQueue
	Incomplete   []string // the tables that may lack rows
	LostMessages int64    // whose offsets are still in their queues
}

// Of returns the kind of a database whose manifest names the given application and families.
func Of(application string, families ...string) *Kind {
	for _, kind := range []*Kind{Messages, Queues, Tables, Logs} {
		if kind.application == application && (kind.marker == "" || slices.Contains(families, kind.marker)) {
			return kind
		}
	}
	return Plain
}

func cutOwnPrefix(family string) (name string, isOwn bool) {
	return strings.CutPrefix(family, ownPrefix)
}

// MarshalText gives the kind's name.
func (k *Kind) MarshalText() ([]byte, error) { return []byte(k.Name), nil }

// Verify checks a database that is closed, and changes nothing.
func (f Folder) Verify(ctx context.Context) error {
	engine, err := f.Complete(lsm.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	db, err := f.Kind.Open(f, engine)
	if err != nil {
		return err
	}
	return errors.Join(db.Verify(ctx), db.Close())
}

// asAny hides the type of database that open gives.
func asAny[D Database](open Opener[D]) Opener[Database] {
	return func(f Folder, engine lsm.Options) (Database, error) { return open(f, engine) }
}
