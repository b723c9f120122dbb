package runner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// scriptFailure is a script that ran, and did not succeed.
type scriptFailure struct {
	error
	exit observe.Exit
}

// takeState observes the state after the last step.
func (v *visit) takeState(ctx context.Context) error {
	state, unread, err := v.state(ctx)
	v.o.State = state
	// Where the oracle's state could be read, that another's cannot is a difference.
	if v.side.role == roleOracle || v.session.oracle == nil || v.c.ExpectOnly {
		return errors.Join(append(unread, err)...)
	}
	for _, failure := range unread {
		v.trial.hint("%s: %v", v.side.role, failure)
	}
	return err
}

// state runs the observe scripts. A side's script stands in for the case's of
// the same name, since each side may keep its data in a store of its own. unread
// has the failures of those that may have found nothing to read.
func (v *visit) state(ctx context.Context) (state []observe.State, unread []error, _ error) {
	for _, probe := range slices.Concat(v.side.config.Observe, v.c.Observe) {
		if slices.ContainsFunc(state, func(s observe.State) bool { return s.Name == probe.Name }) {
			continue
		}
		out, err := v.runScript(ctx, "observe "+probe.Name, probe.Value)
		content := observe.Content{Bytes: out}
		switch failure := missingState(err); {
		case err == nil:
		case v.o.Incomplete() != nil && ctx.Err() == nil:
			// The side broke first, and that is the finding.
			continue
		case failure != nil:
			content = observe.Text("(observe " + probe.Name + " failed: " + describeExit(failure.exit) + ")\n")
			unread = append(unread, err)
		default:
			return nil, nil, err
		}
		state = append(state, observe.State{Name: probe.Name, Content: content})
	}
	slices.SortFunc(state, func(a, b observe.State) int { return strings.Compare(a.Name, b.Name) })
	return state, unread, nil
}

// missingState returns the failure of a script that may have found nothing to
// read. One that timed out, or could not find its own commands, says nothing of the side.
func missingState(err error) *scriptFailure {
	const cannotExecute, notFound = 126, 127
	failure, ok := errors.AsType[*scriptFailure](err)
	if !ok || failure.exit.Ending != observe.Exited || failure.exit.Code == cannotExecute || failure.exit.Code == notFound {
		return nil
	}
	return failure
}
