package crash

import (
	"cmp"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/tidemark/tidemark/vfs"
)

func isLong() bool { return os.Getenv("TIDEMARK_LONG") == "1" }

// effort chooses a number for -short, for a plain run, or for the long form.
func effort(short, plain, long int) int {
	switch {
	case isLong():
		return long
	case testing.Short():
		return short
	default:
		return plain
	}
}

// firstSeed returns TIDEMARK_SEED, or 1.
func firstSeed(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("TIDEMARK_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatalf("TIDEMARK_SEED: %v", err)
	}
	return seed
}

// forEachSubject runs a test on each subject in parallel, and gives it the first seed to use.
func forEachSubject(t *testing.T, test func(t *testing.T, of subject, seed uint64)) {
	forEachOf(t, subjects, test)
}

func forEachOf(t *testing.T, chosen []subject, test func(t *testing.T, of subject, seed uint64)) {
	seed := firstSeed(t)
	for _, of := range chosen {
		t.Run(of.name, func(t *testing.T) {
			t.Parallel()
			test(t, of, seed)
		})
	}
}

// try stops the test if a trial fails, and turns a hang into a panic that names the trial.
func try(t *testing.T, name string, trial func() error) {
	t.Helper()
	watchdog := time.AfterFunc(time.Duration(effort(3, 3, 15))*time.Minute, func() {
		debug.SetTraceback("all")
		panic(name + ": hangs")
	})
	defer watchdog.Stop()
	if err := trial(); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}

// eventually repeats a call until background work lets it succeed, and gives up after some seconds.
func eventually(call func() error) error {
	err := call()
	for pause := time.Millisecond; err != nil && pause < 10*time.Second; pause *= 2 {
		time.Sleep(pause)
		err = call()
	}
	return err
}

// count logs how much a test has done, in the form that .ci/long adds up.
func count(t *testing.T, n int, what string) {
	t.Helper()
	if n == 0 {
		t.Errorf("no %s", what)
	}
	t.Logf("count: %d %s", n, what)
}

// newDisk follows Windows's rules for every third seed.
func newDisk(seed uint64) *vfs.Mem {
	disk := vfs.NewMem()
	disk.Windows = seed%3 == 2
	return disk
}
