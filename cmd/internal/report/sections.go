package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

// section is a titled table with text around it. The terminal, Markdown and
// HTML reports each draw the same sections, so its text is not yet escaped.
type section struct {
	Title  string     `json:"title"`
	Tone   tone       `json:"tone,omitempty"`
	Lead   []string   `json:"lead,omitempty"`
	Header []string   `json:"header,omitempty"`
	Rows   [][]string `json:"rows,omitempty"`
	Notes  []string   `json:"notes,omitempty"`
	// long is set for a table that the reader needs whole.
	long bool
}

func (s *section) add(cells ...string) { s.Rows = append(s.Rows, cells) }

func filled(sections ...section) []section {
	return slices.DeleteFunc(sections, func(s section) bool { return len(s.Rows)+len(s.Lead) == 0 })
}

// detailSections returns the sections that follow the failing cases.
func (d *Document) detailSections(verbose bool) []section {
	return filled(d.noisyCases(), d.disagreements(), d.quirks(), d.bothFailed(), d.skips(), d.hints(verbose), d.staleEntries(), d.ruleUse(), d.idleRules())
}

func causes(groups []runner.Group) section {
	s := section{Title: phrase.Count(len(groups), "cause"), Header: []string{"group", "cases", "a fix clears", "cause"}}
	for _, g := range groups {
		s.add(g.ID, strconv.Itoa(len(g.Cases)), strconv.Itoa(g.Clears), groupTitle(g))
	}
	return s
}

var severities = []string{"critical", "high", "medium", "low", "info"}

// disagreement is a broken expectation, or a difference from the oracle.
type disagreement struct {
	result                            *runner.Result
	category, place, expected, actual string
}

// disagreementsOf returns the broken expectations of a case, or its differences if it has none.
func disagreementsOf(r *runner.Result) []disagreement {
	var list []disagreement
	for _, f := range r.Failures {
		if f.Pin == nil {
			list = append(list, disagreement{r, f.Category, failurePlace(f), f.Expected, f.Actual})
		}
	}
	if len(list) > 0 {
		return list
	}
	for _, d := range r.Differences {
		if d.Pin == nil {
			where := strings.TrimSpace(d.Channel + " " + place(d, namedStep(d.Step)))
			left, right := markDifference(d)
			expected := firstChange(left)
			// Where the oracle breaks the contract, its value is not what was expected.
			if at := slices.IndexFunc(r.Quirks, func(f runner.Failure) bool { return f.Channel == d.Channel && f.Step == d.Step && f.Path == d.Path }); at >= 0 {
				expected = r.Quirks[at].Expected
			}
			list = append(list, disagreement{r, d.Category, where, expected, firstChange(right)})
		}
	}
	return list
}

// firstChange returns the part of a side's text in which it first differs.
func firstChange(lines []markedLine) string {
	if len(lines) == 0 {
		return "(nothing)"
	}
	first, cut := window(lines[0], maxCell-2)
	if len(lines) > 1 && !cut {
		return first.String() + " …"
	}
	return first.String()
}

// disagreements covers the cases that have a contract, which under a gate is all
// of them. Of the others, the groups say the same more briefly.
func (d *Document) disagreements() section {
	s := section{Title: "Disagreements", Header: []string{"case", "surface", "severity", "category", "place", "expected", "actual"}}
	var all []disagreement
	for _, r := range d.failing() {
		if d.Run.Command == "gate" || len(r.Failures) > 0 || r.Candidate != nil && r.Candidate.Outcome != "" {
			all = append(all, disagreementsOf(r)...)
		}
	}
	if len(all) == 0 {
		return s
	}
	slices.SortStableFunc(all, func(a, b disagreement) int {
		return slices.Index(severities, a.result.Severity) - slices.Index(severities, b.result.Severity)
	})
	categories, surfaces := map[string]int{}, map[string]int{}
	for _, x := range all {
		categories[categoryName(x.category)]++
		surfaces[surfaceName(x.result.Surface)]++
		s.add(x.result.ID, surfaceName(x.result.Surface), x.result.Severity, categoryName(x.category), x.place, cell(x.expected), cell(x.actual))
	}
	step := advice(all[0].category)
	if improves(all[0].result) {
		step = improvementAdvice
	}
	s.Notes = []string{
		"by category: " + totals(categories),
		"by surface: " + totals(surfaces),
		fmt.Sprintf("next step: start with %s (%s). %s", all[0].result.ID, all[0].result.Severity, step),
	}
	return s
}

// cell fits a value into a table; the case's own entry has all of it.
func cell(text string) string { return shorten(visible(text), 60) }

func categoryName(category string) string { return strings.ReplaceAll(category, "_", " ") }

func totals(counts map[string]int) string {
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
	for i, name := range names {
		names[i] = fmt.Sprintf("%s %d", name, counts[name])
	}
	return strings.Join(names, ", ")
}

func advice(category string) string {
	switch category {
	case differ.FalsePositive:
		return "The candidate refused what it should have done: look for a check that is too strict."
	case differ.FalseNegative:
		return "The candidate did what it should have refused: look for a check that is missing."
	case differ.Shape:
		return "Something is missing, extra or of another type: align the candidate's output with the contract."
	case differ.Latency:
		return "The candidate was too slow: profile it, or allow the case more time."
	}
	return `A value is wrong: fix the candidate, or pin the change with "lockstep accept" if it is meant.`
}

func (d *Document) quirks() section {
	s := section{Title: "Quirks: expectations that the " + d.roleNames()[0] + " breaks", Header: []string{"case", "place", "expected", "actual"}}
	for _, r := range d.Cases {
		for _, f := range r.Quirks {
			s.add(r.ID, failurePlace(f), cell(f.Expected), cell(f.Actual))
		}
	}
	return s
}

func (d *Document) bothFailed() section {
	s := section{Title: "Both sides failed", Tone: doubtful}
	if list := filter(d.Cases, func(r *runner.Result) bool { return r.BothFailed }); len(list) > 0 {
		s.Lead = []string{phrase.List(ids(list), excerpt.names)}
		s.Notes = []string{`If a step should fail, say how with "expect" or "recorded". If not, the case compares only an error.`}
	}
	return s
}

func (d *Document) skips() section {
	s := section{Title: "Skipped", Header: []string{"cases", "reason"}}
	skipped := filter(d.Cases, func(r *runner.Result) bool { return r.Verdict == runner.Skipped })
	for _, list := range gather(skipped, func(r *runner.Result) string { return r.Reason }) {
		s.add(phrase.List(ids(list), brief.names), list[0].Reason)
	}
	if d.Run.Strict {
		s.Tone, s.Title = bad, "Skipped, which --strict does not allow"
	}
	return s
}

// hints lists those of cases that pass, such as a request that no route took on
// either side. A failing case shows its own, as does every case when verbose.
func (d *Document) hints(verbose bool) section {
	s := section{Title: "Hints", Header: []string{"cases", "hint"}}
	type hint struct{ id, text string }
	var all []hint
	for _, r := range d.Cases {
		for _, text := range r.Hints {
			if !verbose && !Failing(r) {
				all = append(all, hint{r.ID, text})
			}
		}
	}
	for _, list := range gather(all, func(h hint) string { return h.text }) {
		names := each(list, func(h hint) string { return h.id })
		s.add(phrase.List(names, brief.names), list[0].text)
	}
	return s
}

func (d *Document) staleEntries() section {
	s := section{
		Title:  "Stale baseline entries",
		Tone:   doubtful,
		Header: []string{"case", "state", "place", "was accepted as"},
		Notes:  []string{`"lockstep accept --prune" drops them.`},
	}
	add := func(entries []runner.StaleEntry) {
		for _, e := range entries {
			s.add(e.Case, e.State, e.Place, strings.TrimPrefix(pinText(e.Pin), "known, "))
		}
	}
	for _, r := range d.Cases {
		add(r.Stale)
	}
	add(d.Stale)
	if d.Run.Strict {
		s.Tone, s.Title = bad, "Stale baseline entries, which --strict does not allow"
	}
	return s
}

func (d *Document) ruleUse() section {
	s := section{Title: "Rules that hid a difference", Header: []string{"cases", "source", "rule"}}
	// calibrate writes one rule under each case that needs it.
	hiding := filter(d.Rules, func(use runner.RuleUse) bool { return use.Hid > 0 })
	for _, uses := range gather(hiding, func(use runner.RuleUse) string { return use.Rule }) {
		hid, sources := 0, []string{}
		for _, use := range uses {
			hid, sources = hid+use.Hid, append(sources, use.Source)
		}
		s.add(strconv.Itoa(hid), phrase.List(sources, 1), uses[0].Rule)
	}
	return s
}

func (d *Document) idleRules() section {
	s := section{Title: "Rules that never matched", Tone: doubtful, Header: []string{"source", "rule"}}
	for _, use := range d.Rules {
		if !use.Matched && use.Hid == 0 {
			s.add(use.Source, use.Rule)
		}
	}
	if len(d.Cases) < d.Run.SuiteCases {
		s.Title += " in the cases that ran"
	}
	return s
}

// scorecards returns the sections of a gate or a selftest, if this is one.
func (d *Document) scorecards() []section {
	return slices.Concat(d.gateSections(), d.selftestSections())
}

// decision returns one section for an audit, or for a gate that has decided, and otherwise none.
func (d *Document) decision() []section {
	if d.Audit != nil {
		return []section{d.readiness()}
	}
	if d.Gate == nil {
		return nil
	}
	return []section{{Title: "gate: " + d.Gate.Decision, Tone: exitTone(d.Gate.ExitCode(), good), Lead: d.Gate.Reasons}}
}

func (d *Document) selftestSections() []section {
	return filled(d.survivors(), d.blindSpots(), d.inconclusive(), d.vacuous(), d.mutantScores())
}

func (d *Document) mutants(status selftest.Status) []selftest.Mutant {
	return filter(d.Mutants, func(m selftest.Mutant) bool { return m.Status == status })
}

// describeMutant says what a mutant changed, and why the suite did not see it.
func describeMutant(m selftest.Mutant) string {
	text := m.Change
	if m.Custom && !m.Caught && text == "" {
		text = "no case differs"
	}
	if m.HiddenBy != "" {
		if text != "" {
			text += "; "
		}
		text += "hidden by " + ruleText(m.HiddenBy, m.Source, "")
	}
	return text
}

// ruleText names a rule, with its source and its reason if it has them.
func ruleText(rule, source, reason string) string {
	if source != "" {
		rule += " (" + source + ")"
	}
	if reason != "" {
		rule += ": " + reason
	}
	return rule
}

func (d *Document) survivors() section {
	s := section{Title: "Mutants that survived", Tone: bad, Header: []string{"case", "channel", "mutant", "change"}}
	for _, m := range d.mutants(selftest.Survived) {
		s.add(m.Case, m.Channel, m.Name, describeMutant(m))
	}
	return s
}

func (d *Document) blindSpots() section {
	s := section{Title: "Declared blind spots", Tone: doubtful, Header: []string{"cases", "channel", "mutants", "hidden by"}}
	for _, list := range gather(d.mutants(selftest.BlindSpot), func(m selftest.Mutant) string { return m.Channel + ruleText(m.HiddenBy, m.Source, "") }) {
		rule := ruleText(list[0].HiddenBy, list[0].Source, list[0].Reason)
		s.add(mutatedCases(list), list[0].Channel, strconv.Itoa(len(list)), rule)
	}
	return s
}

func (d *Document) inconclusive() section {
	s := section{Title: "Inconclusive mutants, which count for nothing", Tone: doubtful, Header: []string{"cases", "mutant", "reason"}}
	for _, list := range gather(d.mutants(selftest.Inconclusive), func(m selftest.Mutant) string { return m.Name + m.Reason }) {
		s.add(mutatedCases(list), list[0].Name, list[0].Reason)
	}
	return s
}

func mutatedCases(list []selftest.Mutant) string {
	return phrase.List(distinct(each(list, func(m selftest.Mutant) string { return m.Case })), brief.names)
}

func (d *Document) vacuous() section {
	s := section{Title: "Cases that a program which does nothing would pass", Tone: doubtful, Header: []string{"case"}}
	for _, id := range d.Vacuous {
		s.add(id)
	}
	return s
}

func (d *Document) mutantScores() section {
	s := section{Title: "Mutants caught", Header: []string{"channel", "caught", "score", "survived", "blind spots"}}
	for _, score := range d.Scores {
		s.add(score.Channel, fmt.Sprintf("%d/%d", score.Caught, score.Total), percent(score.Caught, score.Total),
			strconv.Itoa(score.Survived), strconv.Itoa(score.BlindSpots))
	}
	return s
}
