package match

import (
	"testing"
	"time"
)

func TestEveryMonthAndWeekdayIsKnown(t *testing.T) {
	for month := time.January; month <= time.December; month++ {
		for day := range 7 {
			when := time.Date(2031, month, 10+day, 14, 30, 20, 0, time.UTC)
			if MonthAt(month.String()) != int(month) || WeekdayAt(when.Weekday().String()) != int(when.Weekday()) {
				t.Errorf("the month or the weekday of %v has the wrong number", when)
			}
			if text := when.Format("Jan January Mon Monday"); len(CalendarWord().FindAllString(text, -1)) != 4 {
				t.Errorf("CalendarWord misses a word of %q", text)
			}
			if text := when.Format("Monday, January 2, 2006"); Date().FindString(text) != text {
				t.Errorf("Date misses %q", text)
			}
			if text := when.Format(time.UnixDate); Timestamp().FindString(text) != text {
				t.Errorf("Timestamp misses %q", text)
			}
		}
	}
	for _, text := range []string{"", "Ja", "jan", "an|", "|Mon"} {
		if MonthAt(text) != 0 || WeekdayAt(text) != -1 {
			t.Errorf("%q is taken for a name", text)
		}
	}
}
