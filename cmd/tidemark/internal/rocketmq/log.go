package rocketmq

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// ErrNoFiles is returned by [OpenLog] for a folder that holds no commit log file.
var ErrNoFiles = errors.New("holds no RocketMQ commit log files, whose names are 20 digits")

// A Log is a commit log's folder. It holds no file open, and is not safe for concurrent use.
type Log struct {
	dir    string
	starts []int64 // of each file, ascending; never empty
	buffer []byte  // lent to the one file that is open
}

// OpenLog finds the commit log in dir, which is a broker's store folder or its commitlog folder.
func OpenLog(dir string) (*Log, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, and a commit log is a folder of files", dir)
	}
	log := &Log{dir: subfolderOrSelf(dir, "commitlog"), buffer: make([]byte, windowBytes)}
	if err := log.refresh(); err != nil {
		return nil, err
	}
	return log, nil
}

// Start returns the physical offset of the log's oldest file.
func (l *Log) Start() int64 { return l.starts[0] }

// refresh notices the files that the broker has made and deleted.
func (l *Log) refresh() error {
	starts, err := listOffsetFiles(l.dir)
	if err != nil {
		return err
	}
	if len(starts) == 0 {
		return fmt.Errorf("%s %w", l.dir, ErrNoFiles)
	}
	l.starts = starts
	return nil
}

// fileIndex returns the index of the last file that starts at or before offset, or else 0.
func (l *Log) fileIndex(offset int64) int {
	i, found := slices.BinarySearch(l.starts, offset)
	if found {
		return i
	}
	return max(i-1, 0)
}

// pathAt returns the path of the file that should hold offset.
func (l *Log) pathAt(offset int64) string { return offsetPath(l.dir, l.starts[l.fileIndex(offset)]) }

// withFile calls use with the file that begins at start.
func (l *Log) withFile(start int64, use func(*logFile) error) error {
	file, err := os.Open(offsetPath(l.dir, start))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return use(&logFile{source: file, start: start, end: start + info.Size(), window: l.buffer[:0]})
}

func subfolderOrSelf(dir, name string) string {
	if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.IsDir() {
		return filepath.Join(dir, name)
	}
	return dir
}

func offsetPath(dir string, offset int64) string {
	return filepath.Join(dir, fmt.Sprintf("%020d", offset))
}

// listOffsetFiles returns the ascending offsets that name the files in dir, ignoring all else.
func listOffsetFiles(dir string) ([]int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var offsets []int64
	for _, entry := range entries {
		// 62 bits leave room to add a file's size.
		offset, err := strconv.ParseUint(entry.Name(), 10, 62)
		if err == nil && len(entry.Name()) == 20 && !entry.IsDir() {
			offsets = append(offsets, int64(offset))
		}
	}
	return offsets, nil
}

// bytesFrom returns how many bytes the files hold from offset on, counting their unwritten zeros.
func (l *Log) bytesFrom(offset int64) (bytes int64, err error) {
	err = l.withFile(l.starts[len(l.starts)-1], func(f *logFile) error {
		bytes = f.end - offset
		return nil
	})
	return bytes, err
}
