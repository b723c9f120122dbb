package runner

import (
	"cmp"
	"context"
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

// launcher starts the side's command and the case's scripts in the sandbox.
type launcher struct {
	*runState
	// proxyEnv points a program to the stub, when that is a proxy.
	proxyEnv []string
	// aliased and shimmed are set once this run has written its alias and its shim.
	aliased, shimmed bool
}

// sideSpec describes a launch of the side's own command.
func (l *launcher) sideSpec(args []string, terminal bool, env []cases.Variable) (spec sandbox.Spec, err error) {
	if spec.Path, spec.Args, err = l.commandLine(false); err != nil {
		return spec, err
	}
	if args, err = placeholder.Args(args, l.lookup); err != nil {
		return spec, err
	}
	spec.Args = append(spec.Args, args...)
	spec.Env, err = l.environment(terminal, env)
	spec.Store, spec.OutputLimit = l.trial.store, l.session.suite.Limits.OutputBytes
	return spec, err
}

// scriptSpec describes a script in the sandbox. In a shell step, the program's name
// runs the side. In setup, cleanup and observe (a nil step), an installed program of
// that name comes first, because both sides must be prepared with the same tools.
func (l *launcher) scriptSpec(text string, values []string, step *cases.Step) (spec sandbox.Spec, err error) {
	own := cmp.Or(step, &cases.Step{})
	env, err := l.environment(own.TTY != cases.TTY{}, own.Env)
	if err != nil {
		return spec, err
	}
	if l.side.config.Command != nil {
		if err := l.installShim(); err != nil {
			return spec, err
		}
		dirs := []string{env.get("PATH"), l.workspace.shimDir()}
		if step != nil {
			slices.Reverse(dirs)
			text = l.workspace.shadowBuiltins(text, l.session.scriptNames())
		}
		env.set("PATH", strings.Trim(strings.Join(dirs, ":"), ":"))
	}
	spec.Args, err = shell.Command(text, step == nil, func(text string) (string, error) {
		path := filepath.Join(l.workspace.box.Bin, "script")
		return path, replaceEntry(path, func() error { return os.WriteFile(path, []byte(text), 0o600) })
	})
	if err != nil {
		return spec, err
	}
	spec.Path, spec.Env = spec.Args[0], append(env, values...)
	spec.Store, spec.OutputLimit = l.trial.store, l.session.suite.Limits.OutputBytes
	return spec, nil
}

// runStep adds a step's stdin, signal, terminal and timeout to spec, and runs it.
func (l *launcher) runStep(ctx context.Context, spec sandbox.Spec, step *cases.Step) (_ observe.Step, err error) {
	if in := step.Stdin; in.Text != "" || in.File != "" || len(in.Bytes) > 0 {
		stdin, err := in.Open(l.lookup)
		if err != nil {
			return observe.Step{}, fmt.Errorf("stdin: %w", err)
		}
		defer stdin.Close()
		spec.Stdin = stdin
	}
	if step.Signal != nil {
		signal := *step.Signal
		if signal.On, err = placeholder.Text(signal.On, l.lookup); err != nil {
			return observe.Step{}, fmt.Errorf("signal: %w", err)
		}
		spec.Signal = &signal
	}
	spec.TTY, spec.CloseStdout, spec.Timeout = step.TTY, step.CloseStdout, l.trial.timeout(step)

	result, err := l.workspace.box.Run(ctx, spec)
	l.notePIDs(result.PIDs, result.PIDSpan)
	return observe.Step{
		Exit:      result.Exit,
		Stdout:    observe.Content{Bytes: result.Stdout},
		Stderr:    observe.Content{Bytes: result.Stderr},
		Succeeded: result.Exit == observe.Exit{},
		Elapsed:   result.Elapsed,
	}, err
}

// runScript runs a setup, cleanup or observe script, which must succeed.
func (l *launcher) runScript(ctx context.Context, name, script string) (observe.Blob, error) {
	text, values, err := placeholder.Script(script, l.lookup)
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	return l.runExpanded(ctx, name, text, values)
}

func (l *launcher) runExpanded(ctx context.Context, name, text string, values []string) (observe.Blob, error) {
	spec, err := l.scriptSpec(text, values, nil)
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	spec.Timeout, spec.Unconfined = l.trial.scriptTimeout(), true
	result, err := l.workspace.box.Run(ctx, spec)
	if l.shimmed {
		l.workspace.takeCalls()
	}
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	if result.Exit != (observe.Exit{}) {
		return observe.Blob{}, &scriptFailure{fmt.Errorf("%s failed (%s)%s", name, describeExit(result.Exit), l.tail(result.Stdout, result.Stderr)), result.Exit}
	}
	return result.Stdout, nil
}

// environment is a list of NAME=value.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range e {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (e *environment) unset(name string) {
	*e = slices.DeleteFunc(*e, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

func (e *environment) set(name, value string) {
	e.unset(name)
	*e = append(*e, name+"="+value)
}

// environment builds a process's environment from nothing. The side's own variables
// override the case's, because a port may read its settings from other places than the
// original. A step's variables override both.
func (l *launcher) environment(terminal bool, step []cases.Variable) (environment, error) {
	term := "dumb"
	if terminal {
		term = "xterm-256color"
	}
	env := append(make(environment, 0, 12),
		"PATH="+l.session.path, "HOME="+l.home, "TMPDIR="+l.workspace.box.Tmp, "PWD="+l.cwd,
		"LC_ALL=C.UTF-8", "TZ=UTC", "TERM="+term)
	env = append(env, l.proxyEnv...)
	if l.side.config.Serve != nil {
		port, _ := l.lookup("port")
		env.set("PORT", port.Text)
	}
	for _, name := range slices.Concat(l.session.suite.Secrets, l.c.PassEnv) {
		if value, ok := callerVariable(l.session.suite, name); ok {
			env.set(name, value)
		}
	}
	for _, variable := range slices.Concat(l.c.Env, l.side.config.Env, step) {
		if variable.Unset {
			env.unset(variable.Name)
			continue
		}
		value, err := placeholder.Text(variable.Value, l.lookup)
		if err != nil {
			return nil, err
		}
		env.set(variable.Name, value)
	}
	return env, nil
}

// sandboxPath is the caller's PATH with every entry made absolute, so that it
// finds the same programs from inside a sandbox.
func sandboxPath() string {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	for i, dir := range dirs {
		if abs, err := filepath.Abs(dir); err == nil && !filepath.IsAbs(dir) {
			dirs[i] = abs
		}
	}
	if len(dirs) == 0 {
		return "/usr/local/bin:/usr/bin:/bin"
	}
	return strings.Join(dirs, string(filepath.ListSeparator))
}
