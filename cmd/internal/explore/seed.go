package explore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// seed is a case of the suite whose inputs can be varied.
type seed struct {
	c     *cases.Case
	parts []part
	// original holds the case's own inputs.
	original *input
	timeout  time.Duration
	// causes are those that the case shows as it is.
	causes []string
	// refusals counts the steps that both sides refuse in the case as it is.
	refusals int
	// slow is set when its runs are too costly to repeat freely.
	slow bool
	// noisy is set when the oracle differs from itself on the case as it is.
	noisy bool
	// help is what the oracle says about the seed's subcommand, or nil.
	help *help
}

// runSeeds runs the suite's cases, to learn which causes are known and which cases can
// be seeds.
func (s *search) runSeeds(ctx context.Context, suite *cases.Suite) error {
	selected := s.session.Cases()
	list := slices.Concat(selected, s.pinnedBesides(suite, selected))
	results, reasons := make([]*runner.Result, len(list)), make([]string, len(list))
	pairs := make([]pairResult, len(list))
	err := s.session.Each(ctx, list, func(ctx context.Context, i int, t *runner.Trial) {
		if reasons[i] = s.skipReason(t); reasons[i] == "" {
			// A runner.Result lacks the error group and the refused steps.
			if results[i] = t.Judge(ctx); len(results[i].Differences) > 0 || len(list[i].Steps) > 1 && results[i].Oracle != nil {
				pairs[i] = s.compare(ctx, t)
			}
		}
	})
	if err != nil {
		return err
	}
	skipped := skippedCases{ids: map[string][]string{}}
	differing := 0
	for i, r := range results {
		if r != nil {
			for _, d := range r.Differences {
				s.known[d.Group], s.fromSuite[d.Group] = true, true
			}
		}
		if errorGroup := pairs[i].errorGroup; errorGroup != "" {
			s.triggers = append(s.triggers, trigger{errorGroup: errorGroup})
		}
		if i >= len(selected) {
			continue
		}
		if r != nil && (r.Verdict == runner.Error || r.Verdict == runner.Skipped) {
			reasons[i] = fmt.Sprintf("%s: %s", r.Verdict, r.Reason)
		}
		if reasons[i] == "" && !s.addSeed(suite, list[i], r, pairs[i].refusals) {
			reasons[i] = "no input that explore may vary"
		}
		if reasons[i] == "" {
			s.alive = s.alive || r.Oracle != nil && r.Oracle.Alive
			if r.Verdict == runner.Differs || r.Verdict == runner.Noisy {
				differing++
			}
		}
		skipped.add(reasons[i], list[i].ID)
	}
	if s.exploration.Seeds = len(s.seeds); len(s.seeds) == 0 && len(selected) > 0 {
		return errors.New("no case can be a seed:\n  " + strings.Join(skipped.lines(), "\n  "))
	}
	for _, line := range skipped.lines() {
		s.notify("explore-skipped", 0, "not used as a seed: %s", line)
	}
	if differing > 0 {
		s.notify("explore-differing", 0, "the sides already differ on %d of %d seeds, for causes that are not reported here and may hide others; \"lockstep run\" shows them", differing, len(s.seeds))
	}
	return s.readHelp(ctx)
}

// pinnedBesides returns the cases outside the selection that have entries in
// the baseline, whose causes are not new either.
func (s *search) pinnedBesides(suite *cases.Suite, selected []*cases.Case) (pinned []*cases.Case) {
	if s.options.Run.Pins == nil {
		return nil
	}
	chosen := map[string]bool{}
	for _, c := range selected {
		chosen[c.ID] = true
	}
	for _, c := range suite.Cases {
		if _, entries := s.options.Run.Pins.Match(c.ID, nil); len(entries) > 0 && !chosen[c.ID] {
			pinned = append(pinned, c)
		}
	}
	return pinned
}

// skipReason says why a case must not even be run, or returns "".
func (s *search) skipReason(t *runner.Trial) string {
	c := t.Case()
	switch {
	case c.ExpectOnly:
		return "compare: false"
	case s.options.Run.AllowLive:
		return ""
	case t.Live():
		return "live, which takes --allow-live"
	case c.Stub != nil && (c.Stub.Upstream != "" || c.Stub.UpstreamAnyHost):
		return "has an upstream, which takes --allow-live"
	}
	return ""
}

// addSeed makes a seed of a case, if it has anything to vary.
func (s *search) addSeed(suite *cases.Suite, c *cases.Case, r *runner.Result, refusals int) bool {
	sd := &seed{c: c, refusals: refusals, noisy: slices.ContainsFunc(r.Differences, func(d runner.Difference) bool { return d.Noisy })}
	sd.original = &input{seed: sd}
	sd.findParts(suite)
	if !slices.ContainsFunc(sd.parts, func(s part) bool { return s.shape != shapePresence }) {
		return false
	}
	var seconds float64
	for _, side := range []*runner.SideResult{r.Oracle, r.Candidate} {
		if side != nil {
			seconds = max(seconds, side.Seconds)
		}
	}
	sd.causes, sd.slow = causesOf(r.Differences), seconds > 0.01
	sd.timeout = max(shortestTimeout, time.Duration(seconds*timeoutFactor)*time.Second)
	if c.Timeout > 0 {
		sd.timeout = min(sd.timeout, c.Timeout)
	}
	if s.options.Run.Timeout > 0 {
		sd.timeout = s.options.Run.Timeout
	}
	s.seeds = append(s.seeds, sd)
	s.tried[sd.original.digest()] = true
	s.corpus.addSeed(sd.original)
	return true
}

// skippedCases collects the cases that are not seeds, by reason.
type skippedCases struct {
	reasons []string
	ids     map[string][]string
}

func (l *skippedCases) add(reason, id string) {
	if reason == "" {
		return
	}
	if l.ids[reason] == nil {
		l.reasons = append(l.reasons, reason)
	}
	l.ids[reason] = append(l.ids[reason], id)
}

func (l *skippedCases) lines() (lines []string) {
	const most = 5
	for _, reason := range l.reasons[:min(len(l.reasons), most)] {
		lines = append(lines, phrase.List(l.ids[reason], most)+" ("+reason+")")
	}
	if more := len(l.reasons) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("other cases, for %d more reasons that \"lockstep run\" shows", more))
	}
	return lines
}
