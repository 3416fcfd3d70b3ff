package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/cmd/tidemark/internal/rocketmq/logtest"
)

type boundsLine struct {
	Topic       string
	Queue       int32
	First, Next int64
}

func pulledOffsets(t *testing.T, args ...string) string {
	t.Helper()
	var offsets []int64
	for _, line := range jsonLines[struct{ Offset int64 }](t, call(t, append([]string{"cq", "pull", "--json"}, args...)...).succeeds()) {
		offsets = append(offsets, line.Offset)
	}
	return fmt.Sprint(offsets)
}

func TestIndexingTheSampleGivesRocketMQsIndex(t *testing.T) {
	store := sharedData(t, "rocketmq-store")
	want, err := os.ReadFile(filepath.Join(store, "expected-index.jsonl"))
	must(t, err)
	db, firstFiles := newPath(t, "index.db"), t.TempDir()
	for _, name := range []string{"00000000000000000000", "00000000000000065536"} {
		content, err := os.ReadFile(filepath.Join(store, "commitlog", name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(firstFiles, name), content, 0o644))
	}
	call(t, "cq", "index", db, firstFiles).succeeds()
	wantText(t, call(t, "cq", "index", db, store).succeeds(), "0 to 291170")
	wantEqual(t, call(t, "cq", "dump", "--json", db).succeeds(), string(want))
	wantText(t, call(t, "cq", "index", db, store).succeeds(), "Indexed 0 messages")
	call(t, "check", db).succeeds()
}

func TestIndexKeepsWhatCameBeforeDamage(t *testing.T) {
	log, db := logtest.New(t, 4096), newPath(t, "index.db")
	at := log.Fill("t", 0, 0, 10)[6].Entry.PhyOffset
	log.WriteAt([]byte("M"), at+88)
	failed := call(t, "cq", "index", db, log.Dir).exits(exitFailure, log.Path(at), fmt.Sprint("physical offset ", at))
	wantText(t, failed.stdout.String(), "Indexed 6 messages")
	log.WriteAt([]byte("m"), at+88)
	wantText(t, call(t, "cq", "index", "--json", db, log.Dir).succeeds(), `"messages":4,`)

	log.Fill("t", 0, 15, 16)
	call(t, "cq", "index", db, log.Dir).exits(exitFailure, "--restart-on-gap")
	call(t, "cq", "index", "--restart-on-gap", db, log.Dir).exits(exitSuccess, "warning: ", "from offset 10 to 15")

	other := logtest.New(t, 4096)
	other.Fill("other", 0, 0, 3)
	call(t, "cq", "index", db, other.Dir).exits(exitFailure, "not built from this commit log", "a new folder")
}

func TestIndexMakesNoDatabaseForABadSource(t *testing.T) {
	log, db, empty := logtest.New(t, 4096), newPath(t, "index.db"), t.TempDir()
	log.Fill("t", 0, 0, 1)
	call(t, "cq", "index", db, filepath.Join(empty, "typo")).exits(exitFailure, "typo does not exist")
	call(t, "cq", "index", db, empty).exits(exitFailure, "no RocketMQ commit log files")
	call(t, "cq", "index", db, log.Path(0)).exits(exitFailure, "is a file")
	call(t, "cq", "index", log.Dir, log.Dir).exits(exitUsage, "a folder of its own")
	call(t, "cq", "index", "--classic", empty, db, log.Dir).exits(exitFailure, "no classic queue files")
	call(t, "cq", "index", "--delay-levels", "soon", db, log.Dir).exits(exitUsage, "not a delay level")
	wantAbsent(t, db)
}

func TestIndexTakesExpiredEndsFromClassicQueues(t *testing.T) {
	log, db := logtest.New(t, 4096), newPath(t, "index.db")
	log.End = 4096
	log.Fill("live", 0, 5, 6)
	store := filepath.Dir(log.Dir)
	queueDir := filepath.Join(store, "consumequeue", "idle", "2")
	must(t, os.MkdirAll(queueDir, 0o755))
	must(t, os.WriteFile(filepath.Join(queueDir, "00000000000000000200"), []byte{7: 1, 11: 99, 39: 0}, 0o644))
	call(t, "cq", "index", "--classic", store, db, store).succeeds()
	wantEqual(t, fmt.Sprint(jsonLines[boundsLine](t, call(t, "cq", "queues", "--json", db).succeeds())), "[{idle 2 11 11} {live 0 5 6}]")
}

func TestFollowHoldsTheDatabaseUntilCtrlC(t *testing.T) {
	log, db := logtest.New(t, 1024), newPath(t, "index.db")
	// The warning for a topic that starts again shows how far the program has read.
	log.Fill("first", 0, 0, 2)
	log.Fill("first", 0, 0, 1)
	follower := call(t, "cq", "index", "--follow", db, log.Dir).start().prints(`topic "first" starts again`)
	call(t, "cq", "dump", db).succeeds()
	call(t, "cq", "index", db, log.Dir).exits(exitFailure, db, "in use")

	log.Fill("first", 0, 1, 30)
	log.Fill("second", 0, 0, 1)
	log.Fill("second", 0, 0, 1)
	wantText(t, follower.prints(`topic "second" starts again`).interrupt().succeeds(), "Indexed 34 messages")
	wantEqual(t, fmt.Sprint(jsonLines[boundsLine](t, call(t, "cq", "queues", "--json", db).succeeds())), "[{first 0 0 30} {second 0 0 1}]")
}

func TestPull(t *testing.T) {
	db := queueFixture(t)
	wantEqual(t, pulledOffsets(t, db, "orders", "1", "--limit", "2"), "[0 1]")
	wantEqual(t, pulledOffsets(t, db, "orders", "1", "--offset", "1998"), "[1998 1999]")
	wantEqual(t, pulledOffsets(t, db, "orders", "1", "--offset", "2000"), "[]")
	wantEqual(t, pulledOffsets(t, db, "orders", "0", "--tag", "tag5", "--tag", "tag899", "--limit=-1"), "[5 899 905 1799 1805]")
	for _, time := range []string{"59001", "1970-01-01T00:01:00Z", "1970-01-01T08:01:00+08:00"} {
		wantEqual(t, pulledOffsets(t, db, "orders", "0", "--limit", "1", "--time", time), "[60]")
	}
	wantEqual(t, pulledOffsets(t, db, "orders", "0", "--time", "1970-01-02"), "[]")
	wantEqual(t, strings.Count(call(t, "cq", "pull", db, "orders", "0", "--limit", "1500").succeeds(), " orders\n"), 1500)

	call(t, "cq", "pull", db, "orders", "0", "--offset", "2001").exits(exitFailure, "2001", "2000")
	call(t, "cq", "pull", db, "order", "0").exits(exitFailure, `no topic "order"`)
	call(t, "cq", "pull", db, "orders", "-1").exits(exitFailure, "no queue -1")
	call(t, "cq", "pull", db, "orders", "2").exits(exitFailure, "no queue 2")
	call(t, "cq", "pull", db, "orders", "first").exits(exitUsage, "QUEUE")
	call(t, "cq", "pull", db, "orders", "0", "--offset", "0", "--time", "0").exits(exitUsage, "not both")
	call(t, "cq", "pull", db, "orders", "0", "--time", "01/02/2026").exits(exitUsage, "RFC 3339")
}

func TestExpireFreesSpaceAndKeepsQueueEnds(t *testing.T) {
	db := queueFixture(t)
	call(t, "cq", "expire", db, "4000001").exits(exitFailure, "past the end", "4000000")
	call(t, "cq", "expire", db, "soon").exits(exitUsage, "PHY_OFFSET")
	change := jsonLines[sizeChange](t, call(t, "cq", "expire", "--json", db, "3999000").succeeds())[0]
	if change.After*3 > change.Before {
		t.Errorf("expiry changed the size by %+v", change)
	}
	wantEqual(t, fmt.Sprint(jsonLines[boundsLine](t, call(t, "cq", "queues", "--json", db, "orders").succeeds())),
		"[{orders 0 2000 2000} {orders 1 1999 2000}]")
	call(t, "cq", "pull", db, "orders", "1", "--offset", "5").exits(exitFailure, "expired")
	call(t, "cq", "expire", db, "1KiB").exits(exitSuccess, "already at 3999000")
}

func TestStoredTopicsCannotDriveATerminal(t *testing.T) {
	const topic, shown = "a\x1b[2J\n\u009b\xff\\", `a\x1b[2J\x0a\xc2\x9b\xff\\`
	log, db := logtest.New(t, 4096), newPath(t, "index.db")
	log.Fill(topic, 0, 0, 1)
	call(t, "cq", "index", db, log.Dir).succeeds()
	wantText(t, call(t, "cq", "queues", db).succeeds(), shown)
	wantText(t, call(t, "cq", "pull", db, shown, "0").succeeds(), shown)
	output := call(t, "cq", "dump", "--json", db).succeeds()
	wantText(t, output, `\u001b[2J\n\u009b`)
	type line struct {
		Exact []byte `json:"topic_base64"`
	}
	wantEqual(t, string(jsonLines[line](t, output)[0].Exact), topic)
}

func TestRebuildMakesASalvagedIndexWhole(t *testing.T) {
	store, db, rescued := sharedData(t, "rocketmq-store"), newPath(t, "index.db"), newPath(t, "rescued.db")
	call(t, "cq", "index", db, store).succeeds()
	call(t, "cq", "expire", db, "65536").succeeds()
	want := call(t, "cq", "dump", db).succeeds() + call(t, "cq", "queues", db).succeeds()
	flipMiddleBit(t, largest(t, db, "*.sst"))
	wantText(t, call(t, "salvage", db, rescued).succeeds(), "lost: ", "--rebuild")
	call(t, "cq", "index", "--rebuild", rescued, store).succeeds()
	wantEqual(t, call(t, "cq", "dump", rescued).succeeds()+call(t, "cq", "queues", rescued).succeeds(), want)
}
