package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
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
}

// startRecord spares a suite from waiting out the timeout in every case, for a
// server that never becomes ready.
type startRecord struct {
	wasReady atomic.Bool
	timeouts atomic.Int32
}

func (r *startRecord) noteReady()     { r.wasReady.Store(true) }
func (r *startRecord) noteTimeout()   { r.timeouts.Add(1) }
func (r *startRecord) hopeless() bool { return r.timeouts.Load() >= 2 && !r.wasReady.Load() }

func ended(process *sandbox.Process) bool {
	select {
	case <-process.Done():
		return true
	default:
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

func (st *station) stopServer() {
	if st.server != nil {
		st.server.client.Close()
		st.server.process.Stop(stopGrace)
		st.server = nil
	}
}

// serverDeath returns "" while the server lives, and then words that follow
// "ended". A command that exits 0 may have left a daemon to serve in its place.
func (st *station) serverDeath(ctx context.Context) string {
	srv := st.server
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

// makeWay readies a station for a visit, before that is told its port.
func (st *station) makeWay() error {
	st.endInterlude()
	if st.server != nil && st.serverDeath(context.Background()) != "" {
		st.stopServer()
		if err := st.box.Kill(); err != nil {
			return err
		}
	}
	if st.server == nil && st.shiftsPort {
		st.box.ReleasePort(st.port)
		st.port = 0
	}
	return nil
}

// serve starts the side's server and waits until it answers. A reused one is
// kept unless this case gives it another environment.
func (v *visit) serve(ctx context.Context) error {
	st := v.station
	if v.side.starts.hopeless() {
		return errors.New("the server was not started, since it has never become ready; the first cases show its log")
	}
	if err := v.claimPort(ctx); err != nil {
		return err
	}
	spec, err := v.sideSpec(nil, false, nil)
	if err != nil {
		return err
	}
	// Expectations are read when the station may have moved on to another port.
	v.bind("port", number(st.port))
	launch := slices.Concat(spec.Args, spec.Env)
	if old := st.server; old != nil {
		if slices.Equal(old.launch, launch) {
			// Only the case that captured a secret can mask it.
			old.process.ForgetLog()
			v.notePIDs([]int{old.process.PID()}, [2]int{})
			return nil
		}
		v.trial.hint("the %s's reused server was started again, since this case gives it another environment", v.side.role)
		st.stopServer()
		if err := st.box.Kill(); err != nil {
			return err
		}
	}
	client, err := endpoint.NewClient(endpoint.Config{URL: "http://" + st.servedAddress(), Dial: st.box.Dial, Limits: v.session.suite.Limits})
	if err != nil {
		return err
	}
	// The server outlives this visit's context: cleanups and later cases need it.
	process, err := st.box.Start(context.WithoutCancel(ctx), spec, false)
	if err != nil {
		client.Close()
		return err
	}
	st.server = &server{process: process, client: client, launch: launch}
	v.notePIDs([]int{process.PID()}, [2]int{})
	if err := v.awaitReady(ctx); err != nil {
		if ended(process) && blamesPort(process.Log()) {
			err, st.shiftsPort = fmt.Errorf("%w: %w", err, errPortTaken), true
		}
		err = fmt.Errorf("%w%s", err, v.serverLog())
		st.stopServer()
		return err
	}
	return nil
}

// blamesPort knows EADDRINUSE as C libraries and runtimes spell it.
func blamesPort(log string) bool {
	log = strings.ToLower(log)
	return strings.Contains(log, "already in use") || strings.Contains(log, "address in use") || strings.Contains(log, "addrinuse")
}

// claimPort makes sure that nothing else answers on the station's port, or a
// stranger would be compared in the side's place.
func (v *visit) claimPort(ctx context.Context) error {
	st := v.station
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, err := st.servedPort(); err != nil || st.server != nil {
		return err
	}
	conn, err := st.box.Dial(ctx, "tcp", st.servedAddress())
	if err != nil {
		return nil
	}
	conn.Close()
	st.shiftsPort = true
	return fmt.Errorf("the server was not started: %w; something listens on %d", errPortTaken, st.port)
}

func (v *visit) awaitReady(ctx context.Context) error {
	srv := v.station.server
	path, err := placeholder.Text(v.side.config.Ready, v.lookup)
	if err != nil {
		return err
	}
	timeout := v.trial.scriptTimeout()
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 50*time.Millisecond) {
		err := srv.client.Ready(waiting, path)
		if ended(srv.process) {
			if exit := srv.process.Exit(); exit != (observe.Exit{}) {
				return fmt.Errorf("the server ended before it was ready (%s)", describeExit(exit))
			}
			if err != nil && v.station.box.Activity() == sandbox.Vacant {
				return errors.New("the server ended before it was ready (exit 0)")
			}
		}
		if err == nil {
			v.side.starts.noteReady()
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
			v.side.starts.noteTimeout()
			return errors.Join(fmt.Errorf("the server was not ready after %v; it must listen on 127.0.0.1:$PORT", timeout), last)
		case <-time.After(pause):
		}
	}
}

// serverLog returns the end of what the side's server has printed, to finish a
// message with.
func (v *visit) serverLog() string {
	process := v.link.process
	if v.station.server != nil {
		process = v.station.server.process
	}
	if process == nil {
		return ""
	}
	if log := tail([]byte(process.Log()), v.session.masker.For(v.o)); log != "" {
		return "\nits log ends:" + log
	}
	return ""
}
