package lsm

import (
	"errors"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/commit"
	"github.com/tidemark/tidemark/vfs"
)

// The errors that callers can tell apart with [errors.Is]. Those of the file system are wrapped too,
// and [io/fs.ErrInvalid] is returned for an argument that can never be right.
var (
	// ErrNotFound means that a key or a family does not exist.
	ErrNotFound = errors.New("not found")
	// ErrClosed means that the database, snapshot, transaction or iterator was closed, or the family dropped.
	ErrClosed = base.ErrClosed
	// ErrCorrupt means that stored data is damaged or missing. The message names file and offset.
	ErrCorrupt = base.ErrCorrupt
	// ErrLocked means that the database is open elsewhere.
	ErrLocked = vfs.ErrLocked
	// ErrReadOnly means that the call would change a database opened with [Options.ReadOnly].
	ErrReadOnly = base.ErrReadOnly
	// ErrTryAgain means that a database opened with [Options.Peek] lost a file to its writer. Nothing is
	// damaged, and a new Open sees a later moment.
	ErrTryAgain = base.ErrTryAgain
	// ErrTooLarge means that an argument or a transaction is over its limit. Nothing was written.
	ErrTooLarge = base.ErrTooLarge
	// ErrIncompatible means that the database has a newer format, or was made with another
	// application, policy or merger.
	ErrIncompatible = base.ErrIncompatible
	// ErrTxnConflict means that something that a transaction read has changed since it began. Nothing
	// was written, and a new transaction may try again.
	ErrTxnConflict = commit.ErrConflict
)

// The limits, in bytes, past which a call gives [ErrTooLarge].
const (
	MaxKeyBytes   = base.MaxKeyBytes   // 1 MiB
	MaxValueBytes = base.MaxValueBytes // 256 MiB, also for a merge operand
	MaxBatchBytes = base.MaxBatchBytes // 1 GiB, with a few bytes for each write in it
	MaxNameBytes  = base.MaxNameBytes  // 4 KiB, for the name of a family
)

var errForeignFamily = base.Invalid("the family is nil, or belongs to another database")
