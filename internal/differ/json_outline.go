package differ

import (
	"math"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// outline says where each value of a valid JSON text stands, in document order.
type outline struct {
	text    string
	entries []entry
	// indent is what the first level is indented by.
	indent string
}

// entry is the place of one value. An item's key is empty, at the value's start.
type entry struct {
	key, keyEnd, start, end int32
	// next is the first entry that is not within this one.
	next int32
}

func newOutline(text string) *outline {
	// Each value but the root follows a comma or a bracket. Some in strings do no harm.
	most := 1 + strings.Count(text, ",") + strings.Count(text, "[") + strings.Count(text, "{")
	o := &outline{text: text, entries: make([]entry, 0, min(most, len(text)/2+1))}
	o.scan(new(codec.NewScanner(text, math.MaxInt)), false)
	if len(o.entries) > 1 {
		gap := text[o.entries[0].start+1 : o.entries[1].key]
		if last := strings.LastIndexByte(gap, '\n'); last >= 0 {
			o.indent = gap[last+1:]
		}
	}
	return o
}

// scan adds the next value, whose key is the scanner's last token if it has one.
func (o *outline) scan(s *codec.Scanner, hasKey bool) {
	e, at := entry{key: int32(s.Start), keyEnd: int32(s.End)}, len(o.entries)
	kind, _ := s.Value()
	if e.start = int32(s.Start); !hasKey {
		e.key, e.keyEnd = e.start, e.start
	}
	o.entries = append(o.entries, e)
	switch kind {
	case codec.Array:
		for s.NextItem() {
			o.scan(s, false)
		}
	case codec.Object:
		for _, ok := s.NextKey(); ok; _, ok = s.NextKey() {
			o.scan(s, true)
		}
	}
	o.entries[at].end, o.entries[at].next = int32(s.End), int32(len(o.entries))
}

func (o *outline) children(at int32) []int32 {
	var nested []int32
	for child := at + 1; child < o.entries[at].next; child = o.entries[child].next {
		nested = append(nested, child)
	}
	return nested
}

// role is the kind of a gap between two tokens.
type role uint8

const (
	afterOpen role = iota
	beforeClose
	aroundComma
	aroundColon
	whenEmpty
	beforeAll
	roles
)

// gap is the text between two tokens.
type gap struct {
	role       role
	start, end int32
	depth      int
}

// form returns a gap's text, with indentation that suits its depth written so
// that it reads alike at any depth.
func (o *outline) form(g gap) string {
	text := o.text[g.start:g.end]
	last := strings.LastIndexByte(text, '\n')
	if last < 0 || g.role >= whenEmpty || len(text)-last-1 != g.depth*len(o.indent) || strings.Count(text[last:], o.indent) < g.depth && o.indent != "" {
		return text
	}
	return text[:last+1] + ">" + o.indent
}

// edges returns the gaps inside the brackets of a container at depth.
func (o *outline) edges(at int32, nested []int32, depth int) []gap {
	e := o.entries[at]
	if len(nested) == 0 {
		return []gap{{whenEmpty, e.start + 1, e.end - 1, depth}}
	}
	return []gap{
		{afterOpen, e.start + 1, o.entries[nested[0]].key, depth + 1},
		{beforeClose, o.entries[nested[len(nested)-1]].end, e.end - 1, depth},
	}
}

// comma returns the gap before a child at depth. The first borrows the second's,
// so that it can be paired with a child at any place.
func (o *outline) comma(nested []int32, i, depth int) (gap, bool) {
	if i = max(i, 1); i >= len(nested) {
		return gap{}, false
	}
	return gap{aroundComma, o.entries[nested[i-1]].end, o.entries[nested[i]].key, depth}, true
}

func (o *outline) colon(at int32, depth int) gap {
	return gap{aroundColon, o.entries[at].keyEnd, o.entries[at].start, depth}
}

// lines returns the lines that hold the text from start up to end, cut to a
// margin where they are long, and the number of the first.
func (o *outline) lines(start, end int32) (text string, number int) {
	from := int32(strings.LastIndexByte(o.text[:start], '\n') + 1)
	to := int32(len(o.text))
	if length := strings.IndexByte(o.text[end:], '\n'); length >= 0 {
		to = end + int32(length) + 1
	}
	var before, after string
	if start-from > textdiff.WholeLineBytes {
		from, before = int32(textdiff.RuneStart(o.text, int(start-textdiff.MarginBytes))), textdiff.Ellipsis
	}
	if to-end > textdiff.WholeLineBytes {
		to, after = int32(textdiff.RuneStart(o.text, int(end+textdiff.MarginBytes))), textdiff.Ellipsis
	}
	return before + o.text[from:to] + after, strings.Count(o.text[:start], "\n") + 1
}
