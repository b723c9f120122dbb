package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/lockstep/lockstep/cases"
)

// applyMinPasses clears a case in which enough of the candidate's runs were right. The
// counts of the runs stay, since a margin goes by them.
func (j *judgement) applyMinPasses() {
	r, runs := j.result, len(j.candidate)
	if j.c.MinPasses == 0 || j.c.Family == "safety" {
		return
	}
	// With --repeat there are other runs than the case says, and the same share must be right.
	repeat := max(j.c.Repeat, 1)
	needed := (j.c.MinPasses*runs + repeat - 1) / repeat
	if side := r.Oracle; side != nil && side.Outcome != "" && side.Passes >= needed {
		side.Outcome, r.Quirks = "pass", slices.DeleteFunc(r.Quirks, func(f Failure) bool { return !f.Unscored() })
	}
	wrong := len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.disagreed, j.failed)))))
	if wrong == 0 || runs-wrong < needed || slices.ContainsFunc(r.Failures, Failure.Unscored) {
		return
	}
	r.Tolerated, r.Differences, r.Failures, j.differing = wrong, []Difference{}, nil, nil
	if r.Candidate.Outcome != "" {
		r.Candidate.Outcome = "pass"
	}
	j.hint("some runs were wrong, which min_passes allows")
}

// underMargin reports whether a gate judges the case as one of many, and not by itself.
func (t *Trial) underMargin() bool {
	gate := &t.session.suite.Gate
	return t.session.options.Command == "gate" && gate.Margins[t.c.Family] > 0 && !gate.IsCritical(t.c)
}

const (
	// falselyBroken is the chance that some case of a suite is taken for broken between equal sides.
	falselyBroken = 0.01
	mostRuns      = 40
)

// runFurther tells a broken case from bad luck, if the challenger has failed every run of it
// and the champion has not. It runs both until the challenger passes, or until Fisher's exact
// test says that equal sides would hardly do this. These runs count for nothing else.
func (j *judgement) runFurther(ctx context.Context) error {
	r, runs := j.result, len(j.candidate)
	if !j.underMargin() || j.c.Family != "functional" || runs < 2 || len(j.oracle) == 0 || slices.ContainsFunc(r.Failures, Failure.Unscored) {
		return nil
	}
	_, stated := j.contract()
	passes, wrong := r.Oracle.Passes, j.failed
	if !stated {
		// The champion is the standard here, so it passes as far as it agrees with itself.
		passes, wrong = 0, j.disagreed
		for _, o := range j.oracle[:min(len(wrong), runs)] {
			if steady, err := j.passesRun(ctx, roleOracle, o); err != nil || !steady {
				return err
			}
			passes++
		}
	}
	if len(wrong) < runs || passes == 0 {
		return nil
	}
	for ; chanceOfOneSide(passes, runs) > falselyBroken/float64(j.session.functionalCases()); runs++ {
		if runs >= mostRuns {
			return nil
		}
		if passed, err := j.runAgain(ctx, roleCandidate, j.candidateSide()); err != nil || passed {
			return err
		}
		passed, err := j.runAgain(ctx, roleOracle, j.session.oracle)
		if err != nil {
			return err
		} else if passed {
			passes++
		}
	}
	r.Broken = runs
	return nil
}

func (j *judgement) runAgain(ctx context.Context, role string, side Side) (passed bool, err error) {
	o, err := j.Observe(ctx, side)
	if o == nil {
		return false, fmt.Errorf("on a further run, %w", err)
	}
	j.cleanupErr = errors.Join(j.cleanupErr, err)
	return j.passesRun(ctx, role, o)
}

// passesRun reports whether a run meets the case's expectations, or without any agrees with the champion's first.
func (j *judgement) passesRun(ctx context.Context, role string, o *Observation) (bool, error) {
	if contract, stated := j.contract(); stated {
		var summary SideResult
		apart := &judgement{Trial: j.Trial, result: j.result}
		_, err := apart.evaluate(ctx, contract, role, []*Observation{o}, &summary)
		return summary.Passes > 0, err
	}
	comparison, err := j.Compare(ctx, j.oracle[0], o, j.c.Normalize)
	return len(comparison.Differences) == 0, err
}

// chanceOfOneSide returns how likely it is that all passes fall to the champion, if equal sides
// have run this often each.
func chanceOfOneSide(passes, runs int) float64 {
	chance := 1.0
	for i := range passes {
		chance *= float64(runs-i) / float64(2*runs-i)
	}
	return chance
}

func countFunctional(suite *cases.Suite) func() int {
	return sync.OnceValue(func() (n int) {
		for _, c := range suite.Cases {
			if c.Family == "functional" {
				n++
			}
		}
		return max(n, 1)
	})
}
