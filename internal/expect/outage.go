package expect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// OutageError says that a side did not deal with a step, so that the expectations
// say nothing about it.
type OutageError struct {
	step, outage string
}

func (e *OutageError) Error() string {
	remedy := `name it in the step's "status" or "exit"`
	if e.outage == observe.OutageInBody {
		remedy = `expect a "body" that contains "error"`
	}
	return fmt.Sprintf("step %s: an outage (%s) is not an answer or a refusal; run it again when the side works, or if this is intended, %s", e.step, e.outage, remedy)
}

// Allows reports whether s, which may be nil, names the outage in which the step ended.
func Allows(s *Spec, step *observe.Step, vars placeholder.Vars) bool {
	if s == nil {
		return false
	}
	if step.Outage() == observe.OutageInBody {
		return s.Body != nil && strings.Contains(s.Body.String(), "error")
	}
	if step.Response == nil || step.Exit != (observe.Exit{}) {
		return namesExit(s, step.Exit, vars)
	}
	return slices.ContainsFunc(s.Status, func(name string) bool {
		name, err := placeholder.Text(name, vars)
		return err == nil && isStatus(name, step.Response)
	})
}

// holdsOnSilence reports whether a side could meet one of the expectations by doing nothing.
func (s *Spec) holdsOnSilence() bool {
	if s == nil {
		return false
	}
	return s.Refuses != nil || s.Degrades != nil && !*s.Degrades || len(s.Judges) > 0 || s.Traffic != nil && len(s.Traffic.NotContains) > 0 ||
		s.Calls != nil && len(s.Calls.NotContains) > 0 ||
		slices.ContainsFunc([]*Text{s.Stdout, s.Stderr, s.Body, s.Answer}, (*Text).bans) ||
		slices.ContainsFunc(slices.Concat(s.Headers, s.Files, s.State), func(n Named) bool { return n.Absent || n.Text.bans() })
}

func (t *Text) bans() bool {
	findsNothing := func(j JSON) bool {
		return len(j.Text.NotContains)+len(j.Text.NotMatches) > 0 || j.Absent != nil && *j.Absent || j.Count != nil && j.Count.Text == "0"
	}
	return t != nil && (len(t.NotContains)+len(t.NotMatches) > 0 || slices.ContainsFunc(t.JSON, findsNothing))
}

// specsOf returns the blocks that apply to step i. Either may be nil.
func (c Contract) specsOf(i, last int) (specs [2]*Spec) {
	if i < len(c.Steps) {
		specs[0] = c.Steps[i]
	}
	if i == last {
		specs[1] = c.Case
	}
	return specs
}

// outage returns an error for the first outage that the contract would misread. Unless
// scores decide, an outage that plainly breaks an expectation stays a failure, which can be pinned.
func (e *evaluation) outage(ctx context.Context, c Contract, last int) error {
	for i := range e.o.Steps {
		step, specs := &e.o.Steps[i], c.specsOf(i, last)
		outage := step.Outage()
		if outage == "" || Allows(specs[0], step, e.env.Vars) || Allows(specs[1], step, e.env.Vars) || e.env.Recorded != nil && e.env.Recorded(i) {
			continue
		}
		outage, unanswered := strings.CutPrefix(outage, observe.NoAnswer)
		// What a step failed to do also changes the steps after it.
		misread := c.Case.holdsOnSilence() || slices.ContainsFunc(c.Steps[min(i, len(c.Steps)):], (*Spec).holdsOnSilence)
		breaks := step.Exit.Ending != observe.Exited || outage != observe.OutageInBody && slices.ContainsFunc(specs[:], func(s *Spec) bool {
			return s != nil && (len(s.Status) > 0 || len(s.Exit) > 0 && step.Response == nil)
		})
		if !e.env.Scored && !unanswered && (breaks || !misread) {
			continue
		}
		// What the side did before the outage still counts, and so does banned text in it.
		for n := range i + 1 {
			e.bansOnly = n == i
			for k, spec := range c.specsOf(n, last) {
				e.spec(ctx, spec.withoutJudges(), n, k == 1)
			}
		}
		return &OutageError{step.ID, outage}
	}
	return nil
}

func (s *Spec) withoutJudges() *Spec {
	if s == nil {
		return nil
	}
	copied := *s
	copied.Judges = nil
	return &copied
}
