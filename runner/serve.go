package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// settleTime is how long a server must be quiet before its case is over: it may
// answer first, and call out or write afterwards.
const settleTime = 25 * time.Millisecond

// server is a serve command that is running.
type server struct {
	process *sandbox.Process
	client  *endpoint.Client
	// launch is its command line and environment.
	launch []string
	// detached is set when the command left a daemon to serve in its place.
	detached bool
}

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

// serve starts the side's server and waits until it answers. A reused one is
// kept unless it has died, or this case gives it another environment.
func (v *visit) serve(ctx context.Context) error {
	st := v.station
	if err := v.claimPort(ctx); err != nil {
		return err
	}
	spec, err := v.sideSpec(nil, false, nil)
	if err != nil {
		return err
	}
	launch := slices.Concat(spec.Args, spec.Env)
	if old := st.server; old != nil {
		if slices.Equal(old.launch, launch) && (old.detached || !ended(old.process)) {
			v.notePIDs([]int{old.process.PID()}, [2]int{})
			return nil
		}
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
		err = fmt.Errorf("%w%s", err, v.serverLog())
		st.stopServer()
		return err
	}
	return nil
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
	taken := st.port
	st.port = 0
	return fmt.Errorf("something already listens on port %d, on which the server was to start", taken)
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
			srv.detached = true
		}
		if err == nil {
			return nil
		}
		if last == nil || waiting.Err() == nil {
			last = err
		}
		select {
		case <-waiting.Done():
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return errors.Join(fmt.Errorf("the server was not ready after %v; it must listen on 127.0.0.1:$PORT", timeout), last)
		case <-time.After(pause):
		}
	}
}

// settle lets a server or a stdio process finish what the last step set going,
// and notes a server that did not live through its case.
func (v *visit) settle(ctx context.Context) error {
	last := &v.o.Steps[len(v.o.Steps)-1]
	if v.link.stdio != nil && v.c.Steps[len(v.o.Steps)-1].Send != nil && last.Exit.Complete() {
		closing, cancel := context.WithTimeout(ctx, stopGrace)
		defer cancel()
		if err := v.link.stdio.Finish(closing, last); err != nil {
			return err
		}
	}
	if process := v.link.process; process != nil {
		if err := lost(process); err != nil {
			return err
		}
		v.link.hangUp()
		v.o.Facts.Log = process.Log()
	}
	srv := v.station.server
	if srv == nil {
		return nil
	}
	v.stub.Settle(ctx, settleTime)
	v.o.Facts.Log = srv.process.Log()
	if err := lost(srv.process); err != nil {
		return err
	}
	if !srv.detached && ended(srv.process) && v.o.Incomplete() == nil {
		ending := observe.Exit{Ending: observe.Broken, Detail: "the server ended (" + describeExit(srv.process.Exit()) + ")"}
		last.Exit, last.Succeeded = ending, false
	}
	return nil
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
