// Bench measures lockstep beside the things that it is meant to keep up with, in
// one run on one machine, and prints each ratio with its target.
//
// Usage: bench -lockstep PATH [-rounds N] [GROUP...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

var groups = []struct {
	name string
	run  func(*bench) error
}{
	{"launch", (*bench).launches},
	{"scale", (*bench).scale},
	{"large", (*bench).largeOutput},
	{"diff", (*bench).hardDiffs},
	{"stub", (*bench).stubRate},
	{"requests", (*bench).requests},
}

// references run as processes of their own, so that they are timed as lockstep is.
var references = map[string]func(args []string) error{
	"-floor":      launchFloor,
	"-testscript": launchTestscript,
	"-client":     bareClient,
	"-pipeline":   pipelineRequests,
}

func main() {
	run := measureAll
	if len(os.Args) > 1 && references[os.Args[1]] != nil {
		run = func() error { return references[os.Args[1]](os.Args[2:]) }
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func measureAll() (err error) {
	b := &bench{}
	flag.StringVar(&b.lockstep, "lockstep", "bin/lockstep", "the binary to measure")
	flag.IntVar(&b.rounds, "rounds", 5, "how often to take each measurement")
	flag.Parse()
	if b.lockstep, err = filepath.Abs(b.lockstep); err != nil {
		return err
	}
	if b.self, err = os.Executable(); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.dir)) }()

	fmt.Printf("%s/%s, %d cores, %s; medians of %d interleaved rounds\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), b.rounds)
	for _, group := range groups {
		if flag.NArg() > 0 && !slices.Contains(flag.Args(), group.name) {
			continue
		}
		fmt.Printf("\n%s\n", group.name)
		if err := group.run(b); err != nil {
			return fmt.Errorf("%s: %w", group.name, err)
		}
	}
	fmt.Printf("\n%d of %d targets met\n", b.met, b.targets)
	return nil
}
