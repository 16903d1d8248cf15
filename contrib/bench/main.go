// Bench runs the same POSIX workloads in several directories by turns, checks the
// bytes, and prints a Markdown table that compares the first with the rest.
//
// Only the workload is timed: data is made before the clock starts, and checked
// after it stops. README.md says what each row does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	targets []target
	// subjects is how many of the first targets are compared with the rest, which are peers.
	subjects int
	peer     string
	limit    time.Duration
	rows     []string // of rows or sets
	rounds   int
	scale    float64
	pause    time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stderr)
	if err != nil {
		return err
	}
	if err := touchMemory(o.scale); err != nil {
		return err
	}
	in := newInputs(o.scale)
	fmt.Fprintln(stderr, "warming up")
	warmUp(ctx, o, in)
	results := measure(ctx, o, in, stderr)
	report(stdout, o, results)
	return errors.Join(ctx.Err(), in.remove(), subjectFailures(o, results))
}

// subjectFailures returns an error for each row that a subject failed. A peer may fail.
func subjectFailures(o options, all results) (err error) {
	for _, name := range names() {
		for i, samples := range all[name] {
			if i < o.subjects && slices.ContainsFunc(samples, hasFailed) {
				err = errors.Join(err, fmt.Errorf("%s failed %s", o.targets[i].name, name))
			}
		}
	}
	return err
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	rows := flags.String("rows", coreSet, "rows or sets to run, separated by commas")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to run each row; the long ones run a third as often")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies sizes and counts")
	flags.DurationVar(&o.pause, "pause", time.Second, "the wait for a client's short-lived caches to expire, and for a git index to age")
	flags.IntVar(&o.subjects, "subjects", 1, "how many of the first directories to compare with the rest")
	flags.StringVar(&o.peer, "peer", "", "the `script` that started each DIR, with which to remount it and find its processes")
	flags.DurationVar(&o.limit, "limit", 3*time.Minute, "with -peer, the time after which a row fails")
	flags.Usage = func() {
		fmt.Fprintln(stderr, "usage: bench [flags] NAME=DIR...")
		flags.PrintDefaults()
		fmt.Fprintln(stderr, "rows and sets:", strings.Join(names(), " "))
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.rows = strings.Split(*rows, ",")
	for _, name := range o.rows {
		if !slices.Contains(names(), name) {
			return o, fmt.Errorf("there is no row %q: choose from %s", name, strings.Join(names(), ", "))
		}
	}
	if flags.NArg() == 0 || o.rounds < 1 || !(o.scale > 0) {
		flags.Usage()
		return o, errors.New("give at least one NAME=DIR, and -rounds and -scale above zero")
	}
	if o.subjects < 1 || o.subjects > flags.NArg() {
		return o, errors.New("-subjects must be between 1 and the number of directories")
	}
	for _, arg := range flags.Args() {
		name, dir, _ := strings.Cut(arg, "=")
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return o, fmt.Errorf("%q is not NAME=DIR with a directory that exists", arg)
		}
		if dir, err = filepath.Abs(dir); err != nil {
			return o, err
		}
		o.targets = append(o.targets, target{name, dir, o.peer})
	}
	return o, nil
}
