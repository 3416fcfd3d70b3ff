package measure

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Usage is what this process has used since it started.
type Usage struct {
	CPU          time.Duration // user and system, on all threads
	PeakBytes    int64         // resident, with mapped files
	WrittenBytes int64         // passed to write calls
	DirtiedBytes int64         // pages made dirty, which also counts writes through a mapping
	ReadBytes    int64         // returned by read calls
	FetchedBytes int64         // read from the disk
}

// ProcessUsage reads the usage of this process.
func ProcessUsage() (Usage, error) {
	cpu, cpuErr := cpuTime()
	peakKiB, peakErr := procNumber("/proc/self/status", "VmHWM")
	written, writtenErr := procNumber("/proc/self/io", "wchar")
	dirtied, dirtiedErr := procNumber("/proc/self/io", "write_bytes")
	read, readErr := procNumber("/proc/self/io", "rchar")
	fetched, fetchedErr := procNumber("/proc/self/io", "read_bytes")
	return Usage{cpu, peakKiB << 10, written, dirtied, read, fetched},
		errors.Join(cpuErr, peakErr, writtenErr, dirtiedErr, readErr, fetchedErr)
}

// HeapBytes returns the size of the Go objects that are still reachable.
func HeapBytes() int64 {
	runtime.GC()
	runtime.GC() // A sync.Pool lets go only at the second.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Machine describes this computer.
func Machine() string {
	model, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH
	}
	text := fmt.Sprintf("%d cores of %s", runtime.NumCPU(), model)
	if kiB, err := procNumber("/proc/meminfo", "MemTotal"); err == nil {
		text += fmt.Sprintf(", %.0f GiB of memory", float64(kiB)/(1<<20))
	}
	return fmt.Sprintf("%s, %s/%s, %s", text, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

func cpuTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}

func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procNumber(path, name string) (int64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
}
