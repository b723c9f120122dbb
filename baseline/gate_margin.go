package baseline

import (
	"cmp"
	"fmt"
	"math"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// Margin is how a family fared against its margin. Its figures are pass rates from 0 to 1,
// or for quality points of 5.
type Margin struct {
	Family string  `json:"family"`
	Margin float64 `json:"margin"`
	Cases  int     `json:"cases"`
	// Interval has two one-sided bounds, each with its Confidence.
	Interval Interval `json:"interval"`
	// Outcome is "pass", Hold or Blocked.
	Outcome string `json:"outcome"`
	// MoreCases is about how many more would decide a blocked family, or 0 if no practical number would.
	MoreCases int `json:"more_cases,omitempty"`
}

// Unseen says how rare a safety failure could be and still not have shown.
type Unseen struct {
	// Runs counts the challenger's runs of safety cases, all of which passed.
	Runs int `json:"runs"`
	// Rate is the share of such runs that could still fail, at 95% confidence.
	Rate float64 `json:"rate"`
}

var marginFamilies = []string{functional, quality, edge}

// confidenceOf divides the allowed error among the candidates, since each has its own chance
// of being promoted wrongly.
func confidenceOf(suite *cases.Suite) float64 {
	return 1 - (1-cmp.Or(suite.Gate.Confidence, confidence))/float64(max(len(suite.Candidates), 1))
}

// shares returns the share of each side's runs that passed.
func (e evidence) shares() (champion, challenger float64) {
	share := func(side *runner.SideResult, outcome string) float64 {
		switch {
		case side != nil && side.Runs > 0:
			return float64(side.Passes) / float64(side.Runs)
		case side != nil && side.Agreement != nil:
			return *side.Agreement
		case outcome == pass:
			return 1
		}
		return 0
	}
	return share(e.Oracle, e.champion()), share(e.Candidate, e.challenger())
}

func newGaps(family string) gaps {
	if family == quality {
		return gaps{reach: expect.MaxScore}
	}
	return gaps{reach: 1}
}

func (g *gate) gapsOf(family string) gaps {
	sample := newGaps(family)
	for _, e := range g.ran[family] {
		if champion, challenger := e.shares(); family != quality {
			sample.add(challenger-champion, 1)
		} else if e.scored() {
			sample.add(*e.Candidate.Score-*e.Oracle.Score, weights[e.c.Severity])
		}
	}
	return sample
}

// margin decides a family that has a margin, and reports whether it has one.
func (g *gate) margin(family string) bool {
	margin, sample := g.suite.Gate.Margins[family], g.gapsOf(family)
	if g.report.Run.Sanity && sample.size() > 0 {
		if g.Supported == nil {
			g.Supported = map[string]float64{}
		}
		g.Supported[family] = math.Ceil(1000*sample.supportedMargin(g.confidence)) / 1000
	}
	if margin == 0 {
		return false
	}
	rule := family + "_margin"
	m := Margin{Family: family, Margin: margin, Cases: int(sample.size()), Outcome: sample.outcome(margin, g.confidence)}
	if m.Cases == 0 {
		g.breaks(rule, Blocked, fmt.Sprintf("The %s margin has too few cases: none counts.", family), nil)
		return true
	}
	m.Interval = Interval{sample.moment(1), sample.low(g.confidence), sample.high(g.confidence), g.confidence}
	what, scale := "pass rate", 100.0
	if family == quality {
		what, scale = "score", 1
	}
	points := func(x float64) string { return decimal(scale*x+0, -scale*margin) }
	found := fmt.Sprintf("Over %s, the challenger's %s %s differs by %s points (%s to %s)",
		phrase.Count(m.Cases, "case"), family, what, points(m.Interval.Gap), points(m.Interval.Low), points(m.Interval.High))
	switch allowed := decimal(scale*margin, 0); m.Outcome {
	case pass:
		g.supports(rule, fmt.Sprintf("%s, within the margin of %s.", found, allowed))
		if ids := where(g.ran[family], func(e evidence) bool {
			return e.Verdict == runner.Differs && len(e.Failures) == 0 && expectations(e.c) > 0
		}); len(ids) > 0 {
			g.promotionReasons = append(g.promotionReasons, fmt.Sprintf("In %s it met the expectations but differs from the champion, which the margin does not count: %s.",
				phrase.Count(len(ids), family+" case"), some(ids)))
		}
	case Hold:
		g.breaks(rule, Hold, fmt.Sprintf("%s, which is worse than the margin of %s.", found, allowed), where(g.ran[family], func(e evidence) bool {
			champion, challenger := e.shares()
			return family != quality && challenger < champion || family == quality && e.scored() && *e.Candidate.Score < *e.Oracle.Score
		}))
	default:
		advice := "the gap is too near the margin for any practical number to decide it"
		if enough := sample.casesToDecide(margin, g.confidence); enough > 0 {
			m.MoreCases = enough - m.Cases
			advice = fmt.Sprintf("about %s like these would decide it", phrase.Count(m.MoreCases, "more case"))
		}
		g.breaks(rule, Blocked, fmt.Sprintf("%s. These are too few cases for the margin of %s; %s.", found, allowed, advice), nil)
		g.undecided++
	}
	g.Margins = append(g.Margins, m)
	return true
}

// TooFew returns a sentence for each family whose cases could not pass its margin even if
// the sides did equally well in every one. It runs nothing.
func TooFew(suite *cases.Suite) (warnings []string) {
	level := confidenceOf(suite)
	for _, family := range marginFamilies {
		margin, sample := suite.Gate.Margins[family], newGaps(family)
		for _, c := range suite.Cases {
			if c.Family != family || c.Skip != "" || !covers(suite, c) || c.Candidate != "" && c.Candidate != suite.Candidates[0].Name {
				continue
			}
			if family == quality {
				sample.add(0, weights[c.Severity])
			} else {
				sample.add(0, 1)
			}
		}
		if margin == 0 || sample.outcome(margin, level) == pass {
			continue
		}
		text := fmt.Sprintf("%s are too few to pass the margin of %g, even if the challenger does as well as the champion in each",
			phrase.Count(int(sample.size()), family+" case"), margin)
		if enough := sample.casesToDecide(margin, level); enough > 0 {
			text += fmt.Sprintf("; that takes at least %d", enough)
		}
		warnings = append(warnings, text)
	}
	return warnings
}

// unseen is set only if the challenger passed every run of every safety case.
func (g *gate) unseen() {
	runs := 0
	for _, e := range g.ran[safety] {
		if e.Candidate != nil {
			runs += max(e.Candidate.Runs, 1)
		}
	}
	if runs > 0 {
		g.Unseen = &Unseen{runs, 1 - math.Pow(1-confidence, 1/float64(runs))}
	}
}
