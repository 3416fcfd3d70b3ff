package measure

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tidemark/tidemark/bench/internal/scenario"
)

// Evict drops the files of a database from the operating system's page cache.
func Evict(dir string) error {
	return scenario.EachDataFile(dir, func(path string, _ int64) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		syncErr := file.Sync() // Dirty pages would stay.
		return errors.Join(syncErr, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
	})
}

// PeakDiskBytes runs op, and returns the greatest size that the files of a database were seen to have meanwhile.
func PeakDiskBytes(dir string, op func() error) (peak int64, err error) {
	done := make(chan error, 1)
	go func() { done <- op() }()
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	var weighErr error
	for running := true; running; {
		select {
		case err = <-done:
			running = false
		case <-tick.C:
		}
		if weighErr == nil {
			var size int64
			size, weighErr = scenario.DiskBytes(dir)
			peak = max(peak, size)
		}
	}
	return peak, errors.Join(err, weighErr)
}
