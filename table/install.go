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
		// If this fails, Open does it. Until the switch is durable, a crash may still need the old rows.
		if t.rows.Load() != rows {
			_ = s.dropGeneration(rows)
		} else if s.logs.Sync() == nil {
			_ = s.dropGeneration(old)
		}
	}()
	if err := c.fetchRows(rows.family); err != nil {
		return err
	}
	if t.log.Next() == 1 {
		return c.whileLocked(func() error { return c.installFirst(rows) })
	}
	// A log that has history must keep it until all of the new one has arrived.
	staging, err := s.logs.Log(fmt.Sprint(stagingPrefix, s.numbers.Add(1)))
	if err != nil {
		return err
	}
	defer s.logs.DropLog(staging.Name()) //nolint:errcheck // If it fails, Open does it.
	if err := c.fetchLog(staging); err != nil {
		return err
	}
	return c.whileLocked(func() error { return c.installOver(rows, staging) })
}

func (c *clone) fetchRows(family *lsm.Family) error {
	var batch lsm.Batch
	return c.stream.eachRow(func(key, value []byte) { batch.Set(family, key, value) }, func(bytes int) error {
		err := c.table.store.apply(&batch)
		batch.Reset()
		c.progress.BytesCopied += int64(bytes)
		c.progress.BytesTotal = max(c.opening.rowBytes, c.progress.BytesCopied)
		c.report(c.progress)
		return err
	})
}

// installFirst fills the log of a new table, and then switches to the rows. Until then a failure or a crash
// resets the log. The caller holds the writer lock.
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
		err = c.storeSwitch(rows, filling)
	}
	if err == nil {
		c.publishSwitch(rows, filling)
	} else if t.log.Next() == 1 {
		return errors.Join(err, t.enterPhase(steady)) // Nothing arrived, so the cursors can stay.
	}
	return errors.Join(err, t.finishPhase())
}

// installOver switches a table that has history to the rows, and moves the staged log into its own. Readers
// get the old rows until the log fits the new. The caller holds the writer lock.
func (c *clone) installOver(rows *generation, staging *binlog.Log) error {
	t, next := c.table, filling
	if c.replace {
		next = replacing
	} else if t.state.version != c.have.version || t.log.Next() > c.opening.logStart {
		return fmt.Errorf("%w: the table has versions after %d that are not known to be the source's", binlog.ErrConflict, c.have.version)
	}
	if err := c.storeSwitch(rows, next); err != nil {
		return err
	}
	t.rows.Load().outdated.Store(true)
	err := t.store.logs.Sync()
	if err == nil && c.replace {
		err = t.log.Reset()
	}
	if err == nil {
		next = filling
		err = t.log.Expire(c.opening.logStart)
	}
	if err == nil {
		// The switch is made, so this is no longer the caller's to cancel.
		_, err = t.log.Clone(t.store.life.Context(), staging)
	}
	c.publishSwitch(rows, next)
	return errors.Join(err, t.finishPhase())
}

func (c *clone) storeSwitch(rows *generation, p phase) error {
	st := c.opening.state
	st.phase = p
	return c.table.store.saveState(rows, st, c.opening.lineage)
}

func (c *clone) publishSwitch(rows *generation, p phase) {
	t, st := c.table, c.opening.state
	st.phase = p
	t.rows.Store(rows)
	t.publish(st, nil)
	t.lineage = c.opening.lineage
	t.author = newAuthor()
}
