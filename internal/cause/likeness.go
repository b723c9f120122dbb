package cause

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Likeness holds what other differences must decide about a cause. "bob" in
// "loaded profile bob" is data only if other cases have many other words there.
type Likeness struct {
	// Pattern is the key of the cause. A word in ‹› may be data, and one in «» is not.
	Pattern string `json:"pattern"`
	// Fallback is the key of a broader cause, should very many patterns share it.
	Fallback string `json:"fallback,omitempty"`
	// Literal is the key that the text has if no word of it is taken for an input.
	Literal string `json:"literal,omitempty"`
	// Vague is set if the key says too little to be one cause.
	Vague bool `json:"vague,omitempty"`
	// Parts has the group that each change of a line would have by itself.
	Parts []string `json:"parts,omitempty"`
}

// literal returns the key under which the same text is grouped in any case. If only a word
// or two differ and the input has them all, the sides print data, and that is no message.
func (l *Likeness) literal() string {
	if l.Literal == "" || l.Vague && strings.Count(l.Literal, slotOpen) <= 2 {
		return l.Pattern
	}
	return l.Literal
}

// echoes reports whether the sides print only data, some of which came from the input.
func (l *Likeness) echoes() bool { return l.Literal != "" && !strings.Contains(l.Pattern, slotOpen) }

const (
	slotOpen, slotClose   = "‹", "›"
	fixedOpen, fixedClose = "«", "»"

	// maxSlots bounds the generalizations of a pattern, which are quadratic in it.
	maxSlots = 2 * keyWords
	// fallbackPatterns is how many patterns it takes to fall back together.
	fallbackPatterns = 10
)

func slot(word string) string { return slotOpen + word + slotClose }

func fixed(word string) string { return fixedOpen + word + fixedClose }

func unmarked(key string) string {
	for _, mark := range [...]string{slotOpen, slotClose, fixedOpen, fixedClose} {
		key = strings.ReplaceAll(key, mark, "")
	}
	return key
}

// generalization is a pattern with a star for one or two of its words.
type generalization struct {
	key string
	// kept counts the words that are left, and dropped has the first and the last
	// word that the stars stand for.
	kept    int
	dropped [2]string
}

// needs returns in how many different words each star must be seen. The less
// wording is left, the likelier it is that unrelated messages share it.
func (g generalization) needs() int { return [...]int{1: 8, 2: 5, 3: 4}[min(g.kept, 3)] }

func generalizations(pattern string) []generalization {
	// pieces alternates between fixed text and the word of a slot.
	var pieces []string
	size := len(pattern)
	for {
		before, rest, opened := strings.Cut(pattern, slotOpen)
		word, rest, closed := strings.Cut(rest, slotClose)
		if !opened || !closed {
			pieces = append(pieces, pattern)
			break
		}
		pieces, pattern = append(pieces, before, word), rest
	}
	slots := len(pieces) / 2
	if slots > maxSlots {
		return nil
	}
	words := slots + strings.Count(pieces[len(pieces)-1], fixedOpen)
	var list []generalization
	for i := 1; i < len(pieces); i += 2 {
		for j := i; j < len(pieces); j += 2 {
			stars := min(j-i, 1) + 1
			if words-stars < stars {
				continue
			}
			var key strings.Builder
			key.Grow(size)
			for k, piece := range pieces {
				switch {
				case j == i+2 && pieces[i+1] == " " && (k == i+1 || k == j):
					// One star stands for a name of one word or two.
				case k == i || k == j:
					key.WriteByte('*')
				case k%2 == 1:
					key.WriteString(slot(piece))
				default:
					key.WriteString(piece)
				}
			}
			list = append(list, generalization{key.String(), words - stars, [2]string{pieces[i], pieces[j]}})
		}
	}
	return list
}

// WholeIDs returns the ids of the pattern and of all that it may be joined into.
func WholeIDs(l *Likeness) []string {
	var ids []string
	for _, pattern := range slices.Compact([]string{l.Pattern, l.literal()}) {
		ids = append(ids, groupID(pattern))
		for _, g := range generalizations(pattern) {
			ids = append(ids, groupID(g.key))
		}
	}
	if l.Fallback != "" {
		ids = append(ids, groupID(l.Fallback))
	}
	return ids
}

// generalize returns, for the groups that differ from others only in data, the
// key that joins them. The order of the labels does not change the result.
func generalize(labels []*Label, patternOf func(*Likeness) string) map[string]string {
	patterns, fallbacks := map[string]string{}, map[string]map[string]bool{}
	for _, l := range labels {
		patterns[l.Group] = patternOf(l.Likeness)
		if key := l.Likeness.Fallback; key != "" {
			if fallbacks[key] == nil {
				fallbacks[key] = map[string]bool{}
			}
			fallbacks[key][l.Group] = true
		}
	}
	joined, support := map[string]string{}, supported(patterns)
	for id, pattern := range patterns {
		if len(support) == 0 {
			break
		}
		for _, g := range generalizations(pattern) {
			if best := joined[id]; support[g.key] > 0 && cmp.Or(cmp.Compare(support[g.key], support[best]), cmp.Compare(g.key, best)) > 0 {
				joined[id] = g.key
			}
		}
	}
	byFallback := map[string]string{}
	for key, groups := range fallbacks {
		maps.DeleteFunc(groups, func(id string, _ bool) bool { return joined[id] != "" })
		if len(groups) >= fallbackPatterns {
			for id := range groups {
				byFallback[id] = max(byFallback[id], key)
			}
		}
	}
	maps.Copy(joined, byFallback)
	return joined
}

// supported returns the generalizations whose stars stand for enough different
// words, each with the number of its patterns.
func supported(patterns map[string]string) map[string]int {
	// Ids are digests, so the lowest are a fair sample, and the same in any order.
	const sampled = 5000
	ids := slices.Sorted(maps.Keys(patterns))
	uses := map[string][]generalization{}
	for _, id := range ids[:min(len(ids), sampled)] {
		for _, g := range generalizations(patterns[id]) {
			uses[g.key] = append(uses[g.key], g)
		}
	}
	support := map[string]int{}
	for key, list := range uses {
		if len(list) < list[0].needs() {
			continue
		}
		first, last := map[string]bool{}, map[string]bool{}
		for _, g := range list {
			first[g.dropped[0]], last[g.dropped[1]] = true, true
		}
		if min(len(first), len(last)) >= list[0].needs() {
			support[key] = len(list)
		}
	}
	return support
}
