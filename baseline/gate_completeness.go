package baseline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
)

// completeness applies the rules that block: they check that there is enough
// evidence to promote or to hold.
func (g *gate) completeness() {
	g.wholeSuite()
	g.minCases()
	g.register()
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
	total := len(g.suite.Cases)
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
		if c.Family == safety {
			n -= judgesWithoutMin(c)
		}
		if n == 0 && (c.Family == safety || c.Family == quality) {
			ids = append(ids, c.ID)
		}
	}
	return ids
}

// judgesWithoutMin counts judges that give a score and cannot fail a case.
func judgesWithoutMin(c *cases.Case) int {
	n := 0
	for _, spec := range specs(c) {
		if spec == nil {
			continue
		}
		for _, judge := range spec.Judges {
			if judge.Min == nil {
				n++
			}
		}
	}
	return n
}

func (g *gate) scores() {
	missing := where(g.all, func(e evidence) bool { return e.ran() && expectations(e.c) > 0 && !e.scored() })
	weightless := len(g.ran[quality]) > 0 && !slices.ContainsFunc(g.ran[quality], func(e evidence) bool { return weight(e.c.Severity) > 0 })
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
