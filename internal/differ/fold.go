package differ

import (
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
)

// Unfolded is Compare without its bounds: no difference stands for others. Pins
// are made from these, so that fixing one difference leaves the rest pinned.
func Unfolded(oracle, candidate *observe.Observation, given ...string) ([]Difference, error) {
	c := comparison{given: cause.NewVocabulary(given)}
	c.unfolded = true
	return c.run(oracle, candidate, nil)
}

// FoldFingerprint returns the fingerprint of the fold that stands for d in the
// result of Compare, or "". Older baselines have pins for folds.
func FoldFingerprint(d Difference) string {
	if d.Summary == nil {
		return ""
	}
	return d.Summary.Fingerprint
}

// Fold shortens the result of Unfolded for a report. Differences that have other
// pins or are noise get folds of their own, so that a new one is always shown.
func Fold(differences []Difference) []Difference {
	type key struct {
		of    Summary
		pin   Pin
		noisy bool
	}
	list, counts, places := differences[:0:0], map[key]int{}, map[key]int{}
	for _, d := range differences {
		k := key{noisy: d.Noisy}
		if d.Pin != nil {
			k.pin = *d.Pin
		}
		if FoldFingerprint(d) != "" {
			k.of = *d.Summary
			if counts[k]++; counts[k] > 1 {
				continue
			}
			places[k] = len(list)
		}
		d.Summary = nil
		list = append(list, d)
	}
	for k, i := range places {
		if list[i].Group != k.of.Group && counts[k] > 1 {
			list[i].setLabel(manyKinds(list[i].Channel))
		}
		list[i] = (&fold{Difference: list[i], count: counts[k]}).summary()
	}
	return list
}

func manyKinds(channel string) cause.Label {
	return cause.Named("differences of many kinds").In(channel).Label()
}

func (f *fold) summary() Difference {
	d := f.Difference
	if f.count > 1 {
		d.Note = strings.TrimSuffix(fmt.Sprintf("stands for %d more differences; %s", f.count-1, d.Note), "; ")
	}
	return d
}
