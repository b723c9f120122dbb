package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/shell"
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
