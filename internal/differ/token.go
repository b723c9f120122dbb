package differ

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// split cuts text into words, runs of spaces, and single other characters. A
// decimal point stays within its number, and an apostrophe within its word.
func split(text string) []string {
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

func isWord(token string) bool {
	r, _ := utf8.DecodeRuneInString(token)
	return isWordRune(r)
}

func isSpace(token string) bool { return strings.TrimSpace(token) == "" }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

func isNumber(text string) bool { return hasDigit(text) && strings.Trim(text, "0123456789.") == "" }

// withoutDigits writes N for each number.
func withoutDigits(text string) string {
	var out strings.Builder
	for i := range len(text) {
		if !hasDigit(text[i : i+1]) {
			out.WriteByte(text[i])
		} else if i == 0 || !hasDigit(text[i-1:i]) {
			out.WriteByte('N')
		}
	}
	return out.String()
}

// edit is a replacement of the oracle's bytes from start up to end.
type edit struct {
	start, end int64
	old, new   string
}

// edits returns the replacements of whole tokens that turn a into b, for an a
// that starts at offset.
func edits(a, b string, offset int64) []edit {
	linesA, linesB := strings.SplitAfter(a, "\n"), strings.SplitAfter(b, "\n")
	var list []edit
	starts := offsets(linesA, offset)
	for _, s := range align(linesA, linesB) {
		if n, m := s.sizes(); n != m {
			list = append(list, tokenEdits(strings.Join(linesA[s.a0:s.a1], ""), strings.Join(linesB[s.b0:s.b1], ""), starts[s.a0])...)
			continue
		}
		for i, j := s.a0, s.b0; i < s.a1; i, j = i+1, j+1 {
			list = append(list, tokenEdits(linesA[i], linesB[j], starts[i])...)
		}
	}
	return list
}

func tokenEdits(a, b string, offset int64) []edit {
	x, y := split(a), split(b)
	var spans []span
	if sameLayout(x, y) {
		// Random tokens match others by chance, which would shift an alignment.
		spans = positional(x, y, span{0, len(x), 0, len(y)})
	} else {
		spans = align(x, y)
	}
	starts := offsets(x, offset)
	list := make([]edit, len(spans))
	for i, s := range spans {
		list[i] = edit{starts[s.a0], starts[s.a1], strings.Join(x[s.a0:s.a1], ""), strings.Join(y[s.b0:s.b1], "")}
	}
	return list
}

// sameLayout reports whether two lists of tokens differ only in their words and padding.
func sameLayout(a, b []string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		if a[i] != b[i] && !(isWord(a[i]) && isWord(b[i])) && !(isSpace(a[i]) && isSpace(b[i])) {
			return false
		}
	}
	return true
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
