package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A command is one thing that the program does.
type command struct {
	name    string // the words that select it, such as "cq index"
	args    string // its arguments, such as "DB [FAMILY]"; brackets mark the optional ones
	summary string // one line for the list of commands
	details string // more paragraphs for its own help
	example string // one call to a line
	json    bool   // whether it takes --json

	// setup declares the command's flags and returns the action that reads them.
	setup func(flags *flag.FlagSet) action
}

// An action runs a command. The number of args has been checked, and ctx ends on Ctrl-C.
type action func(ctx context.Context, c *console, args []string) error

func withoutFlags(act action) func(*flag.FlagSet) action {
	return func(*flag.FlagSet) action { return act }
}

// A usageError is a wrong call, as opposed to a failure.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// dispatch runs the command that args select. topic names the help that suits a wrong call.
func dispatch(ctx context.Context, c *console, all []command, args []string) (topic string, err error) {
	if len(args) > 0 && args[0] == "help" {
		args = append(slices.Clone(args[1:]), "--help")
	}
	if len(args) == 1 && args[0] == "--version" {
		args = []string{"version"}
	}
	if len(args) > 1 && args[0] == "--json" {
		args = slices.Insert(slices.Clone(args[1:]), min(commandWords(all, args[1]), len(args)-1), "--json")
	}
	for _, cmd := range all {
		words := strings.Fields(cmd.name)
		if len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
			return cmd.name, cmd.run(ctx, c, args[len(words):])
		}
	}
	if len(args) > 0 && commandWords(all, args[0]) > 1 {
		topic, args = args[0], args[1:]
	}
	switch {
	case len(args) == 0:
		c.note(overview(all, topic))
		return topic, usagef("a command is missing")
	case isHelpFlag(args[0]):
		return topic, c.printf("%s", overview(all, topic))
	default:
		return topic, unknownCommand(all, topic, args[0])
	}
}

// commandWords returns how many words make up the commands that start with first.
func commandWords(all []command, first string) int {
	if slices.ContainsFunc(all, func(cmd command) bool { return strings.HasPrefix(cmd.name, first+" ") }) {
		return 2
	}
	return 1
}

func unknownCommand(all []command, group, word string) error {
	typed := strings.TrimSpace(group + " " + word)
	for _, cmd := range all {
		if cmd.name == word || strings.HasSuffix(cmd.name, " "+word) {
			return usagef("unknown command %q; did you mean %q?", typed, cmd.name)
		}
	}
	return usagef("unknown command %q", typed)
}

// declareFlags returns all the flags of a command, and the action that reads them.
func (cmd command) declareFlags(c *console) (*flag.FlagSet, action) {
	flags := flag.NewFlagSet(cmd.name, flag.ContinueOnError)
	act := cmd.setup(flags)
	if cmd.json {
		flags.BoolVar(&c.json, "json", false, "print results as JSON lines")
	}
	return flags, act
}

func (cmd command) run(ctx context.Context, c *console, args []string) error {
	flags, act := cmd.declareFlags(c)
	args, help, err := parseFlags(flags, args)
	if err != nil {
		return err
	}
	if help {
		return c.printf("%s", cmd.help(flags))
	}
	if err := cmd.checkArgs(args); err != nil {
		return err
	}
	return act(ctx, c, args)
}

func (cmd command) checkArgs(args []string) error {
	names := strings.Fields(cmd.args)
	if len(args) > len(names) {
		return usagef("unexpected argument %q; usage: %s", args[len(names)], cmd.synopsis())
	}
	if needed := slices.DeleteFunc(names, isOptional); len(args) < len(needed) {
		return usagef("%s is missing; usage: %s", needed[len(args)], cmd.synopsis())
	}
	return nil
}

func isOptional(arg string) bool { return strings.HasPrefix(arg, "[") }

// parseFlags sets the flags in args and returns the other arguments. Unlike package flag, it
// accepts flags after arguments too. "--" ends the flags, and a negative number is not one.
func parseFlags(flags *flag.FlagSet, args []string) (rest []string, help bool, err error) {
	for len(args) > 0 {
		arg := args[0]
		args = args[1:]
		switch {
		case arg == "--":
			return append(rest, args...), false, nil
		case isHelpFlag(arg):
			return nil, true, nil
		case len(arg) < 2 || arg[0] != '-' || unicode.IsDigit(rune(arg[1])):
			rest = append(rest, arg)
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		f := flags.Lookup(name)
		switch {
		case f == nil:
			return nil, false, usagef("unknown flag --%s", name)
		case hasValue:
		case isSwitch(f):
			value = "true"
		case len(args) == 0:
			return nil, false, usagef("--%s needs a value", name)
		default:
			value, args = args[0], args[1:]
		}
		if err := flags.Set(name, value); err != nil {
			return nil, false, usagef("bad value %q for --%s: %v", value, name, err)
		}
	}
	return rest, false, nil
}

func isHelpFlag(arg string) bool { return arg == "-h" || arg == "-help" || arg == "--help" }

func isSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}

// isSet reports whether the call gave the named flag.
func isSet(flags *flag.FlagSet, name string) (set bool) {
	flags.Visit(func(f *flag.Flag) { set = set || f.Name == name })
	return set
}
