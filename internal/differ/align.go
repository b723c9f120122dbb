package differ

import (
	"slices"
	"sort"
	"unicode/utf8"

	"github.com/sergi/go-diff/diffmatchpatch"
)

// exactItems bounds what go-diff is given of each sequence at once, because it
// is quadratic on unrelated input.
const exactItems = 200

// pair holds an index into the oracle's sequence and one into the candidate's.
// Either is absent for an item that only one of them has.
type pair struct{ a, b int }

const absent = -1

// span is a stretch of each of two sequences, from a0 up to a1 and b0 up to b1.
type span struct{ a0, a1, b0, b1 int }

func (s span) sizes() (int, int) { return s.a1 - s.a0, s.b1 - s.b0 }

// align returns the stretches in which two sequences differ, in order. It
// depends only on which items are equal, so the items may be seeded hashes.
func align[T comparable](a, b []T) []span {
	whole := trim(a, b, span{0, len(a), 0, len(b)})
	n, m := whole.sizes()
	if n == 0 && m == 0 {
		return nil
	}
	if n == 0 || m == 0 || n == 1 && m == 1 {
		return []span{whole}
	}

	// Items that the other side lacks cannot match, and without them unrelated
	// sequences cost next to nothing.
	ids := make(map[T]int32, n)
	for _, item := range a[whole.a0:whole.a1] {
		if _, ok := ids[item]; !ok {
			ids[item] = int32(len(ids))
		}
	}
	var mt matcher
	var atA, atB []int
	shared := make([]bool, len(ids))
	for j := whole.b0; j < whole.b1; j++ {
		if id, ok := ids[b[j]]; ok {
			shared[id] = true
			mt.b, atB = append(mt.b, id), append(atB, j)
		}
	}
	for i := whole.a0; i < whole.a1; i++ {
		if id := ids[a[i]]; shared[id] {
			mt.a, atA = append(mt.a, id), append(atA, i)
		}
	}
	mt.match(span{0, len(mt.a), 0, len(mt.b)}, 0)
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

func trim[T comparable](a, b []T, s span) span {
	for s.a0 < s.a1 && s.b0 < s.b1 && a[s.a0] == b[s.b0] {
		s.a0, s.b0 = s.a0+1, s.b0+1
	}
	for s.a0 < s.a1 && s.b0 < s.b1 && a[s.a1-1] == b[s.b1-1] {
		s.a1, s.b1 = s.a1-1, s.b1-1
	}
	return s
}

// positional compares the items of two stretches of one length place by place.
func positional[T comparable](a, b []T, s span) []span {
	var spans []span
	for i, j := s.a0, s.b0; i < s.a1; i, j = i+1, j+1 {
		if a[i] == b[j] {
			continue
		}
		if last := len(spans) - 1; last >= 0 && spans[last].a1 == i {
			spans[last].a1, spans[last].b1 = i+1, j+1
		} else {
			spans = append(spans, span{i, i + 1, j, j + 1})
		}
	}
	return spans
}

func cost(spans []span) (total int) {
	for _, s := range spans {
		total += max(s.sizes())
	}
	return total
}

// between returns the parts of whole that lie between ascending pairs.
func between(pairs []pair, whole span) []span {
	var spans []span
	i, j := whole.a0, whole.b0
	for _, p := range append(pairs[:len(pairs):len(pairs)], pair{whole.a1, whole.b1}) {
		if p.a > i || p.b > j {
			spans = append(spans, span{i, p.a, j, p.b})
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

func (m *matcher) match(outer span, depth int) {
	// Each level of anchoring reads its whole stretch again.
	const anchorLevels = 8
	s := trim(m.a, m.b, outer)
	m.run(outer.a0, outer.b0, s.a0-outer.a0)
	var anchors []pair
	if max(s.sizes()) > exactItems && depth < anchorLevels {
		anchors = m.anchors(s)
	}
	if len(anchors) == 0 {
		m.slide(s)
	} else {
		i, j := s.a0, s.b0
		for _, p := range anchors {
			m.match(span{i, p.a, j, p.b}, depth+1)
			m.pairs = append(m.pairs, p)
			i, j = p.a+1, p.b+1
		}
		m.match(span{i, s.a1, j, s.b1}, depth+1)
	}
	m.run(s.a1, s.b1, outer.a1-s.a1)
}

// anchors returns the longest ascending chain of items that occur once on each side.
func (m *matcher) anchors(s span) []pair {
	type use struct{ inA, inB, at int32 }
	uses := make(map[int32]use, s.b1-s.b0)
	for j := s.b0; j < s.b1; j++ {
		uses[m.b[j]] = use{inB: uses[m.b[j]].inB + 1, at: int32(j)}
	}
	for _, id := range m.a[s.a0:s.a1] {
		u := uses[id]
		u.inA++
		uses[id] = u
	}
	var unique []pair
	var previous, tails []int
	for i := s.a0; i < s.a1; i++ {
		u := uses[m.a[i]]
		if u.inA != 1 || u.inB != 1 {
			continue
		}
		k := sort.Search(len(tails), func(k int) bool { return unique[tails[k]].b > int(u.at) })
		if k == len(tails) {
			tails = append(tails, 0)
		}
		tails[k] = len(unique)
		unique, previous = append(unique, pair{i, int(u.at)}), append(previous, absent)
		if k > 0 {
			previous[tails[k]] = tails[k-1]
		}
	}
	if len(tails) == 0 {
		return nil
	}
	var chain []pair
	for k := tails[len(tails)-1]; k != absent; k = previous[k] {
		chain = append(chain, unique[k])
	}
	slices.Reverse(chain)
	return chain
}

// slide matches a stretch one window at a time, and trusts only the first half
// of each, since the window's edge distorts the rest.
func (m *matcher) slide(s span) {
	for s.a0 < s.a1 && s.b0 < s.b1 {
		if m.a[s.a0] == m.b[s.b0] {
			m.run(s.a0, s.b0, 1)
			s.a0, s.b0 = s.a0+1, s.b0+1
			continue
		}
		window := span{s.a0, min(s.a1, s.a0+exactItems), s.b0, min(s.b1, s.b0+exactItems)}
		found := m.exact(window)
		if window == s {
			m.pairs = append(m.pairs, found...)
			return
		}
		if len(found) == 0 {
			s.a0, s.b0 = window.a1, window.b1
			continue
		}
		found = found[:(len(found)+1)/2]
		m.pairs = append(m.pairs, found...)
		s.a0, s.b0 = found[len(found)-1].a+1, found[len(found)-1].b+1
	}
}

func (m *matcher) exact(s span) []pair {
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
	i, j := s.a0, s.b0
	for _, d := range dmp.DiffMainRunes(encode(m.a[s.a0:s.a1]), encode(m.b[s.b0:s.b1]), false) {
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
