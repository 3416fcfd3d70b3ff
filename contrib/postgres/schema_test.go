package postgres

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// schemaSetup and schemaChanges are one history. Most of its steps change rows without a word in the stream.
const schemaSetup = `CREATE TYPE mood AS ENUM ('sad');
	CREATE TABLE t (id int PRIMARY KEY, a text, b text, n int, m mood);
	INSERT INTO t SELECT n, ` + largeText + `, 'b', n, 'sad' FROM generate_series(1, 5) n;
	CREATE TABLE bag (n int); INSERT INTO bag VALUES (1), (1), (2);
	CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
	CREATE TABLE p2 (v text, id int NOT NULL); ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);
	INSERT INTO p VALUES (1, 'one'), (2, 'two'), (11, 'eleven');
	CREATE TABLE events (at int) PARTITION BY RANGE (at); CREATE TABLE e1 PARTITION OF events FOR VALUES FROM (0) TO (10)`

func schemaChanges() []string {
	return []string{
		`ALTER TABLE t ADD c int DEFAULT 7; ALTER TABLE bag ADD c int DEFAULT 1; TRUNCATE p1; CREATE TABLE late AS SELECT 1 AS id`,
		`ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b; UPDATE t SET n = 9 WHERE id = 1;
			DELETE FROM bag WHERE n = 2; UPDATE late SET id = 2; INSERT INTO p VALUES (3, 'three'); UPDATE p SET id = 12 WHERE id = 3`,
		`ALTER TABLE t ALTER n TYPE int USING n * 2; ALTER TABLE p DETACH PARTITION p2; ALTER TABLE late RENAME TO later`,
		`ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'; ALTER TABLE bag DROP c; CREATE TABLE child () INHERITS (bag); INSERT INTO child VALUES (5);
			CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30); INSERT INTO p VALUES (21, 'gone'); DROP TABLE p3`,
		// Each of these updates and deletes would be refused if its table were still published.
		`ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET id = 1; ALTER TABLE bag REPLICA IDENTITY DEFAULT; DELETE FROM ONLY bag;
			CREATE TABLE e2 PARTITION OF events FOR VALUES FROM (10) TO (20); INSERT INTO events VALUES (1), (11); UPDATE events SET at = at + 1`,
		`UPDATE t SET n = n + 100; ALTER TABLE t DROP id, ADD PRIMARY KEY (n); ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);
			DROP TABLE later; CREATE TABLE later (k text PRIMARY KEY); INSERT INTO later VALUES ('k'); DELETE FROM events WHERE at = 12`,
	}
}

func TestSchemaChangesWhileFollowing(t *testing.T) {
	m := newMirror(t, schemaSetup)
	m.start()
	m.converge()
	for _, change := range schemaChanges() {
		m.converge(change)
	}
	must(t, m.store.Verify(context.Background()))
}

func TestSchemaChangesWhileStopped(t *testing.T) {
	m := newMirror(t, schemaSetup)
	m.start()
	m.converge()
	m.stop()
	m.Exec(schemaChanges()...)
	m.start()
	m.converge()
}

func TestPartitionsAreOneTable(t *testing.T) {
	m := newMirror(t, schemaSetup)
	m.start()
	m.converge()
	m.converge(`UPDATE p SET id = 15 WHERE id = 1`, `UPDATE p2 SET v = 'v'`, `INSERT INTO events VALUES (1), (2); DELETE FROM e1 WHERE at = 1`)
	m.wantCopies("public.bag", "public.events", "public.p", "public.t")
	next := m.table("public.p").Log().Next()
	m.converge(`TRUNCATE p1`)
	m.wantChanges("public.p", next, `4 delete {"id":2} {"id":2,"v":"two"}`)
}

func TestChangesAroundAnAddedColumnStayInTheLog(t *testing.T) {
	m := newMirror(t, `CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)`)
	m.start()
	m.converge()
	m.stop()
	m.Exec(`INSERT INTO t VALUES (2)`, `ALTER TABLE t ADD v int`, `UPDATE t SET v = 5 WHERE id = 2`, `UPDATE t SET v = 6 WHERE id = 2`)
	m.start()
	m.converge()
	m.wantChanges("public.t", 2, `2 insert {"id":2} {"id":2}`,
		`3 update {"id":2} {"id":2} {"id":2,"v":5}`, `4 update {"id":2} {"id":2,"v":5} {"id":2,"v":6}`,
		`5 update {"id":1} {"id":1} {"id":1,"v":null}`)
}

// An older snapshot sees a rewritten table as empty.
func TestTableRewrittenSinceTheSnapshotIsNotEmptied(t *testing.T) {
	m := newMirror(t, `CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)`)
	m.start()
	m.converge()
	m.stop()
	m.options.Recopy = true
	m.options.Progress = func(p Progress) {
		if p.Table == "public.a" && p.Done {
			if _, err := m.Try(`ALTER TABLE b ALTER id TYPE bigint; INSERT INTO b VALUES (2)`); err != nil {
				t.Error(err)
			}
		}
	}
	m.start()
	m.Await(`SELECT count(*) = 2 FROM b`)
	m.converge()
	m.wantChanges("public.b", 2, `2 insert {"id":2} {"id":2}`)
}

func TestOpenTransactionHoldsUpOnlyTheCopy(t *testing.T) {
	m := newMirror(t, `CREATE TABLE t (id int PRIMARY KEY)`)
	m.start()
	m.converge()
	ctx := context.Background()
	session, err := pgconn.Connect(ctx, m.URL())
	must(t, err)
	defer session.Close(ctx)
	m.stop()
	m.Exec(`CREATE TABLE late (id int PRIMARY KEY); CREATE TABLE busy (id int)`)
	must(t, session.Exec(ctx, `BEGIN; INSERT INTO late VALUES (1); INSERT INTO busy VALUES (1)`).Close())
	m.start()
	m.awaitLog("a copy is put off")
	m.Exec(`INSERT INTO t VALUES (1); INSERT INTO busy VALUES (2); UPDATE busy SET id = 3`)
	m.await(map[string][]string{"public.t": {`{"id":1}`}})
	must(t, session.Exec(ctx, `COMMIT`).Close())
	m.converge()
}

// The catalog looks the same before and after, and the stream does not say that the row has gone.
func TestPartitionThatCameAndWent(t *testing.T) {
	m := newMirror(t, schemaSetup)
	m.start()
	m.converge()
	m.converge(`CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30); INSERT INTO p VALUES (21, 'gone'), (5, 'stays'); DROP TABLE p3`)
}

// The stream has nothing of a table while it is detached.
func TestPartitionThatWentAndCameBack(t *testing.T) {
	m := newMirror(t, schemaSetup)
	m.start()
	m.converge()
	m.converge(`ALTER TABLE p DETACH PARTITION p1; DELETE FROM p1 WHERE id = 1; ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (0) TO (10)`)
}

func TestChangeToATypeInsideAColumn(t *testing.T) {
	m := newMirror(t, `CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN moods AS mood[]; CREATE TYPE day AS (n int, m moods);
		CREATE TABLE t (id int PRIMARY KEY, days day[]); INSERT INTO t VALUES (1, ARRAY[(1, '{sad}')::day])`)
	m.start()
	m.converge()
	m.converge(`ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'`)
	m.converge(`ALTER TYPE day DROP ATTRIBUTE n`)
}

// A change that was stored before the copy of an earlier snapshot would be lost to it.
func TestChangesAfterASnapshotWaitForItsCopy(t *testing.T) {
	m := newMirror(t, `CREATE TABLE bag (n int)`)
	m.start()
	m.converge()
	m.stop()
	m.Exec(`INSERT INTO bag VALUES (1)`)
	ctx := context.Background()
	snap, err := m.source().makeSlot(ctx, "snapshot", true, 0)
	must(t, err)
	defer snap.close()
	m.Exec(`INSERT INTO bag VALUES (2)`)
	st, err := loadState(m.store)
	must(t, err)
	f := &follower{source: m.source(), store: m.store, state: st}
	must(t, f.follow(ctx, snap.position, nil))
	m.wantChanges("public.bag", 1, `1 insert {"n":1}`)
	m.start()
	m.converge()
}
