package normalize

import (
	"context"
	"errors"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// Noise that needs more rules than these is not narrow.
	mostRulesPerPlace, mostRules = 12, 40
	mostUncovered                = 10
)

// Infer looks at two or more raw runs of one side. It proposes the narrowest
// rules that make them agree, to follow those that the case has, and names the
// places whose noise no narrow rule covers.
func (m *Masker) Infer(ctx context.Context, rules []Rule, runs []*Observation, o Options) (proposed []Rule, uncovered []string, err error) {
	if len(runs) < 2 {
		return nil, nil, errors.New("noise shows only between two or more runs")
	}
	now := Rule{Preset: "now"}
	if runs, _, err = RestoreZeros(o.Store, append(slices.Clip(rules), now), runs...); err != nil {
		return nil, nil, err
	}
	in := &inference{masker: m, ctx: ctx, options: o, given: rules, runs: runs}
	v, err := in.survey(nil)
	if err != nil {
		return nil, nil, err
	}
	// A clock is noise even while it stands still: it may show only minutes.
	if v.matches(findNow(v.pair.runs)) {
		proposed = append(proposed, now)
	}
	fixed := len(proposed)
	if proposed, v, err = in.search(proposed); err != nil {
		return nil, nil, err
	}
	noise := v.noise()
	// A rule without which the same places vary covers nothing. So go the rules
	// that a later one made needless, and those for a place that stayed noisy.
	for i := len(proposed) - 1; i >= fixed; i-- {
		fewer := slices.Delete(slices.Clone(proposed), i, i+1)
		without, err := in.survey(fewer)
		if err != nil {
			return nil, nil, err
		}
		if slices.Equal(without.noise(), noise) {
			proposed = fewer
		}
	}
	for _, place := range noise[:min(len(noise), mostUncovered)] {
		uncovered = append(uncovered, shorten(v.pair.masked(errors.New(place)).Error()))
	}
	return proposed, uncovered, nil
}

type inference struct {
	masker  *Masker
	ctx     context.Context
	options Options
	given   []Rule
	runs    []*Observation
}

// survey normalizes every run under the given rules and some more.
func (in *inference) survey(proposed []Rule) (*survey, error) {
	facts := mapped(in.runs, func(o *Observation) observe.Facts { return o.Facts })
	v := &survey{}
	var normalized []*Observation
	for _, run := range in.runs[1:] {
		p := in.masker.newPair(in.ctx, in.runs[0], run, in.options, facts...)
		p.oneOfMany = true
		if err := p.run(slices.Concat(in.given, proposed)); err != nil {
			return nil, p.masked(err)
		}
		if v.pair == nil {
			v.pair, normalized = p, append(normalized, p.sides[0])
		}
		for _, value := range p.credentials.values {
			v.pair.credentials.add(value)
		}
		normalized = append(normalized, p.sides[1])
	}
	return v, v.addRuns(normalized)
}

// search adds a rule at a time, for the first place that has a remedy left.
func (in *inference) search(proposed []Rule) ([]Rule, *survey, error) {
	spent := map[string]int{}
	for {
		v, err := in.survey(proposed)
		if err != nil || len(proposed) == mostRules {
			return proposed, v, err
		}
		before := len(proposed)
		isNew := func(r Rule) bool {
			return !slices.ContainsFunc(slices.Concat(in.given, proposed), func(old Rule) bool { return old.String() == r.String() })
		}
		// Each place that is looked at costs a pass over all samples.
		const mostPlaces = 200
		looked := 0
		for _, s := range v.samples {
			if s.kind == sampleBehaviour || !s.varies() || spent[s.String()] == mostRulesPerPlace {
				continue
			}
			if r, ok := v.remedy(s, isNew); ok {
				spent[s.String()]++
				proposed = append(proposed, r)
				break
			}
			if looked++; looked == mostPlaces {
				break
			}
		}
		if len(proposed) == before {
			return proposed, v, nil
		}
	}
}

// noise names the places that vary. A stream is one place, whether or not a
// rule has turned it into data.
func (v *survey) noise() (places []string) {
	seen := map[spot]bool{}
	for _, s := range v.samples {
		if s.varies() && !seen[s.spot] {
			seen[s.spot] = true
			places = append(places, (&sample{spot: s.spot}).String())
		}
	}
	return places
}

func (v *survey) matches(find finder) bool {
	return slices.ContainsFunc(v.samples, func(s *sample) bool { return s.kind <= sampleLeaf && len(find(s.texts[0], "")) > 0 })
}
