package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

	"github.com/tidemark/tidemark/lsm"
)

const escapesHelp = `Bytes that are not printable are shown as \xNN and a backslash as \\, and keys are given so too.`

func getCommand() command {
	return command{
		name:    "get",
		args:    "DB FAMILY KEY",
		summary: "print the value of a key in a plain database",
		details: escapesHelp,
		example: `tidemark get app.db users 'user\x00\x2a'`,
		json:    true,
		setup:   withoutFlags(getValue),
	}
}

type scanFlags struct {
	from, to, prefix []byte
	limit            int64
	reverse          bool
}

func scanCommand() command {
	return command{
		name:    "scan",
		args:    "DB [FAMILY]",
		summary: "print the keys and values of a plain database, in order",
		details: "FAMILY may be left out if there is only one. A tab separates key and value.\n" + escapesHelp,
		example: "tidemark scan --prefix user --limit 10 app.db users",
		json:    true,
		setup: func(flags *flag.FlagSet) action {
			f := new(scanFlags)
			flags.Func("from", "start at `KEY`", keySetter(&f.from))
			flags.Func("to", "stop before `KEY`", keySetter(&f.to))
			flags.Func("prefix", "print only keys that start with `PREFIX`", keySetter(&f.prefix))
			flags.Int64Var(&f.limit, "limit", -1, "print at most `N` keys; negative means all")
			flags.BoolVar(&f.reverse, "reverse", false, "go from the last key to the first")
			return f.run
		},
	}
}

func keySetter(key *[]byte) func(string) error {
	return func(arg string) (err error) {
		*key, err = unescape(arg)
		return err
	}
}

// withFamily opens the family that the arguments DB [FAMILY] select, for reading.
func withFamily(c *console, args []string, use func(*lsm.Family) error) error {
	return withPlain(c, args[0], readOnly, func(db *lsm.DB) error {
		names := db.Families()
		if len(args) == 1 && len(names) != 1 {
			return usagef("FAMILY is missing; the database has %s", listNames(names))
		} else if len(args) == 1 {
			args = append(args, escape(names[0]))
		}
		name, err := existingName(args[1], "family", names)
		if err != nil {
			return err
		}
		family, err := db.Family(name)
		if err != nil {
			return err
		}
		if family.TideMark() > 0 {
			c.warnf("the family has a tide mark; only its program knows the stamps, so expired entries may show")
		}
		return use(family)
	})
}

type pairJSON struct {
	Key         string `json:"key"`
	KeyBase64   []byte `json:"key_base64,omitempty"`
	Value       string `json:"value"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
}

func describePair(key, value []byte) pairJSON {
	return pairJSON{string(key), unlessText(key), string(value), unlessText(value)}
}

func getValue(_ context.Context, c *console, args []string) error {
	key, err := unescape(args[2])
	if err != nil {
		return err
	}
	return withFamily(c, args[:2], func(family *lsm.Family) error {
		value, err := family.Get(key)
		if errors.Is(err, lsm.ErrNotFound) {
			return fmt.Errorf("there is no key \"%s\" in family \"%s\"", escape(key), escape(family.Name()))
		} else if err != nil {
			return err
		}
		return c.result(describePair(key, value), "%s\n", escape(value))
	})
}

func (f *scanFlags) run(ctx context.Context, c *console, args []string) error {
	if f.to != nil && bytes.Compare(f.from, f.to) > 0 {
		return usagef("--to is before --from; with --reverse too, --from is the lower key")
	}
	return withFamily(c, args, func(family *lsm.Family) error {
		it, err := family.NewIter(f.bounds())
		if err != nil {
			return err
		}
		return cmp.Or(f.print(ctx, c, it), it.Err(), it.Close())
	})
}

func (f *scanFlags) bounds() (lower, upper []byte) {
	lower = slices.MaxFunc([][]byte{f.from, f.prefix}, bytes.Compare)
	for i := len(f.prefix) - 1; i >= 0 && upper == nil; i-- {
		if f.prefix[i] != 0xff {
			upper = append(bytes.Clone(f.prefix[:i]), f.prefix[i]+1)
		}
	}
	if f.to != nil && (upper == nil || bytes.Compare(f.to, upper) < 0) {
		upper = f.to
	}
	return lower, upper
}

func (f *scanFlags) print(ctx context.Context, c *console, it *lsm.Iter) (err error) {
	move, step := it.First, it.Next
	if f.reverse {
		move, step = it.Last, it.Prev
	}
	for left := f.limit; left != 0 && move(); left-- {
		if c.json {
			err = c.printJSON(describePair(it.Key(), it.Value()))
		} else {
			err = c.printf("%s\t%s\n", escape(it.Key()), escape(it.Value()))
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		move = step
	}
	return nil
}
