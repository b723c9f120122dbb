package normalize

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// rareLayouts are too easily confused with other numbers for "timestamp". "now" reads
// them, because it checks them against the clock. Beside the letters of layoutsAt, they
// have ~ for any one of "-_.:/", B for a month's name or its abbreviation, and F for
// three, six or nine digits after a separator.
//
// In each group, the last layout begins all the others.
var rareLayouts = sync.OnceValue(func() (groups [][]string) {
	// On a day such as 3 March, the first of two readings gives the label.
	dates := []string{"Y~m~d", "Ymd", "m/d/Y", "d~m~Y", "m~d~Y", "m/d/y", "d~m~y", "d~b~Y", "d B Y", "B d, Y", "B d Y"}
	for _, weekday := range [...]string{"A ", "A, ", "a ", "a, "} {
		dates = append(dates, weekday+"d B Y", weekday+"B d, Y", weekday+"B d Y", weekday+"Y~m~d", weekday+"m/d/Y")
	}
	for _, date := range dates {
		var layouts []string
		for _, between := range [...]string{"T", "-", ".", ", "} {
			for _, clock := range [...]string{"H~M~SFz", "H~M~Sz", "HMSFz", "HMSz", "H~Mz", "HMz"} {
				layouts = append(layouts, date+between+clock)
			}
		}
		groups = append(groups, append(layouts, date+"HM", date))
	}
	return append(groups, []string{"H~M~SF", "H~M~S"}, []string{"H:Mz"},
		[]string{"md H:M:Sf"}, []string{"m~d H:M:Sf"}, []string{"a b e H:M"})
})

// rareTimes reads the rare layouts.
type rareTimes struct {
	clock clock
	// starts holds the first two characters that a time of the clock can have. It
	// keeps most numbers from being tried in every layout.
	starts []string
}

func newRareTimes(c clock) rareTimes {
	r := rareTimes{clock: c}
	for _, window := range c {
		for _, t := range window {
			r.starts = append(r.starts, strings.Split(t.UTC().Format("06|01|02|2 |15|03|Jan|Mon|2006"), "|")...)
		}
	}
	return r
}

// read puts into m the first time of the clock that begins at text[start], unless m is
// known to hold one that is as long.
func (r rareTimes) read(m *writtenTime, known bool, text string, start int) bool {
	if known && (m.precision <= time.Second && at(text, m.end) != '_' && at(text, m.end) != '-' || !m.epoch.IsZero()) ||
		!slices.ContainsFunc(r.starts, func(s string) bool { return strings.HasPrefix(text[start:], s) }) ||
		at(text, start-1) == '.' && isDigit(at(text, start-2)) || at(text, start-1) == ':' && isHex(at(text, start-2)) {
		return false
	}
	if end := skip(text, start, isAlnum); end-start < 3 && strings.IndexByte("-_.:/ ", at(text, end)) < 0 {
		return false
	}
	var other writtenTime
	for _, group := range rareLayouts() {
		if !other.readLayout(text, start, group[len(group)-1]) {
			continue
		}
		for _, layout := range group {
			if layout == "Ymd" || !other.readLayout(text, start, layout) || known && other.end <= m.end {
				continue
			}
			if next := at(text, other.end); isDigit(next) || next == ':' && isHex(at(text, other.end+1)) {
				continue
			}
			// Digits after the seconds are a fraction only after a dot or before a Z. Otherwise they may be a counter.
			name := string(other.layout)
			if (!strings.Contains(layout, "F") || strings.Contains(name, ".fff") || strings.HasSuffix(name, "Z")) && r.clock.during(&other, 0) {
				*m = other
				return true
			}
		}
	}
	return false
}
