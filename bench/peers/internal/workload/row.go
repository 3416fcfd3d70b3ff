package workload

// Row is a line of a workload's table.
type Row struct {
	Label  string
	Figure Figure
	Unit   Unit
	Target Target
}

// Unit says how to show a figure.
type Unit struct {
	Name   string
	Size   float64 // of one unit
	IsRate bool    // more is better; of every other figure, less is
}

var (
	thousandsPerSecond = Unit{"k/s", 1e3, true}
	megabytesPerSecond = Unit{"MB/s", 1e6, true}
	seconds            = Unit{"s", 1, false}
	milliseconds       = Unit{"ms", 1e-3, false}
	microseconds       = Unit{"µs", 1e-6, false}
	bytesUnit          = Unit{"B", 1, false}
	kibibytes          = Unit{"KiB", 1 << 10, false}
	mebibytes          = Unit{"MiB", 1 << 20, false}
	percent            = Unit{"%", 0.01, false}
)

// Rival is what a target measures Tidemark against.
type Rival int

// The kinds of rival. A row with no target is still compared with the best peer.
const (
	BestPeer Rival = iota
	BestGoPeer
	Pebble
	Itself  // another of Tidemark's figures
	Ceiling // none: Bound is the most that the figure may be
)

// Target is what Tidemark aims for on a row.
type Target struct {
	Rival Rival
	Bound float64 // how many times better than the rival; 0 means no target

	// For Itself: the other figure, and what to call it.
	Workload string
	Figure   Figure
	Name     string
}

func times(bound float64) Target        { return Target{Rival: BestPeer, Bound: bound} }
func timesGoPeers(bound float64) Target { return Target{Rival: BestGoPeer, Bound: bound} }
func atMost(bound float64) Target       { return Target{Rival: Ceiling, Bound: bound} }

// phase names a timed part of a workload, which has several figures.
type phase string

func (p phase) rate() Figure    { return Figure(p + "/rate") }
func (p phase) p99() Figure     { return Figure(p + "/p99") }
func (p phase) cpu() Figure     { return Figure(p + "/cpu") }
func (p phase) slowest() Figure { return Figure(p + "/slowest") }

func (p phase) readBytes() Figure    { return Figure(p + "/read") }
func (p phase) fetchedBytes() Figure { return Figure(p + "/fetched") }

// rows returns a phase's rate, the 99th percentile of one call, and the CPU time per item.
func (p phase) rows(label string, target Target) []Row {
	return []Row{
		{label, p.rate(), thousandsPerSecond, target},
		{label + ", p99 of a call", p.p99(), microseconds, Target{}},
		{label + ", CPU for each", p.cpu(), microseconds, Target{}},
	}
}

// The phase and the figures that most workloads have.
const (
	loading            phase = "load"
	loadingAndSettling phase = "settled"

	settleTime   Figure = "settle"
	writtenBytes Figure = "written" // per item
	diskBytes    Figure = "disk"    // per item
	PeakMemory   Figure = "peak"
)

var settleRow = Row{"flush and settle", settleTime, seconds, Target{}}
