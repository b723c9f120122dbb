package selftest

import (
	"context"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

const reasonTimeout = "it timed out"

// observe runs the case on a mutant that follows, at each step, the order that
// orders returns. Setup, login and cleanup meet the oracle as it is.
func (e *exam) observe(ctx context.Context, orders func(step int) *mutation.Order) (*observe.Observation, error) {
	control, err := mutation.Listen(e.study.newSocket())
	if err != nil {
		return nil, err
	}
	defer control.Close()

	variant := runner.Variant{Wrapper: control.Wrapper(), Traffic: control.Relay}
	if e.oracle.Command == nil {
		variant.Traffic, variant.Front = control.Proxy, control.Front
	}
	last := orders(len(e.c.Steps) - 1)
	onFiles := last != nil && last.Op.OnFiles()
	if e.oracle.Serve != nil && onFiles {
		control.Arm(last) // the server starts before the first step
	}
	variant.Step = func(step int) {
		if step < 0 {
			if onFiles {
				control.AlterFiles()
			}
			// A server may still call out after its last answer, and is given time to.
			if e.oracle.Serve == nil || last == nil || !last.Op.OnRequests() || e.c.Cleanup+e.oracle.Cleanup != "" {
				control.Arm(nil)
			}
			return
		}
		order := orders(step)
		if signal := e.c.Steps[step].Signal; order != nil && signal != nil {
			order = new(*order)
			order.GroupSignal = signal.Name
		}
		control.Arm(order)
	}
	side, err := e.study.session.Variant(variant)
	if err != nil {
		return nil, err
	}
	o, err := e.trial.Observe(ctx, side)
	if err == nil {
		o.Facts.PIDs = append(o.Facts.PIDs, control.Children()...)
	}
	return o, err
}

// launch runs the mutant for a target. rule is the one that is expected to hide it.
// There is no mutant if the target turns out to be noise.
func (e *exam) launch(ctx context.Context, t target, rule *normalize.Rule) (*Mutant, error) {
	m := &Mutant{Name: t.name, Channel: t.channel, Case: e.id, Change: e.mask(t.change), Status: Inconclusive}
	o, err := e.observe(ctx, func(step int) *mutation.Order {
		switch {
		case step == t.step, t.order.Op.OnRequests():
		case t.order.Op.OnFiles() && (step == len(e.c.Steps)-1 || e.resident()):
		case t.order.Op == mutation.StreamToken && e.resident() && t.channel == observe.ChannelResponse:
		default:
			return nil
		}
		return &t.order
	})
	if m.Reason = e.unfair(o, err); m.Reason != "" {
		return m, ctx.Err()
	}
	if t.staged {
		o = observe.Clone(o)
		t.rehearse(o)
	}
	if t.read(o) == t.read(e.runs[0]) {
		m.Reason = "the change did not reach what is observed"
		return m, nil
	}
	if t.swapped != nil && !t.swapped(o) {
		return nil, nil
	}
	comparison, err := e.trial.Compare(ctx, e.runs[0], o, e.rules)
	if err != nil {
		m.Reason = e.unfair(o, err)
		return m, ctx.Err()
	}
	if e.shows(comparison, t) {
		m.Status, m.Caught = Caught, true
		return m, nil
	}
	if rule == nil {
		// The rehearsal was wrong, so nothing has yet made sure that the target is stable.
		if rule = e.hider(comparison, t.channel); rule == nil {
			m.Reason = "the change fell under an always-on mask"
			return m, nil
		}
		if stable, err := e.stable(ctx, t, rule); !stable {
			return nil, err
		}
	}
	e.blame(m, rule, declares(rule, t))
	return m, nil
}

// unfair says why a mutant's run proves nothing, or returns "".
func (e *exam) unfair(o *observe.Observation, err error) string {
	if err != nil {
		line, _, _ := strings.Cut(err.Error(), "\n")
		return e.mask(line)
	}
	for _, step := range o.Steps {
		switch {
		case step.Exit.Ending == observe.TimedOut:
			return reasonTimeout
		case step.Exit.Ending == observe.OverLimit:
			return fmt.Sprintf("it passed the limit %s", step.Exit.Detail)
		case strings.Contains(head(&step.Stderr, surveyedBytes), mutation.FailedToWrap):
			return "it could not start"
		}
	}
	return ""
}

// hider returns a rule that hid something on a channel.
// It prefers one without a reason.
func (e *exam) hider(comparison runner.Comparison, channel string) (found *normalize.Rule) {
	for _, hidden := range comparison.Hidden {
		for i := range e.rules {
			rule := &e.rules[i]
			if hidden.Channel == channel && e.mask(rule.String()) == hidden.Rule && (found == nil || found.Reason != "") {
				found = rule
			}
		}
	}
	return found
}

func (e *exam) blame(m *Mutant, rule *normalize.Rule, declared bool) {
	bare := *rule
	bare.Reason = ""
	m.Status, m.HiddenBy, m.Source = Survived, e.mask(bare.String()), rule.Source
	if declared {
		m.Status, m.Reason = BlindSpot, e.mask(rule.Reason)
	}
}
