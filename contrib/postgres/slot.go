package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
)

// A serverIdentity tells one database from every other, and how far its WAL goes.
type serverIdentity struct {
	systemID, databaseOID string
	walEnd                pglogrepl.LSN
	walLevel              string
}

// identify connects for replication, and so finds out whether the role may.
func (s *Source) identify(ctx context.Context) (serverIdentity, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c, err := s.connect(ctx, forReplication)
	if err != nil {
		return serverIdentity{}, err
	}
	defer c.close()
	system, err := pglogrepl.IdentifySystem(ctx, c.pg)
	if err != nil {
		return serverIdentity{}, fromServer(err)
	}
	results, err := c.pg.Exec(ctx, `SELECT oid, current_setting('wal_level'), current_setting('server_version_num')::int >= 130000
		FROM pg_database WHERE datname = current_database()`).ReadAll()
	if err != nil {
		return serverIdentity{}, fromServer(err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 3 || string(results[0].Rows[0][2]) != "t" {
		return serverIdentity{}, fmt.Errorf("the server has version %q, and must be PostgreSQL 13 or later", c.pg.ParameterStatus("server_version"))
	}
	row := results[0].Rows[0]
	return serverIdentity{system.SystemID, string(row[0]), system.XLogPos, string(row[1])}, nil
}

// checkSlot verifies that the server can send every change from the store's position on.
func (c conn) checkSlot(ctx context.Context, st *state) error {
	name := st.source.Name
	rows, err := c.query(ctx, `SELECT wal_status, confirmed_flush_lsn > $2, EXISTS (SELECT FROM pg_publication WHERE pubname = $1)
		FROM pg_replication_slots WHERE slot_name = $1`, name, st.position.String())
	switch {
	case err != nil:
		return err
	case len(rows) == 0:
		return fmt.Errorf("%w: the slot %s is gone", ErrSlotLost, name)
	case rows[0][0] == "lost":
		return fmt.Errorf("%w: the slot %s fell too far behind (see max_slot_wal_keep_size)", ErrSlotLost, name)
	case rows[0][1] == "t":
		return fmt.Errorf("%w: the slot %s is ahead of the store, which may be an old backup", ErrSlotLost, name)
	case rows[0][2] != "t":
		return fmt.Errorf("%w: the publication %s is gone", ErrSlotLost, name)
	}
	return nil
}

// dropSlot drops a slot if it is there.
func (c conn) dropSlot(ctx context.Context, name string) error {
	return onceReleased(ctx, func() error {
		_, err := c.query(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1`, name)
		return err
	})
}

// onceReleased repeats use for a while if it finds the slot taken: the server frees one a moment after
// its connection has closed.
func onceReleased(ctx context.Context, use func() error) error {
	err := use()
	for delay := 5 * time.Millisecond; hasCode(err, objectInUse) && delay < maxRetryDelay; delay *= 2 {
		sleep(ctx, delay)
		err = use()
	}
	return err
}

// A snapshot is a connection that sees just the transactions that committed before position.
type snapshot struct {
	conn
	position pglogrepl.LSN
}

// makeSlot makes a slot, and returns the snapshot from which its stream starts. The server first waits for
// the transactions that are writing, for each up to wait, or without end if that is 0.
func (s *Source) makeSlot(ctx context.Context, name string, temporary bool, wait time.Duration) (snapshot, error) {
	maker, err := s.connect(ctx, forReplication)
	if err != nil {
		return snapshot{}, err
	}
	defer maker.close()
	if err := maker.exec(ctx, lockTimeout(wait)); err != nil {
		return snapshot{}, err
	}
	slot, err := pglogrepl.CreateReplicationSlot(ctx, maker.pg, name, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: temporary, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return snapshot{}, fmt.Errorf("making the slot %s: %w", name, fromServer(err))
	}
	position, err := pglogrepl.ParseLSN(slot.ConsistentPoint)
	if err != nil {
		return snapshot{}, err
	}
	reader, err := s.connect(ctx, forQueries)
	if err != nil {
		return snapshot{}, err
	}
	err = reader.exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "SET TRANSACTION SNAPSHOT "+quoteText(slot.SnapshotName))
	if err != nil {
		reader.close()
		return snapshot{}, err
	}
	return snapshot{reader, position}, nil
}

func lockTimeout(d time.Duration) string {
	return fmt.Sprintf("SET lock_timeout = %d", d.Milliseconds())
}
