package match

import "strings"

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
