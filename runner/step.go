package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// step runs one step, as often as eventually asks, and takes its captures.
func (v *visit) step(ctx context.Context, step *cases.Step) (observe.Step, error) {
	act := v.act
	if step.Eventually > 0 {
		act = v.eventually
	}
	result, err := act(ctx, step)
	if limit := overrunOf(ctx); limit != nil {
		result.Exit, result.Succeeded, err = observe.Exit{Ending: observe.OverLimit, Detail: limit.Key}, false, nil
	} else if err == nil {
		err = ctx.Err()
	}
	if v.side.config.URL != "" && !v.link.answered {
		if err == nil && refused(result.Exit) {
			err = fmt.Errorf("%s is unreachable: %s", v.side.Info().Target, result.Exit)
		}
		if err != nil {
			v.showAddress()
		}
	}
	if err != nil {
		return observe.Step{}, err
	}
	result.ID = step.ID
	return result, v.capture(&result, step.Capture)
}

func (v *visit) act(ctx context.Context, step *cases.Step) (observe.Step, error) {
	switch {
	case step.Input != nil:
		return v.ask(ctx, step)
	case step.Request != nil || step.RPC != nil || step.Send != nil:
		return v.exchange(ctx, step)
	}
	return v.runProcess(ctx, step)
}

// capture binds what a step yields. One that finds nothing breaks the step, but
// the others are still bound, for the cleanup.
func (v *visit) capture(result *observe.Step, captures []cases.Capture) error {
	for _, c := range captures {
		value, err := endpoint.Capture(result, c, v.session.suite.Limits.Depth)
		if err != nil {
			if result.Exit.Complete() {
				breakStep(result, fmt.Sprintf("capture %q found nothing", c.Name))
				v.trial.hint("%s, step %s: capture %q: %s", v.side.role, result.ID, c.Name, v.session.masker.For(v.o)(err.Error()))
			}
			continue
		}
		v.bind(c.Name, value)
		captured := observe.Capture{Name: c.Name, Value: value, Secret: c.Secret, Volatile: c.Volatile, At: c.At}
		v.o.Facts.Captures = append(v.o.Facts.Captures, captured)
		if err := v.pending.note(captured, v.session.masker); err != nil {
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
func (v *visit) expectationOf(step *cases.Step) *expect.Spec {
	if step.Expect == nil && step == &v.c.Steps[len(v.c.Steps)-1] {
		return v.c.Expect
	}
	return step.Expect
}

func (v *visit) eventually(ctx context.Context, step *cases.Step) (observe.Step, error) {
	if err := v.collectTraffic(); err != nil {
		return observe.Step{}, err
	}
	deadline := time.Now().Add(step.Eventually)
	start := len(v.o.Traffic)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		result, err := v.act(ctx, step)
		if err != nil {
			return result, err
		}
		if err := v.keepLastTry(start); err != nil {
			return result, err
		}
		holds, err := v.holds(ctx, step, result)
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

// keepLastTry collects a try's traffic in place of that of earlier tries, which
// begins at start. A server also calls out by itself, and that may be the very
// thing awaited, so only those of its calls go that the new try repeats.
func (v *visit) keepLastTry(start int) error {
	requests, err := v.stub.Take()
	earlier := slices.DeleteFunc(v.o.Traffic[start:], func(old observe.Request) bool {
		return !v.side.isEndpoint() || slices.ContainsFunc(requests, func(r observe.Request) bool {
			return r.Method == old.Method && r.Origin == old.Origin && r.Path == old.Path
		})
	})
	v.o.Traffic = append(v.o.Traffic[:start+len(earlier)], requests...)
	return err
}

func (v *visit) holds(ctx context.Context, step *cases.Step, result observe.Step) (_ bool, err error) {
	spec := v.expectationOf(step)
	if spec == nil {
		return result.Succeeded, nil
	}
	now := Observation{Steps: []observe.Step{result}, Traffic: v.o.Traffic, Facts: v.o.Facts}
	if len(spec.Files) > 0 {
		if now.Files, err = v.files(); err != nil {
			return false, err
		}
	}
	if len(spec.State) > 0 {
		var unread []error
		if now.State, unread, err = v.state(ctx); err != nil || unread != nil {
			return false, err
		}
	}
	return expect.Holds(spec, &now, v.trial.expectEnv(v.lookup, &now)), nil
}

// logIn runs the side's login steps, of which only the captures are kept.
func (v *visit) logIn(ctx context.Context) error {
	steps := v.side.config.Login
	if len(steps) == 0 {
		return nil
	}
	if err := v.collectTraffic(); err != nil {
		return err
	}
	earlier := len(v.o.Traffic)
	v.link.loggingIn = true
	defer func() { v.link.loggingIn = false }()
	for i := range steps {
		result, err := v.step(ctx, &steps[i])
		if err == nil {
			err = v.checkLogin(ctx, &steps[i], result)
		}
		if err != nil {
			return fmt.Errorf("login step %s: %w", steps[i].ID, err)
		}
	}
	v.awaitRest(ctx)
	v.o.Traffic, v.called = v.o.Traffic[:earlier], false
	return v.dropTraffic()
}

func (v *visit) checkLogin(ctx context.Context, step *cases.Step, result observe.Step) error {
	holds, err := v.holds(ctx, step, result)
	if err != nil || holds && result.Exit.Complete() {
		return err
	}
	ending := describeExit(result.Exit)
	if r := result.Response; r != nil && r.Status != 0 {
		ending = fmt.Sprintf("status %d", r.Status)
		if !result.Exit.Complete() {
			ending += ", " + result.Exit.String()
		}
	}
	said := result.Stderr.Bytes
	if r := result.Response; r != nil && !result.Succeeded {
		said = r.Body.Bytes
	}
	v.awaitRest(ctx)
	return fmt.Errorf("it failed (%s)%s%s", ending, v.tail(said), v.serverLog())
}
