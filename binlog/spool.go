package binlog

import (
	"io"

	"github.com/tidemark/tidemark/internal/frames"
	"github.com/tidemark/tidemark/lsm"
)

// vectorSpool keeps the delete vectors that a clone brings in a staged file, until the source is known to share
// the log's history. Those that the log already has cost no file.
type vectorSpool struct {
	log    *Log
	file   *staged // nil until the first that adds anything
	writer *streamWriter
}

func (s *vectorSpool) add(id commitID, m deleteVector) error {
	grows := false
	if err := s.log.eachGrownChunk(id, m, func(uint32, deleteVector) { grows = true }); err != nil || !grows {
		return err
	}
	if s.file == nil {
		file := newStaged(s.log, offer{})
		if err := file.write(func(w io.Writer) error {
			s.writer = newStreamWriter(w)
			return nil
		}); err != nil {
			return err
		}
		s.file = file
	}
	return s.writer.deleteVector(id, m)
}

// store writes the delete vectors to the log, a batch at a time so that appends get their turn.
func (s *vectorSpool) store() error {
	const batchRows = 4096
	if s.file == nil {
		return nil
	}
	if err := s.writer.EndSection(); err != nil {
		return err
	}
	file, err := s.file.fs.Open(s.file.path)
	if err != nil {
		return err
	}
	defer file.Close()
	pending, rows := map[commitID]deleteVector{}, 0
	err = readVectors(frames.NewReader(io.NewSectionReader(file, 0, 1<<62)), func(id commitID, m deleteVector) error {
		pending[id] = append(pending[id], m...)
		rows += len(m)
		if rows < batchRows {
			return nil
		}
		err := s.storeBatch(pending)
		clear(pending)
		rows = 0
		return err
	})
	if err != nil {
		return err
	}
	return s.storeBatch(pending)
}

func (s *vectorSpool) storeBatch(pending map[commitID]deleteVector) error {
	l := s.log
	if err := l.lockWriter(); err != nil {
		return err
	}
	defer l.writer.Unlock()
	var batch lsm.Batch
	for id, m := range pending {
		if id.version < l.floor {
			continue
		}
		if err := l.addToVector(&batch, id, newDeleteVector(m)); err != nil {
			return err
		}
	}
	return l.commit(&batch)
}

func (s *vectorSpool) discard() {
	if s.file != nil {
		s.file.discard()
	}
}
