package runner

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/normalize"
)

// compareTimes is Compare, with a second look where a time under `now` is more
// precise on one side: a library may have dropped zeros from the other's. A
// second run lends only its precision; all else is compared from the first.
func (j *judgement) compareTimes(ctx context.Context, oracle, candidate *Observation) (Comparison, error) {
	rules, s := j.c.Normalize, j.session
	comparison, err := j.Compare(ctx, oracle, candidate, rules)
	if err != nil || len(comparison.Differences) == 0 {
		return comparison, err
	}
	pair := []*Observation{oracle, candidate}
	padded, uneven, err := normalize.RestoreZeros(j.store, rules, pair...)
	if err != nil || !uneven {
		return comparison, err
	}
	if j.rechecks() == 0 || s.reuse || s.live(j.c) && !s.options.AllowLive {
		j.hint("a time is more precise on one side, and the case was not run again to see whether zeros were dropped from its fraction; " +
			`if they may be, follow "now" with {replace: '(<now:[^>]*ss)(\.f+)?', with: '${1}'}`)
		return comparison, nil
	}
	for i, side := range [...]Side{s.oracle, s.candidate} {
		if padded[i] == pair[i] {
			continue
		}
		again, err := j.Observe(ctx, side)
		if again == nil {
			return comparison, err
		}
		j.cleanupErr = errors.Join(j.cleanupErr, err)
		restored, _, err := normalize.RestoreZeros(j.store, rules, pair[i], again)
		if err != nil {
			return comparison, err
		}
		pair[i] = restored[0]
	}
	return j.Compare(ctx, pair[0], pair[1], rules)
}
