package selftest

import (
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
)

// custom stands for the channel of a user's own mutants in a score.
const custom = "custom"

// Scores counts mutants by channel, in the order that reports use. It leaves
// out a channel that has no conclusive mutant.
func Scores(mutants []Mutant) []Score {
	var scores []Score
	for _, channel := range slices.Concat(observe.Channels, []string{custom}) {
		score := Score{Channel: channel}
		for _, m := range mutants {
			if m.scoredAs() != channel {
				continue
			}
			switch m.Status {
			case Caught:
				score.Caught++
			case Survived:
				score.Survived++
			case BlindSpot:
				score.BlindSpots++
			}
		}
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
