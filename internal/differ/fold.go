package differ

import (
	"fmt"
	"slices"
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

// Whole returns the differences that listed stands for, with none folded and no text cut.
// They keep its pins and its marks of noise.
func Whole(listed []Difference, oracle, candidate *observe.Observation, given ...string) ([]Difference, error) {
	c := comparison{given: cause.NewVocabulary(given)}
	c.unfolded, c.whole = true, true
	all, err := c.run(oracle, candidate, nil)
	judged, found := map[string]Difference{}, map[string]bool{}
	for _, d := range listed {
		judged[d.Fingerprint] = d
	}
	for i := range all {
		d := &all[i]
		as, ok := judged[d.Fingerprint]
		if !ok {
			as = judged[FoldFingerprint(*d)]
		}
		d.Pin, d.Noisy, d.Summary, found[as.Fingerprint] = as.Pin, as.Noisy, nil, true
	}
	// What only a later repeat showed stays as it is.
	return append(all, slices.DeleteFunc(slices.Clone(listed), func(d Difference) bool { return found[d.Fingerprint] })...), err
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
		if list[i].ownGroup() != k.of.Group && counts[k] > 1 {
			list[i].setManyKinds()
		}
		list[i] = (&fold{Difference: list[i], count: counts[k]}).summary()
	}
	return list
}

func (d *Difference) setManyKinds() {
	d.Own = nil
	d.setLabel(cause.Named("differences of many kinds").Vague().In(d.Channel).Label())
}

func (f *fold) summary() Difference {
	d := f.Difference
	if f.count > 1 {
		d.Note = strings.TrimSuffix(fmt.Sprintf("stands for %d more differences; %s", f.count-1, d.Note), "; ")
	}
	return d
}
