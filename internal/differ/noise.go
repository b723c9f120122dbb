package differ

import (
	"slices"
	"sort"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// noiseBytes bounds the range that is searched for noise. A longer one stays
// a difference.
const noiseBytes = 4 << 20

// noisyValue reports whether a value, which is nil where it is absent, differs
// between oracle and candidate only as it does between the oracle's runs.
func noisyValue(oracle, candidate, again *string) bool {
	if oracle == nil || candidate == nil {
		return (again == nil) == (candidate == nil)
	}
	return again != nil && noisyText(*oracle, *candidate, *again)
}

func noisyText(oracle, candidate, again string) bool {
	if again == oracle || again == candidate {
		return again == candidate
	}
	if max(len(oracle), len(candidate), len(again)) > noiseBytes {
		return false
	}
	return unstableIn(oracle, again, 0).cover(textdiff.Edits(oracle, candidate, 0))
}

// unstable lists, in order, where the oracle's second run edited its first.
type unstable []textdiff.Edit

func unstableIn(oracle, again string, offset int64) unstable {
	var list unstable
	for _, e := range textdiff.Edits(oracle, again, offset) {
		// Random text such as base64 or a UUID is one thing, though punctuation
		// in it may agree.
		if last := len(list) - 1; last >= 0 {
			gap := oracle[list[last].End-offset : e.Start-offset]
			if len(gap) <= 2 && strings.Trim(gap, "+/-_.") == "" {
				list[last] = textdiff.Edit{Start: list[last].Start, End: e.End, Old: list[last].Old + gap + e.Old, New: list[last].New + gap + e.New}
				continue
			}
		}
		list = append(list, e)
	}
	return list
}

// cover reports whether each change lies at an unstable place and is of the
// kind that was seen there.
func (u unstable) cover(changes []textdiff.Edit) bool {
	for _, e := range changes {
		if textdiff.IsSpace(e.Old) && textdiff.IsSpace(e.New) && !strings.Contains(e.Old+e.New, "\n") && u.touches(e) {
			continue // the padding of a value whose width varies
		}
		old := strings.Trim(e.Old, " \t")
		start := e.Start + int64(strings.Index(e.Old, old))
		end := start + int64(len(old))
		first := sort.Search(len(u), func(i int) bool { return u[i].End >= end })
		if !slices.ContainsFunc(u[first:min(first+2, len(u))], func(seen textdiff.Edit) bool { return seen.Start <= start && admits(seen, e) }) {
			return false
		}
	}
	return true
}

func (u unstable) touches(e textdiff.Edit) bool {
	i := sort.Search(len(u), func(i int) bool { return u[i].End >= e.Start })
	return i < len(u) && u[i].Start <= e.End
}

// admits reports whether e is the same kind of change as seen. It is not if only e
// turns a number into a word, or changes the number of tokens.
func admits(seen, e textdiff.Edit) bool {
	if textdiff.IsNumber(seen.Old) && textdiff.IsNumber(seen.New) && !textdiff.HasDigit(e.New) {
		return false
	}
	fields := func(text string) int { return len(strings.Fields(text)) }
	if fields(seen.Old) != fields(seen.New) {
		return true
	}
	inside := e.Start > seen.Start || e.End < seen.End
	return fields(e.Old) == fields(e.New) || inside && e.Old != seen.Old && !strings.ContainsAny(e.Old+e.New, " \t\n")
}

// textNoise is how a second run of the oracle varied a text. A nil one has seen no noise.
type textNoise struct {
	c             *comparison
	oracle, again observe.Blob
	hunks         []hunk
	unstable      unstable
	reordered     bool
}

func (c *comparison) textNoise(oracle observe.Blob, again *observe.Blob) *textNoise {
	if again == nil {
		return nil
	}
	n := &textNoise{c: c, oracle: oracle, again: *again, hunks: c.hunks(oracle, *again)}
	for _, h := range n.hunks {
		if h.moved {
			n.reordered = true
		} else if a, b, offset, ok := n.read(h, n.again); ok {
			n.unstable = append(n.unstable, unstableIn(a, b, offset)...)
		}
	}
	return n
}

// read returns the text of a hunk, less what long lines have in common.
func (n *textNoise) read(h hunk, other observe.Blob) (a, b string, offset int64, ok bool) {
	x, y := h.a.of(n.oracle), h.b.of(other)
	var prefix, suffix int64
	if max(x.Len(), y.Len()) > noiseBytes {
		prefix, suffix = n.c.SkippableEnds(x, y)
		x, y = x.Slice(prefix, x.Len()-suffix), y.Slice(prefix, y.Len()-suffix)
	}
	if max(x.Len(), y.Len()) > noiseBytes {
		return "", "", 0, false
	}
	return string(n.c.Head(x, noiseBytes)), string(n.c.Head(y, noiseBytes)), h.a.start + prefix, true
}

// covers reports whether a hunk between the oracle and candidate is all noise.
func (n *textNoise) covers(h hunk, candidate observe.Blob) bool {
	if n == nil || len(n.hunks) == 0 {
		return false
	}
	if h.moved && n.reordered {
		return true
	}
	a, b, offset, ok := n.read(h, candidate)
	return ok && n.unstable.cover(textdiff.Edits(a, b, offset))
}

// counterpart returns what the second run has for the single line of h, if it
// changed that line alone.
func (n *textNoise) counterpart(h hunk) *observe.Blob {
	if n == nil {
		return nil
	}
	for _, seen := range n.hunks {
		if seen.a == h.a && seen.single && !seen.moved {
			return new(seen.b.of(n.again))
		}
	}
	return nil
}
