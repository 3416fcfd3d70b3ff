package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/tidemark/tidemark/contrib/postgres/internal/pgtest"
	"github.com/tidemark/tidemark/table"
	"github.com/tidemark/tidemark/table/tablehttp"
)

const notesTable = `CREATE TABLE notes (id int PRIMARY KEY, n int, body text);
	INSERT INTO notes SELECT n, 0, (SELECT string_agg(md5(m::text), '') FROM generate_series(1, 300) m) FROM generate_series(1, 20) n;
	CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id)`

// schemaChange is the nth transaction of a history that can go on for ever. Each is the work of one round.
func schemaChange(n int) string {
	cycle := n / 4
	return fmt.Sprintf([]string{
		`ALTER TABLE pgbench_tellers ADD c%[1]d int DEFAULT %[1]d; CREATE TABLE late%[1]d AS SELECT n FROM generate_series(1, 50) n;
		CREATE TABLE parts%[1]d PARTITION OF parts FOR VALUES FROM (%[1]d00) TO (%[1]d99); INSERT INTO parts VALUES (%[1]d01), (%[1]d02)`,
		`ALTER TABLE pgbench_tellers RENAME c%[1]d TO d%[1]d; UPDATE late%[1]d SET n = n / 2; UPDATE notes SET id = id + 100`,
		`ALTER TABLE pgbench_history ADD h%[1]d text DEFAULT 'h'; ALTER TABLE notes ALTER n TYPE int USING n + 1; TRUNCATE parts%[1]d`,
		`ALTER TABLE pgbench_tellers DROP d%[1]d; ALTER TABLE late%[1]d RENAME TO later%[1]d; TRUNCATE pgbench_history; UPDATE notes SET n = -n`,
	}[n%4], cycle)
}

// repeat runs work again and again until the returned function is called, which waits for it.
func repeat(t *testing.T, work func(ctx context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			work(ctx)
		}
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		<-done
	})
	t.Cleanup(stop)
	return stop
}

func cloneAll(replica *table.Store, baseURL string) error {
	ctx := context.Background()
	listed, err := tablehttp.Tables(ctx, nil, baseURL, token)
	if err != nil {
		return err
	}
	for _, l := range listed {
		t, err := replica.Table(l.Name)
		if err != nil {
			return err
		}
		if _, err := t.Clone(ctx, tablehttp.Source(nil, baseURL, l.Name, token)); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryCopyEndsEqualThroughKillsOfBothSides(t *testing.T) {
	rounds, scale, rate := 8, "1", "300"
	if pgtest.Long() {
		rounds, scale, rate = 60, "5", "1000"
	}
	server, dir, address := pgtest.Start(t), t.TempDir(), freeAddress(t)
	must(t, server.Pgbench("-i", "-s", scale).Run())
	server.Exec(notesTable)
	stopPgbench := repeat(t, func(context.Context) {
		_ = server.Pgbench("-n", "-c", "2", "-T", "1", "-R", rate).Run() // It fails when the server is killed.
	})
	follower := startProcess(t, "--listen", address, "--max-age", "1s", dir, server.URL())
	reader := &consumer{baseURL: "http://" + address, tables: map[string]*consumedTable{}}
	stopReader := repeat(t, func(ctx context.Context) {
		if err := reader.poll(ctx); err != nil && !errors.Is(err, errUnreachable) && !t.Failed() {
			t.Errorf("the consumer: %v", err)
		}
	})
	replica, err := table.Open(t.TempDir(), nil)
	must(t, err)
	defer replica.Close()

	server.Await(`SELECT count(*) > 0 FROM pg_stat_activity WHERE query LIKE 'SELECT "aid"%' OR state = 'active' AND query LIKE 'START_REP%'`)
	follower.kill() // Most likely in the first copy.
	follower.start()
	random := rand.New(rand.NewPCG(1, 1))
	for round := range rounds {
		pgtest.Eventually(t, func() error {
			_, err := server.Try(schemaChange(round)) // It may deadlock with pgbench.
			return err
		})
		time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
		if round%2 == 0 {
			follower.kill()
			follower.start()
		} else {
			server.Kill()
			server.Restart()
		}
		if round%4 == 3 {
			server.AwaitSlot()
			must(t, cloneAll(replica, reader.baseURL))
		}
	}
	stopPgbench()
	stopReader()

	want := server.Tables()
	if len(want["public.pgbench_history"]) == 0 {
		t.Fatal("pgbench wrote nothing in the last round")
	}
	pgtest.Eventually(t, func() error {
		must(t, reader.poll(context.Background()))
		return pgtest.Compare(reader.held(), want)
	})
	must(t, cloneAll(replica, reader.baseURL))
	follower.interrupt()
	mirror, err := table.Open(dir, nil)
	must(t, err)
	defer mirror.Close()
	for _, store := range []*table.Store{mirror, replica} {
		got, err := pgtest.Stored(store)
		must(t, err)
		must(t, pgtest.Compare(got, want))
		must(t, store.Verify(context.Background()))
	}
	accounts, err := mirror.Lookup("public.pgbench_accounts")
	must(t, err)
	if accounts.Log().Floor() == 1 {
		t.Error("retention never ran, so the replica was not late")
	}
}
