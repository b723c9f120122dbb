// Package match recognises requests by pattern, and UUIDs and dates in text.
package match

import (
	"iter"
	"regexp"
	"strings"
	"sync"
)

// NilUUID is what a program prints when it forgot to make an id.
const NilUUID = "00000000-0000-0000-0000-000000000000"

// UUIDs yields the start and end of each UUID in text that accept takes. They do
// not overlap. A nil accept takes all.
func UUIDs(text string, accept func(start, end int) bool) iter.Seq2[int, int] {
	const firstDash = 8
	return func(yield func(start, end int) bool) {
		for start := 0; start+len(NilUUID) <= len(text); start++ {
			dash := strings.IndexByte(text[start+firstDash:], '-')
			start += dash
			end := start + len(NilUUID)
			if dash < 0 || end > len(text) {
				return
			}
			if IsUUID(text[start:end]) && (accept == nil || accept(start, end)) {
				if !yield(start, end) {
					return
				}
				start = end - 1
			}
		}
	}
}

// IsUUID reports whether all of text is a UUID, in either letter case.
func IsUUID(text string) bool {
	if len(text) != len(NilUUID) {
		return false
	}
	for i := range len(NilUUID) {
		c := text[i]
		isHex := '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f'
		if NilUUID[i] == '-' && c != '-' || NilUUID[i] != '-' && !isHex {
			return false
		}
	}
	return true
}

// The short names of the months and weekdays, in the order of package time.
const (
	shortMonths   = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
	shortWeekdays = "Sun|Mon|Tue|Wed|Thu|Fri|Sat"
)

// The same names, short or in full.
const (
	months   = `Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|Oct(ober)?|Nov(ember)?|Dec(ember)?`
	weekdays = `Mon(day)?|Tue(sday)?|Wed(nesday)?|Thu(rsday)?|Fri(day)?|Sat(urday)?|Sun(day)?`
)

// MonthAt returns the month, from 1, whose short name begins text, or 0.
func MonthAt(text string) int { return nameIndex(shortMonths, text) + 1 }

// WeekdayAt returns the day, from 0 for Sunday, whose short name begins text, or -1.
func WeekdayAt(text string) int { return nameIndex(shortWeekdays, text) }

func nameIndex(names, text string) int {
	const width = len("Jan|")
	if len(text) < width-1 {
		return -1
	}
	if i := strings.Index(names, text[:width-1]); i%width == 0 {
		return i / width
	}
	return -1
}

// CalendarWord matches the name of a month or a weekday as a whole word.
var CalendarWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(` + months + `|` + weekdays + `)\b`) })

// Date matches a date with a year as people write it, with any weekday before it
// and any time after it.
var Date = sync.OnceValue(func() *regexp.Regexp {
	const (
		month = `(` + months + `)`
		date  = `\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|` + month + ` +\d\d?,? \d{4}|\d\d? ` + month + `,? \d{4}`
		clock = `[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|GMT|[AP]M|[+-]\d\d:?\d\d))?`
	)
	return regexp.MustCompile(`\b((` + weekdays + `),? )?(` + date + `)(` + clock + `)?`)
})

// Timestamp matches a date with a time of day as logs and protocols write it.
// Unlike Date it needs the time, and the year may be missing, as in syslog.
var Timestamp = sync.OnceValue(func() *regexp.Regexp {
	const (
		clock = `\d\d?:\d\d(:\d\d([.,]\d+)?)?( [AP]M)?`
		zone  = `( ?(Z|[+-]\d\d:?\d\d))?( [A-Z]{3,4}\b)?`
		month = `(` + shortMonths + `)`
		day   = `((` + shortWeekdays + `),? )?`
	)
	return regexp.MustCompile(`\d{4}[-/]\d\d[-/]\d\d[T ]` + clock + zone +
		`|` + day + `\d\d?[ /-]` + month + `[ /-]\d{4}[ :]` + clock + zone +
		`|` + day + month + ` +\d\d? ` + clock + zone + `( \d{4}\b)?`)
})

// QuoteGlob returns a glob that matches only text, for path.Match and doublestar.
func QuoteGlob(text string) string {
	var out strings.Builder
	for i := range len(text) {
		if strings.IndexByte(`\*?[]{}`, text[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(text[i])
	}
	return out.String()
}

// Lazy compiles a pattern on first use, so that a supervisor or a shim starts without that cost.
func Lazy(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
