package textdiff

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Tokens cuts text into words, runs of spaces, and single other characters. A
// decimal point stays within its number, and an apostrophe within its word.
func Tokens(text string) []string {
	var tokens []string
	for len(text) > 0 {
		n := tokenLength(text)
		tokens, text = append(tokens, text[:n]), text[n:]
	}
	return tokens
}

func tokenLength(text string) int {
	first, n := utf8.DecodeRuneInString(text)
	if first == ' ' || first == '\t' {
		return len(text) - len(strings.TrimLeft(text, " \t"))
	}
	if !isWordRune(first) {
		return n
	}
	for previous := first; n < len(text); {
		r, size := utf8.DecodeRuneInString(text[n:])
		if !isWordRune(r) {
			next, _ := utf8.DecodeRuneInString(text[n+size:])
			decimal := r == '.' && unicode.IsDigit(previous) && unicode.IsDigit(next)
			if !decimal && (r != '\'' || !unicode.IsLetter(previous) || !unicode.IsLetter(next)) {
				break
			}
		}
		previous, n = r, n+size
	}
	return n
}

func isWordRune(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

// IsWord reports whether a token is a word or a number.
func IsWord(token string) bool {
	r, _ := utf8.DecodeRuneInString(token)
	return isWordRune(r)
}

// IsSpace reports whether a token is empty or white space.
func IsSpace(token string) bool { return strings.TrimSpace(token) == "" }

// HasDigit reports whether text holds an ASCII digit.
func HasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

// IsNumber reports whether text is digits with any points.
func IsNumber(text string) bool { return HasDigit(text) && strings.Trim(text, "0123456789.") == "" }

// Edit is a replacement of the oracle's bytes from Start up to End.
type Edit struct {
	Start, End int64
	Old, New   string
}

// Edits returns the replacements of whole tokens that turn a into b, for an a
// that starts at offset.
func Edits(a, b string, offset int64) []Edit {
	linesA, linesB := strings.SplitAfter(a, "\n"), strings.SplitAfter(b, "\n")
	var list []Edit
	starts := offsets(linesA, offset)
	for _, s := range Align(linesA, linesB) {
		if n, m := s.Sizes(); n != m {
			list = append(list, TokenEdits(strings.Join(linesA[s.A0:s.A1], ""), strings.Join(linesB[s.B0:s.B1], ""), starts[s.A0])...)
			continue
		}
		for i, j := s.A0, s.B0; i < s.A1; i, j = i+1, j+1 {
			list = append(list, TokenEdits(linesA[i], linesB[j], starts[i])...)
		}
	}
	return list
}

// TokenEdits is Edits without first aligning the lines.
func TokenEdits(a, b string, offset int64) []Edit {
	x, y := Tokens(a), Tokens(b)
	var spans []Span
	if sameLayout(x, y) {
		// Random tokens match others by chance, which would shift an alignment.
		spans = positional(x, y, Span{0, len(x), 0, len(y)})
	} else {
		spans = Align(x, y)
	}
	starts := offsets(x, offset)
	list := make([]Edit, len(spans))
	for i, s := range spans {
		list[i] = Edit{starts[s.A0], starts[s.A1], strings.Join(x[s.A0:s.A1], ""), strings.Join(y[s.B0:s.B1], "")}
	}
	return list
}

// sameLayout reports whether two lists of tokens differ only in their words and padding.
func sameLayout(a, b []string) bool {
	return slices.EqualFunc(a, b, func(x, y string) bool { return x == y || IsWord(x) && IsWord(y) || IsSpace(x) && IsSpace(y) })
}

// offsets returns where each piece starts, and where the last one ends.
func offsets(pieces []string, start int64) []int64 {
	starts := append(make([]int64, 0, len(pieces)+1), start)
	for _, piece := range pieces {
		start += int64(len(piece))
		starts = append(starts, start)
	}
	return starts
}
