package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/redact"
)

// A sideRun is one run of one case on one side. It begins and ends with an empty
// sandbox. It only puts things in order; each of its parts has one job.
type sideRun struct {
	runState
	files    fileTree
	traffic  trafficLog
	launcher launcher
	conn     connection
	idle     idleWaiter
	cleaner  cleaner
	steps    stepRunner
	// overrun ends the run's steps, for a limit that was passed.
	overrun func(error)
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
	if *slot == nil || (*slot).unusable {
		made, err := s.newWorkspace(t.worker.isSpare)
		if err != nil {
			return nil, err
		}
		*slot = made
	}
	ws := *slot
	if err := ws.prepare(); err != nil {
		return nil, err
	}
	r := &sideRun{runState: runState{session: s, trial: t, c: t.c, side: l, workspace: ws, cwd: ws.box.Cwd, home: ws.box.Home, o: &Observation{}}}
	r.values = map[string]*codec.Value{}
	r.loginState = loginState{login: t.mainLogin(), identities: map[string]*identity{}}
	r.o.Facts.Places = slices.Clip(ws.places)
	if l.variant != nil && l.variant.Command != "" {
		r.o.Facts.Places = append(r.o.Facts.Places, l.program.places...)
	}
	shared := &r.runState
	r.files = fileTree{runState: shared, sandboxed: l.needsSandbox(t.c)}
	r.calls = &callRecorder{runState: shared}
	r.traffic = trafficLog{runState: shared}
	r.launcher = launcher{runState: shared}
	r.conn = connection{runState: shared, launcher: &r.launcher}
	r.idle = idleWaiter{runState: shared, conn: &r.conn, traffic: &r.traffic}
	r.cleaner = cleaner{runState: shared, launcher: &r.launcher}
	r.steps = stepRunner{runState: shared, launcher: &r.launcher, conn: &r.conn, idle: &r.idle, traffic: &r.traffic, files: &r.files, cleaner: &r.cleaner}
	if r.files.sandboxed {
		return r, ws.box.Prepare()
	}
	return r, nil
}

// needsSandbox is false for a case that only sends requests to a url side.
func (l *liveSide) needsSandbox(c *cases.Case) bool {
	side := &l.config
	usesSandbox := func(step cases.Step) bool { return driverOf(&step).usesSandbox(side) }
	return side.URL == "" || len(c.Files)+len(c.Fixtures)+len(c.Commands) > 0 || l.hasScripts(c) ||
		slices.ContainsFunc(c.Steps, usesSandbox) || slices.ContainsFunc(loginSteps(side), usesSandbox)
}

// Observe runs the trial's case.
func (l *liveSide) Observe(ctx context.Context, t *Trial) (*Observation, error) {
	o, err := l.observe(ctx, t)
	// No step has run, but a setup may have used up the one run that goes upstream.
	if errors.Is(err, errPortTaken) && !(t.hasUpstream() && Side(l) == t.recorder()) {
		return l.observe(ctx, t)
	}
	return o, err
}

func (l *liveSide) observe(ctx context.Context, t *Trial) (*Observation, error) {
	// A run ends in its cleanup, which must not run for a side that never began.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	l.session.cores.take()
	defer l.session.cores.give()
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
	t.keepState(r.o, &r.runState)
	return r.o, err
}

// withCleanup runs body with a fresh stub, and whatever happens, a panic included,
// cleans up after it and leaves the workspace as the next run needs it.
func (r *sideRun) withCleanup(ctx context.Context, body func(context.Context) error) (err error) {
	limited, overrun := context.WithCancelCause(ctx)
	defer overrun(nil)
	r.overrun = overrun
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
		err = errors.Join(err, r.url.close(), r.calls.close())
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
	r.url.keep(true)
	stopWatching := r.files.watchLimits(r.overrun)
	err := r.steps.runAll(ctx)
	stopWatching()
	if r.url.keep(false); err != nil {
		return err
	}
	return r.finish(ctx)
}

func (r *sideRun) prepare(ctx context.Context) error {
	if err := r.calls.open(&r.launcher, r.overrun); err != nil {
		return fmt.Errorf("commands: %w", err)
	}
	if err := r.createFiles(ctx); err != nil {
		return err
	}
	if err := r.cleaner.writeJournal(r.traffic.forwarded); err != nil {
		return err
	}
	for _, script := range []cases.Field{{Name: "the side's setup", Value: r.side.config.Setup}, {Name: "setup", Value: r.c.Setup}} {
		if err := r.runUncompared(ctx, script.Name, script.Value); err != nil {
			return err
		}
	}
	forgetStartup := r.calls.mark()
	if err := r.conn.connect(ctx); err != nil {
		return err
	}
	// A reused server starts in only one of the cases.
	if r.session.comparesChanges() {
		forgetStartup()
	}
	if err := r.steps.logIn(ctx); err != nil {
		return err
	}
	return r.files.markStart()
}

// runUncompared runs a script before the steps. Its requests and calls are not compared.
func (r *sideRun) runUncompared(ctx context.Context, name, script string, env ...string) error {
	if script == "" {
		return nil
	}
	defer r.calls.mark()()
	if _, err := r.launcher.runScript(ctx, name, script, env...); err != nil {
		return err
	}
	return r.traffic.drop()
}

// finish takes what is observed once: state, files and the rest of the traffic.
func (r *sideRun) finish(ctx context.Context) (err error) {
	if err := r.settle(ctx); err != nil {
		return err
	}
	if err := errors.Join(r.traffic.collect(), r.calls.collect()); err != nil {
		return err
	}
	if err := r.collectOwnURL(ctx); err != nil {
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
	if err := r.checkReached(); err != nil {
		return err
	}
	r.launcher.noteLateOutput()
	if r.o.Files, err = r.files.snapshot(); err != nil {
		limit, ok := errors.AsType[*observe.LimitError](err)
		if !ok {
			return fmt.Errorf("reading the sandbox: %w", err)
		}
		endOverLimit(last, limit)
	}
	return r.launcher.recordState(ctx)
}

// settle lets the side finish what the last step started, and notes a process
// that died during the case.
func (r *sideRun) settle(ctx context.Context) error {
	r.idle.awaitEnd(ctx)
	if err := r.steps.endSession(ctx); err != nil {
		return err
	}
	srv := r.workspace.server
	if srv == nil {
		r.calls.awaitLeftovers(ctx)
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
	limit, _ := errors.AsType[*observe.LimitError](context.Cause(ctx))
	return limit
}

func endOverLimit(step *observe.Step, limit *observe.LimitError) {
	step.Exit, step.Succeeded = observe.Exit{Ending: observe.OverLimit, Detail: limit.Key}, false
}

// runState is what all parts of a sideRun share: the case, the side, the values
// of the placeholders, and the observation that the parts fill in.
type runState struct {
	session   *Session
	trial     *Trial
	c         *cases.Case
	side      *liveSide
	workspace *workspace
	// cwd and home are copies: expectations need them after the workspace is closed.
	cwd, home string
	o         *Observation
	// called is set once a step has reached the side.
	called bool
	calls  *callRecorder

	mu     sync.Mutex
	values map[string]*codec.Value
	loginState
	url ownURL
}

// variables returns the placeholders that have a value outside any case.
func (s *Session) variables(side string) placeholder.Vars {
	return func(name string) (*codec.Value, bool) {
		switch name {
		case "suite":
			return codec.NewString(s.suite.Dir), true
		case "run":
			return codec.NewString(s.id), true
		case "side":
			return codec.NewString(side), side != ""
		}
		if variable, ok := strings.CutPrefix(name, "env."); ok {
			value, set := s.suite.Variable(variable)
			return codec.NewString(value), set
		}
		return nil, false
	}
}

// lookup gives the placeholders that are the same for both sides of a case.
func (t *Trial) lookup(name string) (*codec.Value, bool) {
	for _, binding := range t.c.Matrix {
		if binding.Name == name {
			return binding.Value, true
		}
	}
	if name == "worker" {
		return number(t.worker.number), true
	}
	return t.session.variables("")(name)
}

// sideVariables gives the placeholders of one side's run, after the run. For a frozen
// observation, the sandbox's placeholders give their labels, such as <cwd>.
func (t *Trial) sideVariables(role string, o *Observation) placeholder.Vars {
	if v := t.runs[o]; v != nil {
		return v.lookup
	}
	return func(name string) (*codec.Value, bool) {
		for _, capture := range slices.Backward(o.Facts.Captures) {
			if capture.Name == name {
				return capture.Value, true
			}
		}
		switch name {
		case "side":
			return codec.NewString(role), true
		case "cwd", "home", "stub", "port", "run":
			return codec.NewString("<" + name + ">"), true
		}
		value, ok := t.lookup(name)
		if !ok && name == "url" {
			return codec.NewString("<self>"), true
		}
		return value, ok
	}
}

// value is lookup, whoever is logged in.
func (r *runState) value(name string) (*codec.Value, bool) {
	if value, ok := varsOf(&r.side.config, r.value)(name); ok {
		return value, true
	}
	value, ok := r.ownValue(name)
	if !ok && name == "url" && !capturesName(r.c.Steps, name) {
		return r.urlValue()
	}
	return value, ok
}

func (r *runState) ownValue(name string) (*codec.Value, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value, ok := r.values[name]; ok {
		return value, true
	}
	switch name {
	case "side":
		return codec.NewString(r.side.origin), true
	case "cwd":
		return codec.NewString(r.cwd), true
	case "home":
		return codec.NewString(r.home), true
	case "stub":
		return codec.NewString(r.workspace.stubURL), true
	case "port":
		port, err := r.workspace.servedPort()
		return number(port), err == nil
	}
	return r.trial.lookup(name)
}

func (r *runState) bind(name string, value *codec.Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values[name] = value
}

func number(n int) *codec.Value { return codec.NewInt(int64(n)) }

func (r *runState) notePIDs(pids []int, span [2]int) {
	facts := &r.o.Facts
	facts.PIDs = append(facts.PIDs, pids...)
	if facts.PIDSpan[0] == 0 {
		facts.PIDSpan[0] = span[0]
	}
	if span[1] != 0 {
		facts.PIDSpan[1] = span[1]
	}
}

// notifyOfCase adds a notice that fails a strict run. Only the first few cases get one, and
// all get a hint.
func (r *runState) notifyOfCase(kind, text string) {
	notice := Notice{Kind: kind, Text: text, Exit: ifStrict}
	if r.trial.hint("%s", text); r.trial.tape != nil {
		r.trial.tape.notices = append(r.trial.tape.notices, notice)
	}
	r.session.notifyOfCase(r.c.ID, notice)
}

// tail returns the masked end of some output, to finish a message with.
func (r *runState) tail(streams ...observe.Blob) string {
	return tailOf(r.mask, streams...)
}

func (r *runState) captured(name string) bool {
	return slices.ContainsFunc(r.o.Facts.Captures, func(c observe.Capture) bool { return c.Name == name })
}

// mask hides the secrets, places and secret captures that are known so far.
func (r *runState) mask(text string) string { return r.session.masker.For(r.o)(text) }
