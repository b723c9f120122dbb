package differ

import (
	"bytes"
	"strings"
)

// outline says where each value of a valid JSON text stands, in document order.
type outline struct {
	text    []byte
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

func newOutline(text []byte) *outline {
	// Each value but the root follows a comma or a bracket. Some in strings do no harm.
	most := 1 + bytes.Count(text, []byte{','}) + bytes.Count(text, []byte{'['}) + bytes.Count(text, []byte{'{'})
	o := &outline{text: text, entries: make([]entry, 0, min(most, len(text)/2+1))}
	start := o.skip(0)
	o.scan(start, start, start)
	if len(o.entries) > 1 {
		gap := o.slice(start+1, o.entries[1].key)
		if last := strings.LastIndexByte(gap, '\n'); last >= 0 {
			o.indent = gap[last+1:]
		}
	}
	return o
}

func (o *outline) slice(start, end int32) string { return string(o.text[start:end]) }

// skip returns the first offset from i that is past spaces and separators.
func (o *outline) skip(i int32) int32 {
	for strings.IndexByte(" \t\r\n,:", o.text[i]) >= 0 {
		i++
	}
	return i
}

func (o *outline) stringEnd(i int32) int32 {
	for i++; o.text[i] != '"'; i++ {
		if o.text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

func (o *outline) scan(key, keyEnd, start int32) (end int32) {
	at := len(o.entries)
	o.entries = append(o.entries, entry{})
	switch first := o.text[start]; first {
	case '"':
		end = o.stringEnd(start)
	case '[', '{':
		for end = o.skip(start + 1); o.text[end] != ']' && o.text[end] != '}'; end = o.skip(end) {
			name := end
			if first == '{' {
				name = o.stringEnd(end)
			}
			end = o.scan(end, name, o.skip(name))
		}
		end++
	default:
		end = int32(len(o.text))
		if length := bytes.IndexAny(o.text[start:], " \t\r\n,]}"); length >= 0 {
			end = start + int32(length)
		}
	}
	o.entries[at] = entry{key, keyEnd, start, end, int32(len(o.entries))}
	return end
}

func (o *outline) children(at int32) []int32 {
	var kids []int32
	for kid := at + 1; kid < o.entries[at].next; kid = o.entries[kid].next {
		kids = append(kids, kid)
	}
	return kids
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
	afterAll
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
	last := bytes.LastIndexByte(text, '\n')
	if last < 0 || g.role >= whenEmpty || len(text)-last-1 != g.depth*len(o.indent) || bytes.Count(text[last:], []byte(o.indent)) < g.depth && o.indent != "" {
		return string(text)
	}
	return string(text[:last+1]) + ">" + o.indent
}

// edges returns the gaps inside the brackets of a container at depth.
func (o *outline) edges(at int32, kids []int32, depth int) []gap {
	e := o.entries[at]
	if len(kids) == 0 {
		return []gap{{whenEmpty, e.start + 1, e.end - 1, depth}}
	}
	return []gap{
		{afterOpen, e.start + 1, o.entries[kids[0]].key, depth + 1},
		{beforeClose, o.entries[kids[len(kids)-1]].end, e.end - 1, depth},
	}
}

// comma returns the gap before a child at depth. The first borrows the second's,
// so that it can be paired with a child at any place.
func (o *outline) comma(kids []int32, i, depth int) (gap, bool) {
	if i = max(i, 1); i >= len(kids) {
		return gap{}, false
	}
	return gap{aroundComma, o.entries[kids[i-1]].end, o.entries[kids[i]].key, depth}, true
}

func (o *outline) colon(at int32, depth int) gap {
	return gap{aroundColon, o.entries[at].keyEnd, o.entries[at].start, depth}
}

// lines returns the lines that hold the text from start up to end, cut to a
// margin where they are long, and the number of the first.
func (o *outline) lines(start, end int32) (text string, number int) {
	from := int32(bytes.LastIndexByte(o.text[:start], '\n') + 1)
	to := int32(len(o.text))
	if length := bytes.IndexByte(o.text[end:], '\n'); length >= 0 {
		to = end + int32(length) + 1
	}
	var before, after string
	if start-from > wholeLineBytes {
		from, before = int32(runeStart(o.text, int(start-marginBytes))), ellipsis
	}
	if to-end > wholeLineBytes {
		to, after = int32(runeStart(o.text, int(end+marginBytes))), ellipsis
	}
	return before + o.slice(from, to) + after, bytes.Count(o.text[:start], []byte{'\n'}) + 1
}
