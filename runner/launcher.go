package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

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
	// namesSide is set once a shell step has the side's name as a command, and
	// calledByScript once a setup script has called the side.
	namesSide, calledByScript bool
	// outputOpen is set once a step has left a process that holds its output, and
	// lastOutputOpen if the latest step did.
	outputOpen, lastOutputOpen bool
	// screens are those that the dialogs have taken so far.
	screens []screen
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
	own, err := l.environment(terminal, env)
	spec.Env = l.calls.intercept(own)
	spec.Store, spec.OutputLimit = l.trial.store, l.session.suite.Limits.OutputBytes
	return spec, err
}

// scriptSpec describes a script in the sandbox. In a shell step, the program's name
// runs the side. In setup, cleanup and observe (a nil step), an installed program of
// that name comes first, because both sides must be prepared with the same tools.
func (l *launcher) scriptSpec(text string, values []string, step *cases.Step) (spec sandbox.Spec, watch *shell.Watch, err error) {
	own := cmp.Or(step, &cases.Step{})
	env, err := l.environment(own.TTY != cases.TTY{}, own.Env)
	if err != nil {
		return spec, nil, err
	}
	if step != nil {
		env = l.calls.intercept(env, values...)
	}
	watch = &shell.Watch{Strict: step == nil, Log: func() (string, error) {
		log := filepath.Join(l.workspace.box.Bin, "tools")
		return log, os.RemoveAll(log)
	}}
	if l.side.config.Command != nil {
		if err := l.installShim(); err != nil {
			return spec, nil, err
		}
		watch.Sides = l.session.scriptNames()
		dirs := []string{env.get("PATH"), l.workspace.shimDir()}
		if step != nil {
			slices.Reverse(dirs)
		}
		env.set("PATH", strings.Trim(strings.Join(dirs, ":"), ":"))
	}
	watch.Path = env.get("PATH")
	if text, err = watch.Insert(text); err != nil {
		return spec, nil, err
	}
	if step != nil {
		text = l.workspace.shadowBuiltins(text, watch.Sides)
	}
	spec.Args, err = shell.Command(text, step == nil, func(text string) (string, error) {
		path := filepath.Join(l.workspace.box.Bin, "script")
		return path, replaceEntry(path, func() error { return os.WriteFile(path, []byte(text), 0o600) })
	})
	if err != nil {
		return spec, nil, err
	}
	spec.Path, spec.Env = spec.Args[0], append(env, values...)
	spec.Store, spec.OutputLimit = l.trial.store, l.session.suite.Limits.OutputBytes
	return spec, watch, nil
}

// runStep adds a step's stdin or dialog, signal, terminal and timeout to spec, and runs it.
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

	// A script's earlier step may start a server for the later ones, and must not wait for it.
	isLast := len(l.o.Steps) == len(l.c.Steps)-1
	if spec.Late.Watch = true; isLast || step.Kind() == cases.KindArgs {
		spec.Late.Wait, spec.Late.WaitIfSilent = l.c.Settle, silentWait
	}
	if !isLast {
		spec.Late.WaitIfSilent = 0
	}
	if step.Dialog != nil {
		return l.runDialog(ctx, spec, step)
	}
	return l.launch(ctx, spec)
}

// launch runs a step's program to its end.
func (l *launcher) launch(ctx context.Context, spec sandbox.Spec) (observe.Step, error) {
	result, err := l.workspace.box.Run(ctx, spec)
	l.outputOpen, l.lastOutputOpen = l.outputOpen || result.OutputOpen, result.OutputOpen
	l.notePIDs(result.PIDs, result.PIDSpan)
	l.o.Facts.PeakMemory, l.o.Facts.CPU = max(l.o.Facts.PeakMemory, result.PeakMemory), l.o.Facts.CPU+result.CPU
	return observe.Step{
		Exit:      result.Exit,
		Stdout:    observe.Content{Bytes: result.Stdout},
		Stderr:    observe.Content{Bytes: result.Stderr},
		Succeeded: result.Exit == observe.Exit{},
		Elapsed:   result.Elapsed,
	}, err
}

// silentWait is how long a last step that has printed nothing is given, while a process
// of its own holds its output. Two empty outputs would agree.
const silentWait = 2 * time.Second

// noteLateOutput adds a notice for output that came, or may still come, too late to be compared.
func (l *launcher) noteLateOutput() {
	if !l.outputOpen {
		return
	}
	if dropped := l.workspace.box.DroppedOutput(); (dropped || l.lastOutputOpen) && l.side.variant == nil && l.o.Incomplete() == nil {
		l.notifyOfCase("late-output", "a step left a process that holds its stdout or stderr, and what that prints later is not compared; "+
			"give the case a longer \"settle\", or send that output to a file")
	}
}

// runScript runs a setup, cleanup or observe script, which must succeed.
func (l *launcher) runScript(ctx context.Context, name, script string, env ...string) (observe.Blob, error) {
	text, values, err := placeholder.Script(script, l.lookup)
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	return l.runExpanded(ctx, name, text, append(values, env...))
}

func (l *launcher) runExpanded(ctx context.Context, name, text string, values []string) (observe.Blob, error) {
	spec, watch, err := l.scriptSpec(text, values, nil)
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	spec.Timeout, spec.Unconfined = l.trial.scriptTimeout(), true
	result, err := l.workspace.box.Run(ctx, spec)
	ranSide := l.shimmed && len(l.workspace.takeCalls()) > 0
	l.calledByScript = l.calledByScript || ranSide
	tools := watch.Tools()
	if err != nil {
		return observe.Blob{}, fmt.Errorf("%s: %w", name, err)
	}
	at := slices.IndexFunc(tools, func(tool shell.Tool) bool { return tool.Err() != nil })
	missing := watch.Complaint(scriptOutput(result.Stderr), ranSide)
	if at >= 0 && tools[at].Status == 0 {
		missing = tools[at].Err()
	}
	switch {
	case missing != nil:
		return observe.Blob{}, fmt.Errorf("%s failed: %w%s", name, missing, l.tail(result.Stderr))
	case at >= 0 && result.Exit == observe.Exit{}:
		return observe.Blob{}, &scriptFailure{fmt.Errorf("%s failed: %w%s", name, tools[at].Err(), l.tail(result.Stderr)), observe.Exit{Code: tools[at].Status}}
	case result.Exit != observe.Exit{}:
		return observe.Blob{}, &scriptFailure{fmt.Errorf("%s failed (%s)%s", name, describeExit(result.Exit), l.tail(result.Stdout, result.Stderr)), result.Exit}
	}
	return result.Stdout, nil
}

// scriptOutput returns the parts of some streams in which a shell's complaint is looked for.
func scriptOutput(streams ...observe.Blob) (text []byte) {
	for _, stream := range streams {
		head, _ := stream.Head(16 << 10)
		text = append(append(text, head...), '\n')
	}
	return text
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
		"PATH="+l.session.path, "HOME="+l.home, "TMPDIR="+l.workspace.box.ShortTmp, "PWD="+l.cwd,
		"LC_ALL=C.UTF-8", "TZ=UTC", "TERM="+term)
	env = append(env, l.proxyEnv...)
	if l.side.config.Serve != nil {
		port, _ := l.lookup("port")
		env.set("PORT", port.Text)
	}
	for _, name := range slices.Concat(l.session.suite.Secrets, l.c.PassEnv) {
		if value, ok := l.session.suite.Variable(name); ok {
			env.set(name, value)
		}
	}
	for _, variable := range slices.Concat(l.c.Env, l.side.config.Env, l.scratchCoverage(), step) {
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

// These paths are the same for both sides. Each run writes their content again.

// alias is a link to a one-word command, which gives a script its $0.
func (ws *workspace) alias(name string) string { return filepath.Join(ws.box.Bin, "as", name) }

// shimDir holds the script through which other scripts call the side.
func (ws *workspace) shimDir() string { return filepath.Join(ws.box.Bin, "path") }

// callLog gets the pid of each call through the shim.
func (ws *workspace) callLog() string { return filepath.Join(ws.box.Bin, "calls") }

// commandLine returns the executable and the arguments that launch the side.
// A shell cannot choose argv[0], so throughShell names the side by its alias.
func (l *launcher) commandLine(throughShell bool) (path string, argv []string, err error) {
	p := l.side.program
	args, err := placeholder.Args(p.args, l.lookup)
	if err != nil {
		return "", nil, err
	}
	p.path = l.calls.uncovered(p.path)
	path, name := p.path, p.name
	if p.renamed && (p.script || throughShell) {
		path = l.workspace.alias(p.name)
		if !l.aliased {
			if err := replaceEntry(path, func() error { return os.Symlink(p.path, path) }); err != nil {
				return "", nil, err
			}
			l.aliased = true
		}
	}
	if throughShell {
		name = path
	}
	argv = append([]string{name}, args...)
	if variant := l.side.variant; variant != nil && len(variant.Wrapper) > 0 {
		return variant.Wrapper[0], slices.Concat(variant.Wrapper, []string{path}, argv), nil
	}
	return path, argv, nil
}

// shimText takes the shim's folder out of PATH before it launches the side, so
// that a side which calls its own name finds the real program and not itself.
const shimText = `#!/bin/sh
{ echo $$ >>%s; } 2>/dev/null
%sexec %s "$@"
`

func (l *launcher) installShim() error {
	if l.shimmed {
		return nil
	}
	path, argv, err := l.commandLine(true)
	if err != nil {
		return err
	}
	ws := l.workspace
	argv[0] = path
	text := fmt.Sprintf(shimText, shell.SingleQuote(ws.callLog()), leavePath(ws.shimDir())+l.calls.shimLine(), shell.Join(argv, shell.SingleQuote))
	for _, name := range l.session.scriptNames() {
		shim := filepath.Join(ws.shimDir(), name)
		if err := replaceEntry(shim, func() error { return writeExecutable(shim, text) }); err != nil {
			return err
		}
	}
	l.shimmed = true
	return nil
}

// takeCalls notes the pids of new calls through the shim, and reports whether there were any.
func (l *launcher) takeCalls() bool {
	if !l.shimmed {
		return false
	}
	calls := l.workspace.takeCalls()
	l.notePIDs(calls, [2]int{})
	return len(calls) > 0
}

// takeCalls returns the pids of the calls made through the shim since it was
// last asked.
func (ws *workspace) takeCalls() []int {
	data, err := os.ReadFile(ws.callLog())
	if err != nil {
		return nil
	}
	os.Remove(ws.callLog())
	var pids []int
	for word := range strings.FieldsSeq(string(data)) {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// shadowBuiltins changes a shell script so that the names reach the side: a
// shell runs its own echo or test without a look at PATH. It adds no line, so
// that the script's line numbers hold.
func (ws *workspace) shadowBuiltins(script string, names []string) string {
	if len(names) == 0 || !shell.IsScript(script) {
		return script
	}
	var head string
	for _, name := range names {
		switch name {
		case "echo", "printf", "test", "true", "false", "kill", "pwd":
			head += fmt.Sprintf("%s() { %s \"$@\"; }; ", name, shell.SingleQuote(filepath.Join(ws.shimDir(), name)))
		}
	}
	return shell.Prepend(script, head)
}

// replaceEntry removes what stands at path, never writing through it, and has
// create make the new entry.
func replaceEntry(path string, create func() error) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	err := create()
	if errors.Is(err, os.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			err = create()
		}
	}
	return err
}

// writeExecutable makes a new file that can be run at once: no fork may happen
// while it is open, or the child's copy would make it busy (ETXTBSY).
func writeExecutable(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
