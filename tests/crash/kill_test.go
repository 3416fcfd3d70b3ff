package crash

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/vfs"
)

const (
	victimVariable = "TIDEMARK_VICTIM"
	killedSteps    = 200
)

// orders tell a victim, which is this test binary in another process, where to take up which script.
type orders struct {
	Subject  string
	Seed     uint64
	Root     string
	Progress progress
	DieAt    int64 // The file operation at which it kills itself, or 0 to leave that to its parent.
}

func TestMain(m *testing.M) {
	if encoded := os.Getenv(victimVariable); encoded != "" {
		fmt.Fprintln(os.Stderr, playVictim(encoded))
		os.Exit(1)
	}
	debug.SetGCPercent(400) // The trials make much garbage and keep little.
	debug.SetMemoryLimit(1 << 30)
	os.Exit(m.Run())
}

// playVictim reports its progress on standard output, so the oracle outlives it. It returns only if it fails.
func playVictim(encoded string) error {
	var o orders
	if err := json.Unmarshal([]byte(encoded), &o); err != nil {
		return err
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	var operations atomic.Int64
	disk := faultfs.New(vfs.OS{})
	disk.SetHook(func(op faultfs.Op) error {
		if op.Kind.Mutates() && operations.Add(1) == o.DieAt {
			return self.Kill()
		}
		return nil
	})
	r := &run{script: newScript(subjectNamed(o.Subject), o.Seed, killedSteps), disk: disk, root: o.Root, progress: o.Progress}
	reports := json.NewEncoder(os.Stdout)
	r.report = func(p progress) {
		if err := reports.Encode(p); err != nil {
			panic(err)
		}
	}
	r.report(r.progress)
	if err := r.resume(r.progress.afterKill()); err != nil {
		return err
	}
	if err := r.play(len(r.steps)); err != nil {
		return err
	}
	return errors.Join(errors.New("not killed"), self.Kill())
}

// killOnce starts a victim, sees it killed, and takes over its last report.
func killOnce(r *run, random *rand.Rand) error {
	o := orders{Subject: r.name, Seed: r.seed, Root: r.root, Progress: r.progress}
	lastReport := random.IntN(40)
	if random.IntN(2) == 0 {
		o.DieAt, lastReport = 1+random.Int64N(80), -1
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return err
	}
	var complaints bytes.Buffer
	victim := exec.Command(os.Args[0])
	victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"="+string(encoded)), &complaints
	reports, err := victim.StdoutPipe()
	if err != nil {
		return err
	}
	if err := victim.Start(); err != nil {
		return err
	}
	err = readReports(reports, &r.progress, lastReport, func() {
		time.Sleep(time.Duration(random.Int64N(int64(time.Millisecond))))
		_ = victim.Process.Kill() // It may be dead already.
	})
	if exit := victim.Wait(); exit == nil || complaints.Len() > 0 {
		return fmt.Errorf("the victim ended with %w: %s", exit, &complaints)
	}
	return err
}

// readReports reads to the end, and calls kill after the report with the given index.
func readReports(from io.Reader, into *progress, killAfter int, kill func()) error {
	lines := bufio.NewScanner(from)
	for i := 0; lines.Scan(); i++ {
		if err := json.Unmarshal(lines.Bytes(), into); err != nil {
			return err
		}
		if i == killAfter {
			kill()
		}
	}
	return lines.Err()
}

// killToTheEnd has one victim after another play the script, and returns how many it took.
func killToTheEnd(r *run, limit int) (kills int, err error) {
	random := rand.New(rand.NewPCG(r.seed, 1))
	for ; kills < limit && r.progress.Returned < len(r.steps); kills++ {
		if err := killOnce(r, random); err != nil {
			return kills, err
		}
		if _, err := r.inspect(r.progress.afterKill()); err != nil {
			return kills, err
		}
		if err := r.checkLastCheckpoint(); err != nil {
			return kills, err
		}
	}
	return kills, errors.Join(r.resume(r.progress.afterKill()), r.close())
}

func TestKilledProcessLosesNothing(t *testing.T) {
	t.Parallel()
	forEachSubject(t, killOften)
}

func TestKilledProcessLosesNothingOfItsTables(t *testing.T) {
	t.Parallel()
	killOften(t, tables, firstSeed(t))
}

func killOften(t *testing.T, of subject, seed uint64) {
	kills, goal := 0, effort(2, 12, 2000)
	for ; kills < goal; seed++ {
		r := &run{script: newScript(of, seed, killedSteps), disk: vfs.OS{}, root: t.TempDir()}
		try(t, r.String(), func() error {
			n, err := killToTheEnd(r, goal-kills)
			kills += n
			return errors.Join(err, os.RemoveAll(r.root))
		})
	}
	count(t, kills, "real kills")
}
