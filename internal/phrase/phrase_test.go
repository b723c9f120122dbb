package phrase

import (
	"fmt"
	"testing"
)

func TestCountAndList(t *testing.T) {
	for _, row := range [][2]string{
		{Count(0, "case"), "0 cases"},
		{Count(1, "case"), "1 case"},
		{List([]string{"a", "b"}, 2), "a, b"},
		{List([]string{"a", "b", "c"}, 2), "a, b and 1 more"},
	} {
		if row[0] != row[1] {
			t.Errorf("got %q, want %q", row[0], row[1])
		}
	}
}

func TestPercentAgreesWithIntegerDivision(t *testing.T) {
	for _, whole := range []int{1, 3, 7, 100, 1000, 2001, 10_000} {
		for part := range whole + 1 {
			want := fmt.Sprintf("%g%%", float64(part*1000/whole)/10)
			if got := Percent(float64(part) / float64(whole)); got != want {
				t.Fatalf("%d of %d is %s, want %s", part, whole, got, want)
			}
		}
	}
}
