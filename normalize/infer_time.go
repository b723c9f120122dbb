package normalize

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

// offsets proposes `now` with an offset, for a time that is equally far from each run.
func (v *sampleSet) offsets(s *sample) (rules []Rule) {
	if s.kind > sampleLeaf {
		return nil
	}
	for _, offset := range v.offsetsIn(s) {
		find := findAtOffset(v.pair.runs, offset)
		if !v.followsRuns(s, offset) {
			continue
		}
		// A time in minutes may be the same in all runs, and still follow the clock.
		if s.varies() && v.tally(find, func(other *sample) bool { return other == s }).varying > 0 || offset%time.Hour == 0 && inMinutes(find(s.texts[0], "")) {
			rules = append(rules, Rule{Preset: "now", Offset: formatOffset(offset)})
		}
	}
	return rules
}

func inMinutes(edits []edit) bool {
	return slices.ContainsFunc(edits, func(e edit) bool { return strings.Contains(e.text, "mm") && !strings.Contains(e.text, "ss") })
}

// offsetsIn returns how far the times of a sample may be from the first run, each in
// its roundest form first.
func (v *sampleSet) offsetsIn(s *sample) (offsets []time.Duration) {
	const maxOffsets, furthest = 64, 20 * 366 * day
	first := v.pair.runs[0]
	findTimes(s.texts[0], func(m *writtenTime) string {
		t, ok := m.resolve(first.Start)
		if !ok || m.precision > time.Minute || len(offsets) >= maxOffsets {
			return ""
		}
		for _, unit := range [...]time.Duration{day, time.Hour, time.Minute, 5 * time.Second, time.Second} {
			offset := t.Add(m.precision / 2).Sub(first.Start).Round(unit)
			if offset.Abs() > 2*clockSlack && offset.Abs() < furthest && unit >= m.precision && !slices.Contains(offsets, offset) &&
				newClock([]observe.Facts{first}).moved(offset).during(m, 0) {
				offsets = append(offsets, offset)
			}
		}
		return ""
	})
	return offsets
}

// followsRuns reports whether every run has as many times at an offset from itself.
func (v *sampleSet) followsRuns(s *sample, offset time.Duration) bool {
	var counts []int
	for i, text := range s.texts {
		// The pair lists its own two runs before all runs.
		counts = append(counts, len(findAtOffset(v.pair.runs[2+i:3+i], offset)(text, "")))
	}
	return counts[0] > 0 && allEqual(counts)
}

// endsInClock reports whether the stable text before a varying token is the start of a
// time in an unknown layout: the run's hour and minute, or the first digits of its epoch
// time in base 36. A rule for the token alone would stop working within the hour.
func (v *sampleSet) endsInClock(before string) bool {
	before = before[max(len(before)-maxContext, 0):]
	// Today's date with another hour is tomorrow's date at some time of the day.
	if regexp.MustCompile(`DD>\D\d\d\D\d\d\D$`).MatchString(before) {
		return true
	}
	return slices.ContainsFunc(v.pair.runs, func(f observe.Facts) bool {
		t := f.Start.UTC()
		hour := "(?:" + t.Format("15|03|3") + ")"
		clock := `(?:^|\D)` + hour + `\D{1,3}0?` + strconv.Itoa(t.Minute()) + `\D{1,3}(?:\d\d?\D{1,3})?$|` + t.Format("1504") + `\D{0,3}$`
		return !f.Start.IsZero() && (regexp.MustCompile(clock).MatchString(before) || slices.ContainsFunc([]int64{t.Unix(), t.UnixMilli()}, func(epoch int64) bool {
			word := before[strings.LastIndexFunc(before, func(r rune) bool { return r < 'a' || r > 'z' })+1:]
			return len(word) >= 3 && strings.Contains(word, strconv.FormatInt(epoch, 36)[:3])
		}))
	})
}

// quotesToday reports whether a pattern holds the date of a run, in digits.
func (v *sampleSet) quotesToday(pattern string) bool {
	return slices.ContainsFunc(v.pair.runs, func(f observe.Facts) bool {
		dates := strings.Fields(f.Start.UTC().Format("060102 02012006 01022006 020106 010206"))
		return !f.Start.IsZero() && slices.ContainsFunc(dates, func(date string) bool { return strings.Contains(pattern, date) })
	})
}
