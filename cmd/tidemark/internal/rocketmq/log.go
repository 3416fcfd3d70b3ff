package rocketmq

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ErrNoFiles is returned by [OpenLog] for a folder that holds no commit log file.
var ErrNoFiles = errors.New("holds no RocketMQ commit log files, whose names are 20 digits")

// A Log is a commit log's folders. It holds no file open, and is not safe for concurrent use.
type Log struct {
	dirs   []string
	starts []int64          // of each file, ascending; never empty
	dirOf  map[int64]string // by a file's start
	buffer []byte           // lent to the one file that is open

	end       int64 // nothing from here on is read
	recordCRC bool  // check each record's __CRC32# property
}

// OpenLog finds the commit log in path, which is a broker's store folder, its commitlog folder, or
// a list of those with commas between them, as in the broker's storePathCommitLog.
func OpenLog(path string) (*Log, error) {
	log := &Log{buffer: make([]byte, windowBytes), end: math.MaxInt64}
	for _, dir := range splitFolders(path) {
		if info, err := os.Stat(dir); err == nil && !info.IsDir() {
			return nil, fmt.Errorf("%s is a file, and a commit log is a folder of files", dir)
		}
		log.dirs = append(log.dirs, subfolderOrSelf(dir, "commitlog"))
	}
	if err := log.refresh(); err != nil {
		return nil, cmp.Or(log.checkNoDLedger(), err)
	}
	if _, err := log.holdsRecords(); err != nil {
		return nil, err
	}
	return log, nil
}

// splitFolders takes path as one name if there is such a folder, since a name may hold a comma.
func splitFolders(path string) []string {
	if _, err := os.Stat(path); err == nil {
		return []string{path}
	}
	return strings.Split(strings.TrimRight(path, ","), ",")
}

// Dirs returns the folders that hold the log's files.
func (l *Log) Dirs() []string { return l.dirs }

func (l *Log) name() string { return strings.Join(l.dirs, ",") }

// Start returns the physical offset of the log's oldest file.
func (l *Log) Start() int64 { return l.starts[0] }

// refresh notices the files that the broker has made and deleted.
func (l *Log) refresh() error {
	dirOf := map[int64]string{}
	for _, dir := range l.dirs {
		starts, err := listOffsetFiles(dir)
		if err != nil {
			return err
		}
		for _, start := range starts {
			if other, seen := dirOf[start]; seen {
				return fmt.Errorf("%s is also in %s, so they are not the folders of one log", offsetPath(dir, start), other)
			}
			dirOf[start] = dir
		}
	}
	if len(dirOf) == 0 {
		return fmt.Errorf("%s %w", l.name(), ErrNoFiles)
	}
	l.dirOf = dirOf
	l.starts = slices.Sorted(maps.Keys(dirOf))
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
func (l *Log) pathAt(offset int64) string {
	start := l.starts[l.fileIndex(offset)]
	return offsetPath(l.dirOf[start], start)
}

// withFile calls use with the file that begins at start.
func (l *Log) withFile(start int64, use func(*logFile) error) error {
	file, err := os.Open(l.pathAt(start))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return use(&logFile{source: file, start: start, end: start + info.Size(), window: l.buffer[:0], recordCRC: l.recordCRC})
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
