package calibrate

import (
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// alive reports whether a step succeeded, or failed in the way that is expected.
func alive(c *cases.Case, o *runner.Observation) bool {
	for i, step := range o.Steps {
		expects := []*cases.Expect{c.Steps[i].Expect}
		if i == len(c.Steps)-1 {
			expects = append(expects, c.Expect)
		}
		if step.Succeeded || slices.ContainsFunc(expects, func(e *cases.Expect) bool { return e != nil && meetsStatus(e, step) }) {
			return true
		}
	}
	return false
}

func meetsStatus(e *cases.Expect, step observe.Step) bool {
	if r := step.Response; r != nil {
		return slices.Contains(e.Status, strconv.Itoa(r.Status)) || slices.Contains(e.Status, r.Code)
	}
	return slices.Contains(e.Exit, step.Exit.String()) || slices.Contains(e.Exit, step.Exit.Detail)
}

// moveTo returns a copy of what is compared in an observation, with its blobs
// in a store that outlives the trial.
func moveTo(store *observe.Store, o *runner.Observation) (moved *runner.Observation, err error) {
	moved = observe.Clone(o)
	moved.Facts.Recording = nil
	for s := range observe.Slots(moved) {
		if c := s.Content; c != nil && c.Bytes.Len() > 0 {
			if c.Bytes, err = store.Save(c.Bytes.Reader()); err != nil {
				return nil, err
			}
		}
	}
	return moved, nil
}
