package selftest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner"
)

// The kinds of the notices that follow from the mutants.
const (
	noticeSurvivors  = "mutants-survived"
	noticeBlindSpots = "blind-spots"
	noticeOwn        = "mutant-not-caught"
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
	slices.SortStableFunc(own, func(a, b Mutant) int { return cmp.Or(cmp.Compare(a.Name, b.Name), weight(b)-weight(a), byCase(a, b)) })
	own = slices.CompactFunc(own, func(a, b Mutant) bool { return a.Name == b.Name })
	mutants = slices.Concat(generated, own)

	report.Notices = slices.DeleteFunc(report.Notices, func(n runner.Notice) bool {
		return slices.Contains([]string{noticeSurvivors, noticeBlindSpots, noticeOwn, noticeNoneCaught}, n.Kind)
	})
	notify := func(kind, format string, args ...any) {
		report.Notices = append(report.Notices, runner.Notice{Kind: kind, Exit: 1, Text: fmt.Sprintf(format, args...)})
	}
	if n := count(generated, Survived); n > 0 {
		notify(noticeSurvivors, "%s survived; narrow the rule that hid it, or give that rule a \"reason\" to declare the blind spot", plural(n))
	}
	// What one shard did not catch, another may.
	if report.Run.Shard != nil {
		own = nil
	}
	if n := count(generated, BlindSpot) + count(own, BlindSpot); n > 0 && report.Run.Strict {
		notify(noticeBlindSpots, "%s fell in a declared blind spot, which --strict does not allow", plural(n))
	}
	for _, m := range own {
		switch m.Status {
		case Survived:
			notify(noticeOwn, "the mutant %s survived: no case differs; add one that reaches its change", m.Name)
		case Inconclusive:
			notify(noticeOwn, "the mutant %s was not caught: %s", m.Name, m.Reason)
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

// custom stands for the channel of a user's own mutants in a score.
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
