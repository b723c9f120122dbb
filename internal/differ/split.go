package differ

import (
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// lineSplitter cuts a stretch of changed lines into as many hunks as it has
// changes of their own, so that each can be grouped, pinned and fixed alone.
type lineSplitter struct {
	c    *comparison
	a, b observe.Blob
	x, y *window
	// moved holds the lines that were removed as often as they were added.
	moved  map[uint64]bool
	budget int
}

func (l *lineSplitter) findMoves(spans []span) {
	added := map[uint64]int{}
	for _, s := range spans {
		for _, hash := range l.y.hashes[s.b0:s.b1] {
			added[hash]++
		}
	}
	l.moved = map[uint64]bool{}
	for _, s := range spans {
		for _, hash := range l.x.hashes[s.a0:s.a1] {
			if left, ok := added[hash]; ok {
				added[hash], l.moved[hash] = left-1, left == 1
			}
		}
	}
}

func (l *lineSplitter) hunk(s span) hunk {
	n, m := s.sizes()
	stayed := func(hash uint64) bool { return !l.moved[hash] }
	return hunk{
		a: l.x.stretch(s.a0, s.a1), b: l.y.stretch(s.b0, s.b1), single: n == 1 && m == 1,
		moved: !slices.ContainsFunc(l.x.hashes[s.a0:s.a1], stayed) && !slices.ContainsFunc(l.y.hashes[s.b0:s.b1], stayed),
	}
}

func (l *lineSplitter) split(s span) []hunk {
	// So few lines read well one by one, even if they are not alike.
	const fewLines = 8
	n, m := s.sizes()
	whole := l.hunk(s)
	if n == 0 || m == 0 || whole.single || whole.moved || max(n, m) > maxHunks {
		return []hunk{whole}
	}
	wordsA, wordsB := l.words(l.a, l.x, s.a0, s.a1), l.words(l.b, l.y, s.b0, s.b1)
	pairs := pairAlike(s, &l.budget, func(i, j int) float64 {
		if score := overlap(wordsA[i-s.a0], wordsB[j-s.b0]); score >= 0.5 && !l.moved[l.x.hashes[i]] && !l.moved[l.y.hashes[j]] {
			return score
		}
		return 0
	})
	pairs = slices.DeleteFunc(pairs, func(p pair) bool { return p.a == absent || p.b == absent })

	var hunks []hunk
	i, j := s.a0, s.b0
	for _, p := range append(pairs, pair{s.a1, s.b1}) {
		if left := p.a - i; left == p.b-j && left <= fewLines {
			for k := range left {
				hunks = append(hunks, l.hunk(span{i + k, i + k + 1, j + k, j + k + 1}))
			}
		} else {
			hunks = append(hunks, l.hunk(span{i, p.a, j, p.b}))
		}
		if i, j = p.a+1, p.b+1; p.a < s.a1 {
			hunks = append(hunks, l.hunk(span{p.a, i, p.b, j}))
		}
	}
	return hunks
}

// words returns, for each line, the tokens by which its likeness is judged.
func (l *lineSplitter) words(text observe.Blob, w *window, from, to int) [][]string {
	const judgedBytes = 300
	lines := make([][]string, to-from)
	for i := range lines {
		line := string(l.c.head(w.stretch(from+i, from+i+1).of(text), judgedBytes))
		lines[i] = slices.DeleteFunc(split(strings.ToLower(line)), isSpace)
	}
	return lines
}
