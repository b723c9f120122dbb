package normalize

import (
	"fmt"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

func clockFormats() map[string]func(time.Time) string {
	formats := map[string]func(time.Time) string{
		"seconds":      func(t time.Time) string { return fmt.Sprint(t.Unix()) },
		"milliseconds": func(t time.Time) string { return fmt.Sprint(t.UnixMilli()) },
		"nanoseconds":  func(t time.Time) string { return fmt.Sprint(t.UnixNano()) },
		"float":        func(t time.Time) string { return fmt.Sprint(t.Unix(), ".", t.Second()) },
		"offset":       func(t time.Time) string { return t.In(time.FixedZone("", -8*3600-1800)).Format(time.RFC3339) },
	}
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05", "2006-01-02T15:04:05+00:00", "2006-01-02T15:04:05.000Z",
		"2006-01-02T15:04:05.000000Z", "2006-01-02 15:04:05,000", "2006-01-02 15:04:05 -0700 MST", "2006-01-02 15:04", "20060102T150405Z",
		"20060102-150405", "20060102150405", "2006/01/02 15:04:05", "Mon, 02 Jan 2006 15:04:05 GMT", time.RFC1123Z, time.RFC850, "Monday, 02-Jan-2006 15:04:05 MST",
		time.UnixDate, time.ANSIC, time.Stamp, "02/Jan/2006:15:04:05 -0700", time.TimeOnly,
		"03:04:05 PM", "3:04:05 PM", "3:04:05\u202fpm", "Mon Jan _2 03:04:05 PM MST 2006",
	} {
		formats[layout] = func(t time.Time) string { return t.Format(layout) }
	}
	return formats
}

func TestNowMasksTheRunsTimeAndNothingElse(t *testing.T) {
	// The other run is weeks later, as it is for a frozen oracle.
	later := started.Add(19*24*time.Hour + 7*time.Hour + 123*time.Millisecond)
	run := func(start time.Time, text string) *Observation {
		return with(printed("at ["+text+"] ok\n"), func(o *Observation) { o.Facts.Start, o.Facts.End = start, start.Add(time.Second) })
	}
	same := func(a, b string) bool {
		return apply(t, noSecrets, presets("now"), run(started, a), run(later, b)).same()
	}
	formats := clockFormats()
	for name, format := range formats {
		if !same(format(started), format(later)) {
			t.Errorf("%s: %q and %q differ", name, format(started), format(later))
		}
		for _, off := range []time.Duration{2 * time.Hour, -2 * time.Hour, 2 * time.Minute} {
			if same(format(started), format(later.Add(off))) {
				t.Errorf("%s: a time that is %v off was masked", name, off)
			}
		}
		for other, otherFormat := range formats {
			if other != name && same(format(started), otherFormat(later)) {
				t.Errorf("the layouts %s and %s agree", name, other)
			}
		}
	}
}

func TestNowAndTimestamp(t *testing.T) {
	now, anyTime := presets("now"), presets("timestamp")
	checkVerdicts(t, noSecrets, []verdictCase{
		{"fixed dates", now, printed("2020-01-01T00:00:00Z"), printed("2020-01-01T00:00:01Z"), false},
		{"the right clock on the wrong day", now, printed("2031-03-06 14:30:20"), printed("2031-03-05 14:30:20"), false},
		{"the wrong weekday", now, printed("Thu Mar  6 14:30:20 UTC 2031"), printed("Fri Mar  6 14:30:20 UTC 2031"), false},
		{"the wrong padding", now, printed("Thu Mar  6 14:30:20 UTC 2031"), printed("Thu Mar 06 14:30:20 UTC 2031"), false},
		{"zeros dropped from a fraction", now, printed("2031-03-06T14:30:20.123456789Z"), printed("2031-03-06T14:30:20.1234567Z"), true},
		{"the documented rule for trimmed fractions", []Rule{now[0], {Replace: `(<now:[^>]*ss)(\.f+)?`, With: "${1}"}},
			printed("2031-03-06T14:30:20.123456789Z"), printed("2031-03-06T14:30:21.123Z"), true},
		{"in a file name", now, wrote("log-20310306_143020.txt", ""), wrote("log-20310306_143021.txt", ""), true},
		{"after a colour", now, printed("\x1b[2m14:30:20"), printed("\x1b[2m14:30:21"), true},
		{"a hardware address", now, printed("aa:14:30:20:bb"), printed("aa:14:30:21:bb"), false},
		{"any time", anyTime, printed("2020-01-01T00:00:00Z"), printed("Mon, 02 Jan 2006 15:04:05 GMT"), true},
		{"a long id is no time", anyTime, printed("1234567890"), printed("1234567891"), false},
		{"a birthday is no timestamp", anyTime, printed("1990-01-01"), printed("1990-01-02"), false},
	})
}

func TestTheTimeBetweenRunsIsNotNow(t *testing.T) {
	find := findNow([]observe.Facts{{Start: started, End: started}, {Start: started.Add(time.Hour), End: started.Add(time.Hour)}})
	if edits := find(started.Add(30*time.Minute).Format(time.RFC3339), ""); len(edits) > 0 {
		t.Errorf("masked as %v", edits)
	}
}
