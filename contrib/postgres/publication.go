package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"
)

//go:embed guard.sql
var guardScript string

// ddlLockWait is short because the source's own writes queue behind a lock that the follower waits for.
const ddlLockWait = 100 * time.Millisecond

// A replicaIdentity is a relation's setting for what its updates and deletes say of the old row.
type replicaIdentity struct {
	relation
	Identity string `json:"Identity"` // pg_class.relreplident
	Index    string `json:"Index"`
}

func (r replicaIdentity) clause() string {
	switch {
	case r.Identity == "d":
		return "DEFAULT"
	case r.Identity == "i" && r.Index != "":
		return "USING INDEX " + quoteName(r.Index)
	default:
		return "NOTHING"
	}
}

// makePublication makes the publication, with no tables, and the trigger that guards it, unless they are there.
func (f *follower) makePublication(ctx context.Context) error {
	name := f.state.source.Name
	rows, err := f.control.query(ctx, `SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1),
		EXISTS (SELECT FROM pg_event_trigger WHERE evtname = $1), current_setting('server_version_num')::int >= 180000`, name)
	if err != nil {
		return err
	}
	published, guarded, sendsGenerated := rows[0][0] == "t", rows[0][1] == "t", rows[0][2] == "t"
	if !published {
		options := "publish_via_partition_root = true"
		if sendsGenerated {
			options += ", publish_generated_columns = stored"
		}
		if err := f.control.exec(ctx, fmt.Sprintf("CREATE PUBLICATION %s WITH (%s)", name, options)); err != nil {
			return fmt.Errorf("making the publication: %w", err)
		}
	}
	if guarded {
		return nil
	}
	err = f.control.exec(ctx, "DROP SCHEMA IF EXISTS "+name+" CASCADE", strings.ReplaceAll(guardScript, "MIRROR", name))
	if hasCode(err, notPermittedToRun) {
		f.warnOnce("", "the role may not make an event trigger: if a table loses its key, or a table without one gains a partition, "+
			"PostgreSQL refuses its updates and deletes until the follower has seen that", err.Error())
		return nil
	}
	return err
}

// publishAll publishes the tables that are not, and gives a replica identity to those that lack one.
// A table that is busy is left for the next time. It reports whether it changed anything.
func (f *follower) publishAll(ctx context.Context, tables []sourceTable) (changed bool, err error) {
	for _, t := range tables {
		if t.Obstacle != "" {
			if err := f.leaveOut(ctx, t); err != nil {
				return false, fmt.Errorf("unpublishing %q: %w", t.storedName(), err)
			}
			continue
		}
		if t.Published && len(t.Unidentified) == 0 {
			continue
		}
		err := f.publish(ctx, t)
		switch {
		case err == nil:
			changed = true
		case isBusyOrGone(err):
			f.warnOnce(t.storedName(), "a table is not published yet", err.Error())
		default:
			return false, fmt.Errorf("publishing %q: %w", t.storedName(), err)
		}
	}
	return changed, nil
}

// leaveOut unpublishes a table that cannot be mirrored. Nothing keeps up its replica identity, so the source's
// writes to it could otherwise fail for good. A table that is busy is left for the next time.
func (f *follower) leaveOut(ctx context.Context, t sourceTable) error {
	f.warnOnce(t.storedName(), "a table is left out, and any rows stored for it may be stale", t.Obstacle)
	if !t.Published {
		return nil
	}
	err := f.control.exec(ctx, fmt.Sprintf("ALTER PUBLICATION %s DROP TABLE %s", f.state.source.Name, t.ownRows()))
	if isBusyOrGone(err) || hasCode(err, undefinedObject, notPermittedToRun) { // The trigger came first, or the schema is closed.
		return nil
	}
	return err
}

// isBusyOrGone reports whether a statement met another session's work on its table.
func isBusyOrGone(err error) bool {
	return hasCode(err, lockNotAvailable, deadlockDetected, undefinedTable, undefinedSchema)
}

// publish is one transaction, so the table is never published without a replica identity.
func (f *follower) publish(ctx context.Context, t sourceTable) error {
	source := &f.state.source
	var statements []string
	for _, r := range t.Unidentified {
		source.Identities = slices.DeleteFunc(source.Identities, func(old replicaIdentity) bool { return old.OID == r.OID })
		source.Identities = append(source.Identities, r)
		statements = append(statements, fmt.Sprintf("ALTER TABLE ONLY %s REPLICA IDENTITY FULL", r.sqlName()))
	}
	if len(t.Unidentified) > 0 {
		if err := f.state.saveSource(); err != nil {
			return err
		}
	}
	if !t.Published {
		statements = append(statements, fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s", source.Name, t.ownRows()))
	}
	if err := f.control.exec(ctx, statements...); err != nil {
		return err
	}
	for _, r := range t.Unidentified {
		f.opts.Logger.Info("set REPLICA IDENTITY FULL, for lack of a key to tell rows by", "table", r.storedName())
	}
	return nil
}

// removePublication undoes makePublication and publish.
func removePublication(ctx context.Context, c conn, st *state) error {
	name := st.source.Name
	if err := c.exec(ctx, "DROP SCHEMA IF EXISTS "+name+" CASCADE", "DROP PUBLICATION IF EXISTS "+name, lockTimeout(ddlLockWait)); err != nil {
		return err
	}
	for _, r := range st.source.Identities {
		err := c.restoreIdentity(ctx, r)
		for tries := 1; isBusyOrGone(err) && tries < 20; tries++ {
			sleep(ctx, 5*ddlLockWait)
			err = c.restoreIdentity(ctx, r)
		}
		if err != nil {
			return fmt.Errorf("the slot and the publication are gone, but %q still has REPLICA IDENTITY FULL; try again: %w", r.storedName(), err)
		}
	}
	st.source.Identities = nil
	return st.saveSource()
}

// restoreIdentity leaves a relation alone that another publication has, since its writes would then fail.
func (c conn) restoreIdentity(ctx context.Context, r replicaIdentity) error {
	rows, err := c.query(ctx, `SELECT c.oid::regclass, EXISTS (
			SELECT FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid AND x.relname = $2)
		FROM pg_class c
		WHERE c.oid = $1 AND c.relreplident = 'f' AND NOT EXISTS (
			SELECT FROM pg_publication_tables p JOIN pg_namespace n ON n.nspname = p.schemaname
			JOIN pg_class t ON t.relnamespace = n.oid AND t.relname = p.tablename
			WHERE t.oid = c.oid OR t.oid IN (SELECT relid FROM pg_partition_ancestors(c.oid)))`, fmt.Sprint(r.OID), r.Index)
	if err != nil || len(rows) == 0 {
		return err
	}
	quotedName, hasIndex := rows[0][0], rows[0][1] == "t"
	if !hasIndex {
		r.Index = ""
	}
	return c.exec(ctx, fmt.Sprintf("ALTER TABLE ONLY %s REPLICA IDENTITY %s", quotedName, r.clause()))
}
