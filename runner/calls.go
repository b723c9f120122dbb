package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
	"github.com/lockstep/lockstep/runner/internal/standin"
)

// callRecorder puts stand-ins for the case's commands on PATH, and collects the calls that reach them.
type callRecorder struct {
	*runState
	overrun func(error)
	// stop ends the recording. It is nil if the case has no commands.
	stop func()
	// sidePath and sideArgv are what "side" runs.
	sidePath string
	sideArgv []string
	// originals gives, for each installed program that a stand-in covers, another path to it.
	originals map[string]string
	// nested is the script that notes a call of the installed oracle, or "".
	nested  string
	running atomic.Int32
	// calledOracle is set once "real" has run the oracle for a candidate, and impatient once an input has stayed open.
	calledOracle, impatient atomic.Bool

	lock sync.Mutex
	made []*madeCall
	// given holds the environments that lockstep gave to the processes that may be calling.
	given []environment
	// step is the step under way, and certain says that no other step's process can be calling.
	step    string
	certain bool
	// turns counts the calls that each route has answered.
	turns map[*cases.CommandRoute]int
	// inputBytes is how much the calls have been given on stdin.
	inputBytes int64
	err        error
}

// madeCall is a call whose input may still be arriving.
type madeCall struct {
	observe.Call
	recorder *callRecorder
	stdin    *observe.Writer
	// inputOpen is set if the call was answered before its input had ended.
	inputOpen bool
}

// commandDir is the folder of the stand-ins. They stay after the run, or a reused server's
// late call would reach the real program.
func (ws *workspace) commandDir() string { return filepath.Join(ws.box.Bin, "commands") }

// isOnPath reports whether lockstep itself put a folder on PATH.
func (ws *workspace) isOnPath(dir string) bool { return filepath.Dir(dir) == ws.box.Bin }

func (r *callRecorder) socket() string { return filepath.Join(r.workspace.box.ShortBin(), "socket") }

// open must come before the side is first launched, since a stand-in may cover its program.
func (r *callRecorder) open(l *launcher, overrun func(error)) (err error) {
	if err := r.watchNested(); err != nil || len(r.c.Commands) == 0 {
		return cmp.Or(err, r.cover())
	}
	if r.side.config.URL != "" && !slices.ContainsFunc(r.c.Steps, func(step cases.Step) bool { return step.StartsProgram() }) {
		return errors.New(`the programs that a url side calls cannot be seen; start it with "serve", or remove "commands"`)
	}
	self, dir := r.session.options.Supervisor, r.workspace.commandDir()
	if self == "" {
		self, err = os.Executable()
	}
	if err = errors.Join(err, os.RemoveAll(r.socket()), replaceEntry(dir, func() error { return os.Mkdir(dir, 0o755) })); err != nil {
		return err
	}
	runsSide := false
	for _, command := range r.c.Commands {
		text, err := standin.Script(self, r.socket(), command.Name)
		if err = errors.Join(err, writeExecutable(filepath.Join(dir, command.Name), text)); err != nil {
			return err
		}
		runsSide = runsSide || slices.ContainsFunc(command.Routes, func(route cases.CommandRoute) bool { return route.Run == "side" })
	}
	if err := r.cover(); err != nil {
		return err
	}
	if runsSide && r.side.isEndpoint() {
		return errors.New(`"side" runs the side's command, and this side is an endpoint`)
	} else if runsSide {
		if r.sidePath, r.sideArgv, err = l.commandLine(false); err != nil {
			return err
		}
		// A mutant's or a probe's wrapper already stands around the caller.
		if v := r.side.variant; v != nil && len(v.Wrapper) > 0 {
			r.sidePath, r.sideArgv = r.sideArgv[len(v.Wrapper)], r.sideArgv[len(v.Wrapper)+1:]
		}
	}
	r.overrun, r.turns = overrun, map[*cases.CommandRoute]int{}
	r.stop, err = standin.Serve(r.socket(), r.answer)
	return err
}

// cover puts the stand-ins over the installed programs, in a confined sandbox.
func (r *callRecorder) cover() (err error) {
	if !r.session.options.Confine || len(r.c.Commands) == 0 && !r.side.reuses() {
		return nil
	}
	standIns := map[string]string{}
	for _, command := range r.c.Commands {
		for _, path := range r.installed(command.Name, r.session.path+":/usr/local/bin:/usr/bin:/bin", "/") {
			standIns[path] = filepath.Join(r.workspace.commandDir(), command.Name)
		}
	}
	own := r.side.program.files[:min(len(r.side.program.files), 1)]
	if r.originals, err = r.workspace.box.Cover(standIns, own...); err != nil || len(own) == 0 || r.originals[own[0]] == own[0] {
		return err
	}
	if place := (observe.Place{Text: r.originals[own[0]], Label: r.side.program.places[0].Label}); !slices.Contains(r.o.Facts.Places, place) {
		r.o.Facts.Places = append(r.o.Facts.Places, place)
	}
	return nil
}

func (r *callRecorder) close() error {
	if r.stop != nil {
		r.stop()
	}
	return r.endNested()
}

// intercept returns the environment of a launch with the stand-ins first on PATH. more has
// variables that the launch will get too.
func (r *callRecorder) intercept(env environment, more ...string) environment {
	// Without a PATH a program looks in the system's usual folders, which one folder would hide.
	if path := env.get("PATH"); path != "" && r.trial.watchedOracle() != nil {
		env.set("PATH", r.workspace.nestedDir()+":"+path)
	}
	if len(r.c.Commands) == 0 {
		return env
	}
	env.set("PATH", r.workspace.commandDir()+":"+cmp.Or(env.get("PATH"), "/usr/bin:/bin"))
	r.lock.Lock()
	defer r.lock.Unlock()
	if !r.side.isEndpoint() {
		r.given = nil
	}
	r.given = append(r.given, slices.Concat(env, more))
	return env
}

// shimLine gives the stand-ins to a side that a setup calls, although the setup itself has the real programs.
func (r *callRecorder) shimLine() string {
	if len(r.c.Commands) == 0 {
		return ""
	}
	return fmt.Sprintf("case :$PATH: in *:%[1]s:*) ;; *) PATH=%[1]s:$PATH; esac\n", shell.SingleQuote(r.workspace.commandDir()))
}

// beginStep names the step to which later calls belong.
func (r *callRecorder) beginStep(id string, certain bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.step, r.certain = id, certain
}

// add records a call. The lock is held.
func (r *callRecorder) add(request standin.Request) (*madeCall, error) {
	if len(r.made) >= r.session.suite.Limits.Requests {
		return nil, &observe.LimitError{Key: "requests"}
	}
	dir := request.Dir
	if inside, err := filepath.Rel(r.cwd, dir); err == nil && filepath.IsLocal(inside) {
		dir = inside
	}
	details := codec.NewObject().Add("args", wordList(r.withWholeSecrets(request.Args))).Add("cwd", codec.NewString(dir)).Add("env", r.changedVariables(request.Env))
	call := &madeCall{recorder: r, stdin: r.trial.store.Writer()}
	call.Call = observe.Call{Program: request.Program, Details: observe.DataContent(details, codec.FormatJSON), During: r.step}
	if r.certain {
		call.Step = r.step
	}
	r.made = append(r.made, call)
	return call, nil
}

func wordList(words []string) *codec.Value {
	list := codec.NewArray()
	for _, word := range words {
		list.Items = append(list.Items, codec.NewString(word))
	}
	return list
}

// withWholeSecrets joins the arguments over which a shell has split a secret, so that the masks
// find it. A remark keeps them apart from the secret as one argument.
func (r *callRecorder) withWholeSecrets(args []string) []string {
	for _, name := range r.session.suite.Secrets {
		value, _ := r.session.suite.Variable(name)
		words := strings.Fields(value)
		for i := 0; len(words) > 1 && i+len(words) <= len(args); i++ {
			if before, after, found := strings.Cut(strings.Join(args[i:i+len(words)], "\x00"), strings.Join(words, "\x00")); found {
				args = slices.Concat(args[:i], []string{before + value + after + " (split into several arguments)"}, args[i+len(words):])
			}
		}
	}
	return args
}

// shellVariables are set by any shell on the way, or by macOS, and not by the side's author.
var shellVariables = []string{"PWD", "OLDPWD", "SHLVL", "_", "__CF_USER_TEXT_ENCODING"}

// changedVariables returns what the side changed in the environment that it was given.
func (r *callRecorder) changedVariables(env environment) *codec.Value {
	values := func(env environment) map[string]string {
		byName := map[string]string{}
		for _, entry := range env {
			name, value, _ := strings.Cut(entry, "=")
			if name == "PATH" {
				value = strings.Join(slices.DeleteFunc(strings.Split(value, ":"), r.workspace.isOnPath), ":")
			}
			if !slices.Contains(shellVariables, name) {
				byName[name] = value
			}
		}
		return byName
	}
	// The call came from the launch whose environment is closest.
	now, fewest := values(env), codec.NewObject()
	for i, given := range r.given {
		before, changed := values(given), codec.NewObject()
		for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(before))))) {
			old, was := before[name]
			if value, is := now[name]; !is {
				changed.Add(name, &codec.Value{Kind: codec.Null})
			} else if !was || value != old {
				changed.Add(name, codec.NewString(value))
			}
		}
		if i == 0 || len(changed.Members) < len(fewest.Members) {
			fewest = changed
		}
	}
	return fewest
}

// Write adds to the call's input.
func (c *madeCall) Write(data []byte) (int, error) {
	r := c.recorder
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.inputBytes += int64(len(data)); r.inputBytes > r.session.suite.Limits.OutputBytes {
		return 0, &observe.LimitError{Key: "output_bytes"}
	}
	return c.stdin.Write(data)
}

// mark returns a function that forgets the calls made since: those of a setup, a login or an earlier try.
func (r *callRecorder) mark() (forget func()) {
	r.lock.Lock()
	defer r.lock.Unlock()
	count := len(r.made)
	return func() {
		r.lock.Lock()
		defer r.lock.Unlock()
		r.made = r.made[:min(count, len(r.made))]
	}
}

// sofar returns the calls up to now, with as much of their input as has come.
func (r *callRecorder) sofar() (calls []observe.Call, err error) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, made := range r.made {
		if made.Stdin.Bytes, err = made.input(); err != nil {
			return nil, err
		}
		calls = append(calls, made.Call)
	}
	return calls, r.err
}

// input returns what has come so far. A writer ends with its blob, so a new one takes over. The lock is held.
func (c *madeCall) input() (observe.Blob, error) {
	if c.stdin.Len() == 0 {
		return c.Stdin.Bytes, nil
	}
	blob, err := c.stdin.Blob()
	if c.stdin = c.recorder.trial.store.Writer(); err == nil && c.Stdin.Bytes.Len() > 0 {
		blob, err = c.recorder.trial.store.Save(io.MultiReader(c.Stdin.Bytes.Reader(), blob.Reader()))
	}
	c.Stdin.Bytes = blob
	return blob, err
}

// awaitLeftovers waits for the processes that a command left running, since they may yet make a
// call. With "settle" the suite has said how long that may take. macOS does not tell of them.
func (r *callRecorder) awaitLeftovers(ctx context.Context) {
	if r.stop == nil || r.c.Settle > 0 || runtime.GOOS != "linux" || r.o.Incomplete() != nil {
		return
	}
	for start := time.Now(); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		activity, waited := r.workspace.box.Activity(), time.Since(start)
		if activity == sandbox.Empty {
			return
		}
		if waited > maxCallWait || waited > time.Second && activity == sandbox.Waiting {
			if r.side.variant == nil {
				r.notifyOfCase("late-call", `the side left a process running, whose later calls are not compared; say with "settle" how long to wait for it`)
			}
			return
		}
	}
}

// collect adds the calls to the observation. Later ones, as from a cleanup, are answered and not compared.
func (r *callRecorder) collect() (err error) {
	if r.stop == nil {
		return nil
	}
	// Stopping waits until all input that has been written is read.
	r.stop()
	if i := slices.IndexFunc(r.made, func(c *madeCall) bool { return c.inputOpen }); i >= 0 && r.side.variant == nil {
		r.notifyOfCase("call-input", "the stdin of a call of "+r.made[i].Program+` was still open when it was answered, so some of it may not have been compared; `+
			`say with "stdin: true" or "stdin: false" whether the faked program reads it`)
	}
	if r.o.Calls, err = r.sofar(); err != nil {
		return fmt.Errorf("commands: %w", err)
	}
	r.stop, err = standin.Serve(r.socket(), r.answer)
	return err
}
