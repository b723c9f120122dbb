package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// scriptFailure is a script that ran, and did not succeed.
type scriptFailure struct {
	error
	exit observe.Exit
}

// isCompared reports whether this run is held against a run of the oracle.
func (r *runState) isCompared() bool {
	return r.side.role != roleOracle && r.session.oracle != nil && !r.c.ExpectOnly
}

// recordState observes the state after the last step.
func (l *launcher) recordState(ctx context.Context) error {
	state, unread, err := l.readState(ctx)
	l.o.State = state
	// A failed observe script is an error for the oracle. For a side that is compared with
	// the oracle, it is a difference.
	if !l.isCompared() {
		return errors.Join(append(unread, err)...)
	}
	for _, failure := range unread {
		l.trial.hint("%s: %v", l.side.role, failure)
	}
	return err
}

// readState runs the observe scripts, and adds the dialogs' screens. A side's script stands in for the case's of the same
// name, since each side may keep its data in a store of its own. unread lists the
// scripts that failed, perhaps because the side left no data.
func (l *launcher) readState(ctx context.Context) (state []observe.State, unread []error, _ error) {
	for _, probe := range slices.Concat(l.side.config.Observe, l.c.Observe) {
		if slices.ContainsFunc(state, func(known observe.State) bool { return known.Name == probe.Name }) {
			continue
		}
		out, err := l.runScript(ctx, "observe "+probe.Name, probe.Value)
		content := observe.Content{Bytes: out}
		switch failure := missingState(err); {
		case err == nil:
		case l.o.Incomplete() != nil && ctx.Err() == nil:
			// A step failed before this script did, and the step is what is reported.
			continue
		case failure != nil:
			content = observe.Text("(observe " + probe.Name + " failed: " + describeExit(failure.exit) + ")\n")
			unread = append(unread, err)
		default:
			return nil, nil, err
		}
		state = append(state, observe.State{Name: probe.Name, Content: content})
	}
	for _, s := range l.screens {
		if slices.ContainsFunc(state, func(known observe.State) bool { return known.Name == s.name }) {
			return nil, nil, fmt.Errorf("a screen and an observe script are both named %q; rename one", s.name)
		}
		state = append(state, observe.State{Name: s.name, Content: observe.Text(s.text)})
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
