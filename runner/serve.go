package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
	"github.com/lockstep/lockstep/stub"
)

var errPortTaken = errors.New("its port is in use")

// server is a serve command that is running.
type server struct {
	process *sandbox.Process
	client  *endpoint.Client
	// launch is its command line and environment.
	launch []string
	// death is what serverDeath said at the end of the last case.
	death string
	// interrupted names a stream to the stub that was closed at the end of the last case.
	interrupted string
}

func ended(process *sandbox.Process) bool {
	select {
	case <-process.Done():
		return true
	default:
		return false
	}
}

// endsSoon gives a process stopGrace to end, and reports whether it did.
func endsSoon(process *sandbox.Process) bool {
	select {
	case <-process.Done():
		return true
	case <-time.After(stopGrace):
		return false
	}
}

// lost returns an error if the sandbox no longer knows what became of a process.
func lost(process *sandbox.Process) error {
	if !ended(process) {
		return nil
	}
	return process.Err()
}

func (ws *workspace) stopServer() {
	if ws.server != nil {
		ws.server.client.Close()
		ws.server.process.Stop(stopGrace)
		ws.server = nil
	}
}

// killServer also kills what the server left running, which may hold the port.
func (ws *workspace) killServer() error {
	ws.stopServer()
	return ws.box.Kill()
}

// serverDeath returns "" while the server lives, and after that the text to put after
// the word "ended". A command that exits 0 may have left a daemon to serve in its
// place.
func (ws *workspace) serverDeath(ctx context.Context) string {
	srv := ws.server
	if !ended(srv.process) {
		return ""
	}
	if exit := srv.process.Exit(); exit != (observe.Exit{}) {
		return " (" + describeExit(exit) + ")"
	}
	probing, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	if srv.client.Ready(probing, "") == nil {
		return ""
	}
	return " (nothing listens on its port)"
}

// prepare makes a workspace ready for a run. It may change the port, so it must come
// before the run reads that.
func (ws *workspace) prepare() error {
	ws.reportBetweenCases()
	if ws.server != nil && ws.serverDeath(context.Background()) != "" {
		if err := ws.killServer(); err != nil {
			return err
		}
	}
	if ws.server == nil && ws.changesPort {
		ws.box.ReleasePort(ws.port)
		ws.port = 0
	}
	return nil
}

// startServer starts the side's server and waits until it answers. A reused one is
// kept unless this case gives it another environment.
func (l *launcher) startServer(ctx context.Context) error {
	ws := l.workspace
	if l.side.startTimeouts.Load() >= 2 && !l.side.wasReady.Load() {
		return errors.New("the server was not started, since it has never become ready; the first cases show its log")
	}
	if err := l.claimPort(ctx); err != nil {
		return err
	}
	spec, err := l.sideSpec(nil, false, nil)
	if err != nil {
		return err
	}
	// Expectations are read when the workspace may have moved on to another port.
	l.bind("port", number(ws.port))
	// The other side has another port if either is reused or frozen, or could not bind this one.
	l.o.Facts.Places = append(l.o.Facts.Places, observe.Place{Text: strconv.Itoa(ws.port), Label: "<port>"})
	launch := slices.Concat(spec.Args, spec.Env)
	if old := ws.server; old != nil {
		if slices.Equal(old.launch, launch) {
			// Only the case that captured a secret can mask it.
			old.process.ForgetLog()
			if old.interrupted != "" {
				l.session.notifyOnce("stream-dropped", l.side.role, fmt.Sprintf("the %s's reused server had a WebSocket or stream open to the stub (%s), "+
					`which was dropped when its case ended; what later cases sent on it was not compared; remove "reuse"`, l.side.role, old.interrupted))
			}
			l.notePIDs([]int{old.process.PID()}, [2]int{})
			return nil
		}
		l.trial.hint("the %s's reused server was started again, since this case gives it another environment", l.side.role)
		if err := ws.killServer(); err != nil {
			return err
		}
	}
	client, err := endpoint.NewClient(endpoint.Config{URL: "http://" + ws.servedAddress(), Dial: ws.box.Dial, Limits: l.session.suite.Limits})
	if err != nil {
		return err
	}
	// The server outlives this run's context: cleanups and later cases need it.
	process, err := ws.box.Start(context.WithoutCancel(ctx), spec, false)
	if err != nil {
		client.Close()
		return err
	}
	ws.server = &server{process: process, client: client, launch: launch}
	l.notePIDs([]int{process.PID()}, [2]int{})
	if err := l.awaitReady(ctx); err != nil {
		if ended(process) && saysPortInUse(process.Log()) {
			err, ws.changesPort = fmt.Errorf("%w: %w", err, errPortTaken), true
		}
		err = fmt.Errorf("%w%s", err, l.logTail(process))
		ws.stopServer()
		return err
	}
	return nil
}

// saysPortInUse knows EADDRINUSE as C libraries and runtimes spell it.
func saysPortInUse(log string) bool {
	log = strings.ToLower(log)
	return strings.Contains(log, "already in use") || strings.Contains(log, "address in use") || strings.Contains(log, "addrinuse")
}

// claimPort makes sure that nothing else answers on the workspace's port, or another
// program would be compared in place of the side.
func (l *launcher) claimPort(ctx context.Context) error {
	ws := l.workspace
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := ws.servedPort(); err != nil || ws.server != nil {
		return err
	}
	conn, err := ws.box.Dial(ctx, "tcp", ws.servedAddress())
	if err != nil {
		return nil
	}
	conn.Close()
	ws.changesPort = true
	return fmt.Errorf("the server was not started: %w; something listens on %d", errPortTaken, ws.port)
}

func (l *launcher) awaitReady(ctx context.Context) error {
	srv := l.workspace.server
	path, err := placeholder.Text(l.side.config.Ready, l.lookup)
	if err != nil {
		return err
	}
	timeout := l.trial.scriptTimeout()
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 50*time.Millisecond) {
		err := srv.client.Ready(waiting, path)
		if ended(srv.process) {
			if exit := srv.process.Exit(); exit != (observe.Exit{}) {
				return fmt.Errorf("the server ended before it was ready (%s)", describeExit(exit))
			}
			if err != nil && l.workspace.box.Activity() == sandbox.Empty {
				return errors.New("the server ended before it was ready (exit 0)")
			}
		}
		if err == nil {
			l.side.wasReady.Store(true)
			return nil
		}
		// A probe that the deadline cut short says nothing about the server.
		if deadline, _ := waiting.Deadline(); last == nil || time.Now().Before(deadline) {
			last = err
		}
		select {
		case <-waiting.Done():
			if ctx.Err() != nil {
				return ctx.Err()
			}
			l.side.startTimeouts.Add(1)
			return errors.Join(fmt.Errorf("the server was not ready after %v; it must listen on 127.0.0.1:$PORT", timeout), last)
		case <-time.After(pause):
		}
	}
}

// logTail returns the end of what a server has printed, to finish a message with.
func (r *runState) logTail(process *sandbox.Process) string {
	if log := tail([]byte(process.Log()), r.mask); log != "" {
		return "\nits log ends:" + log
	}
	return ""
}

// betweenCases watches a reused server from the end of one case to the start of the
// next. What the server does then is not compared, so the user gets a notice.
type betweenCases struct {
	session      *Session
	role, caseID string
	start        time.Time
	stub         *stub.Session
}

// watchBetweenCases checks what a run has left outside the sandbox, and begins to
// watch its server if that lives on.
func (r *sideRun) watchBetweenCases() (err error) {
	var overwritten error
	// A run without steps has an error already, which may be this one.
	if len(r.o.Steps) > 0 {
		overwritten = r.side.named.check(r.session)
	}
	if r.workspace.server == nil || r.workspace.server.death != "" {
		return overwritten
	}
	r.workspace.server.interrupted = r.mask(r.traffic.stub.Interrupted())
	i := &betweenCases{session: r.session, role: r.side.role, caseID: r.c.ID, start: time.Now()}
	watch := func(observe.Request, error) { i.report(i.session.strictExit(), "called the stub") }
	if i.stub, err = r.workspace.stub.Begin(nil, stub.Options{Limits: r.session.suite.Limits, Watch: watch}); err == nil {
		r.workspace.betweenCases = i
	}
	return errors.Join(overwritten, err)
}

// report adds one notice for each kind of activity, however often it happens.
func (i *betweenCases) report(exit int, activity string) {
	if _, told := i.session.lateActivity.LoadOrStore(i.role+" "+activity, true); !told {
		i.session.notify("between-cases", exit,
			"the %s's reused server %s after the case %q was over, and that was not compared; give the case a longer \"settle\"", i.role, activity, i.caseID)
	}
}

// endBetweenCases gives a reused server, after its last case, the time that a fresh one gets.
func (ws *workspace) endBetweenCases() {
	if ws.betweenCases != nil {
		time.Sleep(freshSettle - time.Since(ws.betweenCases.start))
		ws.server.client.Drain()
	}
	ws.reportBetweenCases()
}

func (ws *workspace) reportBetweenCases() {
	i := ws.betweenCases
	if i == nil {
		return
	}
	ws.betweenCases = nil
	i.stub.End()
	if death := ws.serverDeath(context.Background()); death != "" {
		i.report(1, "ended"+death)
	}
	if changedSince(i.start, ws.box.Cwd, ws.box.Home) {
		i.report(i.session.strictExit(), "changed a file")
	}
}

func changedSince(start time.Time, roots ...string) (changed bool) {
	for _, root := range roots {
		filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			var info unix.Stat_t
			if err != nil || unix.Lstat(path, &info) != nil {
				return nil
			}
			// Unlike the time of modification, this one moves with the mode, and cannot be set.
			if time.Unix(info.Ctim.Unix()).After(start) {
				changed = true
				return fs.SkipAll
			}
			return nil
		})
	}
	return changed
}
