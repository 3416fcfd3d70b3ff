package base

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"syscall"
)

// The errors that package lsm exports and lower layers return.
var (
	ErrClosed       = errors.New("closed")
	ErrCorrupt      = errors.New("data is damaged")
	ErrIncompatible = errors.New("incompatible database")
	ErrReadOnly     = errors.New("database is read-only")
	ErrTooLarge     = errors.New("too large")
	ErrTryAgain     = errors.New("open the database and try again")
)

// IsDiskFull reports whether an error says that the disk, or the user's share of it, has no room.
func IsDiskFull(err error) bool {
	const windowsHandleDiskFull, windowsDiskFull syscall.Errno = 39, 112
	if runtime.GOOS == "windows" && (errors.Is(err, windowsHandleDiskFull) || errors.Is(err, windowsDiskFull)) {
		return true
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Invalid returns the [fs.ErrInvalid] for an argument that can never be right.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", fs.ErrInvalid, fmt.Sprintf(format, args...))
}

// TooLarge returns an ErrTooLarge that names a size and its limit, in bytes.
func TooLarge(what string, size, limit int) error {
	return fmt.Errorf("%w: a %s of %d bytes, and the limit is %d", ErrTooLarge, what, size, limit)
}

// Dropped returns the ErrClosed for a family that no longer exists.
func Dropped(family string) error { return fmt.Errorf("family %q was dropped: %w", family, ErrClosed) }

// Corrupt returns an ErrCorrupt that says where the damage is.
func Corrupt(path string, offset int64, what string) error {
	return fmt.Errorf("%w: %s at offset %d: %s", ErrCorrupt, path, offset, what)
}

// Corruptf returns an ErrCorrupt for damage that has no file.
func Corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrCorrupt, fmt.Errorf(format, args...))
}

// Missing returns the ErrCorrupt for a file that the manifest names and the directory lacks.
func Missing(path string) error { return Corrupt(path, 0, "the file is missing") }

// MissingIfAbsent turns the [fs.ErrNotExist] of such a file into Missing, and leaves other errors alone.
func MissingIfAbsent(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return Missing(path)
	}
	return err
}

// NewerFormat returns an ErrIncompatible that names both versions.
func NewerFormat(path string, found, supported uint32) error {
	return fmt.Errorf("%w: %s has format version %d, and this release reads up to version %d",
		ErrIncompatible, path, found, supported)
}
