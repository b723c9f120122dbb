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

// scorecards returns the sections of a gate or a selftest, if this is one.
func (d *Document) scorecards() []section {
	return slices.Concat(d.gateSections(), d.selftestSections())
}

func (d *Document) decision() (section, bool) {
	if d.Gate == nil {
		return section{}, false
	}
	return section{Title: "gate: " + d.Gate.Decision, Tone: exitTone(d.Gate.ExitCode(), good), Lead: d.Gate.Reasons}, true
}

func (d *Document) gateSections() []section {
	g := d.Gate
	if g == nil {
		return nil
	}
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
	return filled(standings(rows), gaps(rows), ruleOutcomes(g), incidents(g), patterns(g), drift(g.Drift), section{Title: "Notes", Lead: g.Notes})
}

type namedCard struct {
	name string
	baseline.Scorecard
}

func standings(cards []namedCard) section {
	s := section{Title: "Scorecard", Header: []string{"cases", "side", "pass", "partial", "fail", "pass rate", "score", "median", "p95"}}
	row := func(name, role string, side baseline.Standing) {
		score := "-"
		if side.Score != nil {
			score = fmt.Sprintf("%.2f", *side.Score)
		}
		s.add(name, role, strconv.Itoa(side.Pass), strconv.Itoa(side.Partial), strconv.Itoa(side.Fail),
			phrase.Percent(side.PassRate), score, duration(side.MedianSeconds), duration(side.P95Seconds))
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
