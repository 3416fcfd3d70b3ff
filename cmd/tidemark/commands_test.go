package main

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add new commands and flags to commands.txt; none is ever taken out")

// Scripts rely on the commands, their arguments and their flags as programs do on the names in api.txt.
func TestCommandsAreAsRecorded(t *testing.T) {
	const path = "commands.txt"
	text, err := os.ReadFile(path)
	must(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	offered := offeredCalls()
	for _, line := range recorded {
		if !slices.Contains(offered, line) {
			t.Errorf("removed or changed, which breaks scripts: %s", line)
		}
	}
	for _, line := range offered {
		switch {
		case slices.Contains(recorded, line):
		case *record:
			recorded = append(recorded, line)
		default:
			t.Errorf("not in %s (once it is meant to stay for good, run this test with -record): %s", path, line)
		}
	}
	if *record {
		slices.Sort(recorded)
		must(t, os.WriteFile(path, []byte(strings.Join(recorded, "\n")+"\n"), 0o666))
	}
}

// offeredCalls has a line for each flag, and for each number of arguments that a command takes, so that
// a new optional argument only adds one.
func offeredCalls() (lines []string) {
	for _, cmd := range commands() {
		names := strings.Fields(cmd.args)
		for {
			lines = append(lines, strings.TrimSpace(cmd.name+": "+strings.NewReplacer("[", "", "]", "").Replace(strings.Join(names, " "))))
			last := len(names) - 1
			for last >= 0 && !isOptional(names[last]) {
				last--
			}
			if last < 0 {
				break
			}
			names = slices.Delete(names, last, last+1)
		}
		flags, _ := cmd.declareFlags(&console{})
		flags.VisitAll(func(f *flag.Flag) {
			line := cmd.name + ": --" + f.Name
			if !isSwitch(f) {
				line += " VALUE"
			}
			lines = append(lines, line)
		})
	}
	return lines
}
