package rocketmq

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tidemark/tidemark/cq"
)

const unitBytes = 20

// ReadExpiredEnds reads a broker's classic queue files, for what the commit log no longer shows:
// where its wholly expired queues ended. Each result stands for such a queue's last entry.
// dir is the store folder or its consumequeue folder, and logStart the log's oldest offset.
func ReadExpiredEnds(ctx context.Context, dir string, logStart int64) ([]cq.Record, error) {
	dir = subfolderOrSelf(dir, "consumequeue")
	if info, err := os.Stat(filepath.Join(dir, "CURRENT")); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s holds RocketMQ's RocksDB queues, not classic queue files", dir)
	}
	topics, err := subfolders(dir)
	if err != nil {
		return nil, err
	}
	var ends []cq.Record
	reader, foundFiles := bufio.NewReaderSize(nil, 32<<10), false
	for _, topic := range topics {
		names, err := subfolders(filepath.Join(dir, topic))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		for _, name := range names {
			id, err := strconv.ParseInt(name, 10, 32)
			if err != nil {
				continue
			}
			last, found, err := lastUnit(reader, filepath.Join(dir, topic, name), logStart)
			if err != nil {
				return nil, err
			}
			foundFiles = foundFiles || found
			if last.Offset >= 0 && last.PhyOffset < logStart {
				ends = append(ends, cq.Record{Queue: cq.Queue{Topic: topic, ID: int32(id)}, Entry: last})
			}
		}
	}
	if !foundFiles {
		return nil, fmt.Errorf("%s holds no classic queue files (topic/queue/20 digits)", dir)
	}
	return ends, nil
}

func subfolders(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		// Stat follows symbolic links.
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// lastUnit returns a queue's last entry, or any that is at or after logStart. The offset is -1 if
// the queue never had one. Filler and deleted files count as entries at physical offset 0.
func lastUnit(reader *bufio.Reader, dir string, logStart int64) (last cq.Entry, foundFiles bool, err error) {
	last = cq.Entry{Offset: -1, Size: 1}
	positions, err := listOffsetFiles(dir)
	for _, position := range slices.Backward(positions) {
		path := offsetPath(dir, position)
		if position%unitBytes != 0 {
			return last, true, fmt.Errorf("%s is not a classic queue file: it does not start at a unit", path)
		}
		var units int64
		units, last.PhyOffset, err = countUnits(reader, path, logStart)
		last.Offset = position/unitBytes + units - 1
		if units > 0 || err != nil {
			break
		}
	}
	return last, len(positions) > 0, err
}

// countUnits reads to the end of a file's data, or through its first unit at or after logStart.
func countUnits(reader *bufio.Reader, path string, logStart int64) (units, lastPhyOffset int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	reader.Reset(file)
	for unit := make([]byte, unitBytes); units == 0 || lastPhyOffset < logStart; units++ {
		if _, err := io.ReadFull(reader, unit); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, 0, fmt.Errorf("%s at byte %d: %w", path, units*unitBytes, err)
		}
		phyOffset, size := int64(binary.BigEndian.Uint64(unit)), int32(binary.BigEndian.Uint32(unit[8:]))
		if phyOffset < 0 || size <= 0 {
			break
		}
		lastPhyOffset = phyOffset
	}
	return units, lastPhyOffset, nil
}
