package main

import (
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/stores"
	"github.com/tidemark/tidemark/lsm"
)

// identify says what is in dir without opening it, or why it cannot be opened.
func identify(dir string) (stores.Folder, error) {
	if dir == "" {
		return stores.Folder{}, usagef("the database's path is empty")
	}
	folder, err := stores.Identify(dir)
	return folder, explainOpenError(dir, err)
}

// identifyAs checks that dir holds a database of the wanted kind, or that mode may make one there.
func identifyAs(dir string, want *stores.Kind, mode access) (stores.Folder, error) {
	folder, err := identify(dir)
	switch found := folder.Kind; {
	case mode.create && errors.As(err, new(stores.NoDatabaseError)):
		return stores.Folder{Kind: want, Dir: dir}, nil
	case err == nil && found.Name != want.Name:
		err = fmt.Errorf("%s is a %s, not a %s; 'tidemark %s' shows what it holds", dir, found.Noun, want.Noun, found.Lister)
	}
	return folder, err
}

func explainOpenError(dir string, err error) error {
	if errors.Is(err, lsm.ErrLocked) {
		return fmt.Errorf("%s is in use by another process", dir)
	}
	return suggestSalvage(err)
}

// A finalError needs no advice added, or has had it.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func suggestSalvage(err error) error {
	if errors.Is(err, lsm.ErrCorrupt) && !errors.As(err, new(finalError)) {
		return finalError{fmt.Errorf("%w\n'tidemark salvage' copies what is readable into a new folder", err)}
	}
	return err
}
