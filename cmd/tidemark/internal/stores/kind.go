// Package stores describes each kind of database once: its name, and how to open, verify, compact and
// mend it. The commands that take any database, and salvage, know nothing else of a store.
package stores

import (
	"context"
	"errors"

	"github.com/tidemark/tidemark/lsm"
)

// A Kind is the descriptor of one kind of database.
type Kind struct {
	Name   string // as --json shows it
	Noun   string // as a sentence names it
	Lister string // the command that shows what such a database holds

	// Open opens a database of this kind.
	Open func(dir string, engine lsm.Options) (Database, error)

	// StopsAtWALDamage is set if a write makes sense only after all earlier ones, so that salvage must
	// keep none that follows a lost one.
	StopsAtWALDamage bool
	// Mend makes the copy that salvage left in dir obey the store's rules again. It may build the result
	// in scratch, a path that is free. It is nil for a kind whose rules no loss can break.
	Mend func(ctx context.Context, dir, scratch string, loss Loss) (Mended, error)
	// Advice says how to get back what salvage lost.
	Advice func(Loss) string
}

// A Database is an open database of any kind.
type Database interface {
	Metrics() lsm.Metrics
	Verify(ctx context.Context) error
	Compact(ctx context.Context) error
	Checkpoint(dir string) error
	Flush() error
	Close() error
}

// A Loss is what a salvaged copy lacks.
type Loss struct {
	Families []string // those that lost keys
	Newest   bool     // some of the newest writes or sstables are gone too, of any family
}

// Mended is what [Kind.Mend] did.
type Mended struct {
	Dir    string // where the sound database is
	Queues []CutQueue
}

// Of returns the kind of a database whose manifest names the given application.
func Of(application string) *Kind {
	for _, kind := range []*Kind{Queues, Logs} {
		if kind.Name == application {
			return kind
		}
	}
	return Plain
}

// MarshalText gives the kind's name.
func (k *Kind) MarshalText() ([]byte, error) { return []byte(k.Name), nil }

// Verify checks the closed database in dir, and changes nothing.
func (k *Kind) Verify(ctx context.Context, dir, application string) error {
	db, err := k.Open(dir, lsm.Options{ReadOnly: true, Application: application})
	if err != nil {
		return err
	}
	return errors.Join(db.Verify(ctx), db.Close())
}

// opener turns a store's own way to open into [Kind.Open].
func opener[D Database](open func(string, lsm.Options) (D, error)) func(string, lsm.Options) (Database, error) {
	return func(dir string, engine lsm.Options) (Database, error) { return open(dir, engine) }
}
