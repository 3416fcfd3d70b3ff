package tablehttp

import (
	"errors"
	"time"
)

const (
	maxStreams = 32
	maxPolls   = 1024
	maxCursors = 1000 // of one table
	maxWait    = time.Minute

	// A page of changes ends with the first version that reaches either limit.
	defaultPageChanges = 10_000
	maxPageBytes       = 16 << 20
)

var errBusy = errors.New("too many such requests are running; try again")

// slots limits how many requests of a kind run at once.
type slots chan struct{}

func (s slots) take() error {
	select {
	case s <- struct{}{}:
		return nil
	default:
		return errBusy
	}
}

func (s slots) release() { <-s }
