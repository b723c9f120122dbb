package normalize

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// RestoreZeros takes raw runs of one program, and gives each time under a `now`
// rule the precision that it has in the finest of them. It reports whether that
// changed any; a run that changes is copied.
//
// Many libraries drop zeros from the end of a fraction, so one time in a
// thousand looks coarser than its layout is. Only another run can tell that
// from a program that always prints fewer digits.
func RestoreZeros(store *Store, rules []Rule, runs ...*Observation) (restored []*Observation, changed bool, err error) {
	nows := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Preset != "now" })
	if len(nows) == 0 {
		return runs, false, nil
	}
	if store == nil {
		store = new(Store)
	}
	// rewrite calls change for each current time, in order, and puts its result in the fraction's place.
	rewrite := func(o *Observation, change func(n int, fraction string) string) (*Observation, error) {
		p := pair{sides: [2]*Observation{clone(o)}, masks: &masks{concealer: concealer{store: store}}}
		c, n := newClock([]observe.Facts{o.Facts}), 0
		covered := func(s spot) bool { return slices.ContainsFunc(nows, func(r Rule) bool { return r.covers(s) }) }
		return p.sides[0], p.rewrite(0, covered, func(text, _ string) []edit {
			return findMoments(text, func(m *moment) string {
				if m.fractionAt.start == 0 || !c.during(m, 0) {
					return ""
				}
				old := text[m.fractionAt.start:m.fractionAt.end]
				fraction := change(n, old)
				if n++; fraction == old {
					return ""
				}
				return text[m.start:m.fractionAt.start] + fraction + text[m.fractionAt.end:m.end]
			})
		})
	}
	// The forms of a run's fractions are "", ".fff", ",ffffff" and so on.
	forms := make([][]string, len(runs))
	for i, o := range runs {
		if _, err := rewrite(o, func(_ int, fraction string) string {
			forms[i] = append(forms[i], fractionForm(fraction))
			return fraction
		}); err != nil {
			return nil, false, err
		}
	}
	// Times of two precisions that have only changed places have lost no zeros.
	if !allEqual(mapped(forms, func(list []string) int { return len(list) })) || slices.ContainsFunc(rules, Rule.sorts) && shuffled(forms) {
		return runs, false, nil
	}
	finest := slices.Clone(forms[0])
	for _, list := range forms {
		for n, form := range list {
			if strings.HasPrefix(form, finest[n]) {
				finest[n] = form
			}
		}
	}
	restored = slices.Clone(runs)
	for i, o := range runs {
		if slices.Equal(forms[i], finest) {
			continue
		}
		restored[i], err = rewrite(o, func(n int, fraction string) string {
			if forms[i][n] == finest[n] || !strings.HasPrefix(finest[n], forms[i][n]) {
				return fraction
			}
			changed = true
			return fraction + strings.ReplaceAll(finest[n][len(fraction):], "f", "0")
		})
		if err != nil {
			return nil, false, err
		}
	}
	return restored, changed, nil
}

// fractionForm tells milliseconds from microseconds and nanoseconds, but does
// not count digits, since many libraries drop zeros from the end.
func fractionForm(fraction string) string {
	if fraction == "" {
		return ""
	}
	return fraction[:1] + strings.Repeat("f", (len(fraction)+1)/3*3)
}
