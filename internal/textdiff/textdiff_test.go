package textdiff

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestAlignedSpansTurnOneSequenceIntoTheOther(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		// Some sequences are longer than go-diff is given at once.
		size, kinds := random.IntN(3*exactItems), 2+random.IntN(500)
		var a, b []int
		for range size {
			item := random.IntN(kinds)
			if random.IntN(10) > 0 {
				a = append(a, item)
			}
			if random.IntN(10) > 0 {
				b = append(b, item)
			}
		}
		got := slices.Clone(a)
		for _, s := range slices.Backward(Align(a, b)) {
			got = slices.Replace(got, s.A0, s.A1, b[s.B0:s.B1]...)
		}
		if !slices.Equal(got, b) {
			t.Fatalf("from %v\n got %v\nwant %v", a, got, b)
		}
	}
}

func TestTokensAndEdits(t *testing.T) {
	if got, want := strings.Join(Tokens("can't  add 1.5, é_x."), "|"), "can't|  |add| |1.5|,| |é_x|."; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := Edits("a\nmade 10\n", "a\nmade 11\n", 100), []Edit{{107, 109, "10", "11"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFocusKeepsAMarginAroundTheChange(t *testing.T) {
	same, margin := strings.Repeat("é", 500), strings.Repeat("é", MarginBytes/2)
	a, b, cut := FocusText(same+"1"+same, same+"2"+same)
	if want := Ellipsis + margin + "1" + margin + Ellipsis; a != want || b != strings.Replace(want, "1", "2", 1) || !cut {
		t.Errorf("got %s and %s, cut %v", a, b, cut)
	}
}
