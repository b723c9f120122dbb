package normalize

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/remedy"
)

const day = 24 * time.Hour

// findTimes replaces each time for which label gives a text.
func findTimes(text string, label func(*writtenTime) string) []edit {
	return scanTimes(text, rareTimes{}, label)
}

// scanTimes also reads the rarer layouts, where they give a time of the clock.
func scanTimes(text string, rare rareTimes, label func(*writtenTime) string) (edits []edit) {
	var m writtenTime
	for i := 0; i < len(text); i++ {
		first := text[i]
		if !isDigit(first) && (first < 'A' || first > 'W' || match.WeekdayAt(text[i:]) < 0 && match.MonthAt(text[i:]) == 0) {
			continue
		}
		if known := m.read(text, i); !rare.read(&m, known, text, i) && !known {
			if isDigit(first) {
				i = skip(text, i, isDigit) - 1
			}
			continue
		}
		if with := label(&m); with != "" {
			edits = append(edits, edit{start: i, end: m.end, text: with})
		}
		i = m.end - 1
	}
	return edits
}

// layoutsAt returns the layouts that can begin with so many digits, longest
// first. Their letters are those of strftime, with f for an optional fraction,
// z for an optional AM or PM and zone, I for an hour of one digit, and T for a "T",
// a space or an underscore.
func layoutsAt(digits int) []string {
	switch digits {
	case 0:
		return []string{
			"a, d b Y H:M:Sfz", // HTTP, mail
			"a, d-b-Y H:M:Sz",  // cookies
			"A, d-b-y H:M:Sz",  // RFC 850
			"A, d-b-Y H:M:Sz",  // PHP's cookies
			"a b e H:M:Sfz Y",  // date, asctime
			"a b e H:M:Sfz",
			"a b d Y H:M:Sz", // JavaScript
			"a d b Y H:M:Sz", // date in some locales
			"b e H:M:Sf",     // syslog
			"b e H:M",        // ls
		}
	case 1:
		return []string{"d b Y H:M:Sfz", "I:M:Sfz"}
	case 2:
		return []string{"d/b/Y:H:M:Sz", "d/b/Y H:M:S", "d b Y H:M:Sfz", "d-b-Y H:M", "H:M:Sfz"}
	case 4:
		return []string{"Y-m-dTH:M:Sfz", "Y-m-dTH-M-Sfz", "Y-m-d-H-M-S", "Y-m-dTHMSz", "Y-m-dTH:Mz", "Y/m/dTH:M:Sfz", "Y-m-d"}
	case 8:
		return []string{"YmdTHMSfz", "Ymd-HMS", "Ymd"}
	case 14:
		return []string{"YmdHMSfz"}
	}
	return nil
}

// writtenTime is a time as it is written in a text. Fields that the text lacks are -1.
type writtenTime struct {
	year, month, day, weekday, hour, minute, second int
	// offset is the zone's, in seconds. A time without one is in UTC, as the sandbox is.
	offset int
	// unpadded is set for an hour of one digit, which only a twelve-hour clock has.
	unpadded  bool
	epoch     time.Time
	precision time.Duration
	// layout is the text with its fields named, as in YYYY-MM-DDThh:mm:ssZ.
	layout     []byte
	start, end int
	// fractionAt is where the fraction of a second is or would be. It is zero in
	// a layout that has none.
	fractionAt span
}

// read reports whether a time begins at text[start].
func (m *writtenTime) read(text string, start int) bool {
	digits := skip(text, start, isDigit) - start
	if digits == 10 || digits == 13 || digits == 16 || digits == 19 {
		return m.readEpoch(text, start, digits)
	}
	// Most numbers are not times. For speed, reject them before trying any layout.
	if next := at(text, start+digits); digits > 0 && digits < 8 && next != '-' && next != '/' && next != ':' &&
		(next != ' ' || match.MonthAt(text[start+digits+1:]) == 0) {
		return false
	}
	for _, layout := range layoutsAt(digits) {
		if m.readLayout(text, start, layout) && !isDigit(at(text, m.end)) {
			// Eight digits are a date only as a word of their own, and three
			// numbers with colons only if they are not part of a hardware address.
			switch layout {
			case "Ymd":
				return wholeToken(text, start, m.end)
			case "H:M:Sfz":
				return !(at(text, start-1) == ':' && isHex(at(text, start-2))) && !(at(text, m.end) == ':' && isHex(at(text, m.end+1)))
			}
			return true
		}
	}
	return false
}

func (m *writtenTime) readEpoch(text string, start, digits int) bool {
	end := start + digits
	if at(text, start-1) == '.' && isDigit(at(text, start-2)) {
		return false
	}
	seconds, _ := strconv.ParseInt(text[start:start+10], 10, 64)
	unit := [...]string{"seconds", "milliseconds", "microseconds", "nanoseconds"}[(digits-10)/3]
	*m = writtenTime{epoch: time.Unix(seconds, 0), precision: time.Second, layout: append(m.layout[:0], unit...)}
	// A float prints as many digits as it needs, so their count is not part of the layout.
	if m.end = skipPart(text, end, "."); skipPart(text, m.end, ".") > m.end {
		m.end = end // More fields, as in a version.
	} else if m.end > end {
		m.layout = append(m.layout, ".f"...)
	}
	return true
}

func (m *writtenTime) readLayout(text string, start int, layout string) bool {
	*m = writtenTime{year: -1, month: -1, day: -1, weekday: -1, precision: 24 * time.Hour, layout: m.layout[:0], start: start, end: start}
	for i := range len(layout) {
		if !m.readField(text, layout[i], at(layout, i+1)) {
			return false
		}
	}
	return true
}

func (m *writtenTime) readField(text string, field, next byte) bool {
	rest := text[m.end:]
	switch field {
	case 'Y':
		return m.number(rest, &m.year, "YYYY", 1000, 9999)
	case 'y':
		ok := m.number(rest, &m.year, "YY", 0, 99)
		m.year += 2000
		return ok
	case 'm':
		return m.number(rest, &m.month, "MM", 1, 12)
	case 'd':
		return m.number(rest, &m.day, "DD", 1, 31) || (next == ' ' || next == ',') && m.number(rest, &m.day, "D", 1, 9)
	case 'e':
		return m.paddedDay(rest)
	case 'H':
		m.precision = time.Hour
		return m.number(rest, &m.hour, "hh", 0, 23)
	case 'I':
		m.unpadded = true
		return m.number(rest, &m.hour, "h", 1, 9)
	case 'M':
		m.precision = time.Minute
		return m.number(rest, &m.minute, "mm", 0, 59)
	case 'S':
		m.precision = time.Second
		return m.number(rest, &m.second, "ss", 0, 60)
	case 'a':
		m.weekday = match.WeekdayAt(rest)
		return m.weekday >= 0 && m.take(3, "Day")
	case 'A':
		m.weekday = match.WeekdayAt(rest)
		name := time.Weekday(max(m.weekday, 0)).String()
		return strings.HasPrefix(rest, name) && m.take(len(name), "Weekday")
	case 'b':
		m.month = match.MonthAt(rest)
		return m.month > 0 && m.take(3, "Mon")
	case 'B':
		m.month = match.MonthAt(rest)
		name := time.Month(max(m.month, 1)).String()
		// May is as short as its abbreviation, so both get one name.
		return m.month > 0 && (strings.HasPrefix(rest, name) && m.take(len(name), "Month") || m.take(3, "Month"))
	case '~':
		return strings.IndexByte("-_.:/", at(rest, 0)) >= 0 && m.take(1, rest[:1])
	case 'F':
		width := skip(rest, 1, isDigit)
		return rest != "" && strings.IndexByte("-_.:", rest[0]) >= 0 && width > 1 && (width-1)%3 == 0 && m.take(width, fractionForm(rest[:width]))
	case 'f':
		return m.fraction(rest, at(text, m.start-1) == ',')
	case 'z':
		return (m.meridiem(rest) || !m.unpadded) && m.zone(text[m.end:])
	case 'T':
		return strings.IndexByte("T _", at(rest, 0)) >= 0 && m.take(1, rest[:1])
	}
	return at(rest, 0) == field && m.take(1, rest[:1])
}

func (m *writtenTime) take(width int, name string) bool {
	m.end, m.layout = m.end+width, append(m.layout, name...)
	return true
}

// number reads as many digits as name has letters.
func (m *writtenTime) number(text string, field *int, name string, least, most int) bool {
	if len(text) < len(name) || !all(text[:len(name)], isDigit) {
		return false
	}
	*field, _ = strconv.Atoi(text[:len(name)])
	return least <= *field && *field <= most && m.take(len(name), name)
}

// paddedDay reads a day that should be padded with a space. Correct padding gives
// the layout "DD" on every day of the month, and wrong padding gives another.
func (m *writtenTime) paddedDay(text string) bool {
	switch {
	case at(text, 0) == ' ' && isDigit(at(text, 1)):
		m.day = int(text[1] - '0')
		return m.take(2, "DD")
	case at(text, 0) == '0':
		return m.number(text, &m.day, "0D", 1, 9)
	}
	return m.number(text, &m.day, "DD", 10, 31) || m.number(text, &m.day, "D", 1, 9)
}

// fraction reads a fraction of a second if there is one.
func (m *writtenTime) fraction(text string, afterComma bool) bool {
	m.fractionAt = span{m.end, m.end}
	if c := at(text, 0); c != '.' && c != ',' || !isDigit(at(text, 1)) {
		return true
	}
	width := skip(text, 1, isDigit)
	if next := at(text, width); text[0] == ',' && ((width-1)%3 != 0 || afterComma || next == ',' || next == '\n' || next == '\r') ||
		at(text, width) == '.' && isDigit(at(text, width+1)) {
		return true // The next column of a table.
	}
	m.fractionAt.end += width
	return m.take(width, fractionForm(text[:width]))
}

// meridiem reads AM or PM if it is there. JavaScript puts a narrow space before it.
func (m *writtenTime) meridiem(text string) bool {
	rest := strings.TrimPrefix(strings.TrimPrefix(text, " "), "\u202f")
	word := rest[:skip(rest, 0, isAlnum)]
	half := slices.Index([]string{"AM", "PM", "am", "pm"}, word)
	if half < 0 || m.hour < 1 || m.hour > 12 {
		return false
	}
	m.hour = m.hour%12 + half%2*12
	space := len(text) - len(rest)
	return m.take(space+len(word), text[:space]+[...]string{"AM", "am"}[half/2])
}

// zone reads a zone if there is one, and keeps it in the layout as written.
func (m *writtenTime) zone(text string) bool {
	if at(text, 0) == 'Z' {
		return m.take(1, "Z")
	}
	i := 0
	if at(text, 0) == ' ' {
		i++
	}
	end := skip(text, i, isLetter)
	hours, named := zoneHours[text[i:end]]
	if named {
		m.offset, i = hours*3600, end
	}
	if sign := at(text, i); (sign == '+' || sign == '-') && hours == 0 {
		if width, seconds := numericOffset(text[i+1:]); width > 0 {
			if m.offset = seconds; sign == '-' {
				m.offset = -seconds
			}
			i, named = i+1+width, true
		}
	}
	return !named || m.take(i, text[:i])
}

func numericOffset(text string) (width, seconds int) {
	hours, ok := digits(text, 0, 2, 10)
	width = 2
	var minutes uint64
	if n, found := digits(text, 3, 2, 10); found && text[2] == ':' {
		width, minutes = 5, n
	} else if n, found := digits(text, 2, 2, 10); found {
		width, minutes = 4, n
	}
	if !ok || hours > 14 || minutes%15 != 0 || minutes > 45 || isDigit(at(text, width)) {
		return 0, 0
	}
	return width, int(hours*3600 + minutes*60)
}

// zoneHours gives the offset from UTC of each zone name that is recognized.
var zoneHours = map[string]int{
	"UTC": 0, "GMT": 0, "WET": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
	"JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6,
	"MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}

// resolve returns m as a time, taking what it lacks from near. It
// reports false for a date that does not exist or has the wrong weekday.
func (m *writtenTime) resolve(near time.Time) (time.Time, bool) {
	if !m.epoch.IsZero() {
		return m.epoch, true
	}
	year, month, day := near.UTC().Add(time.Duration(m.offset) * time.Second).Date()
	if m.year >= 0 {
		year = m.year
	}
	if m.month >= 0 {
		month, day = time.Month(m.month), m.day
	}
	t := time.Date(year, month, day, m.hour, m.minute, m.second, 0, time.UTC)
	ok := t.Day() == day && (m.weekday < 0 || int(t.Weekday()) == m.weekday)
	return t.Add(-time.Duration(m.offset) * time.Second), ok
}

// fractionForm tells milliseconds from microseconds and nanoseconds, but does
// not count digits, since many libraries drop zeros from the end.
func fractionForm(fraction string) string {
	if fraction == "" {
		return ""
	}
	return fraction[:1] + strings.Repeat("f", (len(fraction)+1)/3*3)
}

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
	return findAtOffset(runs, 0)
}

// findAtOffset finds the times that are so far from a run.
func findAtOffset(runs []observe.Facts, offset time.Duration) finder {
	c, name := newClock(runs).moved(offset), nowLabel(offset)
	rare := newRareTimes(c)
	return func(text, _ string) []edit {
		return scanTimes(text, rare, func(m *writtenTime) string {
			if !c.during(m, 0) {
				return ""
			}
			return "<" + name + ":" + string(m.layout) + ">"
		})
	}
}

// nowLabel writes an offset so that no other preset finds a number or a duration in it.
func nowLabel(offset time.Duration) string {
	if offset == 0 {
		return "now"
	}
	sign := "+"
	if offset < 0 {
		sign = "-"
	}
	return "now" + sign + "PT" + strings.ToUpper(formatOffset(offset.Abs()))
}

func (p *pair) labelNow(r *compiled) error {
	return p.rewriteBoth(r.covers, p.labelled(findAtOffset(p.runs, r.offset), nowLabel(r.offset)))
}

func (c clock) moved(offset time.Duration) clock {
	return mapped(c, func(w [2]time.Time) [2]time.Time { return [2]time.Time{w[0].Add(offset), w[1].Add(offset)} })
}

// parseOffset reads a duration, which may have a sign and may begin with days.
func parseOffset(text string) (time.Duration, error) {
	unsigned, negative := strings.CutPrefix(strings.TrimPrefix(text, "+"), "-")
	days, rest, found := strings.Cut(unsigned, "d")
	if !found {
		days, rest = "0", unsigned
	}
	count, daysErr := strconv.ParseUint(days, 10, 16)
	offset, err := time.ParseDuration("0s" + rest)
	if daysErr != nil || err != nil || unsigned == "" {
		return 0, remedy.Add(fmt.Errorf("offset: %q is not a duration", text), "write it as 90s, 1h30m or 7d, with a minus sign for the past")
	}
	if offset += time.Duration(count) * day; negative {
		return -offset, nil
	}
	return offset, nil
}

// formatOffset writes whole seconds as parseOffset reads them, without units that are zero.
func formatOffset(offset time.Duration) (text string) {
	if offset < 0 {
		text, offset = "-", -offset
	}
	for i, unit := range [...]time.Duration{day, time.Hour, time.Minute, time.Second} {
		if offset >= unit {
			text, offset = text+strconv.Itoa(int(offset/unit))+"dhms"[i:i+1], offset%unit
		}
	}
	if offset > 0 {
		text += offset.String()
	}
	return text
}

// findTimestamps takes a bare number for a time only within a year of the run, and
// a bare date only on its day: further off, they are more likely ids and data.
func findTimestamps(runs []observe.Facts) finder {
	c := newClock(runs)
	return timeFinder(func(m *writtenTime) string {
		if !m.epoch.IsZero() && !c.during(m, 366*day) || m.precision == day && !c.during(m, 0) {
			return ""
		}
		// Only a clock could tell six digits after a date from the next column.
		if strings.Contains(string(m.layout), " hhmmss") && !c.during(m, 0) {
			return ""
		}
		// The same holds for a signed number of two digits after a time.
		if n := len(m.layout) - len(" +01"); n > 0 && m.layout[n] == ' ' && !isAlnum(m.layout[n+1]) && !c.during(m, 0) {
			m.end -= len(" +01")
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
		c, n := clock{}, 0
		for _, r := range nows {
			offset, _ := parseOffset(r.Offset) // Without one it is zero.
			c = append(c, newClock([]observe.Facts{o.Facts}).moved(offset)...)
		}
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
