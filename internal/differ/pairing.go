package differ

import (
	"slices"

	"github.com/lockstep/lockstep/internal/textdiff"
)

// Changed items are paired with a table of their likeness. These bound one
// table, and all the tables of two sequences.
const (
	likenessCells  = 2500
	likenessBudget = 100_000
)

// pair holds an index into the oracle's sequence and one into the candidate's.
// Either is absent for an item that only one of them has.
type pair struct{ a, b int }

const absent = -1

// sequences describes two lists whose items are to be paired.
type sequences struct {
	// a and b hold a hash of each item.
	a, b []uint64
	// identity hashes what tends to stay when an item changes, such as its id.
	identityA, identityB func(int) uint64
	// likeness is from 0, for items that must not be paired, to 1.
	likeness func(i, j int) float64
}

// pairs lists every item of both sequences once, in order. Equal items are
// paired first, then those with one identity, then those that are most alike.
func (q sequences) pairs() []pair {
	pairs := make([]pair, 0, max(len(q.a), len(q.b)))
	budget := likenessBudget
	around(&pairs, textdiff.Span{A0: 0, A1: len(q.a), B0: 0, B1: len(q.b)}, textdiff.Align(q.a, q.b), func(changed textdiff.Span) {
		spans := textdiff.Align(collect(changed.A0, changed.A1, q.identityA), collect(changed.B0, changed.B1, q.identityB))
		for k, s := range spans {
			spans[k] = textdiff.Span{A0: s.A0 + changed.A0, A1: s.A1 + changed.A0, B0: s.B0 + changed.B0, B1: s.B1 + changed.B0}
		}
		if n, m := changed.Sizes(); n != m && n*m <= min(likenessCells, budget) {
			spans = []textdiff.Span{changed} // identities may repeat, and a small range can afford better
		}
		around(&pairs, changed, spans, func(s textdiff.Span) { pairs = append(pairs, pairAlike(s, &budget, q.likeness)...) })
	})
	return pairs
}

// around adds the pairs of whole that lie outside spans, and calls inside for each span.
func around(pairs *[]pair, whole textdiff.Span, spans []textdiff.Span, inside func(textdiff.Span)) {
	i, j := whole.A0, whole.B0
	upTo := func(end int) {
		for ; i < end; i, j = i+1, j+1 {
			*pairs = append(*pairs, pair{i, j})
		}
	}
	for _, s := range spans {
		upTo(s.A0)
		inside(s)
		i, j = s.A1, s.B1
	}
	upTo(whole.A1)
}

func collect(start, end int, hash func(int) uint64) []uint64 {
	hashes := make([]uint64, end-start)
	for i := range hashes {
		hashes[i] = hash(start + i)
	}
	return hashes
}

// pairAlike pairs the items of a range so that their likeness is greatest.
// A range too large for that is paired place by place.
func pairAlike(s textdiff.Span, budget *int, likeness func(i, j int) float64) []pair {
	n, m := s.Sizes()
	var pairs []pair
	if n*m > min(likenessCells, *budget) || n*m == 0 {
		for k := range max(n, m) {
			i, j := s.A0+k, s.B0+k
			if k < n && k < m && likeness(i, j) > 0 {
				pairs = append(pairs, pair{i, j})
				continue
			}
			if k < n {
				pairs = append(pairs, pair{i, absent})
			}
			if k < m {
				pairs = append(pairs, pair{absent, j})
			}
		}
		return pairs
	}

	*budget -= n * m
	best := make([]float64, (n+1)*(m+1))
	at := func(i, j int) *float64 { return &best[i*(m+1)+j] }
	for i := 1; i <= n; i++ {
		for j := 1; j <= m; j++ {
			*at(i, j) = max(*at(i-1, j), *at(i, j-1), *at(i-1, j-1)+likeness(s.A0+i-1, s.B0+j-1))
		}
	}
	for i, j := n, m; i > 0 || j > 0; {
		switch {
		case j > 0 && *at(i, j) == *at(i, j-1):
			j--
			pairs = append(pairs, pair{absent, s.B0 + j})
		case i > 0 && *at(i, j) == *at(i-1, j):
			i--
			pairs = append(pairs, pair{s.A0 + i, absent})
		default:
			i, j = i-1, j-1
			pairs = append(pairs, pair{s.A0 + i, s.B0 + j})
		}
	}
	slices.Reverse(pairs)
	return pairs
}

// correspondence is the pairing of two sequences, and which items only moved.
type correspondence struct {
	sequences
	list           []pair
	countA, countB map[uint64]int
}

func correspond(q sequences) *correspondence { return &correspondence{sequences: q, list: q.pairs()} }

// moved reports whether a pair's items differ only by standing elsewhere on
// the other side.
func (c *correspondence) moved(p pair) bool {
	if p.a != absent && p.b != absent && c.a[p.a] == c.b[p.b] {
		return false
	}
	if c.countA == nil {
		c.countA, c.countB = textdiff.Tally(c.a), textdiff.Tally(c.b)
	}
	return (p.a == absent || c.countA[c.a[p.a]] == c.countB[c.a[p.a]]) &&
		(p.b == absent || c.countA[c.b[p.b]] == c.countB[c.b[p.b]])
}

// variation is how a second run of the oracle varied a sequence.
type variation struct {
	// partner gives the second run's index for each of the first run's, or absent.
	partner         []int
	reordered, grew bool
}

// vary reads c as the correspondence of the oracle's two runs.
func vary(c *correspondence) *variation {
	v := &variation{partner: make([]int, len(c.a))}
	place := make(map[uint64]int, len(c.b))
	for j, hash := range c.b {
		place[hash] = j
	}
	for _, p := range c.list {
		if c.moved(p) {
			v.reordered = true
			if p.a != absent {
				v.partner[p.a] = place[c.a[p.a]]
			}
		} else if p.a == absent {
			v.grew = true
		} else {
			v.partner[p.a] = p.b
		}
	}
	return v
}

// explains reports whether the variation accounts for an item that is missing,
// extra or moved. A nil variation accounts for nothing.
func (v *variation) explains(p pair, moved bool) bool {
	switch {
	case v == nil:
		return false
	case moved:
		return v.reordered
	case p.a == absent:
		return v.grew
	}
	return v.partner[p.a] == absent
}
