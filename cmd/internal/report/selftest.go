package report

import (
	"fmt"
	"strconv"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/selftest"
)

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
