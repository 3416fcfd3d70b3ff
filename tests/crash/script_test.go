package crash

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/lsm"
)

// facts are all that a store shows to its reader.
type facts map[string]string

// A store is an open lsm, cq or binlog database.
type store interface {
	facts() (facts, error)
	Verify(ctx context.Context) error
	Metrics() lsm.Metrics
	Checkpoint(dir string) error
	Err() error
	Sync() error
	Flush() error
	Close() error
}

// A model is too simple to be wrong. Each method changes it, and emits the steps that do the same to a store.
type model interface {
	begin()  // Makes the families or logs that the rest needs.
	change() // Does anything.
	add()    // Writes a little, in one step.
	grow()   // Adds a kilobyte or so that expire can remove, in one step.
	expire() // Removes the older half or more of that data.
	facts() facts
}

// A subject is one of the things under test.
type subject struct {
	name     string
	open     func(dir string, options lsm.Options) (store, error)
	newModel func(*script) model
}

var subjects = []subject{
	{"lsm", openEngine, newEngineModel},
	{"cq", openQueues, newQueueModel},
	{"mq", openMessages, newMessageModel},
	{"binlog", openLogs, newLogModel},
}

func subjectNamed(name string) subject {
	all := append(slices.Clip(subjects), tables)
	return all[slices.IndexFunc(all, func(s subject) bool { return s.name == name })]
}

type step struct {
	name      string
	do        func(*run) error
	durable   bool // Once it returns, it and all before it survive power loss.
	piecewise bool // If it is cut off, each fact may be old or new.
	gradual   bool // Likewise, but only until the store is reopened.
}

// on makes a step out of a call to one kind of store.
func on[S store](name string, do func(S) error) step {
	return step{name: name, do: func(r *run) error { return do(r.store.(S)) }}
}

func (s step) thenDurable() step {
	s.durable = true
	return s
}

// A script is a workload and its oracle. states[i] holds after the first i steps.
type script struct {
	subject
	seed    uint64
	random  *rand.Rand
	options lsm.Options
	model   model
	steps   []step
	states  []facts
}

func beginScript(of subject, seed uint64) *script {
	s := &script{subject: of, seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	s.options = lsm.Options{
		MemtableBytes: 4 << 10 << (seed % 4),
		CacheBytes:    32 << 10,
		MaxOpenFiles:  4 << s.random.IntN(5),
		SyncWrites:    seed%5 == 4,
	}
	s.model = of.newModel(s)
	s.states = []facts{s.model.facts()}
	s.model.begin()
	return s
}

// newScript returns a random script of at least length steps.
func newScript(of subject, seed uint64, length int) *script {
	s := beginScript(of, seed)
	if seed%5 >= 3 {
		s.syncOften()
		length += len(s.steps)
	}
	for len(s.steps) < length {
		switch roll := s.random.IntN(100); {
		case roll < 10:
			s.emit(on("sync", store.Sync).thenDurable())
		case roll < 14:
			s.emit(on("flush", store.Flush).thenDurable())
		case roll < 16:
			s.emit(step{name: "reopen", do: (*run).reopen, durable: true})
		case roll < 20:
			s.emit(on("settle", settle))
		case roll < 22:
			s.emit(checkpointStep)
		default:
			s.model.change()
		}
	}
	return s
}

// syncOften emits enough synced writes to one log that the engine starts to pad it with zeros.
func (s *script) syncOften() {
	s.options.MemtableBytes = 64 << 10
	for range 10 {
		s.model.add()
		if !s.options.SyncWrites {
			s.emit(on("sync", store.Sync).thenDurable())
		}
	}
}

func (s *script) String() string { return fmt.Sprintf("%s with TIDEMARK_SEED=%d", s.name, s.seed) }

// emit adds a step whose effect the model already shows.
func (s *script) emit(next step) {
	s.steps, s.states = append(s.steps, next), append(s.states, s.model.facts())
}

// emitWrite adds a step that is durable if the options say that every write is.
func (s *script) emitWrite(next step) {
	next.durable = s.options.SyncWrites
	s.emit(next)
}

// text returns up to limit random letters, which snappy cannot shrink.
func (s *script) text(limit int) []byte {
	text := make([]byte, s.random.IntN(limit+1))
	for i := range text {
		text[i] = 'A' + byte(s.random.IntN(58))
	}
	return text
}

func pick[T any](s *script, choices []T) T { return choices[s.random.IntN(len(choices))] }

// A window says that a store must hold the first certain steps, and may hold the first begun.
type window struct{ certain, begun int }

// locate returns the part of the window that got agrees with: one point, or the two ends of a piecewise step.
func (s *script) locate(got facts, w window) (window, error) {
	for i := w.certain; i <= w.begun; i++ {
		if maps.Equal(got, s.states[i]) {
			return window{i, i}, nil
		}
	}
	closest := differences(got, s.states[w.certain])
	for i := w.certain; i < w.begun; i++ {
		if s.steps[i].piecewise && len(differences(got, s.states[i], s.states[i+1])) == 0 {
			return window{i, i + 1}, nil
		}
		if wrong := differences(got, s.states[i+1]); len(wrong) < len(closest) {
			closest = wrong
		}
	}
	var names []string
	for _, next := range s.steps[max(0, w.certain-1):w.begun] {
		names = append(names, next.name)
	}
	return w, fmt.Errorf("the store is not as after %d to %d steps (%s); the closest has %d differences:\n%s",
		w.certain, w.begun, strings.Join(names, ", "), len(closest), strings.Join(closest[:min(len(closest), 8)], "\n"))
}

// differences describes each fact, present or absent, on which got agrees with none of the allowed states.
func differences(got facts, allowed ...facts) []string {
	all := maps.Clone(got)
	for _, state := range allowed {
		maps.Copy(all, state)
	}
	var wrong []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		agrees := func(state facts) bool { return state.show(key) == got.show(key) }
		if !slices.ContainsFunc(allowed, agrees) {
			wrong = append(wrong, fmt.Sprintf("%q is %.80s, want %.80s", key, got.show(key), allowed[0].show(key)))
		}
	}
	return wrong
}

func (f facts) show(key string) string {
	if value, present := f[key]; present {
		return fmt.Sprintf("%q", value)
	}
	return "absent"
}
