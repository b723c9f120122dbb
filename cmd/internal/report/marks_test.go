package report

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Every run tries the same inputs, unless -rapid.seed asks for others.
func init() { flag.Set("rapid.seed", "1") }

func bracketed(lines []markedLine) string {
	var out strings.Builder
	for _, line := range lines {
		for _, s := range line.Spans {
			if s.Changed {
				s.Text = "[" + s.Text + "]"
			}
			out.WriteString(s.Text)
		}
		if line.Note != "" {
			fmt.Fprintf(&out, " (%s)", line.Note)
		}
	}
	return out.String()
}

func TestMarks(t *testing.T) {
	for _, test := range []struct{ reason, oracle, candidate, left, right string }{
		{"two changes in a line stay apart", "a 1 of the 2 z\n", "a 3 of the 4 z\n", "a [1] of the [2] z", "a [3] of the [4] z"},
		{"a word that both have, with additions around it", "cat: nope: gone\n", "cat: cannot open (nope): gone\n", "cat: nope: gone", "cat: [cannot open (]nope[)]: gone"},
		{"the final newline", "x\n", "x", "x[⏎]", "x (no final newline)"},
		{"a carriage return", "x\n", "x\r\n", "x", `x[\r]`},
		{"a space at the end", "x\n", "x \n", "x", "x[·]"},
		{"a tab against a space", "a\tb", "a b", `a[\t]b`, "a[·]b"},
		{"a no-break space", "1 000", "1\u00a0000", "1[·]000", `1[\u00a0]000`},
		{"a decomposed accent looks like a composed one", "café", "cafe\u0301", "[café]", `[cafe\u0301]`},
		{"an extra blank line", "", "\n", "", "⏎"},
		{"a text that was cut may well end in a newline", "a b\n", "a…", "a[ b]", "a[…]"},
		{"an escape that was not expanded", "a\tb", `a\tb`, `a[\tb]`, `a[\tb] (the backslash is literal)`},
		{"two invalid bytes", "\xff", "\xfe", `[\xff]`, `[\xfe]`},
	} {
		left, right := markDifference(prints("g", test.oracle, test.candidate))
		if l, r := bracketed(left), bracketed(right); l != test.left || r != test.right {
			t.Errorf("%s: got %s and %s, want %s and %s", test.reason, l, r, test.left, test.right)
		}
	}
}

func TestMarksLoseNothingAndMissNothing(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "bb", " ", ",", "é", "\t", "\xff", "17", strings.Repeat("z", 30)})
	line := rapid.Map(rapid.SliceOfN(piece, 0, 30), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		a, b := line.Draw(t, "a"), line.Draw(t, "b")
		left, right := markPair(a, b)
		if l, r := (markedLine{Spans: left}).String(), (markedLine{Spans: right}).String(); l != a || r != b {
			t.Fatalf("the spans spell %q and %q", l, r)
		}
		unmarked := func(spans []span) (text string) {
			for _, s := range spans {
				if !s.Changed {
					text += s.Text
				}
			}
			return text
		}
		if unmarked(left) != unmarked(right) {
			t.Fatalf("%q and %q differ where they are not marked", unmarked(left), unmarked(right))
		}
	})
}
