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
	// mostDoubts is how often a cause may come to nothing before the search stops
	// paying for it.
	mostDoubts = 5
	// A candidate has hung, and is not just slow, if it outlasts the short timeout
	// by this factor.
	hangFactor = 3
)

// pursue confirms a new cause, shrinks its input and records the finding.
func (s *search) pursue(within deadlines, first specimen, cause string) error {
	// To confirm a hang takes so long that it is done only once, at the end.
	var found *Finding
	var err error
	if !first.hung {
		if found, err = s.confirm(within.confirm, first.input, cause, firstRechecks); found == nil {
			return err
		}
	}
	small, err := s.shrink(within.shrink, first, func(best, other specimen) bool {
		same := slices.Contains(other.causes, cause) || other.differences == best.differences || other.endsApart && other.complaint == best.complaint
		return same && !s.showsFound(other)
	})
	if err == nil && !small.endsApart {
		small, err = s.shrink(within.shrink, small, s.sameTrigger)
	}
	if err != nil && within.shrink.Err() == nil {
		return err
	}
	cut, shown := err != nil, cause
	if at := slices.IndexFunc(small.causes, s.isNew); at < 0 || s.explained(small) {
		s.outcome.Repeated++
		s.doubt(cause)
		return nil
	} else if !slices.Contains(small.causes, cause) {
		shown = small.causes[at]
	}
	final, err := s.confirm(within.confirm, small.input, shown, finalRechecks)
	if within.confirm.Err() != nil {
		small, shown, final, cut, err = first, cause, found, true, nil
	}
	if final == nil {
		return err
	}
	s.triggers = append(s.triggers, small.trigger())
	final.oracleEnd = small.oracleEnd
	s.record(small.input, *final, shown, cut)
	return s.progress()
}

// sameTrigger lets a minimal input be simplified further where its group names
// only the data that happened to pass through the bug. If it has an oddity, any
// difference will do. If not, characters may only be made plainer: a shorter
// input might show another bug.
func (s *search) sameTrigger(best, other specimen) bool {
	odd := best.oddities()
	return other.endings == best.endings && other.oddities()&^odd == 0 && (odd != 0 || other.skeleton() == best.skeleton()) &&
		slices.ContainsFunc(other.causes, func(cause string) bool { return !s.given[cause] })
}

// explained reports whether an input has all that a finding needs. It may show
// something new as well, but an input that shows only that will come.
func (s *search) explained(sp specimen) bool {
	own := sp.trigger()
	return s.showsFound(sp) || slices.ContainsFunc(s.triggers, func(t trigger) bool { return t.explains(own) })
}

func (s *search) showsFound(sp specimen) bool {
	return slices.ContainsFunc(sp.causes, func(cause string) bool { return s.found[cause] })
}

func (s *search) doubt(cause string) {
	s.doubts[cause]++
	s.known[cause] = s.doubts[cause] >= mostDoubts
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
		s.doubt(cause)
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
		return isExit(d) && strings.HasPrefix(d.Candidate, prefix)
	})
}

func (s *search) record(in *input, f Finding, cause string, cut bool) {
	r, mask := f.Result, s.session.Masker().Text
	for _, shown := range causesOf(r.Differences) {
		s.known[shown], s.found[shown] = true, !s.given[shown]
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
