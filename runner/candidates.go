package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// candidateKey is the key of a candidate among a run's sides.
func candidateKey(name string) string {
	if name == "" {
		return roleCandidate
	}
	return roleCandidate + ":" + name
}

// chooseCandidates sets the candidate, or each of the suite's candidates.
func (s *Session) chooseCandidates() (err error) {
	s.candidates = map[string]Side{}
	if s.suite.Candidates == nil || s.mode.candidate != roleCandidate || s.options.Candidate != nil {
		s.candidate, err = s.chooseSide(roleCandidate, s.mode.candidate)
		return err
	}
	for _, config := range s.suite.Candidates {
		s.candidates[config.Name] = s.addSide(roleCandidate, roleCandidate, config)
	}
	s.candidate = s.candidates[s.suite.Candidates[0].Name]
	return nil
}

// candidateSide returns the candidate that the trial's case is for.
func (t *Trial) candidateSide() Side {
	if side, ok := t.session.candidates[t.c.Candidate]; ok {
		return side
	}
	return t.session.candidate
}

// uses reports whether a side takes part in the trial.
func (t *Trial) uses(side *liveSide) bool {
	return t.c.Candidate == "" || side.config.Name == "" || side.config.Name == t.c.Candidate
}

// oracleRuns lets the trials of one case, one for each candidate, share the runs of the oracle.
type oracleRuns struct {
	runs []oracleRun
	// taken marks those that the current trial has had.
	taken []bool
}

type oracleRun struct {
	o     *Observation
	err   error
	state *runState
	paced bool
	hints []string
}

// observeOnce runs the case on a side, unless that is the oracle and it has made this run for
// another candidate.
func (t *Trial) observeOnce(ctx context.Context, side Side) (*Observation, error) {
	shared, paced := t.shared, ctx.Value(pacedRun{}) != nil
	if shared == nil || !sameSide(side, t.session.oracle) {
		return side.Observe(ctx, t)
	}
	for i, run := range shared.runs {
		if shared.taken[i] || run.paced != paced {
			continue
		}
		if shared.taken[i] = true; run.state != nil {
			t.keepState(run.o, run.state)
		}
		t.addHints(run.hints)
		return run.o, run.err
	}
	known := len(t.hints)
	o, err := side.Observe(ctx, t)
	shared.runs, shared.taken = append(shared.runs, oracleRun{o, err, t.runs[o], paced, slices.Clone(t.hints[known:])}), append(shared.taken, true)
	return o, err
}

// sameCase reports whether two cases differ only in their candidate.
func sameCase(a, b *cases.Case) bool {
	return a.Candidate != b.Candidate && a.BaseID == b.BaseID && a.BaseID != ""
}

// tryEach is try for cases that differ only in their candidate. It stops when fn returns false.
func (w *worker) tryEach(list []*cases.Case, fn func(i int, t *Trial) bool) (err error) {
	store, shared, going := new(observe.Store), new(oracleRuns), true
	prepared := new(preparation)
	for i := 0; i < len(list) && going; i++ {
		t := &Trial{session: w.session, worker: w, c: list[i], store: store, preparation: prepared}
		if len(list) > 1 {
			t.shared = shared
			clear(shared.taken)
		}
		func() {
			defer func() {
				if cause := recover(); cause != nil {
					err = errors.Join(err, fmt.Errorf("case %s: %s", t.c.ID, panicText(cause)))
				}
			}()
			going = fn(i, t)
		}()
	}
	return errors.Join(err, store.Close())
}
