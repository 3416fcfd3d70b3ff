package walchain

import (
	"fmt"
	"slices"
	"testing"
)

func writeSynced(t *testing.T, log *Chain, records int) (written []string) {
	for i := range records {
		written = append(written, fmt.Sprintf("%0300d", i))
		write(t, log, written[i])
		must(t, log.SyncTo(log.Written()))
	}
	return written
}

func TestOnlyALogThatIsSyncedOftenIsPadded(t *testing.T) {
	log, mem := newLog(t)
	writeSynced(t, log, minPaddingSyncs+1)
	rotate(t, log)
	write(t, log, slices.Repeat([]string{"unsynced"}, 100)...)
	padding := func(number uint64) int64 {
		extents, _ := log.Extents()
		return int64(len(readFile(t, mem, number))) - extents[number-1].Bytes
	}
	if padding(1) <= 0 || padding(2) != 0 {
		t.Fatalf("the files have %d and %d bytes of padding", padding(1), padding(2))
	}
	replayed, err := Replay(mem, ".", Anchor{Salt: testSalt, First: 1}, []uint64{1, 2}, func([]byte) error { return nil })
	if err != nil || replayed.Torn || replayed.End != log.Written() {
		t.Errorf("replayed %+v of %d bytes, %v", replayed, log.Written(), err)
	}
	if must(t, log.Trim()); padding(1) != 0 {
		t.Errorf("%d bytes of padding are left", padding(1))
	}
}

func TestPowerLossInsideThePadding(t *testing.T) {
	log, mem := newLog(t)
	const syncedRecords = 3 * minPaddingSyncs
	written := writeSynced(t, log, syncedRecords)
	for i := range 40 {
		written = append(written, fmt.Sprintf("%0400d", i))
	}
	write(t, log, written[syncedRecords:]...)
	for seed := range uint64(300) {
		got, err := replay(mem.Crash(seed), 0)
		if err != nil || len(got) < syncedRecords || !slices.Equal(got, written[:len(got)]) {
			t.Fatalf("seed %d: replayed %d records, %v", seed, len(got), err)
		}
	}
}

// A reader that runs beside the writer can pass zeros, and then find records that call them synced.
func TestReplayLiveIgnoresWhatIsWrittenMeanwhile(t *testing.T) {
	log, mem := newLog(t)
	writeSynced(t, log, 2)
	chain := Anchor{Salt: testSalt, First: 1, Synced: log.Written()}
	writeSynced(t, log, 3)
	data := readFile(t, mem, 1)
	verify := func() error {
		writeFile(t, mem, 1, data)
		_, err := ReplayLive(mem, ".", chain, []uint64{1}, func([]byte) error { return nil })
		return err
	}
	clear(data[chain.Synced:][:100])
	must(t, verify())
	data[chain.Synced-1]++
	if verify() == nil {
		t.Error("damage before the limit passed")
	}
}
