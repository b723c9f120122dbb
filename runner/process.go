package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// sideSpec describes a launch of the side's own command.
func (v *visit) sideSpec(args []string, terminal bool, env []cases.Variable) (spec sandbox.Spec, err error) {
	if spec.Path, spec.Args, err = v.commandLine(false); err != nil {
		return spec, err
	}
	if args, err = placeholder.Args(args, v.lookup); err != nil {
		return spec, err
	}
	spec.Args = append(spec.Args, args...)
	spec.Env, err = v.environment(terminal, env)
	spec.Store, spec.OutputLimit = v.trial.store, v.session.suite.Limits.OutputBytes
	return spec, err
}

// scriptSpec describes a script in the sandbox. In a shell step the program's
// name is the side. A setup must prepare both sides with the same tools, so
// there, as in cleanup and observe, an installed program of that name wins.
func (v *visit) scriptSpec(text string, values []string, step *cases.Step) (spec sandbox.Spec, err error) {
	var env environment
	if step != nil {
		env, err = v.environment(step.TTY != cases.TTY{}, step.Env)
	} else {
		env, err = v.environment(false, nil)
	}
	if err != nil {
		return spec, err
	}
	if v.side.config.Command != nil {
		if err := v.installShim(); err != nil {
			return spec, err
		}
		dirs := []string{env.get("PATH"), v.station.shimDir()}
		if step != nil {
			slices.Reverse(dirs)
			text = v.station.shadowBuiltins(text, v.session.scriptNames())
		}
		env.set("PATH", strings.Trim(strings.Join(dirs, ":"), ":"))
	}
	spec.Args, err = shell.Command(text, step == nil, func(text string) (string, error) {
		path := filepath.Join(v.station.box.Bin, "script")
		return path, replaceEntry(path, func() error { return os.WriteFile(path, []byte(text), 0o600) })
	})
	if err != nil {
		return spec, err
	}
	spec.Path, spec.Env = spec.Args[0], append(env, values...)
	spec.Store, spec.OutputLimit = v.trial.store, v.session.suite.Limits.OutputBytes
	return spec, nil
}

// runProcess runs an args or shell step.
func (v *visit) runProcess(ctx context.Context, step *cases.Step) (observe.Step, error) {
	var spec sandbox.Spec
	var err error
	switch {
	case step.Shell != "":
		var text string
		var values []string
		if text, values, err = placeholder.Script(step.Shell, v.lookup); err == nil {
			spec, err = v.scriptSpec(text, values, step)
		}
	case v.side.isEndpoint():
		err = errors.New("this side is an endpoint, and takes no \"args\": give the case a request, rpc, send, input or shell")
	default:
		spec, err = v.sideSpec(step.Args, step.TTY != cases.TTY{}, step.Env)
		v.called = true
	}
	if err != nil {
		return observe.Step{}, err
	}
	if in := step.Stdin; in.Text != "" || in.File != "" || len(in.Bytes) > 0 {
		stdin, err := in.Open(v.lookup)
		if err != nil {
			return observe.Step{}, fmt.Errorf("stdin: %w", err)
		}
		defer stdin.Close()
		spec.Stdin = stdin
	}
	if step.Signal != nil {
		signal := *step.Signal
		if signal.On, err = placeholder.Text(signal.On, v.lookup); err != nil {
			return observe.Step{}, fmt.Errorf("signal: %w", err)
		}
		spec.Signal = &signal
	}
	spec.TTY, spec.CloseStdout, spec.Timeout = step.TTY, step.CloseStdout, v.trial.timeout(step)

	outcome, err := v.station.box.Run(ctx, spec)
	if step.Shell != "" && v.shimmed {
		calls := v.station.takeCalls()
		outcome.PIDs = append(outcome.PIDs, calls...)
		v.called = v.called || len(calls) > 0
	}
	v.notePIDs(outcome.PIDs, outcome.PIDSpan)
	seen := observe.Step{
		Exit:      outcome.Exit,
		Stdout:    observe.Content{Bytes: outcome.Stdout},
		Stderr:    observe.Content{Bytes: outcome.Stderr},
		Succeeded: outcome.Exit == observe.Exit{},
		Elapsed:   outcome.Elapsed,
	}
	if err == nil && v.called {
		err = v.checkLaunch(step, seen)
	}
	return seen, err
}

func (v *visit) notePIDs(pids []int, span [2]int) {
	facts := &v.o.Facts
	facts.PIDs = append(facts.PIDs, pids...)
	if facts.PIDSpan[0] == 0 {
		facts.PIDSpan[0] = span[0]
	}
	if span[1] != 0 {
		facts.PIDSpan[1] = span[1]
	}
}

// runScript runs a setup, cleanup or observe script, which must succeed.
func (v *visit) runScript(ctx context.Context, name, script string) (observe.Blob, error) {
	text, values, err := placeholder.Script(script, v.lookup)
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	return v.runExpanded(ctx, name, text, values)
}

func (v *visit) runExpanded(ctx context.Context, name, text string, values []string) (observe.Blob, error) {
	spec, err := v.scriptSpec(text, values, nil)
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	spec.Timeout, spec.Unconfined = v.trial.scriptTimeout(), true
	outcome, err := v.station.box.Run(ctx, spec)
	if v.shimmed {
		v.station.takeCalls()
	}
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	if outcome.Exit != (observe.Exit{}) {
		return observe.Blob{}, &scriptFailure{fmt.Errorf("%s failed (%s)%s", name, describeExit(outcome.Exit), v.tail(outcome.Stdout, outcome.Stderr)), outcome.Exit}
	}
	return outcome.Stdout, nil
}

// tail returns the masked end of some output, to finish a message with.
func (v *visit) tail(streams ...observe.Blob) string {
	return tailOf(v.session.masker.For(v.o), streams...)
}

func tailOf(mask func(string) string, streams ...observe.Blob) string {
	var all []byte
	for _, blob := range streams {
		data, _ := blob.Slice(max(0, blob.Len()-logBytes), blob.Len()).Bytes()
		all = append(all, data...)
	}
	return tail(all, mask)
}

func describeExit(e observe.Exit) string {
	if e.Ending == observe.Exited {
		return "exit " + e.String()
	}
	return e.String()
}
