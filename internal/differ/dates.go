package differ

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	monthNames   = `Jan(uary)?|Feb(ruary)?|Mar(ch)?|Apr(il)?|May|June?|July?|Aug(ust)?|Sep(t|tember)?|Oct(ober)?|Nov(ember)?|Dec(ember)?`
	weekdayNames = `Mon(day)?|Tue(sday)?|Wed(nesday)?|Thu(rsday)?|Fri(day)?|Sat(urday)?|Sun(day)?`
)

var (
	calendarWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\b(` + monthNames + `|` + weekdayNames + `)\b`) })
	dateAndTime  = sync.OnceValue(func() *regexp.Regexp {
		const (
			month = `(` + monthNames + `)`
			date  = `\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|` + month + ` +\d\d?,? \d{4}|\d\d? ` + month + `,? \d{4}`
			clock = `[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|GMT|[AP]M|[+-]\d\d:?\d\d))?`
		)
		return regexp.MustCompile(`\b((` + weekdayNames + `),? )?(` + date + `)(` + clock + `)?`)
	})
)

// datesRewritten reports whether two lines differ only in the layout of their dates.
func datesRewritten(a, b string) bool {
	// Every date has a year, which is cheaper to look for.
	hasYear := func(line string) bool {
		return slices.ContainsFunc(strings.FieldsFunc(line, func(r rune) bool { return r < '0' || r > '9' }), func(digits string) bool { return len(digits) == 4 })
	}
	if !hasYear(a) || !hasYear(b) || dateAndTime().ReplaceAllString(a, "\n") != dateAndTime().ReplaceAllString(b, "\n") {
		return false
	}
	layout := func(line string) string { return withoutDigits(calendarWord().ReplaceAllString(line, "M")) }
	return layout(a) != layout(b)
}

func isCalendarWord(word string) bool {
	return len(word) >= 3 && 'A' <= word[0] && word[0] <= 'Z' && calendarWord().MatchString(word)
}
