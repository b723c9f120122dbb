package keys

import "strings"

// Nearest returns the choice that word is most likely a slip for, or "".
func Nearest(word string, choices []string) string {
	plain := func(s string) []rune { return []rune(strings.ReplaceAll(strings.ToLower(s), "-", "_")) }
	typed := plain(word)
	best, least := "", min(max(len(typed)/3, 1), 3)+1
	for _, choice := range choices {
		other := plain(choice)
		if max(len(other)-len(typed), len(typed)-len(other)) >= least || len(typed) > 200 {
			continue
		}
		if d := Distance(typed, other); d < least {
			best, least = choice, d
		}
	}
	return best
}

// Distance counts insertions, deletions, replacements and swaps of neighbours.
func Distance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range b {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
