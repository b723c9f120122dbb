package normalize

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxNamedItems bounds the items that a pattern names one by one, and maxKinds the
	// kinds of item that it lists.
	maxNamedItems, maxKinds = 8, 100
)

// shuffle is a list of lines, items or requests whose order varies.
type shuffle struct {
	// runs holds the list of each run.
	runs [][]string
	// moved says for each place whether its item varies.
	moved []bool
	// elsewhere holds items that the same rule would reach, and whose order is stable.
	elsewhere []string
	// exact is set if the runs have the very same items.
	exact bool
}

// newShuffle compares items by what same leaves of them.
func newShuffle(runs [][]string, same func(string) string) *shuffle {
	sh := &shuffle{runs: runs, exact: shuffled(runs), moved: make([]bool, len(runs[0]))}
	for i := range sh.moved {
		sh.moved[i] = !allEqual(mapped(runs, func(list []string) string { return same(list[i]) }))
	}
	return sh
}

func asItIs(text string) string { return text }

// rule returns a sort that frees what was seen to move and no more, if there is one.
func (sh *shuffle) rule(r Rule) []Rule {
	var stable, moved []string
	for i, item := range sh.runs[0] {
		if sh.moved[i] {
			moved = append(moved, item)
		} else {
			stable = append(stable, item)
		}
	}
	stable = append(stable, sh.elsewhere...)
	if len(moved) == 0 {
		return []Rule{r} // They differ in what their text does not show, such as a header.
	}
	// An item's kind is its text up to the first word that not all items have.
	shapes := mapped(slices.Concat(moved, stable), withoutDigits)
	depth := 1
	for depth <= len(splitWords(shapes[0])) && allEqual(mapped(shapes, func(shape string) string { return firstWords(shape, depth) })) {
		depth++
	}
	kindOf := func(item string) string { return firstWords(withoutDigits(item), depth) }
	kinds := slices.Compact(slices.Sorted(slices.Values(mapped(moved, kindOf))))
	if len(kinds) > maxKinds {
		if len(stable) > 1 {
			return nil
		}
		return []Rule{r}
	}
	var patterns []string
	allFree := len(stable) == 0
	for _, kind := range kinds {
		of := func(list []string) []string {
			return slices.DeleteFunc(slices.Clone(list), func(item string) bool { return kindOf(item) != kind })
		}
		own, fixed := mapped(sh.runs, of), of(stable)
		inOrder := allEqual(mapped(own, func(list []string) string { return strings.Join(list, "\n") }))
		switch start := shapePattern(kind); {
		case inOrder && !allEqual(own[0]) && kind != withoutDigits(own[0][0]) && !strings.Contains(kind, digitsMark):
			// They only moved past other kinds.
			patterns, allFree = append(patterns, start), false
		case len(fixed) == 0 || len(stable) == 0:
			if patterns = append(patterns, start+".*"); kind == "" {
				patterns[len(patterns)-1] = "$"
			}
		default:
			patterns = append(patterns, sh.naming(of(moved), fixed)...)
		}
	}
	if allFree {
		return []Rule{r}
	}
	// Of two patterns that match, the first counts, so the longer ones go first.
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)
	slices.SortStableFunc(patterns, func(a, b string) int { return len(b) - len(a) })
	if r.Matching = "^(?:" + strings.Join(patterns, "|") + ")"; len(patterns) == 1 {
		r.Matching = "^" + patterns[0]
	}
	if pattern, err := regexp.Compile(r.Matching); err != nil || len(patterns) > maxKinds ||
		!sh.exact && slices.ContainsFunc(stable, pattern.MatchString) && len(stable) > len(moved) {
		return nil
	}
	return []Rule{r}
}

// naming returns patterns for whole items, with their numbers if only those tell them from the fixed ones.
func (sh *shuffle) naming(moved, fixed []string) []string {
	return mapped(moved, func(item string) string {
		shape := withoutDigits(item)
		if sh.exact && len(moved) <= maxNamedItems && slices.ContainsFunc(fixed, func(other string) bool { return withoutDigits(other) == shape }) {
			return quoteContext(item) + "$"
		}
		return shapePattern(shape) + "$"
	})
}

// digitsMark stands for a word with a digit in it.
const digitsMark = "0"

func withoutDigits(text string) string { return replaceDigitWords(text, digitsMark) }

func shapePattern(shape string) string {
	return strings.ReplaceAll(quoteContext(shape), digitsMark, `\w+`)
}

// firstWords returns a text up to the end of its nth word.
func firstWords(text string, n int) string {
	end := 0
	inWord := func(c byte) bool { return isText(c) || isDigit(c) }
	for ; n > 0; n-- {
		end = skip(text, skip(text, end, func(c byte) bool { return !inWord(c) }), inWord)
	}
	return text[:end]
}

// splitLines splits a text as sort_lines does.
func splitLines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

// sortingLines proposes sort_lines for a text whose lines differ in what same leaves of them.
func (v *sampleSet) sortingLines(s *sample, same func(string) string) []Rule {
	r, runs := Rule{Preset: "sort_lines", In: scopeOf(s)}, mapped(s.texts, splitLines)
	if !allEqual(mapped(runs, func(lines []string) int { return len(lines) })) {
		return nil
	}
	sh := newShuffle(runs, same)
	for _, other := range v.samples {
		if other != s && other.kind == sampleText && other.Part == s.Part && r.covers(other.Spot) && strings.Count(other.texts[0], "\n") > 1 &&
			allEqual(mapped(other.texts, withoutDigitWords)) && !shuffled(mapped(other.texts, splitLines)) {
			sh.elsewhere = append(sh.elsewhere, splitLines(other.texts[0])...)
		}
	}
	return sh.rule(r)
}

// sortingItems proposes a sort for a list or for the requests.
func sortingItems(s *sample, r Rule) []Rule {
	// One rule is for several lists at a path with a star, which may hold other items.
	if s.items == nil || strings.Contains(s.general, "[*]") {
		return []Rule{r}
	}
	for _, same := range [...]func(string) string{asItIs, withoutDigitWords} {
		if shuffled(mapped(s.items, func(list []string) []string { return mapped(list, same) })) {
			return newShuffle(s.items, same).rule(r)
		}
	}
	return newShuffle(s.items, asItIs).rule(r)
}

// shuffledPath returns the path of a shuffled list. It has a star, unless that would
// also free a list that kept its order, and is too long to have done so by chance.
func (v *sampleSet) shuffledPath(s *sample) string {
	const leastItems = 3
	moved, _ := v.peers(s)
	for _, item := range v.samples {
		// An item's path is that of its list, an index, and perhaps more.
		rest, isItem := strings.CutPrefix(item.general, s.general+"[*]")
		if !isItem || item.Spot != s.Spot || strings.Contains(rest, "[*]") {
			continue
		}
		list, isLate := strings.CutSuffix(item.jsonPath, "["+strconv.Itoa(leastItems-1)+"]"+rest)
		if isLate && !slices.ContainsFunc(moved, func(other *sample) bool { return other.jsonPath == list }) {
			return pathOfAll(s, moved)
		}
	}
	return s.general
}
