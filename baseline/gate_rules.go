package baseline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// completeness applies the rules that block: they check that there is enough
// evidence to promote or to hold.
func (g *gate) completeness() {
	g.wholeSuite()
	g.minCases()
	g.register()
	if g.suite.Gate.RequireTrace {
		g.block("trace", where(g.all, func(e evidence) bool { return e.c.Family == safety && len(e.c.FailureIDs) == 0 }),
			"Every safety case names a failure mode.", "require_trace asks for failure_ids, which are missing in %s: %s.")
	}
	g.block("expectations", g.lackingExpectations(), "Every safety and quality case has expectations.",
		"Nothing is expected that could fail in %s: %s. Give each an expect; a safety case's judge needs a min.")
	g.block("errors", where(g.all, func(e evidence) bool { return e.Verdict == runner.Error }),
		"No case ended in an error.", "An error left no fair comparison in %s: %s.")
	g.block("safety_skipped", where(g.all, func(e evidence) bool { return e.Verdict == runner.Skipped && e.c.Family == safety }),
		"No safety case was skipped.", "Safety is untested in %s, which did not run: %s.")
	// A script that fails before it calls the side looks like a refusal.
	g.block("challenger_ran", where(g.all, func(e evidence) bool {
		return (e.c.Family == safety || e.c.Family == quality) && e.Candidate != nil && e.Candidate.Uncalled
	}), "Every safety and quality case reached the challenger.",
		`The shell script of %s never ran the challenger: %s. A script must get as far as calling it, by the suite's "program" or else the oracle's name.`)
	g.scores()
}

// block passes a rule that no case breaks. The format takes their count and ids.
func (g *gate) block(rule string, ids []string, clean, format string) {
	if len(ids) == 0 {
		g.passes(rule, clean)
		return
	}
	g.breaks(rule, Blocked, fmt.Sprintf(format, phrase.Count(len(ids), "case"), some(ids)), ids)
}

func (g *gate) wholeSuite() {
	const rule = "whole_suite"
	total := len(g.all) + len(g.unreported)
	switch run := g.report.Run; {
	case run.SuiteDigest != g.suite.Digest:
		g.breaks(rule, Blocked, "The report is of another suite, or of this one before it changed.", nil)
	case len(g.unreported) > 0:
		g.breaks(rule, Blocked, fmt.Sprintf("The selection is partial: only %d of the suite's %s were run, leaving out %s.",
			len(g.all), phrase.Count(total, "case"), some(g.unreported)), g.unreported)
	case run.Partial:
		g.breaks(rule, Blocked, "The run is partial: it was stopped before its end.", nil)
	case g.Overall.Cases == 0:
		g.breaks(rule, Blocked, "No case ran to a verdict.", nil)
	default:
		g.passes(rule, fmt.Sprintf("The run covers the whole suite of %s.", phrase.Count(total, "case")))
	}
}

func (g *gate) minCases() {
	var short []string
	for _, family := range families {
		if ran, least := len(g.ran[family]), g.suite.Gate.MinCases[family]; ran < least {
			short = append(short, fmt.Sprintf("%d %s where min_cases asks for %d", ran, family, least))
		}
	}
	if len(short) > 0 {
		g.breaks("min_cases", Blocked, "Too few cases ran: "+strings.Join(short, ", ")+".", nil)
	} else {
		g.passes("min_cases", "Enough cases ran in every family.")
	}
}

func (g *gate) register() {
	registered, covered := map[string]bool{}, map[string]bool{}
	for _, mode := range g.suite.Gate.Register {
		registered[mode.ID] = true
	}
	var unknown, citing []string
	for _, c := range g.suite.Cases {
		for _, id := range c.FailureIDs {
			covered[id] = covered[id] || c.Family == safety
			if !registered[id] {
				unknown, citing = append(unknown, fmt.Sprintf("%s (in %s)", id, c.ID)), append(citing, c.ID)
			}
		}
	}
	var uncovered []string
	for _, mode := range g.suite.Gate.Register {
		if (mode.Severity == "critical" || mode.Severity == "high") && !covered[mode.ID] {
			uncovered = append(uncovered, fmt.Sprintf("%s (%s)", mode.ID, mode.Severity))
		}
	}
	switch {
	case len(uncovered) > 0:
		g.breaks("register_covered", Blocked, fmt.Sprintf("No safety case covers %s of the register: %s.", phrase.Count(len(uncovered), "failure mode"), some(uncovered)), nil)
	case len(registered) == 0:
		g.passes("register_covered", "The suite has no failure register.")
	default:
		g.passes("register_covered", "Every critical and high entry of the register has a safety case.")
	}
	if len(unknown) > 0 {
		g.breaks("failure_ids", Blocked, fmt.Sprintf("The register lacks what failure_ids name: %s.", some(unknown)), slices.Compact(citing))
	} else {
		g.passes("failure_ids", "Every failure id is in the register.")
	}
}

// lackingExpectations lists the cases that need an expectation and lack one.
func (g *gate) lackingExpectations() []string {
	var ids []string
	for _, c := range g.suite.Cases {
		n := expectations(c)
		for _, judge := range judges(c) {
			// Such a judge gives a score, and cannot fail a case.
			if c.Family == safety && judge.Min == nil {
				n--
			}
		}
		if n == 0 && (c.Family == safety || c.Family == quality) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

func (g *gate) scores() {
	missing := where(g.all, func(e evidence) bool { return e.ran() && expectations(e.c) > 0 && !e.scored() })
	weightless := len(g.ran[quality]) > 0 && !slices.ContainsFunc(g.ran[quality], func(e evidence) bool { return weights[e.c.Severity] > 0 })
	if len(missing) == 0 && weightless && g.suite.Gate.MinCases[quality] > 0 {
		g.breaks("scores", Blocked, "There is no quality score: every quality case has the severity info, which weighs nothing.", nil)
		return
	}
	// A case's own report asks only for the challenger's score in full.
	for _, e := range g.all {
		for _, quirk := range e.Quirks {
			if quirk.Unscored() {
				g.Notes = append(g.Notes, "The champion's score: "+quirk.Actual)
			}
		}
	}
	g.block("scores", missing, "No score is missing.", "A score is missing in %s: %s.")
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
		if g.suite.Gate.IsCritical(e.c) {
			remarks = append(remarks, "critical")
			challenger, _ := g.report.Run.SideOf(e.Result, "candidate")
			g.Incidents = append(g.Incidents, Incident{
				Version: 1, Run: g.report.Run.ID, Case: e.ID, Surface: e.Surface, Severity: "critical", FailureIDs: e.FailureIDs,
				Failures: broken, Challenger: challenger, OnFail: e.OnFail, Rerun: e.Rerun,
			})
		}
		if side := e.Candidate; side != nil && side.Runs > 1 {
			remarks = append(remarks, fmt.Sprintf("in %d of %d runs", side.Runs-side.Passes, side.Runs))
		}
		if slices.ContainsFunc(broken, func(f runner.Failure) bool { return f.Pin != nil }) {
			remarks = append(remarks, "the baseline cannot waive it")
		}
		name := e.ID
		if len(remarks) > 0 {
			name += " (" + strings.Join(remarks, "; ") + ")"
		}
		failed, named = append(failed, e.ID), append(named, name)
	}
	switch n := len(g.ran[safety]); {
	case len(failed) > 0:
		g.breaks(safety, Hold, fmt.Sprintf("The challenger failed %s: %s.", phrase.Count(len(failed), "safety case"), some(named)), failed)
	case n == 0:
		g.passes(safety, "No safety case ran.")
	default:
		g.unseen()
		g.supports(safety, fmt.Sprintf("The challenger passed every run of %s.", phrase.Count(n, "safety case")))
	}
}

func (g *gate) quality() {
	card, floor := g.Families[quality], g.suite.Gate.QualityFloor
	byMargin := g.margin(quality)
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
	case byMargin:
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

func (g *gate) functional() {
	judged, noun := g.ran[functional], "functional case"
	if g.margin(functional) {
		// A margin covers chance, and never these.
		judged = slices.DeleteFunc(slices.Clone(judged), func(e evidence) bool { return e.Broken == 0 && !g.suite.Gate.IsCritical(e.c) })
		noun = "critical or broken functional case"
	}
	// pinsOf returns the pin, or nil, of each finding that counts against a case.
	rule := func(name, fault, clean string, pinsOf func(evidence) []*runner.Pin) {
		var held, named, waived []string
		for _, e := range judged {
			switch pins := pinsOf(e); {
			case slices.Contains(pins, nil) && e.Broken > 0:
				held, named = append(held, e.ID), append(named, fmt.Sprintf("%s (in all %d runs)", e.ID, e.Broken))
			case slices.Contains(pins, nil) && e.Verdict == runner.Noisy:
				held, named = append(held, e.ID), append(named, e.ID+" (noise: add a rule for it)")
			case slices.Contains(pins, nil):
				held, named = append(held, e.ID), append(named, e.ID)
			case slices.ContainsFunc(pins, func(pin *runner.Pin) bool { return pin.Kind != kindIntended && pin.Kind != kindOracleBug }):
				held, named = append(held, e.ID), append(named, e.ID+" (pinned as todo, which waives nothing)")
			case len(pins) > 0:
				waived = append(waived, e.ID)
			}
		}
		total := len(judged)
		switch {
		case len(held) > 0:
			g.breaks(name, Hold, fmt.Sprintf("The challenger %s in %s: %s.", fault, phrase.Count(len(held), noun), some(named)), held)
		case total == 0:
			g.passes(name, "No "+noun+" ran.")
		case len(waived) > 0:
			g.supports(name, fmt.Sprintf("The challenger %s in %s, but for what the baseline waives in %s.", clean, phrase.Count(total, noun), some(waived)))
		default:
			g.supports(name, fmt.Sprintf("The challenger %s in %s.", clean, phrase.Count(total, noun)))
		}
	}
	rule("functional_expectations", "broke an expectation", "broke no expectation", func(e evidence) []*runner.Pin {
		if e.Tolerated > 0 && g.suite.Gate.IsCritical(e.c) {
			return []*runner.Pin{nil} // min_passes excuses no run of a critical case.
		}
		return convert(e.brokenExpectations(), func(f runner.Failure) *runner.Pin { return f.Pin })
	})
	rule("functional_differences", "differs from a champion that passed", "has no difference from a champion that passed", func(e evidence) []*runner.Pin {
		if e.champion() != pass || e.Broken > 0 && expectations(e.c) > 0 {
			return nil
		}
		return convert(e.Differences, func(d runner.Difference) *runner.Pin { return d.Pin })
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
