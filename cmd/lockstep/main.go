// Lockstep gives the same inputs to an oracle and a candidate, and says where
// their behaviour differs.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/report"
	"github.com/lockstep/lockstep/runner"
)

// exitError is the code for everything that keeps lockstep from a fair
// comparison, wrong usage included.
const exitError = 2

func main() {
	ctx := interruptible()
	code := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	if by, ok := errors.AsType[interruption](context.Cause(ctx)); ok && !endsByInterrupt.Load() {
		code = 128 + int(by.signal)
	}
	os.Exit(code)
}

// endsByInterrupt is set by a command whose normal end is a signal, so that its own exit code stands.
var endsByInterrupt atomic.Bool

type interruption struct{ signal syscall.Signal }

func (interruption) Error() string { return "interrupted" }

// interruptible returns a context that the first signal cancels. A second one
// gives up on the cleanups, which "lockstep cleanup" can still finish.
func interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A closed pipe must give an error. By default it kills the process, which skips the cleanups.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		first := (<-signals).(syscall.Signal)
		cancel(interruption{first})
		// Wrappers such as timeout send one signal twice, to the process and its group.
		time.Sleep(300 * time.Millisecond)
		for len(signals) > 0 {
			<-signals
		}
		<-signals
		fmt.Fprintln(os.Stderr, "lockstep: stopped without waiting; \"lockstep cleanup\" runs the cleanups that are pending")
		os.Exit(128 + int(first))
	}()
	return ctx
}

// exitStatus is how a command returns an exit code that needs no message, 0 included.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	app := newApp(stdout, stderr)
	call, err := arrange(app, args)
	if err == nil {
		err = app.RunContext(context.WithValue(ctx, callKey{}, call), call.ordered)
	}
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitStatus](err); ok {
		return int(code)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	fmt.Fprintln(stderr, report.Safe(call.masker.Text(describe(err))))
	return exitError
}

// describe leaves an error that begins with its position as it is, for editors
// to jump to.
func describe(err error) string {
	if positioned, ok := errors.AsType[*cases.Error](err); ok && strings.HasPrefix(err.Error(), positioned.Error()) {
		return err.Error()
	}
	return "lockstep: " + err.Error()
}

func newApp(stdout, stderr io.Writer) *cli.App {
	app := &cli.App{
		Name:    "lockstep",
		Usage:   "give two programs the same inputs, and say where they differ",
		Version: runner.Version(),
		Description: `Examples:
  lockstep init                                       write a suite that runs at once
  lockstep run                                        compare the suite in this folder
  lockstep run --oracle jq --candidate gojq -- -n 1   compare one invocation

Exit codes: 0 the sides agree, 1 they do not, 2 there was no fair comparison.`,
		UsageText:                 "lockstep COMMAND [SUITE] [FLAGS]",
		Writer:                    stdout,
		ErrWriter:                 stderr,
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {},
		OnUsageError:              usageError,
		Action: func(c *cli.Context) error {
			c.App.Writer = stderr
			return errors.Join(cli.ShowAppHelp(c), exitStatus(exitError))
		},
	}
	app.Commands = []*cli.Command{
		runCommand(), checkCommand(), calibrateCommand(), selftestCommand(), acceptCommand(), freezeCommand(),
		gateCommand(), exploreCommand(), auditCommand(), showCommand(), reportCommand(), recordCommand(), shadowCommand(), importCommand(),
		stubCommand(), cleanupCommand(), initCommand(), listCommand(), schemaCommand(), completionCommand(),
	}
	for _, command := range app.Commands {
		// Without this, "run help" would print help and exit 0, having compared nothing.
		command.HideHelpCommand = true
		command.OnUsageError = usageError
	}
	return app
}

func usageError(c *cli.Context, err error, isSubcommand bool) error {
	help := "lockstep --help"
	if isSubcommand {
		help = "lockstep " + c.Command.Name + " --help"
	}
	return fmt.Errorf("%s; see %q", strings.Replace(err.Error(), "flag -", "flag --", 1), help)
}
