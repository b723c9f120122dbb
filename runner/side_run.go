package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/redact"
)

// A sideRun is one run of one case on one side. It begins and ends with an empty
// sandbox. It only puts things in order; each of its parts has one job.
type sideRun struct {
	runState
	files    fileTree
	traffic  trafficLog
	launcher launcher
	starter  serverStarter
	conn     connection
	idle     idleWaiter
	state    stateReader
	cleaner  cleaner
	steps    stepRunner
}

func (l *liveSide) newRun(t *Trial) (*sideRun, error) {
	s := l.session
	if l.startErr != nil {
		return nil, l.startErr
	}
	if err := s.missingSecret(t.c); err != nil {
		return nil, err
	}
	slot := &t.worker.home
	if l.reuses() {
		slot = &l.kept
	}
	ws, err := s.workspace(slot, t.worker.isSpare)
	if err != nil {
		return nil, err
	}
	if err := ws.prepare(); err != nil {
		return nil, err
	}
	r := &sideRun{runState: runState{session: s, trial: t, c: t.c, side: l, workspace: ws, cwd: ws.box.Cwd, home: ws.box.Home, o: &Observation{}}}
	r.o.Facts.Places = slices.Clip(ws.places)
	if l.variant != nil && l.variant.Command != "" {
		r.o.Facts.Places = append(r.o.Facts.Places, l.program.places...)
	}
	shared := &r.runState
	r.files = fileTree{runState: shared, sandboxed: l.needsSandbox(t.c)}
	r.traffic = trafficLog{runState: shared}
	r.launcher = launcher{runState: shared}
	r.starter = serverStarter{runState: shared, launcher: &r.launcher}
	r.conn = connection{runState: shared, starter: &r.starter}
	r.idle = idleWaiter{runState: shared, conn: &r.conn, traffic: &r.traffic}
	r.state = stateReader{runState: shared, launcher: &r.launcher}
	r.cleaner = cleaner{runState: shared, launcher: &r.launcher}
	r.steps = stepRunner{runState: shared, launcher: &r.launcher, conn: &r.conn, idle: &r.idle, traffic: &r.traffic, files: &r.files, state: &r.state, cleaner: &r.cleaner}
	if r.files.sandboxed {
		err = ws.box.Prepare()
	}
	return r, err
}

// needsSandbox is false for a case that only sends requests to a url side.
func (l *liveSide) needsSandbox(c *cases.Case) bool {
	side := &l.config
	usesSandbox := func(step cases.Step) bool { return driverOf(&step).usesSandbox(side) }
	return side.URL == "" || len(c.Files)+len(c.Fixtures)+len(c.Observe)+len(side.Observe) > 0 ||
		c.Setup != "" || c.Cleanup != "" || side.Setup != "" || side.Cleanup != "" ||
		slices.ContainsFunc(c.Steps, usesSandbox) || slices.ContainsFunc(side.Login, usesSandbox)
}

// Observe runs the trial's case.
func (l *liveSide) Observe(ctx context.Context, t *Trial) (*Observation, error) {
	o, err := l.observe(ctx, t)
	// No step has run, but a setup may have used up the one run that goes upstream.
	if errors.Is(err, errPortTaken) && !(t.hasUpstream() && Side(l) == l.session.recorder()) {
		return l.observe(ctx, t)
	}
	return o, err
}

func (l *liveSide) observe(ctx context.Context, t *Trial) (*Observation, error) {
	// A run ends in its cleanup, which must not run for a side that never began.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := l.newRun(t)
	if err != nil {
		return nil, err
	}
	complete := false
	err = r.withCleanup(ctx, func(ctx context.Context) error {
		err := r.run(ctx)
		complete = err == nil
		return err
	})
	if err != nil {
		err = redact.Error(r.mask, fmt.Errorf("%s: %w", l.role, err))
	}
	if r.traffic.forwarded {
		// Only one run of a case may call the upstream, even if that run failed.
		t.saveRecording(r.o.Facts)
	}
	if !complete {
		return nil, err
	}
	if t.runs == nil {
		t.runs = map[*Observation]*runState{}
	}
	t.runs[r.o] = &r.runState
	return r.o, err
}

// withCleanup runs body with a fresh stub, and whatever happens, a panic included,
// cleans up after it and leaves the workspace as the next run needs it.
func (r *sideRun) withCleanup(ctx context.Context, body func(context.Context) error) (err error) {
	limited, overrun := context.WithCancelCause(ctx)
	defer overrun(nil)
	r.o.Facts.Start = time.Now()
	if r.launcher.proxyEnv, err = r.traffic.open(overrun); err != nil {
		return fmt.Errorf("stub: %w", err)
	}
	defer func() {
		r.o.Facts.End = time.Now()
		failed := r.cleaner.run(context.WithoutCancel(ctx))
		if err = errors.Join(err, failed); failed != nil && ctx.Err() != nil {
			// An interrupted case has no result in which to say so.
			r.session.notify("cleanup-failed", 2, "case %s: %s: %s", r.c.ID, r.side.role, r.mask(failed.Error()))
		}
		r.conn.close()
		if r.files.sandboxed && !r.side.reuses() {
			err = errors.Join(err, r.workspace.reset())
		}
		r.o.Facts.Recording = r.traffic.stub.End()
		err = errors.Join(err, r.watchBetweenCases())
	}()
	return body(limited)
}

func (r *sideRun) run(ctx context.Context) error {
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if err := r.steps.runAll(ctx); err != nil {
		return err
	}
	if !r.called && !r.side.isEndpoint() && r.side.variant == nil {
		if err := r.noteUncalled(); err != nil {
			return err
		}
	}
	return r.finish(ctx)
}

func (r *sideRun) prepare(ctx context.Context) error {
	if err := r.files.create(); err != nil {
		return err
	}
	if err := r.cleaner.writeJournal(r.traffic.forwarded); err != nil {
		return err
	}
	for _, script := range []cases.Field{{Name: "the side's setup", Value: r.side.config.Setup}, {Name: "setup", Value: r.c.Setup}} {
		if script.Value == "" {
			continue
		}
		if _, err := r.launcher.runScript(ctx, script.Name, script.Value); err != nil {
			return err
		}
		if err := r.traffic.drop(); err != nil {
			return err
		}
	}
	if err := r.conn.connect(ctx); err != nil {
		return err
	}
	if err := r.steps.logIn(ctx); err != nil {
		return err
	}
	return r.files.markStart()
}

// finish takes what is observed once: state, files and the rest of the traffic.
func (r *sideRun) finish(ctx context.Context) (err error) {
	if err := r.settle(ctx); err != nil {
		return err
	}
	if err := r.traffic.collect(); err != nil {
		return err
	}
	last := &r.o.Steps[len(r.o.Steps)-1]
	if limit := overrunOf(ctx); limit != nil {
		if r.o.Incomplete() == nil {
			endOverLimit(last, limit)
		}
		ctx = context.WithoutCancel(ctx)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if r.o.Files, err = r.files.snapshot(); err != nil {
		limit, ok := errors.AsType[*observe.LimitError](err)
		if !ok {
			return fmt.Errorf("reading the sandbox: %w", err)
		}
		endOverLimit(last, limit)
	}
	return r.state.record(ctx)
}

// settle lets the side finish what the last step started, and notes a process
// that died during the case.
func (r *sideRun) settle(ctx context.Context) error {
	r.idle.awaitQuiet(ctx)
	if err := r.steps.endSession(ctx); err != nil {
		return err
	}
	srv := r.workspace.server
	if srv == nil {
		return nil
	}
	r.o.Facts.Log = srv.process.Log()
	if err := lost(srv.process); err != nil {
		return err
	}
	if srv.death = r.workspace.serverDeath(ctx); srv.death != "" && r.o.Incomplete() == nil {
		last := &r.o.Steps[len(r.o.Steps)-1]
		last.Exit, last.Succeeded = observe.Exit{Ending: observe.Broken, Detail: "the server ended" + srv.death}, false
	}
	return nil
}

// overrunOf returns the limit for which a run's context was cancelled, or nil.
func overrunOf(ctx context.Context) *observe.LimitError {
	if ctx.Err() == nil {
		return nil
	}
	limit, _ := errors.AsType[*observe.LimitError](context.Cause(ctx))
	return limit
}

func endOverLimit(step *observe.Step, limit *observe.LimitError) {
	step.Exit, step.Succeeded = observe.Exit{Ending: observe.OverLimit, Detail: limit.Key}, false
}
