package match

import (
	"regexp"
	"strings"
	"sync"
)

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
