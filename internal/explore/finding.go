package explore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

const (
	// The oracle is run this many more times on a difference as it was found, and
	// on the shrunk one. Noise with two outcomes passes both once in 4096 times.
	firstRechecks, finalRechecks = 2, 10
	// mostDoubts is how often a cause may fail its confirmation before the search
	// stops paying for it.
	mostDoubts = 5
	// A candidate has hung, and is not just slow, if it outlasts the short timeout
	// by this factor.
	hangFactor = 3
)

// pursue confirms a new cause, shrinks its input and records the finding.
func (s *search) pursue(budget, whole context.Context, in *input, cause string) error {
	found, err := s.confirm(budget, in, cause, firstRechecks)
	if found == nil || err != nil {
		return err
	}
	small, err := s.shrink(budget, in, cause)
	if err != nil && budget.Err() == nil {
		return err
	}
	cut := err != nil
	final, err := s.confirm(whole, small, cause, finalRechecks)
	switch {
	case whole.Err() != nil:
		small, final, cut = in, found, true
	case final == nil || err != nil:
		return err
	}
	s.record(small, *final, cause, cut)
	return s.progress()
}

// confirm judges an input as run would, and returns nil unless it shows the
// cause where the oracle agrees with itself.
func (s *search) confirm(ctx context.Context, in *input, cause string, rechecks int) (*Finding, error) {
	if asked := s.options.Run.Recheck; asked != nil {
		rechecks = max(rechecks, *asked)
	}
	c := in.toCase("explore/"+cause, hangFactor*in.seed.timeout)
	c.Recheck = &rechecks
	var r *runner.Result
	err := s.session.Each(ctx, []*cases.Case{c}, func(ctx context.Context, _ int, t *runner.Trial) { r = t.Judge(ctx) })
	if err != nil {
		return nil, err
	}
	if r.Verdict != runner.Differs || !slices.Contains(causesOf(r.Differences), cause) {
		s.outcome.Noisy++
		s.doubts[cause]++
		s.known[cause] = s.doubts[cause] >= mostDoubts
		return nil, nil
	}
	// The case that is kept has a short timeout only if that is what it is about.
	kept := in.toCase(c.ID, 0)
	if s.options.Run.Timeout > 0 {
		kept.Timeout = s.options.Run.Timeout
	} else if candidateEnded(r, observe.Exit{Ending: observe.TimedOut}.String()) {
		kept = in.toCase(c.ID, c.Timeout)
	}
	return &Finding{Case: kept, Result: r}, nil
}

func candidateEnded(r *runner.Result, prefix string) bool {
	return slices.ContainsFunc(r.Differences, func(d runner.Difference) bool {
		return d.Channel == observe.ChannelExit && strings.HasPrefix(d.Candidate, prefix)
	})
}

func (s *search) record(in *input, f Finding, cause string, cut bool) {
	r, mask := f.Result, s.session.Masker().Text
	for _, shown := range causesOf(r.Differences) {
		s.known[shown] = true
	}
	title := r.Differences[slices.IndexFunc(r.Differences, func(d runner.Difference) bool { return d.Group == cause })].Cause
	origin := fmt.Sprintf("found by explore, from the case %s", in.seed.c.ID)
	if cut {
		origin += "; stopped before it was fully shrunk"
	}
	f.Case.Notes = title + " (" + origin + ")"
	r.Notes = strings.Join(append(in.describe(mask), mask(origin)), "\n")
	if candidateEnded(r, observe.Exit{Ending: observe.OverLimit}.String()) {
		limited := *s.outcome.Suite
		limited.Limits = s.limits
		s.outcome.Suite = &limited
	}
	s.outcome.Findings = append(s.outcome.Findings, f)
}
