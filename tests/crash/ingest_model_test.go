package crash

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/tidemark/tidemark/internal/faultfs"
	"github.com/tidemark/tidemark/sstable"
	"github.com/tidemark/tidemark/vfs"
)

var ingests = subject{"ingest", openEngine, newIngestModel}

// ingestModel is the engine's model, with files ingested among its other changes.
type ingestModel struct{ *engineModel }

func newIngestModel(s *script) model {
	return ingestModel{&engineModel{script: s, state: facts{}}}
}

func (m ingestModel) change() {
	if m.random.IntN(4) > 0 {
		m.engineModel.change()
		return
	}
	name := pick(m.script, []string{leveled, tiered})
	files := make([][]byte, 1+m.random.IntN(3))
	for i := range files {
		files[i] = m.randomFile(name)
	}
	m.emit(step{name: "ingest " + name, durable: true, do: func(r *run) error {
		family, err := r.store.(engine).Family(name)
		if err != nil {
			return err
		}
		var paths []string
		for i, file := range files {
			paths = append(paths, filepath.Join(r.root, fmt.Sprint("input", i)))
			if err := writeInput(r.disk, paths[i], file); err != nil {
				return err
			}
		}
		return family.Ingest(paths...)
	}})
}

// randomFile changes the model as ingesting the file will. The writer keeps its first error for Finish.
func (m ingestModel) randomFile(name string) []byte {
	var file bytes.Buffer
	w, first := sstable.NewWriter(&file, nil), m.random.IntN(40)
	if m.random.IntN(4) == 0 {
		lower, upper := fmt.Sprintf("%02d", first), fmt.Sprintf("%02d", first+5)
		m.forget(name+"/"+lower, name+"/"+upper)
		_ = w.DeleteRange([]byte(lower), []byte(upper))
	}
	for number := first; number < first+8; number += 1 + m.random.IntN(4) {
		key, value := fmt.Appendf(nil, "%02d", number), m.text(200)
		fact := name + "/" + string(key)
		switch m.random.IntN(6) {
		case 0:
			delete(m.state, fact)
			_ = w.Add(key, nil, sstable.KindDelete)
		case 1:
			m.state[fact] += string(value)
			_ = w.Add(key, [][]byte{value}, sstable.KindMerge)
		default:
			m.state[fact] = string(value)
			_ = w.Set(key, value)
		}
	}
	if _, err := w.Finish(); err != nil {
		panic(err)
	}
	return file.Bytes()
}

func writeInput(disk vfs.FS, path string, data []byte) error {
	if err := disk.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := disk.Create(path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, 0)
	return errors.Join(err, file.Close())
}

func TestIngestSurvivesPowerLossAtEveryOperation(t *testing.T) {
	t.Parallel()
	losses := 0
	for seed := firstSeed(t); losses < effort(1, 600, 20_000); seed++ {
		r := &run{script: newScript(ingests, seed, effort(20, 30, 100))}
		try(t, r.String(), func() error {
			checked, err := cutPowerThroughout(r)
			losses += checked
			return err
		})
	}
	count(t, losses, "power losses")
}

func TestIngestSurvivesFailureOfEveryOperation(t *testing.T) {
	t.Parallel()
	trials, seed := 0, firstSeed(t)
	for _, fault := range faults {
		for _, duration := range []faultfs.Duration{faultfs.Once, faultfs.ForGood} {
			stride := effort(60, 10, 1)
			if fault.Kinds == nil {
				stride *= 4 // Most operations are reads.
			}
			trials += failEach(t, newScript(ingests, seed, effort(20, 25, 40)), fault, duration, int64(stride))
			seed++
		}
	}
	count(t, trials, "injected faults")
}
