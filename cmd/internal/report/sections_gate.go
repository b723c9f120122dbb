package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/internal/phrase"
)

var families = []string{"functional", "safety", "quality", "edge"}

func (d *Document) gateSections() []section {
	if d.Gate == nil {
		return nil
	} else if d.Gate.Candidates == nil {
		return decisionSections(d.Gate)
	}
	var sections []section
	for _, g := range d.Gate.Candidates {
		for _, s := range decisionSections(g) {
			s.Title = g.Candidate + ": " + s.Title
			sections = append(sections, s)
		}
	}
	return append(sections, ranking(d.Gate.Candidates))
}

func ranking(candidates []*baseline.Decision) section {
	s := section{Title: "Candidates, the best first", Header: []string{"rank", "candidate", "decision", "runs passed", "quality", "median", "p95"}}
	for i, g := range candidates {
		side := g.Overall.Challenger
		s.add(strconv.Itoa(i+1), g.Candidate, g.Decision, phrase.Percent(side.RunPassRate), scoreText(g.Families["quality"].Challenger.Score), duration(side.MedianSeconds), duration(side.P95Seconds))
	}
	return s
}

func scoreText(score *float64) string {
	if score == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f", *score)
}

func margins(g *baseline.Decision) section {
	s := section{Title: "Margins", Header: []string{"family", "cases", "margin", "challenger minus champion", "confidence", "outcome"}}
	for _, m := range g.Margins {
		s.add(m.Family, strconv.Itoa(m.Cases), fmt.Sprint(m.Margin), interval(&m.Interval, 1, "%+.3f (%+.3f to %+.3f)"), fmt.Sprintf("%.4g%%", 100*m.Interval.Confidence), m.Outcome)
	}
	return s
}

func supportedMargins(g *baseline.Decision) section {
	s := section{Title: "Margins that this suite can support", Header: []string{"family", "cases", "narrowest margin"}}
	for _, family := range slices.Sorted(maps.Keys(g.Supported)) {
		s.add(family, strconv.Itoa(g.Families[family].Cases), fmt.Sprint(g.Supported[family]))
	}
	s.Notes = []string{"An equal challenger passes such a margin about four times in five. A narrower one needs more cases, or more repeats."}
	return s
}

func usage(g *baseline.Decision) section {
	s := section{Title: "Usage, for one run of each case", Header: []string{"metric", "champion", "challenger"}}
	champion, challenger := g.Overall.Champion, g.Overall.Challenger
	for _, name := range slices.Sorted(maps.Keys(g.Usage)) {
		s.add(name, phrase.Figure(name, g.Usage[name].Champion), phrase.Figure(name, g.Usage[name].Challenger))
	}
	if champion.Retries+challenger.Retries > 0 {
		s.add("retries, in all runs", strconv.Itoa(champion.Retries), strconv.Itoa(challenger.Retries))
	}
	return s
}

func gateNotes(g *baseline.Decision) section {
	s := section{Title: "Notes", Lead: g.Notes}
	if u := g.Unseen; u != nil {
		s.Lead = append(slices.Clip(s.Lead), fmt.Sprintf("No safety case failed in %s. A leak in up to %.2g%% of such runs could have gone unseen, at 95%% confidence.",
			phrase.Count(u.Runs, "run"), 100*u.Rate))
	}
	return s
}

func decisionSections(g *baseline.Decision) []section {
	var rows []namedCard
	for _, family := range families {
		if card, ok := g.Families[family]; ok {
			rows = append(rows, namedCard{family, card})
		}
	}
	// The surfaces come last, as they are what a short report cuts.
	rows = append(rows, namedCard{"overall", g.Overall})
	for _, surface := range slices.Sorted(maps.Keys(g.Surfaces)) {
		rows = append(rows, namedCard{"surface " + surface, g.Surfaces[surface]})
	}
	return filled(standings(rows), gaps(rows), margins(g), usage(g), ruleOutcomes(g), incidents(g), patterns(g), drift(g.Drift), supportedMargins(g), gateNotes(g))
}

type namedCard struct {
	name string
	baseline.Scorecard
}

func standings(cards []namedCard) section {
	s := section{Title: "Scorecard", Header: []string{"cases", "side", "pass", "partial", "fail", "pass rate", "score", "median", "p95"}}
	row := func(name, role string, side baseline.Standing) {
		s.add(name, role, strconv.Itoa(side.Pass), strconv.Itoa(side.Partial), strconv.Itoa(side.Fail),
			phrase.Percent(side.PassRate), scoreText(side.Score), duration(side.MedianSeconds), duration(side.P95Seconds))
	}
	for _, card := range cards {
		if card.Cases > 0 {
			row(fmt.Sprintf("%s (%d)", card.name, card.Cases), "champion", card.Champion)
			row("", "challenger", card.Challenger)
		}
	}
	return s
}

func gaps(cards []namedCard) section {
	s := section{
		Title:  "Challenger minus champion, with paired 95% intervals",
		Header: []string{"cases", "pass rate, in points", "score"},
		Notes:  []string{"Where an interval holds 0, these cases do not show that either side is better."},
	}
	for _, card := range cards {
		if card.Interval != nil {
			s.add(card.name, interval(card.Interval, 100, "%+.1f (%+.1f to %+.1f)"), interval(card.ScoreInterval, 1, "%+.2f (%+.2f to %+.2f)"))
		}
	}
	return s
}

func interval(i *baseline.Interval, scale float64, format string) string {
	if i == nil {
		return "-"
	}
	return fmt.Sprintf(format, i.Gap*scale, i.Low*scale, i.High*scale)
}

func ruleOutcomes(g *baseline.Decision) section {
	s := section{Title: "Rules of the gate", Header: []string{"rule", "outcome", "detail"}}
	for _, rule := range g.Rules {
		s.add(rule.Rule, rule.Outcome, rule.Detail)
	}
	return s
}

func incidents(g *baseline.Decision) section {
	s := section{Title: "Incidents", Tone: bad, Header: []string{"case", "failure modes", "what happened"}}
	for _, incident := range g.Incidents {
		what := ""
		if len(incident.Failures) > 0 {
			what = failureLine(incident.Failures[0])
		}
		s.add(incident.Case, phrase.List(incident.FailureIDs, brief.names), what)
		if incident.HookError != "" {
			s.Notes = append(s.Notes, fmt.Sprintf("on_incident failed for %s: %s", incident.Case, incident.HookError))
		}
	}
	return s
}

func patterns(g *baseline.Decision) section {
	s := section{Title: "Recurring edge failures: move them into the functional family", Tone: doubtful, Header: []string{"cases", "shape"}}
	for _, pattern := range g.Patterns {
		s.add(phrase.List(pattern.Cases, brief.names), pattern.Shape)
	}
	return s
}

func drift(d *baseline.Drift) section {
	if d == nil {
		return section{}
	}
	s := section{
		Title:  fmt.Sprintf("Drift from frozen:%s, over %s", d.Reference, phrase.Count(d.Compared, "case")),
		Header: []string{"what", "count", "cases"},
	}
	s.add("champion differs", strconv.Itoa(len(d.Champion)), phrase.List(d.Champion, excerpt.names))
	s.add("challenger differs", strconv.Itoa(len(d.Challenger)), phrase.List(d.Challenger, excerpt.names))
	if len(d.Missing) > 0 {
		s.add("not in the reference", strconv.Itoa(len(d.Missing)), phrase.List(d.Missing, excerpt.names))
	}
	return s
}
