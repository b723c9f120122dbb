package normalize

import (
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

// clockSlack allows for rounding, for the coarse clock of file times, and for a
// server whose clock is a little off.
const clockSlack = time.Second

// clock holds the start and the end of each run.
type clock [][2]time.Time

func newClock(runs []observe.Facts) (c clock) {
	for _, f := range runs {
		if f.End.IsZero() {
			f.End = time.Now()
		}
		if !f.Start.IsZero() {
			c = append(c, [2]time.Time{f.Start.Add(-clockSlack), f.End.Add(clockSlack)})
		}
	}
	return c
}

// during reports whether a time, as precise as it was written, falls within a run.
func (c clock) during(m *writtenTime, margin time.Duration) bool {
	return slices.ContainsFunc(c, func(w [2]time.Time) bool {
		for _, near := range w {
			if t, ok := m.resolve(near); ok && !t.After(w[1].Add(margin)) && t.Add(m.precision+margin).After(w[0]) {
				return true
			}
		}
		return false
	})
}

func findNow(runs []observe.Facts) finder {
	c := newClock(runs)
	return timeFinder(func(m *writtenTime) string {
		if !c.during(m, 0) {
			return ""
		}
		return "<now:" + string(m.layout) + ">"
	})
}

// findTimestamps takes a bare number for a time only within a year of the run, and
// a bare date only on its day: further off, they are more likely ids and data.
func findTimestamps(runs []observe.Facts) finder {
	const day = 24 * time.Hour
	c := newClock(runs)
	return timeFinder(func(m *writtenTime) string {
		if !m.epoch.IsZero() && !c.during(m, 366*day) || m.precision == day && !c.during(m, 0) {
			return ""
		}
		return "<timestamp>"
	})
}

func timeFinder(label func(*writtenTime) string) finder {
	return func(text, _ string) []edit { return findTimes(text, label) }
}

// RestoreZeros takes raw runs of one program. It pads the fraction of each time
// under a `now` rule with zeros, to the highest precision that the time has in any
// run. It reports whether it changed a run, and copies each run that it changes.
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
		p := pair{sides: [2]*Observation{observe.Clone(o)}, masks: &masks{slotMasker: slotMasker{store: store}}}
		c, n := newClock([]observe.Facts{o.Facts}), 0
		covered := func(s observe.Spot) bool { return slices.ContainsFunc(nows, func(r Rule) bool { return r.covers(s) }) }
		return p.sides[0], p.rewrite(0, covered, func(text, _ string) []edit {
			return findTimes(text, func(m *writtenTime) string {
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
	// Under a sort, the precisions may differ only because the times are in another order.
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
