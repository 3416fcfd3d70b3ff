package table

import (
	"errors"
	"fmt"

	"github.com/tidemark/tidemark/binlog"
	"github.com/tidemark/tidemark/lsm"
)

// fetchSnapshot stages the stream's rows as a new generation, and installs them with its log.
func (c *clone) fetchSnapshot() (err error) {
	t, s := c.table, c.table.store
	old := t.rows.Load()
	rows, err := s.newGeneration(t.Name())
	if err != nil {
		return err
	}
	defer func() {
		unused := rows
		if t.rows.Load() == rows {
			unused = old
		}
		s.cleanedUp(s.dropGeneration(unused))
	}()
	if err := c.fetchRows(rows.family); err != nil {
		return err
	}
	if t.log.Next() == 1 && t.applied.Load() == 0 && len(t.log.Cursors()) == 0 {
		return c.whileLocked(func() error { return c.installFirst(rows) })
	}
	// A log that has history or cursors must keep them until all of the new one has arrived.
	staging, err := s.logs.Log(rows.stagingName)
	if err != nil {
		return err
	}
	if err := c.fetchLog(staging); err != nil {
		return err
	}
	rows.staging.Store(staging)
	return c.whileLocked(func() error { return c.installOver(rows) })
}

func (c *clone) fetchRows(family *lsm.Family) error {
	return putAll(family, readRows(c.frames), func(batch *lsm.Batch) error {
		c.progress.BytesCopied += int64(batch.Size())
		c.progress.BytesTotal = max(c.opening.rowBytes, c.progress.BytesCopied)
		c.report(c.progress)
		return c.table.store.apply(batch)
	})
}

// installFirst fills the log of a new table, which saves checking it twice, and then switches to the rows.
// Until then a failure or a crash resets the log. The caller holds the writer lock.
func (c *clone) installFirst(rows *generation) error {
	t := c.table
	if t.log.Next() != 1 || t.state.version != 0 {
		return fmt.Errorf("%w: the table was written during its first clone", binlog.ErrConflict)
	}
	if err := t.enterPhase(replacing); err != nil {
		return err
	}
	err := c.fetchLog(t.log)
	if err == nil {
		err = fitLog(t.log, c.opening.state.version)
	}
	if err == nil {
		err = t.store.saveState(rows, c.opening.state, c.opening.lineage)
	}
	if err != nil {
		return errors.Join(err, t.finishPhase())
	}
	c.publish(rows, c.opening.state)
	return nil
}

// installOver switches a table that has history to the rows and their staging log. Once their state is
// durable, Open can finish that. The caller holds the writer lock.
func (c *clone) installOver(rows *generation) error {
	t, st := c.table, c.opening.state
	st.phase = extending
	if c.replace {
		st.phase = replacing
	} else if t.state.version != c.have.version || t.log.Next() > logStart(rows.staging.Load(), st.version) {
		return fmt.Errorf("%w: the table has versions after %d that are not known to be the source's", binlog.ErrConflict, c.have.version)
	}
	if err := t.store.saveState(rows, st, c.opening.lineage); err != nil {
		return err
	}
	t.rows.Load().outdated.Store(true)
	err := t.store.logs.Sync()
	if err == nil {
		err = t.takeStagingLog(rows, st)
	}
	c.publish(rows, st) // Readers have had the old rows until the log fits the new.
	if err != nil {
		return err
	}
	return t.leavePhase()
}

func (c *clone) publish(rows *generation, st state) {
	t := c.table
	t.rows.Store(rows)
	t.publish(st, nil)
	t.lineage = c.opening.lineage
	t.author = newAuthor()
}

// finishPhase completes an installation that was cut short. The caller holds t.writer.
func (t *Table) finishPhase() error {
	if t.state.phase == steady {
		return nil
	}
	if err := t.takeStagingLog(t.rows.Load(), t.state); err != nil {
		return err
	}
	return t.leavePhase()
}

// takeStagingLog does the work of a phase. It may be repeated.
func (t *Table) takeStagingLog(rows *generation, st state) error {
	if st.phase == replacing {
		if err := t.log.Reset(); err != nil {
			return err
		}
	}
	if staging := rows.staging.Load(); staging != nil {
		if err := t.log.Expire(max(logStart(staging, st.version), staging.Floor())); err != nil {
			return err
		}
		if _, err := t.log.Clone(t.store.life.Context(), staging); err != nil {
			return err
		}
	}
	return fitLog(t.log, st.version)
}

func (t *Table) leavePhase() error {
	if err := t.enterPhase(steady); err != nil {
		return err
	}
	if staging := t.rows.Load().staging.Swap(nil); staging != nil {
		t.store.cleanedUp(t.store.logs.DropLog(staging.Name()))
	}
	return nil
}

// logStart returns the first of the versions that a log holds without a gap up to version, or else the next.
func logStart(log *binlog.Log, version uint64) uint64 {
	if held, found := stretchOf(log, version); found {
		return held.First
	}
	return version + 1
}

// fitLog makes a log that lacks the rows' version go on after it.
func fitLog(log *binlog.Log, version uint64) error {
	if logStart(log, version) <= version {
		return nil
	}
	return log.Expire(version + 1)
}
