// Bench measures lockstep beside the things that it is meant to keep up with, in
// one run on one machine, and prints each ratio with its target.
//
// Usage: bench -lockstep PATH [-rounds N] [GROUP...]
package main

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/internal/atomicfile"
)

var groups = []struct {
	name string
	run  func(*bench) error
}{
	{"launch", (*bench).launches},
	{"confine", (*bench).confined},
	{"scale", (*bench).scale},
	{"large", (*bench).largeOutput},
	{"diff", (*bench).hardDiffs},
	{"stub", (*bench).stubRate},
	{"requests", (*bench).requests},
	{"fixtures", (*bench).fixtures},
	{"servers", (*bench).servers},
	{"documents", (*bench).documents},
	{"start", (*bench).startUp},
	{"record", (*bench).recording},
	{"audit", (*bench).audit},
	{"stored", (*bench).stored},
	{"proxy", (*bench).proxies},
	{"shadow", (*bench).longShadow},
}

// references run as processes of their own, so that they are timed as lockstep is.
var references = map[string]func(args []string) error{
	"-floor":      launchFloor,
	"-testscript": launchTestscript,
	"-confined":   confinedRun,
	"-client":     bareClient,
	"-pipeline":   pipelineRequests,
	"-timed":      timedRun,
	"-proxy":      bareProxy,
	"-serve":      smallServer,
	"-noisy":      noisyList,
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
	flag.StringVar(&b.earlier, "earlier", "", "the absolute path of an earlier binary, to compare the start-up with")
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

type bench struct {
	lockstep, earlier, self, dir string
	rounds                       int
	met, targets                 int
	// writeErr is why an input could not be written. It fails the next command.
	writeErr error
}

// command is a command, and what shows that it did its work.
type command struct {
	argv []string
	exit int
	// prints is text that its output must hold.
	prints string
}

// cost counts a command with all the processes that it waited for.
type cost struct{ wall, cpu, megabytes float64 }

func (b *bench) run(args ...string) command {
	return command{argv: append([]string{b.lockstep, "run"}, args...)}
}

func (c command) expecting(exit int, prints string) command {
	c.exit, c.prints = exit, prints
	return c
}

func (b *bench) once(c command) (cost, []byte, error) {
	if b.writeErr != nil {
		return cost{}, nil, b.writeErr
	}
	cmd := exec.Command(c.argv[0], c.argv[1:]...)
	cmd.Dir = b.dir
	started := time.Now()
	out, err := cmd.CombinedOutput()
	wall := time.Since(started)
	state := cmd.ProcessState
	if state == nil {
		return cost{}, nil, err
	}
	if state.ExitCode() != c.exit || !bytes.Contains(out, []byte(c.prints)) {
		return cost{}, nil, fmt.Errorf("%q exited %d, and should exit %d and print %q:\n%.2000s", c.argv, state.ExitCode(), c.exit, c.prints, out)
	}
	return cost{wall.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), megabytes(state)}, out, nil
}

func megabytes(state *os.ProcessState) float64 {
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	return peak / 1e6
}

// measure runs the commands in turn, round after round, so that other load
// affects all of them alike. It returns their median times and peak memory.
func (b *bench) measure(rounds int, commands ...command) ([]cost, error) {
	walls, cpus := make([][]float64, len(commands)), make([][]float64, len(commands))
	costs := make([]cost, len(commands))
	for range rounds {
		for i, c := range commands {
			got, _, err := b.once(c)
			if err != nil {
				return nil, err
			}
			walls[i], cpus[i] = append(walls[i], got.wall), append(cpus[i], got.cpu)
			costs[i].megabytes = max(costs[i].megabytes, got.megabytes)
		}
	}
	for i := range costs {
		costs[i].wall, costs[i].cpu = median(walls[i]), median(cpus[i])
	}
	return costs, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func (b *bench) atMost(what string, got, target float64, unit string) {
	b.target(what, got, unit, fmt.Sprintf("at most %g%s", target, unit), got <= target)
}

func (b *bench) target(what string, got float64, unit, target string, met bool) {
	b.targets++
	outcome := "MISSED"
	if met {
		b.met++
		outcome = "ok"
	}
	fmt.Printf("  %-58s %7.2f%-3s  %-16s %s\n", what, got, unit, target, outcome)
}

func figure(what string, got float64, unit string) {
	fmt.Printf("  %-58s %7.2f%s\n", what, got, unit)
}

// write streams a file, since a child's peak memory starts from this process's.
func (b *bench) write(name string, fill func(w io.Writer)) {
	err := atomicfile.WriteFunc(filepath.Join(b.dir, name), func(w io.Writer) error {
		fill(w)
		return nil
	})
	b.writeErr = cmp.Or(b.writeErr, err)
}

func (b *bench) writeText(name, text string) {
	b.writeErr = cmp.Or(b.writeErr, os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o644))
}

// repeat writes format once for each number below n.
func repeat(n int, format string) func(io.Writer) {
	return func(w io.Writer) {
		for i := range n {
			fmt.Fprintf(w, format, i)
		}
	}
}
