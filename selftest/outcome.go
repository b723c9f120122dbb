// Package selftest checks that a suite finds no difference between the oracle and
// itself, and that it would catch a bug. It runs mutants of the oracle through the
// same runner, masks and differ as a candidate.
package selftest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// Status is the result of one mutant.
type Status string

// The statuses.
const (
	// Caught is a difference on the mutated channel.
	Caught Status = "caught"
	// Survived is a change that the suite did not see.
	Survived Status = "survived"
	// BlindSpot is a survivor that the suite declares: the rule that hid it has
	// a reason, or is a whitespace preset that hid whitespace.
	BlindSpot Status = "blind_spot"
	// Inconclusive is a mutant that timed out, could not start, or made no change.
	Inconclusive Status = "inconclusive"
)

// Mutant is one changed oracle, and whether the suite caught it.
type Mutant struct {
	// Name is the kind of change, such as "stdout-digit", or a user's command.
	Name string `json:"name"`
	// Channel and Case say where the change was made. For a user's command they
	// are those of its first difference, and empty if there was none.
	Channel string `json:"channel"`
	Case    string `json:"case"`
	Caught  bool   `json:"caught"`
	// HiddenBy is the rule that hid the change, and Source where it is written.
	HiddenBy string `json:"hidden_by"`
	Source   string `json:"source,omitempty"`
	Status   Status `json:"status"`
	// Custom marks a command that the user gave.
	Custom bool `json:"custom,omitempty"`
	// Change says what was changed, such as `line 2: "17" became "18"`.
	Change string `json:"change,omitempty"`
	// Reason is the reason of a blind spot's rule, or says why a mutant was inconclusive.
	Reason string `json:"reason,omitempty"`
}

// Score counts the conclusive mutants of one channel.
type Score struct {
	// Channel is "custom" for the user's own mutants.
	Channel    string `json:"channel"`
	Total      int    `json:"total"`
	Caught     int    `json:"caught"`
	Survived   int    `json:"survived"`
	BlindSpots int    `json:"blind_spots"`
}

// Outcome is the result of a selftest.
type Outcome struct {
	// Report compares the oracle with itself. Every other failure of the selftest is one
	// of its notices, so its exit code is that of the whole selftest.
	Report  *runner.Report
	Mutants []Mutant
	Scores  []Score
	// Vacuous lists the cases that a program which does nothing would pass.
	Vacuous []string
}

// The kinds of the notices that follow from the mutants.
const (
	noticeSurvivors  = "mutants-survived"
	noticeBlindSpots = "blind-spots"
	noticeCustom     = "mutant-not-caught"
	noticeNoneCaught = "no-mutant-caught"
)

// Conclude returns the mutants of a run, or of all its shards, in the order of
// its cases and with each of the user's own once. It replaces the notices of
// report that follow from them.
func Conclude(report *runner.Report, mutants []Mutant) []Mutant {
	index := make(map[string]int, len(report.Cases))
	for _, r := range report.Cases {
		index[r.ID] = r.Index
	}
	byCase := func(a, b Mutant) int { return index[a.Case] - index[b.Case] }
	var generated, own []Mutant
	for _, m := range mutants {
		if m.Custom {
			own = append(own, m)
		} else {
			generated = append(generated, m)
		}
	}
	slices.SortStableFunc(generated, byCase)
	slices.SortStableFunc(own, func(a, b Mutant) int { return cmp.Or(cmp.Compare(a.Name, b.Name), rank(b)-rank(a), byCase(a, b)) })
	own = slices.CompactFunc(own, func(a, b Mutant) bool { return a.Name == b.Name })
	mutants = slices.Concat(generated, own)

	report.Notices = slices.DeleteFunc(report.Notices, func(n runner.Notice) bool {
		return slices.Contains([]string{noticeSurvivors, noticeBlindSpots, noticeCustom, noticeNoneCaught}, n.Kind)
	})
	notify := func(kind, format string, args ...any) {
		report.Notices = append(report.Notices, runner.Notice{Kind: kind, Exit: 1, Text: fmt.Sprintf(format, args...)})
	}
	if n := count(generated, Survived); n > 0 {
		notify(noticeSurvivors, "%s survived; narrow the rule that hid it, or give that rule a \"reason\" to declare the blind spot", plural(n))
	}
	// Another shard may catch a custom mutant that this shard missed.
	if report.Run.Shard != nil {
		own = nil
	}
	if n := count(generated, BlindSpot) + count(own, BlindSpot); n > 0 && report.Run.Strict {
		notify(noticeBlindSpots, "%s fell in a declared blind spot, which --strict does not allow", plural(n))
	}
	for _, m := range own {
		switch m.Status {
		case Survived:
			notify(noticeCustom, "the mutant %s survived: no case differs; add one that reaches its change", m.Name)
		case Inconclusive:
			notify(noticeCustom, "the mutant %s was not caught: %s", m.Name, m.Reason)
		}
	}
	if count(mutants, Caught) == 0 && report.Run.Shard == nil {
		notify(noticeNoneCaught, "no mutant was caught, so nothing shows that this suite would catch a bug")
	}
	return mutants
}

func count(mutants []Mutant, status Status) (n int) {
	for _, m := range mutants {
		if m.Status == status {
			n++
		}
	}
	return n
}

func plural(mutants int) string {
	if mutants == 1 {
		return "1 mutant"
	}
	return fmt.Sprintf("%d mutants", mutants)
}

// custom replaces the channel in the score of the user's own mutants.
const custom = "custom"

// Scores counts mutants by channel, in the order that reports use. It leaves
// out a channel that has no conclusive mutant.
func Scores(mutants []Mutant) []Score {
	var scores []Score
	for _, channel := range slices.Concat(observe.Channels, []string{custom}) {
		scored := slices.DeleteFunc(slices.Clone(mutants), func(m Mutant) bool { return m.scoredAs() != channel })
		score := Score{Channel: channel, Caught: count(scored, Caught), Survived: count(scored, Survived), BlindSpots: count(scored, BlindSpot)}
		if score.Total = score.Caught + score.Survived + score.BlindSpots; score.Total > 0 {
			scores = append(scores, score)
		}
	}
	return scores
}

func (m Mutant) scoredAs() string {
	if m.Custom {
		return custom
	}
	return m.Channel
}
