package cq

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/vfs"
)

// A log in which a topic of two queues was deleted after 400, and made again with a third in place of the second.
var (
	sibling, latecomer = Queue{orders.Topic, 1}, Queue{orders.Topic, 2}
	oldLife            = []Record{record(orders, 0, 0), record(sibling, 0, 100), record(orders, 1, 200), record(sibling, 1, 300)}
	newLife            = []Record{record(latecomer, 0, 400), record(orders, 0, 500), record(orders, 1, 600)}
)

func TestATopicThatWasMadeAgainHoldsOnlyItsNewLife(t *testing.T) {
	log := slices.Concat(oldLife, newLife)
	for name, prepare := range map[string]func(f *fixture){
		"a power cut": func(f *fixture) {
			f.append(oldLife...)
			must(t, f.DeleteTopic(orders.Topic))
			f.append(newLife...)
			f.opts.Engine.FS = f.opts.Engine.FS.(*vfs.Mem).Crash(0)
			f.reopen()
		},
		"a rebuild": func(f *fixture) {
			f.append(oldLife...)
			must(t, f.DeleteTopic(orders.Topic))
			f.append(newLife...)
			must(t, f.Truncate(0))
		},
		"a dispatcher that has not begun": func(f *fixture) { must(t, f.DeleteTopic(orders.Topic)) },
		"a dispatcher that lags": func(f *fixture) {
			f.append(oldLife[0])
			must(t, f.DeleteTopic(orders.Topic))
		},
	} {
		for _, size := range []int{1, 2, len(log)} {
			t.Run(fmt.Sprint(name, " in batches of ", size), func(t *testing.T) {
				f := newFixture(t)
				prepare(f)
				f.inEveryPlace(func() { // The first time it catches up, and from then on it replays.
					for batch := range slices.Chunk(log, size) {
						f.append(batch...)
					}
					f.wantRecords(newLife[0])
					f.wantRecords(newLife[1:]...)
					queues, err := f.Queues(orders.Topic)
					must(t, err)
					wantSlice(t, "queues", queues, []Queue{orders, latecomer})
				})
			})
		}
	}
}

func TestARebuildPassesARestartedQueueAndSparesItsSiblings(t *testing.T) {
	f, restarted := newFixture(t), record(orders, 70, 400)
	f.append(oldLife...)
	must(t, f.RestartQueue(orders, 70))
	f.append(restarted)
	must(t, f.Truncate(0))
	f.append(append(slices.Clone(oldLife), restarted)...)
	f.inEveryPlace(func() {
		f.wantRecords(restarted)
		f.wantRecords(oldLife[1], oldLife[3])
	})
	wantError(t, f.Append([]Record{record(orders, 90, 500)}), ErrOutOfOrder)
	wantError(t, f.Append([]Record{record(sibling, 0, 500)}), ErrOutOfOrder) // It was never deleted.
}

func TestARecordThatCannotBeAReplayIsRefused(t *testing.T) {
	f := newFixture(t)
	records := f.fill(orders, 3) // At 1000, 1100 and 1200.
	for _, r := range []Record{record(orders, 3, 1150), record(orders, 3, 1200), record(orders, 9, 0), record(orders, 2, 1100), record(orders, 1, 1200)} {
		wantError(t, f.Append([]Record{r}), ErrOutOfOrder)
	}
	f.wantRecords(records...)
}

func TestTheLoggerHearsOfAMarkThatHidesNewRecords(t *testing.T) {
	var logged bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelWarn}))
	f := openFixture(t, Options{Engine: lsm.Options{Logger: logger}})
	must(t, f.Expire(1000)) // A new index of an old log.
	f.fill(orders, 3)
	must(t, f.Expire(1300))
	wantEqual(t, "the log", logged.String(), "")

	must(t, f.Expire(1_700_000_000_000))
	wantEqual(t, "warnings of the mark", strings.Count(logged.String(), "beyond the last record"), 1)
	f.append(record(orders, 3, 1300))
	f.append(record(orders, 4, 1400))
	wantEqual(t, "warnings of hidden records", strings.Count(logged.String(), "appended below the mark"), 1)
}
