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
	var list []selftest.Mutant
	for _, m := range d.Mutants {
		if m.Status == status {
			list = append(list, m)
		}
	}
	return list
}

// fate says what a mutant changed, and why the suite did not see it.
func fate(m selftest.Mutant) string {
	text := m.Change
	if m.Custom && !m.Caught && text == "" {
		text = "no case differs"
	}
	if m.HiddenBy != "" {
		if text != "" {
			text += "; "
		}
		text += "hidden by " + hiddenBy(m)
	}
	return text
}

func hiddenBy(m selftest.Mutant) string {
	if m.Source == "" {
		return m.HiddenBy
	}
	return m.HiddenBy + " (" + m.Source + ")"
}

func (d *Document) survivors() section {
	s := section{Title: "Mutants that survived", Tone: bad, Header: []string{"case", "channel", "mutant", "change"}}
	for _, m := range d.mutants(selftest.Survived) {
		s.add(m.Case, m.Channel, m.Name, fate(m))
	}
	return s
}

func (d *Document) blindSpots() section {
	s := section{Title: "Declared blind spots", Tone: doubtful, Header: []string{"cases", "channel", "mutants", "hidden by"}}
	for _, list := range gather(d.mutants(selftest.BlindSpot), func(m selftest.Mutant) string { return m.Channel + hiddenBy(m) }) {
		rule := hiddenBy(list[0])
		if list[0].Reason != "" {
			rule += ": " + list[0].Reason
		}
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
	var names []string
	for _, ofCase := range gather(list, func(m selftest.Mutant) string { return m.Case }) {
		names = append(names, ofCase[0].Case)
	}
	return phrase.List(names, brief.names)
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
