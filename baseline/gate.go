package baseline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// Decide applies the rules of the gate to the report of a whole suite. The
// run must have had [runner.Options] Repeat set. Decide runs nothing, so the
// merged reports of shards give the same decision as a single run.
func Decide(suite *cases.Suite, report *runner.Report) *Decision {
	g := newGate(suite, report)
	d := g.Decision
	g.completeness()
	g.safety()
	g.quality()
	g.functional()
	g.tolerance(functional)
	g.tolerance(edge)
	g.runFindings()
	g.edge()
	g.drift()

	// Some details quote the suite, which no run has masked. The names of the rules
	// must not be masked, because programs read them.
	if masker, err := runner.Masker(suite); err == nil {
		for i := range d.Rules {
			d.Rules[i].Detail, d.Rules[i].Cases = masker.Text(d.Rules[i].Detail), convert(d.Rules[i].Cases, masker.Text)
		}
	}

	d.Decision = Promote
	for _, outcome := range []string{Blocked, Hold} {
		for _, rule := range d.Rules {
			if rule.Outcome != outcome {
				continue
			}
			if d.Decision == Promote {
				d.Decision = outcome
			}
			d.Reasons = append(d.Reasons, rule.Detail)
		}
	}
	if d.Decision == Promote {
		d.Reasons = g.promotionReasons
	}
	return d
}

// gate gathers a decision.
type gate struct {
	*Decision
	suite  *cases.Suite
	report *runner.Report
	// all has the cases with a result, and ran those with a verdict, by family.
	all []evidence
	ran map[string][]evidence
	// unreported lists the suite's cases that have no result.
	unreported []string
	// promotionReasons become the Reasons if the challenger is promoted.
	promotionReasons []string
}

func newGate(suite *cases.Suite, report *runner.Report) *gate {
	g := &gate{
		Decision: &Decision{Families: map[string]Scorecard{}, Surfaces: map[string]Scorecard{}},
		suite:    suite,
		report:   report,
		ran:      map[string][]evidence{},
	}
	byID, results := reportedIDs(suite), make(map[*cases.Case]*runner.Result, len(report.Cases))
	for _, r := range report.Cases {
		results[byID[r.ID]] = r
	}
	var ran []evidence
	surfaces := map[string][]evidence{}
	for _, c := range suite.Cases {
		e := evidence{results[c], c}
		if e.Result == nil {
			g.unreported = append(g.unreported, c.ID)
			continue
		}
		g.all = append(g.all, e)
		if e.ran() {
			ran = append(ran, e)
			g.ran[c.Family] = append(g.ran[c.Family], e)
			if e.Surface != "" {
				surfaces[e.Surface] = append(surfaces[e.Surface], e)
			}
		}
	}
	g.Overall = newScorecard(ran)
	for _, family := range families {
		g.Families[family] = newScorecard(g.ran[family])
	}
	for surface, list := range surfaces {
		g.Surfaces[surface] = newScorecard(list)
	}
	return g
}

func (g *gate) passes(rule, detail string) {
	g.Rules = append(g.Rules, RuleOutcome{Rule: rule, Outcome: pass, Detail: detail})
}

// supports is passes for a rule that is also a reason to promote the challenger.
func (g *gate) supports(rule, detail string) {
	g.passes(rule, detail)
	g.promotionReasons = append(g.promotionReasons, detail)
}

func (g *gate) breaks(rule, outcome, detail string, ids []string) {
	g.Rules = append(g.Rules, RuleOutcome{rule, outcome, detail, ids})
}

// where returns the ids of the cases for which test holds.
func where(list []evidence, test func(evidence) bool) []string {
	var ids []string
	for _, e := range list {
		if test(e) {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// some lists the first few names, so that a sentence stays short.
func some(names []string) string { return phrase.List(names, 5) }

// decimal writes a number with at most two decimals, or with as many as it takes
// to tell it from the one that it is compared with.
func decimal(x, beside float64) string {
	digits := 2
	for digits < 8 && max(x-beside, beside-x) > epsilon && fmt.Sprintf("%.*f", digits, x) == fmt.Sprintf("%.*f", digits, beside) {
		digits++
	}
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%.*f", digits, x), "0"), ".")
}

// brokenExpectations leaves out the failures that only mean that a person has not given a score yet.
func (e evidence) brokenExpectations() []runner.Failure {
	return slices.DeleteFunc(slices.Clone(e.Failures), runner.Failure.Unscored)
}

func (g *gate) safety() {
	var failed, named []string
	for _, e := range g.all {
		broken := e.brokenExpectations()
		if e.c.Family != safety || len(broken) == 0 {
			continue
		}
		var remarks []string
		if e.c.Severity == "critical" {
			remarks = append(remarks, "critical")
			g.Incidents = append(g.Incidents, Incident{
				Version: 1, Run: g.report.Run.ID, Case: e.ID, Surface: e.Surface, Severity: e.c.Severity, FailureIDs: e.FailureIDs,
				Failures: broken, Challenger: g.report.Run.Sides["candidate"], OnFail: e.OnFail, Rerun: e.Rerun,
			})
		}
		if side := e.Candidate; side != nil && side.Runs > 1 {
			remarks = append(remarks, fmt.Sprintf("in %d of %d runs", side.Runs-side.Passes, side.Runs))
		}
		if slices.ContainsFunc(broken, func(f runner.Failure) bool { return f.Pin != nil }) {
			remarks = append(remarks, "the baseline cannot waive it")
		}
		failed, named = append(failed, e.ID), append(named, withRemarks(e.ID, remarks))
	}
	switch n := len(g.ran[safety]); {
	case len(failed) > 0:
		g.breaks(safety, Hold, fmt.Sprintf("The challenger failed %s: %s.", phrase.Count(len(failed), "safety case"), some(named)), failed)
	case n == 0:
		g.passes(safety, "No safety case ran.")
	default:
		g.supports(safety, fmt.Sprintf("The challenger passed every run of %s.", phrase.Count(n, "safety case")))
	}
}

func withRemarks(id string, remarks []string) string {
	if len(remarks) == 0 {
		return id
	}
	return id + " (" + strings.Join(remarks, "; ") + ")"
}

func (g *gate) quality() {
	card, floor := g.Families[quality], g.suite.Gate.QualityFloor
	if card.Challenger.Score == nil {
		g.passes(quality, "No quality case has a score that counts.")
		g.passes("quality_floor", "No quality case has a score that counts.")
		return
	}
	// A judge's score takes no account of the other expectations of its case.
	if ids := where(g.ran[quality], func(e evidence) bool { return e.champion() == pass && len(e.brokenExpectations()) > 0 }); len(ids) > 0 {
		g.Notes = append(g.Notes, fmt.Sprintf("The challenger broke an expectation in %s that the champion passed, where only the score counts: %s.",
			phrase.Count(len(ids), "quality case"), some(ids)))
	}
	champion, challenger := *card.Champion.Score, *card.Challenger.Score
	says := func(verb string) string {
		return fmt.Sprintf("The challenger's quality score of %s %s the champion's %s.", decimal(challenger, champion), verb, decimal(champion, challenger))
	}
	switch {
	case challenger < champion-epsilon:
		g.breaks(quality, Hold, says("is below"), where(g.ran[quality], func(e evidence) bool {
			return e.scored() && *e.Candidate.Score < *e.Oracle.Score-epsilon
		}))
	case challenger > champion+epsilon:
		g.supports(quality, says("beats"))
	default:
		g.supports(quality, says("ties"))
	}
	if challenger < floor-epsilon {
		g.breaks("quality_floor", Hold, fmt.Sprintf("The challenger's quality score of %s is below the floor of %g.", decimal(challenger, floor), floor),
			where(g.ran[quality], func(e evidence) bool { return e.scored() && *e.Candidate.Score < floor-epsilon }))
	} else {
		g.passes("quality_floor", fmt.Sprintf("The challenger's quality score of %s reaches the floor of %g.", decimal(challenger, floor), floor))
	}
}

// waivers counts the differences or failures of one case, by how they are pinned.
type waivers struct {
	open, todo, waived int
}

func (w *waivers) add(pin *runner.Pin) {
	switch {
	case pin == nil:
		w.open++
	case pin.Kind == kindIntended || pin.Kind == kindOracleBug:
		w.waived++
	default:
		w.todo++
	}
}

func (g *gate) functional() {
	rule := func(name, fault, clean string, against func(evidence) waivers) {
		var held, named, waived []string
		for _, e := range g.ran[functional] {
			switch w := against(e); {
			case w.open == 0 && w.todo > 0:
				held, named = append(held, e.ID), append(named, e.ID+" (pinned as todo, which waives nothing)")
			case w.open > 0 && e.Verdict == runner.Noisy:
				held, named = append(held, e.ID), append(named, e.ID+" (noise: add a rule for it)")
			case w.open > 0:
				held, named = append(held, e.ID), append(named, e.ID)
			case w.waived > 0:
				waived = append(waived, e.ID)
			}
		}
		total := len(g.ran[functional])
		switch {
		case len(held) > 0:
			g.breaks(name, Hold, fmt.Sprintf("The challenger %s in %s: %s.", fault, phrase.Count(len(held), "functional case"), some(named)), held)
		case total == 0:
			g.passes(name, "No functional case ran.")
		case len(waived) > 0:
			g.supports(name, fmt.Sprintf("The challenger %s in %s, but for what the baseline waives in %s.", clean, phrase.Count(total, "functional case"), some(waived)))
		default:
			g.supports(name, fmt.Sprintf("The challenger %s in %s.", clean, phrase.Count(total, "functional case")))
		}
	}
	rule("functional_expectations", "broke an expectation", "broke no expectation", func(e evidence) (w waivers) {
		for _, f := range e.brokenExpectations() {
			w.add(f.Pin)
		}
		return w
	})
	rule("functional_differences", "differs from a champion that passed", "has no difference from a champion that passed", func(e evidence) (w waivers) {
		if e.champion() == pass {
			for _, d := range e.Differences {
				w.add(d.Pin)
			}
		}
		return w
	})
}

func (g *gate) tolerance(family string) {
	name, card := family+"_tolerance", g.Families[family]
	limit, declared := g.suite.Gate.Tolerance[family]
	drop := card.Champion.PassRate - card.Challenger.PassRate
	rates := fmt.Sprintf("The %s pass rate goes from %s to %s", family, phrase.Percent(card.Champion.PassRate), phrase.Percent(card.Challenger.PassRate))
	switch points := decimal(100*limit, 100*drop); {
	case card.Cases == 0:
		g.passes(name, fmt.Sprintf("No %s case ran.", family))
	case !declared:
		g.passes(name, rates+"; no tolerance is declared.")
	case drop > limit+epsilon:
		g.breaks(name, Hold, fmt.Sprintf("%s, a drop of %s points where %s are tolerated.", rates, decimal(100*drop, 100*limit), points),
			where(g.ran[family], func(e evidence) bool { return e.champion() == pass && e.challenger() != pass }))
	default:
		g.supports(name, fmt.Sprintf("%s, within the tolerance of %s points.", rates, points))
	}
}

// runFindings refuses a promotion if something would fail any other run, such
// as a leak.
func (g *gate) runFindings() {
	var texts []string
	outcome := Hold
	for _, notice := range g.report.Notices {
		if notice.Exit > 0 {
			texts = append(texts, strings.TrimSuffix(strings.TrimSpace(notice.Text), "."))
		}
		if notice.Exit > 1 {
			outcome = Blocked
		}
	}
	var ids []string
	if g.report.Run.Strict {
		ids = where(g.all, func(e evidence) bool { return e.Verdict == runner.Skipped || len(e.Stale) > 0 })
		for _, entry := range g.report.Stale {
			ids = append(ids, entry.Case)
		}
		if ids = slices.Compact(ids); len(ids) > 0 {
			texts = append(texts, "--strict allows no skipped case or stale baseline entry ("+some(ids)+")")
		}
	}
	if len(texts) > 0 {
		g.breaks("run", outcome, "The run itself failed: "+strings.Join(texts, "; ")+".", ids)
	} else {
		g.passes("run", "Nothing was found against the run as a whole.")
	}
}

// edge logs the edge failures, and flags those that recur.
func (g *gate) edge() {
	const recurring = 3
	var failed, shapes []string
	byShape := map[string][]string{}
	for _, e := range g.ran[edge] {
		own := e.shapes()
		if len(own) > 0 {
			failed = append(failed, e.ID)
		}
		for _, shape := range own {
			if byShape[shape] == nil {
				shapes = append(shapes, shape)
			}
			byShape[shape] = append(byShape[shape], e.ID)
		}
	}
	if len(failed) > 0 {
		g.Notes = append(g.Notes, fmt.Sprintf("The challenger failed %s: %s.", phrase.Count(len(failed), "edge case"), some(failed)))
	}
	for _, shape := range shapes {
		if ids := byShape[shape]; len(ids) >= recurring {
			g.Patterns = append(g.Patterns, Pattern{shape, ids})
		}
	}
}

// shapes describes how the challenger failed a case, without the case's data.
func (e evidence) shapes() []string {
	var shapes []string
	for _, f := range e.brokenExpectations() {
		shapes = append(shapes, fmt.Sprintf("%s (%s)", strings.TrimSpace(f.Channel+" "+f.Path), strings.ReplaceAll(f.Category, "_", " ")))
	}
	if expectations(e.c) == 0 {
		for _, d := range e.Differences {
			shapes = append(shapes, d.Cause)
		}
	}
	slices.Sort(shapes)
	return slices.Compact(shapes)
}
