package baseline

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/runner"
)

const (
	functional = "functional"
	safety     = "safety"
	quality    = "quality"
	edge       = "edge"

	pass    = "pass"
	partial = "partial"
	fail    = "fail"

	// epsilon keeps a rounding error from turning a tie into a loss.
	epsilon = 1e-9
)

var families = []string{functional, safety, quality, edge}

func weight(severity string) float64 {
	switch severity {
	case "critical":
		return 5
	case "high":
		return 3
	case "low":
		return 1
	case "info":
		return 0
	}
	return 2
}

// evidence is a case together with its result.
type evidence struct {
	*runner.Result
	c *cases.Case
}

func (e evidence) ran() bool { return e.Verdict != runner.Skipped && e.Verdict != runner.Error }

// specs returns the case's expect blocks, any of which may be nil.
func specs(c *cases.Case) []*expect.Spec {
	all := []*expect.Spec{c.Expect}
	for _, step := range c.Steps {
		all = append(all, step.Expect)
	}
	return all
}

func expectations(c *cases.Case) int { return expect.Contract{Steps: specs(c)}.Count() }

// champion and challenger return pass, partial or fail. Without expectations the
// champion is the standard. Pins do not change an outcome, so that a tolerance
// bounds how much can be waived.
func (e evidence) champion() string {
	if e.Oracle != nil && e.Oracle.Outcome != "" {
		return e.Oracle.Outcome
	}
	return pass
}

func (e evidence) challenger() string {
	switch {
	case expectations(e.c) == 0 && len(e.Differences)+len(e.Failures) > 0:
		return fail
	case expectations(e.c) == 0:
		return pass
	case e.Candidate == nil || e.Candidate.Outcome == "":
		return fail
	}
	return e.Candidate.Outcome
}

func (e evidence) scored() bool {
	return e.Oracle != nil && e.Oracle.Score != nil && e.Candidate != nil && e.Candidate.Score != nil
}

func newScorecard(list []evidence) Scorecard {
	var card Scorecard
	var paired pairs
	var championScores, challengerScores, gaps weighted
	var championTimes, challengerTimes []float64
	for _, e := range list {
		champion, challenger := e.champion(), e.challenger()
		card.Champion.count(champion)
		card.Challenger.count(challenger)
		switch {
		case champion == pass && challenger == pass:
			paired.both++
		case champion == pass:
			paired.champion++
		case challenger == pass:
			paired.challenger++
		default:
			paired.neither++
		}
		if e.scored() {
			w := weight(e.c.Severity)
			championScores.add(*e.Oracle.Score, w)
			challengerScores.add(*e.Candidate.Score, w)
			gaps.add(*e.Candidate.Score-*e.Oracle.Score, w)
		}
		if e.Oracle != nil && e.Candidate != nil {
			championTimes = append(championTimes, e.Oracle.Seconds)
			challengerTimes = append(challengerTimes, e.Candidate.Seconds)
		}
	}
	card.Cases = len(list)
	card.Champion.finish(championScores, championTimes)
	card.Challenger.finish(challengerScores, challengerTimes)
	card.Interval, card.ScoreInterval = paired.interval(), gaps.interval()
	if i := card.ScoreInterval; i != nil {
		i.Low, i.High = max(i.Low, -expect.MaxScore), min(i.High, expect.MaxScore)
	}
	return card
}

func (s *Standing) count(outcome string) {
	switch outcome {
	case pass:
		s.Pass++
	case partial:
		s.Partial++
	default:
		s.Fail++
	}
}

func (s *Standing) finish(scores weighted, seconds []float64) {
	if total := s.Pass + s.Partial + s.Fail; total > 0 {
		s.PassRate = float64(s.Pass) / float64(total)
	}
	s.Score = scores.mean()
	if n := len(seconds); n > 0 {
		slices.Sort(seconds)
		s.MedianSeconds = (seconds[(n-1)/2] + seconds[n/2]) / 2
		s.P95Seconds = seconds[int(math.Ceil(0.95*float64(n)-epsilon))-1]
	}
}
