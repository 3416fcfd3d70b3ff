package walchain

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func writeSynced(t *testing.T, chain *Chain, records int) (written []string) {
	for i := range records {
		written = append(written, fmt.Sprintf("%0300d", i))
		write(t, chain, written[i])
		must(t, chain.SyncTo(chain.Written()))
	}
	return written
}

func TestOnlyAWALThatIsSyncedOftenIsPadded(t *testing.T) {
	chain, mem := newChain(t)
	writeSynced(t, chain, minPaddingSyncs+1)
	rotate(t, chain)
	write(t, chain, slices.Repeat([]string{"unsynced"}, 100)...)
	padding := func(number uint64) int64 {
		extents, _ := chain.Extents()
		return int64(len(readFile(t, mem, number))) - extents[number-1].Bytes
	}
	if padding(1) <= 0 || padding(2) != 0 {
		t.Fatalf("the files have %d and %d bytes of padding", padding(1), padding(2))
	}
	replayed, err := Replay(mem, ".", Anchor{Salt: testSalt, First: 1}, []uint64{1, 2}, func([]byte) error { return nil })
	if err != nil || replayed.Torn || replayed.End != chain.Written() {
		t.Errorf("replayed %+v of %d bytes, %v", replayed, chain.Written(), err)
	}
	if must(t, chain.Trim()); padding(1) != 0 {
		t.Errorf("%d bytes of padding are left", padding(1))
	}
}

func TestPowerLossInsideThePadding(t *testing.T) {
	chain, mem := newChain(t)
	const syncedRecords = 3 * minPaddingSyncs
	written := writeSynced(t, chain, syncedRecords)
	for i := range 40 {
		written = append(written, fmt.Sprintf("%0400d", i))
	}
	write(t, chain, written[syncedRecords:]...)
	for seed := range uint64(300) {
		got, err := replay(mem.Crash(seed), 0)
		if err != nil || len(got) < syncedRecords || !slices.Equal(got, written[:len(got)]) {
			t.Fatalf("seed %d: replayed %d records, %v", seed, len(got), err)
		}
	}
}

func TestPowerLossInsideAHole(t *testing.T) {
	if !holesPay {
		t.Skip("this system gets no holes")
	}
	chain, mem := newChain(t)
	var written []string
	for i := range 3 * holeBytes / 4 / minBytesPerHoleRecord {
		written = append(written, fmt.Sprint(i, strings.Repeat("r", minBytesPerHoleRecord)))
	}
	syncedRecords := len(written) - 20
	write(t, chain, written[:syncedRecords]...)
	must(t, chain.SyncTo(chain.Written()))
	write(t, chain, written[syncedRecords:]...)
	if hole := len(readFile(t, mem, 1)) - int(chain.Written()); hole < holeBytes/2 || hole > 2*holeBytes {
		t.Fatalf("the hole has %d bytes", hole)
	}
	rotate(t, chain)
	write(t, chain, "in the next file")
	written = append(written, "in the next file")
	if got, err := replay(mem, 0); err != nil || !slices.Equal(got, written) {
		t.Fatalf("replayed %d of %d records, %v", len(got), len(written), err)
	}
	for seed := range uint64(20) {
		got, err := replay(mem.Crash(seed), 0)
		if err != nil || len(got) < syncedRecords || !slices.Equal(got, written[:len(got)]) {
			t.Fatalf("seed %d: replayed %d records, %v", seed, len(got), err)
		}
	}
}

// A reader that runs beside the writer can pass zeros, and then find records that call them synced.
func TestReplayLiveIgnoresWhatIsWrittenMeanwhile(t *testing.T) {
	chain, mem := newChain(t)
	writeSynced(t, chain, 2)
	anchor := Anchor{Salt: testSalt, First: 1, Synced: chain.Written()}
	writeSynced(t, chain, 3)
	data := readFile(t, mem, 1)
	verify := func() error {
		writeFile(t, mem, 1, data)
		_, err := ReplayLive(mem, ".", anchor, []uint64{1}, func([]byte) error { return nil })
		return err
	}
	clear(data[anchor.Synced:][:100])
	must(t, verify())
	data[anchor.Synced-1]++
	if verify() == nil {
		t.Error("damage before the limit passed")
	}
}
