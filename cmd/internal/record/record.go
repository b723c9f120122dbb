// Package record turns the calls that a test suite makes of a program into cases.
// service.go does that for the requests to a service, with package correlate.
//
// A recording of a program has four stages, each with its file: call.go collects what one call
// used, layout.go places that in a sandbox, convert.go makes the cases, and
// replay.go tries them on the oracle before folder.go saves them.
package record

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/trace"
)

// Options say what to record.
type Options struct {
	// Programs are names or paths. With several, each gets a folder below Out.
	Programs []string
	Out      string
	// Command runs the tests, on this process's standard streams.
	Command []string
	// MaxBytes bounds one stored file or stdin.
	MaxBytes int64
	// Shim uses a script on PATH, even where tracing is available.
	Shim bool
	// AllowLive also replays the calls that reached the network or wrote outside their folders.
	AllowLive bool
	Jobs      int
	// Progress is called for each case of the replay.
	Progress func(done, total int, label string)
}

// Result is the outcome of a recording.
type Result struct {
	// Exit is the command's exit code, as a shell reports it.
	Exit   int
	Suites []Summary
	// Notices say what the recording could not do.
	Notices []string
}

// Summary counts what was recorded of one program, or of a service.
type Summary struct {
	// Program is empty for a service, whose calls are requests.
	Program string
	// Folder holds the suite.
	Folder string
	// Calls gave so many different Cases, of which New were not yet in the folder.
	Calls, Cases, New int
	// Of the new cases, Reproduced end as recorded and agree with themselves;
	// Calibrated of those need rules for that.
	Reproduced, Calibrated int
	// Skipped has the id and the reason of each new case that is marked skip.
	Skipped [][2]string
	// Secrets are the variables that must be set to run the new cases.
	Secrets []string
	// HasCandidate is set if the suite names one.
	HasCandidate bool
}

// A recorder is one recording.
type recorder struct {
	Options
	*surroundings
	programs []*program
	notices  []string
}

// Run runs the command, and saves a case for each different call. If ctx is
// cancelled, it saves the calls that had ended, and does not replay them. The result
// is valid even with an error, which then says why some program got no case.
func Run(ctx context.Context, options Options) (result Result, err error) {
	r := &recorder{Options: options}
	if r.surroundings, err = newSurroundings(options.MaxBytes); err != nil {
		return result, err
	}
	if err := r.findPrograms(); err != nil {
		return result, err
	}
	status, err := r.runTests(ctx)
	if err != nil {
		return result, err
	}
	result.Exit = exitCode(status)
	var errs []error
	for _, p := range r.programs {
		if len(p.calls) == 0 {
			errs = append(errs, r.neverCalled(p))
			continue
		}
		summary, err := r.save(ctx, p)
		if errs = append(errs, err); err == nil {
			result.Suites = append(result.Suites, summary)
		}
	}
	result.Notices = r.notices
	return result, errors.Join(errs...)
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func (r *recorder) notify(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.notices, text) {
		r.notices = append(r.notices, text)
	}
}

func (r *recorder) findPrograms() error {
	for _, given := range r.Programs {
		p, err := findProgram(given)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(r.programs, func(other *program) bool { return other.Name == p.Name }) {
			return fmt.Errorf("--program names %s twice; record programs with one name into different folders", p.Name)
		}
		if p.folder = r.Out; len(r.Programs) > 1 {
			p.folder = filepath.Join(r.Out, p.Name)
		}
		p.subject = p.Name
		p.Credentials = credentialsNamedIn(p.Path, r.Inherited)
		if _, err := p.storedIDs(); err != nil {
			return err
		}
		r.programs = append(r.programs, p)
	}
	return nil
}

func (r *recorder) command() *exec.Cmd {
	cmd := exec.Command(r.Command[0], r.Command[1:]...)
	if errors.Is(cmd.Err, exec.ErrDot) {
		cmd.Err = nil
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

func (r *recorder) runTests(ctx context.Context) (status syscall.WaitStatus, err error) {
	cancelled := make(chan time.Time, 1)
	defer context.AfterFunc(ctx, func() { cancelled <- time.Now() })()
	if !r.Shim {
		if status, err = r.runTraced(ctx); errors.Is(err, trace.ErrUnavailable) {
			r.notify("%v", err)
			r.Shim = true
		}
	}
	if r.Shim {
		r.notify("%s", shimMisses)
		status, err = r.runWithShims(ctx)
	}
	if err != nil {
		return status, fmt.Errorf("cannot run %s: %w", r.Command[0], err)
	}
	// Ctrl-C also reaches the call in progress, maybe a moment before this process.
	if ctx.Err() != nil || status.Signaled() && status.Signal() == syscall.SIGINT {
		at := time.Now()
		if ctx.Err() != nil {
			at = <-cancelled
		}
		for _, p := range r.programs {
			p.calls = slices.DeleteFunc(p.calls, func(c *call) bool {
				return c.Ended.After(at) || c.Signalled != "" && c.Ended.After(at.Add(-time.Second))
			})
		}
	}
	return status, nil
}

func (r *recorder) runTraced(ctx context.Context) (syscall.WaitStatus, error) {
	running := map[*call]bool{}
	result, err := trace.Run(ctx, r.command(), func(e *trace.Exec) trace.Watcher {
		for _, p := range r.programs {
			// What a program does through a copy of itself is part of the outer call.
			if slices.ContainsFunc(e.Watchers, func(w trace.Watcher) bool { return running[w.(*call)] && w.(*call).program == p }) {
				continue
			}
			if args, called := p.calledBy(e); called {
				c := r.newCall(p, args, e.Env(), e.Dir(), func(fd int) string { return trace.Descriptor(e.PID, fd) })
				running[c] = true
				c.onEnd = func() {
					delete(running, c)
					p.calls = append(p.calls, c)
				}
				return c
			}
		}
		return nil
	})
	if len(running) > 0 {
		r.notify("left out, since the command ended first: %s", phrase.Count(len(running), "call"))
	}
	if result.Killed > 0 {
		r.notify("killed what a call left running after the command had ended, since it cannot run on without the tracer (%d in all); --shim leaves it running", result.Killed)
	}
	return result.Status, err
}

func (r *recorder) neverCalled(p *program) error {
	advice := "check that the tests run this file"
	if p.namesake != "" {
		advice = fmt.Sprintf("it ran %s, which --program %[1]s records", p.namesake)
	} else if r.Shim {
		advice = "the shim sees only a call that finds the program on PATH"
	}
	return fmt.Errorf("the command never called %s (%s); %s", p.given, p.Path, advice)
}

// surroundings is what all calls of a recording have in common.
type surroundings struct {
	// Root is the folder in which the command started.
	Root string
	// Path is the command's PATH, and Temp its temp folders.
	Path, Temp []string
	Home       string
	Inherited  map[string]string
	MaxFile    int64

	// contents holds each distinct content once.
	contents map[string]string
}

func newSurroundings(maxFile int64) (*surroundings, error) {
	root, err := os.Getwd()
	s := &surroundings{Root: project.RealPath(root), Home: project.RealPath(os.Getenv("HOME")), MaxFile: maxFile}
	s.Inherited = map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		s.Inherited[name] = value
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			s.Path = append(s.Path, filepath.Clean(dir), project.RealPath(dir))
		}
	}
	for _, dir := range []string{os.TempDir(), "/tmp", "/var/tmp", "/dev/shm"} {
		s.Temp = append(s.Temp, project.RealPath(dir))
	}
	s.Path = slices.Compact(s.Path)
	return s, err
}

func (s *surroundings) intern(data []byte) string {
	text, known := s.contents[string(data)]
	if !known {
		if text = string(data); s.contents == nil {
			s.contents = map[string]string{}
		}
		s.contents[text] = text
	}
	return text
}

// within reports whether path is folder, or lies in it. Both must be clean.
func within(path, folder string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && folder != "" && (rest == "" || rest[0] == '/' || folder == "/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}
