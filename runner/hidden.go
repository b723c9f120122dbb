package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/normalize"
)

const noticeEquivalences = "equivalences"

// equivalenceNotices sums up what built-in equivalences hid: a line for each kind,
// with its first example.
func equivalenceNotices(results []*Result) []Notice {
	counts, examples := map[string]int{}, map[string]string{}
	for _, r := range results {
		var kinds []string
		for _, h := range r.Hidden {
			if h.Rule != normalize.BuiltIn || slices.Contains(kinds, h.Reason) {
				continue
			}
			kinds = append(kinds, h.Reason)
			if counts[h.Reason]++; counts[h.Reason] == 1 {
				examples[h.Reason] = fmt.Sprintf("%s, %s: oracle %s, candidate %s", r.ID, strings.TrimSpace(h.Channel+" "+h.Path), oneLine(h.Oracle), oneLine(h.Candidate))
			}
		}
	}
	if len(counts) == 0 {
		return nil
	}
	text := `built-in equivalences hid these differences; "hidden" in the JSON report lists them, and compare_headers or number_spelling makes a header or a number count`
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		text += fmt.Sprintf("\n%s in %s, as in %s", kind, phrase.Count(counts[kind], "case"), examples[kind])
	}
	return []Notice{{Kind: noticeEquivalences, Text: text}}
}

func oneLine(excerpt string) string {
	if excerpt == "" {
		return "(nothing)"
	}
	return strings.ReplaceAll(excerpt, "\n", `\n`)
}
