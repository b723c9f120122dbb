// Package textdiff aligns sequences, cuts text into tokens and edits, and makes
// the excerpts that reports show. Packages differ and cause both build on it.
//
// No result depends on time or on a random seed, since fingerprints follow from them.
package textdiff

import (
	"slices"
	"sort"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"
)

// exactItems bounds what go-diff is given of each sequence at once, because it
// is quadratic on unrelated input.
const exactItems = 200

// pair holds the indexes of an item that both sequences have.
type pair struct{ a, b int }

// Span is a range of each of two sequences, from A0 up to A1 and B0 up to B1.
type Span struct{ A0, A1, B0, B1 int }

// Sizes returns the number of items in each range.
func (s Span) Sizes() (int, int) { return s.A1 - s.A0, s.B1 - s.B0 }

// Align returns the ranges in which two sequences differ, in order. It
// depends only on which items are equal, so the items may be seeded hashes.
func Align[T comparable](a, b []T) []Span {
	whole := Trim(a, b, Span{0, len(a), 0, len(b)})
	n, m := whole.Sizes()
	if n == 0 && m == 0 {
		return nil
	}
	if n == 0 || m == 0 || n == 1 && m == 1 {
		return []Span{whole}
	}

	// Items that the other side lacks cannot match, and without them unrelated
	// sequences cost next to nothing.
	ids := make(map[T]int32, n)
	for _, item := range a[whole.A0:whole.A1] {
		if _, ok := ids[item]; !ok {
			ids[item] = int32(len(ids))
		}
	}
	var mt matcher
	var atA, atB []int
	shared := make([]bool, len(ids))
	for j := whole.B0; j < whole.B1; j++ {
		if id, ok := ids[b[j]]; ok {
			shared[id] = true
			mt.b, atB = append(mt.b, id), append(atB, j)
		}
	}
	for i := whole.A0; i < whole.A1; i++ {
		if id := ids[a[i]]; shared[id] {
			mt.a, atA = append(mt.a, id), append(atA, i)
		}
	}
	mt.match(Span{0, len(mt.a), 0, len(mt.b)}, 0)
	for k, p := range mt.pairs {
		mt.pairs[k] = pair{atA[p.a], atB[p.b]}
	}
	spans := between(mt.pairs, whole)

	// Among repeated items two replacements can also be read as an insertion
	// and a far deletion. Only the first reading survives a fix of one of them.
	if n == m {
		if direct := positional(a, b, whole); cost(direct) <= cost(spans) {
			return direct
		}
	}
	return spans
}

// Trim returns s without the items that its ranges start and end with in common.
func Trim[T comparable](a, b []T, s Span) Span {
	for s.A0 < s.A1 && s.B0 < s.B1 && a[s.A0] == b[s.B0] {
		s.A0, s.B0 = s.A0+1, s.B0+1
	}
	for s.A0 < s.A1 && s.B0 < s.B1 && a[s.A1-1] == b[s.B1-1] {
		s.A1, s.B1 = s.A1-1, s.B1-1
	}
	return s
}

// positional compares the items of two ranges of one length place by place.
func positional[T comparable](a, b []T, s Span) []Span {
	var spans []Span
	for i, j := s.A0, s.B0; i < s.A1; i, j = i+1, j+1 {
		if a[i] == b[j] {
			continue
		}
		if last := len(spans) - 1; last >= 0 && spans[last].A1 == i {
			spans[last].A1, spans[last].B1 = i+1, j+1
		} else {
			spans = append(spans, Span{i, i + 1, j, j + 1})
		}
	}
	return spans
}

func cost(spans []Span) (total int) {
	for _, s := range spans {
		total += max(s.Sizes())
	}
	return total
}

// between returns the parts of whole that lie between ascending pairs.
func between(pairs []pair, whole Span) []Span {
	var spans []Span
	i, j := whole.A0, whole.B0
	for _, p := range append(slices.Clip(pairs), pair{whole.A1, whole.B1}) {
		if p.a > i || p.b > j {
			spans = append(spans, Span{i, p.a, j, p.b})
		}
		i, j = p.a+1, p.b+1
	}
	return spans
}

// matcher collects a common subsequence of a and b.
type matcher struct {
	a, b  []int32
	pairs []pair
}

func (m *matcher) run(i, j, length int) {
	for k := range length {
		m.pairs = append(m.pairs, pair{i + k, j + k})
	}
}

func (m *matcher) match(outer Span, depth int) {
	// Each level of anchoring reads its whole range again.
	const anchorLevels = 8
	s := Trim(m.a, m.b, outer)
	m.run(outer.A0, outer.B0, s.A0-outer.A0)
	var anchors []pair
	if max(s.Sizes()) > exactItems && depth < anchorLevels {
		anchors = m.anchors(s)
	}
	if len(anchors) == 0 {
		m.slide(s)
	} else {
		i, j := s.A0, s.B0
		for _, p := range anchors {
			m.match(Span{i, p.a, j, p.b}, depth+1)
			m.pairs = append(m.pairs, p)
			i, j = p.a+1, p.b+1
		}
		m.match(Span{i, s.A1, j, s.B1}, depth+1)
	}
	m.run(s.A1, s.B1, outer.A1-s.A1)
}

// anchors returns the longest ascending chain of items that occur once on each side.
func (m *matcher) anchors(s Span) []pair {
	type use struct{ inA, inB, at int32 }
	uses := make(map[int32]use, s.B1-s.B0)
	for j := s.B0; j < s.B1; j++ {
		uses[m.b[j]] = use{inB: uses[m.b[j]].inB + 1, at: int32(j)}
	}
	for _, id := range m.a[s.A0:s.A1] {
		u := uses[id]
		u.inA++
		uses[id] = u
	}
	var unique []pair
	var previous, tails []int
	for i := s.A0; i < s.A1; i++ {
		u := uses[m.a[i]]
		if u.inA != 1 || u.inB != 1 {
			continue
		}
		k := sort.Search(len(tails), func(k int) bool { return unique[tails[k]].b > int(u.at) })
		if k == len(tails) {
			tails = append(tails, 0)
		}
		tails[k] = len(unique)
		unique, previous = append(unique, pair{i, int(u.at)}), append(previous, -1)
		if k > 0 {
			previous[tails[k]] = tails[k-1]
		}
	}
	if len(tails) == 0 {
		return nil
	}
	var chain []pair
	for k := tails[len(tails)-1]; k >= 0; k = previous[k] {
		chain = append(chain, unique[k])
	}
	slices.Reverse(chain)
	return chain
}

// slide matches a range one window at a time, and trusts only the first half
// of each, since the window's edge distorts the rest.
func (m *matcher) slide(s Span) {
	for s.A0 < s.A1 && s.B0 < s.B1 {
		if m.a[s.A0] == m.b[s.B0] {
			m.run(s.A0, s.B0, 1)
			s.A0, s.B0 = s.A0+1, s.B0+1
			continue
		}
		window := Span{s.A0, min(s.A1, s.A0+exactItems), s.B0, min(s.B1, s.B0+exactItems)}
		found := m.exact(window)
		if window == s {
			m.pairs = append(m.pairs, found...)
			return
		}
		if len(found) == 0 {
			s.A0, s.B0 = window.A1, window.B1
			continue
		}
		found = found[:(len(found)+1)/2]
		m.pairs = append(m.pairs, found...)
		s.A0, s.B0 = found[len(found)-1].a+1, found[len(found)-1].b+1
	}
}

func (m *matcher) exact(s Span) []pair {
	// go-diff turns runes into strings, so they must stay below the surrogates.
	runes := map[int32]rune{}
	encode := func(ids []int32) []rune {
		text := make([]rune, len(ids))
		for i, id := range ids {
			if runes[id] == 0 {
				runes[id] = rune(len(runes) + 1)
			}
			text[i] = runes[id]
		}
		return text
	}
	dmp := diffmatchpatch.New()
	dmp.DiffTimeout = 0 // a deadline would make the result depend on the machine's load
	var pairs []pair
	i, j := s.A0, s.B0
	for _, d := range dmp.DiffMainRunes(encode(m.a[s.A0:s.A1]), encode(m.b[s.B0:s.B1]), false) {
		length := utf8.RuneCountInString(d.Text)
		switch d.Type {
		case diffmatchpatch.DiffDelete:
			i += length
		case diffmatchpatch.DiffInsert:
			j += length
		case diffmatchpatch.DiffEqual:
			for range length {
				pairs = append(pairs, pair{i, j})
				i, j = i+1, j+1
			}
		}
	}
	return pairs
}

// Overlap is the share of their items that two lists have in common.
func Overlap[T comparable](a, b []T) float64 {
	if len(a)+len(b) == 0 {
		return 0
	}
	left := Tally(a)
	common := 0
	for _, item := range b {
		if left[item] > 0 {
			left[item]--
			common++
		}
	}
	return float64(2*common) / float64(len(a)+len(b))
}

// Tally counts how often each item occurs.
func Tally[T comparable](items []T) map[T]int {
	counts := make(map[T]int, len(items))
	for _, item := range items {
		counts[item]++
	}
	return counts
}
