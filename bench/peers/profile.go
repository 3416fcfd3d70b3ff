package main

import (
	"bytes"
	"errors"
	"os"
	"runtime/metrics"
	"runtime/pprof"
	"time"
)

// withCPUProfile runs work, and profiles it unless path is "".
func withCPUProfile(path string, work func() error) error {
	if path == "" {
		return work()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return errors.Join(err, file.Close())
	}
	err = work()
	pprof.StopCPUProfile()
	return errors.Join(err, file.Close())
}

// withHeapProfile runs work, and unless path is "" writes the heap profile of the moment when most was live.
// At the end the store is closed, and a profile would show nothing in use.
func withHeapProfile(path string, work func() error) error {
	if path == "" {
		return work()
	}
	done := make(chan error, 1)
	go func() { done <- work() }()
	var peak heapPeak
	for {
		select {
		case err := <-done:
			peak.look()
			return errors.Join(err, peak.err, os.WriteFile(path, peak.profile.Bytes(), 0o600))
		case <-time.After(50 * time.Millisecond):
			peak.look()
		}
	}
}

type heapPeak struct {
	liveBytes uint64
	profile   bytes.Buffer
	err       error
}

// look takes a new profile if the live heap has grown by a twentieth since the last.
func (p *heapPeak) look() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	liveBytes := live[0].Value.Uint64()
	if p.profile.Len() > 0 && liveBytes <= p.liveBytes+p.liveBytes/20 {
		return
	}
	p.liveBytes = liveBytes
	p.profile.Reset()
	p.err = pprof.WriteHeapProfile(&p.profile)
}
