package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/stub"
)

// A visit is one run of one case on one side, from an empty sandbox to an empty
// sandbox.
type visit struct {
	session *Session
	trial   *Trial
	c       *cases.Case
	side    *liveSide
	station *station
	// cwd and home outlast the station, for expectations that name them.
	cwd, home string
	o         *Observation

	stub      *stub.Session
	proxyEnv  []string
	forwarded bool
	// resumed is set when only the cleanup of a killed run's visit is left.
	resumed bool
	// sandboxed is false for requests to a url side, which leave the sandbox be.
	sandboxed        bool
	aliased, shimmed bool
	// called is set once an action has reached the side.
	called bool
	// before is the tree at the first step, when only changes are compared.
	before  []observe.File
	pending *pendingCleanup
	link    link

	mu     sync.Mutex
	values map[string]*codec.Value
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
	// A visit ends in its cleanup, which must not run for a side that never began.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	v, err := l.newVisit(t)
	if err != nil {
		return nil, err
	}
	complete := false
	err = v.within(ctx, func(ctx context.Context) error {
		err := v.run(ctx)
		complete = err == nil
		return err
	})
	if err != nil {
		err = &maskedError{l.session.masker.For(v.o)(fmt.Sprintf("%s: %v", l.role, err)), err}
	}
	if v.forwarded {
		// Even a run that failed has been upstream, and must be the only one.
		t.remember(v.o.Facts)
	}
	if !complete {
		return nil, err
	}
	if t.visits == nil {
		t.visits = map[*Observation]*visit{}
	}
	t.visits[v.o] = v
	return v.o, err
}

func (l *liveSide) newVisit(t *Trial) (*visit, error) {
	s := l.session
	if l.unfit != nil {
		return nil, &maskedError{s.masker.Text(l.unfit.Error()), l.unfit}
	}
	if err := s.missingSecret(t.c); err != nil {
		return nil, err
	}
	slot := &t.worker.home
	if l.reuses() {
		slot = &l.kept
	}
	st, err := s.station(slot, t.worker.isSpare)
	if err != nil {
		return nil, err
	}
	if err := st.makeWay(); err != nil {
		return nil, err
	}
	v := &visit{session: s, trial: t, c: t.c, side: l, station: st, cwd: st.box.Cwd, home: st.box.Home, o: &Observation{}}
	v.o.Facts.Places = slices.Clip(st.places)
	if l.variant != nil && l.variant.Command != "" {
		v.o.Facts.Places = append(v.o.Facts.Places, l.program.places...)
	}
	v.sandboxed = l.config.URL == "" || v.needsSandbox()
	if v.sandboxed {
		return v, st.box.Prepare()
	}
	return v, nil
}

func (v *visit) needsSandbox() bool {
	c, side := v.c, &v.side.config
	isShell := func(step cases.Step) bool { return step.Shell != "" }
	return len(c.Files)+len(c.Fixtures)+len(c.Observe)+len(side.Observe) > 0 ||
		c.Setup != "" || c.Cleanup != "" || side.Setup != "" || side.Cleanup != "" ||
		slices.ContainsFunc(c.Steps, isShell) || slices.ContainsFunc(side.Login, isShell) || side.Ask != nil && isShell(side.Ask.Step)
}

// within runs body with a fresh stub, and whatever happens, a panic included,
// cleans up after it and leaves the station as the next visit needs it.
func (v *visit) within(ctx context.Context, body func(context.Context) error) (err error) {
	limited, overrun := context.WithCancelCause(ctx)
	defer overrun(nil)
	v.o.Facts.Start = time.Now()
	if err := v.openStub(overrun); err != nil {
		return fmt.Errorf("stub: %w", err)
	}
	defer func() {
		v.o.Facts.End = time.Now()
		failed := v.cleanUp(context.WithoutCancel(ctx))
		if err = errors.Join(err, failed); failed != nil && ctx.Err() != nil {
			// An interrupted case has no result in which to say so.
			v.session.notify("cleanup-failed", 2, "case %s: %s: %s", v.c.ID, v.side.role, v.session.masker.For(v.o)(failed.Error()))
		}
		v.link.close()
		if v.sandboxed && !v.side.reuses() {
			err = errors.Join(err, v.station.reset())
		}
		v.o.Facts.Recording = v.stub.End()
		err = errors.Join(err, v.beginInterlude())
	}()
	return body(limited)
}

func (v *visit) run(ctx context.Context) error {
	if err := v.prepare(ctx); err != nil {
		return err
	}
	if err := v.runSteps(ctx); err != nil {
		return err
	}
	if !v.called && !v.side.isEndpoint() && v.side.variant == nil {
		if err := v.noteUncalled(); err != nil {
			return err
		}
	}
	return v.conclude(ctx)
}

func (v *visit) runSteps(ctx context.Context) error {
	announce := func(int) {}
	if variant := v.side.variant; variant != nil && variant.Step != nil {
		announce = variant.Step
	}
	defer announce(-1)
	for i := range v.c.Steps {
		if i > 0 {
			v.awaitRest(ctx)
		}
		announce(i)
		step, err := v.watchedStep(ctx, i)
		if err != nil {
			return inStep(v.c, v.c.Steps[i].ID, err)
		}
		v.o.Steps = append(v.o.Steps, step)
		if !step.Exit.Complete() {
			break
		}
	}
	return nil
}

// inStep names the step in an error, where the case has more than one.
func inStep(c *cases.Case, id string, err error) error {
	if len(c.Steps) == 1 {
		return err
	}
	return fmt.Errorf("step %s: %w", id, err)
}

func (v *visit) prepare(ctx context.Context) (err error) {
	if v.sandboxed {
		if err := v.layFiles(); err != nil {
			return err
		}
	}
	if err := v.notePendingCleanup(); err != nil {
		return err
	}
	for _, script := range []cases.Field{{Name: "the side's setup", Value: v.side.config.Setup}, {Name: "setup", Value: v.c.Setup}} {
		if script.Value == "" {
			continue
		}
		if _, err := v.runScript(ctx, script.Name, script.Value); err != nil {
			return err
		}
		if err := v.dropTraffic(); err != nil {
			return err
		}
	}
	if err := v.connect(ctx); err != nil {
		return err
	}
	if err := v.logIn(ctx); err != nil {
		return err
	}
	if v.sandboxed && v.session.comparesChanges() {
		v.before, err = v.station.box.Snapshot(v.trial.store, v.session.suite.Limits)
	}
	return err
}

// conclude takes what is observed once: state, files and the rest of the traffic.
func (v *visit) conclude(ctx context.Context) (err error) {
	if err := v.settle(ctx); err != nil {
		return err
	}
	if err := v.collectTraffic(); err != nil {
		return err
	}
	last := &v.o.Steps[len(v.o.Steps)-1]
	if limit := overrunOf(ctx); limit != nil {
		if v.o.Incomplete() == nil {
			last.Exit, last.Succeeded = observe.Exit{Ending: observe.OverLimit, Detail: limit.Key}, false
		}
		ctx = context.WithoutCancel(ctx)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if v.o.Files, err = v.files(); err != nil {
		var limit *observe.LimitError
		if !errors.As(err, &limit) {
			return fmt.Errorf("reading the sandbox: %w", err)
		}
		last.Exit, last.Succeeded = observe.Exit{Ending: observe.OverLimit, Detail: limit.Key}, false
	}
	return v.takeState(ctx)
}

// overrunOf returns the limit for which a visit's context was cancelled, or nil.
func overrunOf(ctx context.Context) *observe.LimitError {
	if ctx.Err() == nil {
		return nil
	}
	limit, _ := errors.AsType[*observe.LimitError](context.Cause(ctx))
	return limit
}
