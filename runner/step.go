package runner

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// stepRunner runs the login steps and the case's steps. It does what all kinds of
// step share, such as captures and retries, and leaves the action to a driver.
type stepRunner struct {
	*runState
	launcher *launcher
	conn     *connection
	idle     *idleWaiter
	traffic  *trafficLog
	files    *fileTree
	cleaner  *cleaner

	// history holds the turns of the inputs so far, and unmeasured the metrics that a reply lacked.
	history    []*codec.Value
	unmeasured []string
}

func (s *stepRunner) runAll(ctx context.Context) error {
	announce := func(int) {}
	if variant := s.side.variant; variant != nil && variant.Step != nil {
		announce = variant.Step
	}
	defer announce(-1)
	defer s.conn.actAs(s.trial.mainLogin(), false)
	for i := range s.c.Steps {
		if i > 0 {
			s.idle.await(ctx)
		}
		announce(i)
		s.noteStepOfCalls(i)
		s.conn.actAs(s.trial.loginOf(&s.c.Steps[i]), false)
		step, err := s.stepWithTraffic(ctx, i)
		if err == nil {
			err = s.endStep(ctx, i)
		}
		if err != nil && len(s.c.Steps) > 1 {
			err = fmt.Errorf("step %s: %w", s.c.Steps[i].ID, err)
		}
		if err != nil {
			return err
		}
		s.o.Steps = append(s.o.Steps, step)
		if !step.Exit.Complete() {
			break
		}
	}
	return nil
}

// noteStepOfCalls gives the calls that follow to step i. That is compared only while no process of
// an earlier step lives on.
func (s *stepRunner) noteStepOfCalls(i int) {
	if len(s.c.Commands) > 0 && len(s.c.Steps) > 1 {
		certain := !s.side.isEndpoint() && s.c.Steps[i].StartsProgram() && s.workspace.box.Activity() == sandbox.Empty
		s.calls.beginStep(s.c.Steps[i].ID, certain)
	}
}

// stepWithTraffic runs step i, and notes which requests are its own if it expects
// something of them. The last step also gets the requests that come after it. A step
// with "eventually" also gets those that came before it.
func (s *stepRunner) stepWithTraffic(ctx context.Context, i int) (observe.Step, error) {
	step := &s.c.Steps[i]
	if step.Expect == nil || step.Expect.Traffic == nil || len(s.c.Steps) == 1 {
		return s.step(ctx, step)
	}
	bounds := [2]int{0, math.MaxInt32}
	if step.Eventually == 0 {
		if err := s.traffic.collect(); err != nil {
			return observe.Step{}, err
		}
		bounds[0] = len(s.o.Traffic)
	}
	result, err := s.step(ctx, step)
	if err == nil && i < len(s.c.Steps)-1 {
		s.idle.awaitQuiet(ctx)
		err = s.traffic.collect()
		bounds[1] = len(s.o.Traffic)
	}
	result.Requests = &bounds
	return result, err
}

// step runs one step, as often as eventually asks, and takes its captures.
func (s *stepRunner) step(ctx context.Context, step *cases.Step) (observe.Step, error) {
	if err := s.conn.chooseKey(); err != nil {
		return observe.Step{}, err
	}
	act := s.act
	if step.Eventually > 0 {
		act = s.eventually
	}
	result, err := act(ctx, step)
	if limit := overrunOf(ctx); limit != nil {
		endOverLimit(&result, limit)
		err = nil
	} else if err == nil {
		err = ctx.Err()
	}
	if s.side.config.URL != "" && !s.conn.answered {
		if err == nil && refused(result.Exit) {
			err = fmt.Errorf("%s is unreachable: %s", s.side.Info().Target, result.Exit)
		}
		if err != nil {
			s.showAddress()
		}
	}
	if err != nil {
		return observe.Step{}, err
	}
	result.ID = step.ID
	return result, s.capture(&result, step.Capture)
}

// capture binds what a step yields. One that finds nothing breaks the step, but
// the others are still bound, for the cleanup.
func (s *stepRunner) capture(result *observe.Step, captures []cases.Capture) error {
	for _, c := range captures {
		value, err := endpoint.Capture(result, c, s.session.suite.Limits.Depth)
		if err != nil {
			if result.Exit.Complete() {
				breakStep(result, fmt.Sprintf("capture %q found nothing", c.Name))
				s.trial.hint("%s, step %s: capture %q: %s", s.side.role, result.ID, c.Name, s.mask(err.Error()))
			}
			continue
		}
		captured := observe.Capture{Name: s.bindCapture(c.Name, value), Value: value, Secret: c.Secret, Volatile: c.Volatile, At: c.At}
		s.o.Facts.Captures = append(s.o.Facts.Captures, captured)
		if err := s.cleaner.pending.note(captured, s.holdsSecret); err != nil {
			return err
		}
	}
	return nil
}

// breakStep marks a step as the last that can run, without losing how it ended.
func breakStep(result *observe.Step, why string) {
	if result.Exit != (observe.Exit{}) {
		why = describeExit(result.Exit) + ", and " + why
	}
	result.Exit = observe.Exit{Ending: observe.Broken, Detail: why}
}

// expectationOf returns what a step must meet: its own expect, or for the last
// step the case's.
func (r *runState) expectationOf(step *cases.Step) *expect.Spec {
	if step.Expect == nil && step == &r.c.Steps[len(r.c.Steps)-1] {
		return r.c.Expect
	}
	return step.Expect
}

func (s *stepRunner) eventually(ctx context.Context, step *cases.Step) (observe.Step, error) {
	if err := s.traffic.collect(); err != nil {
		return observe.Step{}, err
	}
	deadline := time.Now().Add(step.Eventually)
	start, forgetTries := len(s.o.Traffic), s.calls.mark()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		// A server's calls may be what the step is waiting for.
		if !s.side.isEndpoint() {
			forgetTries()
		}
		result, err := s.act(ctx, step)
		if err != nil {
			return result, err
		}
		if err := s.traffic.keepLastTry(start); err != nil {
			return result, err
		}
		holds, err := s.meetsExpectation(ctx, step, result)
		left := time.Until(deadline)
		if holds || err != nil || left <= 0 {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(min(pause, left)):
		}
	}
}

func (s *stepRunner) meetsExpectation(ctx context.Context, step *cases.Step, result observe.Step) (_ bool, err error) {
	spec := s.expectationOf(step)
	if spec == nil {
		return result.Succeeded, nil
	}
	now := Observation{Steps: []observe.Step{result}, Traffic: s.o.Traffic, Facts: s.o.Facts}
	if len(spec.Files) > 0 {
		if now.Files, err = s.files.snapshot(); err != nil {
			return false, err
		}
	}
	if spec.Calls != nil {
		if now.Calls, err = s.calls.sofar(); err != nil {
			return false, err
		}
		// The step may be waiting for a call that an earlier one caused.
		for i := range now.Calls {
			now.Calls[i].During = ""
		}
	}
	if len(spec.State) > 0 {
		var unread []error
		if now.State, unread, err = s.launcher.readState(ctx); err != nil || unread != nil {
			return false, err
		}
	}
	return expect.Holds(spec, &now, s.trial.expectEnv(s.lookup, &now)), nil
}
