package differ

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

// documentBytes bounds the text that is parsed to report differences by JSONPath.
// A longer text is compared by lines.
const documentBytes = 32 << 20

// document reports how two texts differ if both are JSON, and returns whether
// they are. For a line among others, only an object or an array counts.
func (c *comparison) document(s site, a, b observe.Blob, again *observe.Blob, line bool) bool {
	parse := func(text observe.Blob) (*codec.Value, string) {
		starts := `{["-0123456789tfn`
		if line {
			starts = `{[`
		} else if text.Len() > sniffBytes {
			starts = `{["`
		}
		first := bytes.TrimLeft(c.Head(text, sniffBytes), " \t\r\n")
		if text.Len() > documentBytes || len(first) == 0 || strings.IndexByte(starts, first[0]) < 0 {
			return nil, ""
		}
		data := string(c.Head(text, documentBytes))
		value, _ := codec.ParseJSONText(data, observe.DefaultLimits().Depth)
		return value, data
	}
	x, textA := parse(a)
	if x == nil {
		return false
	}
	y, textB := parse(b)
	if y == nil {
		return false
	}
	var second *codec.Value
	var varied [aspects]deviation
	if again != nil {
		var text string
		if second, text = parse(*again); second != nil {
			trial := walker{comparison: &comparison{given: c.given}, format: newFormatting(textA, text)}
			trial.value(node{Value: x}, node{Value: second}, nil)
			varied = trial.format.deviations
		}
	}

	w := walker{comparison: c, site: s, format: newFormatting(textA, textB)}
	w.value(node{Value: x}, node{Value: y}, second)
	for kind := range aspects {
		if f, ok := w.format.finding(kind, w.found == 0); ok {
			if line {
				f.Line, f.CandidateLine = 0, 0
			}
			f.Noisy = varied[kind].seen
			c.add(s, f)
		}
	}
	return true
}

// aspect is a way in which the same data can be written differently. Each is a
// difference of its own, since each has a cause of its own.
type aspect uint8

const (
	keyOrder aspect = iota
	spacing
	numberSpelling
	escapes
	ending
	aspects
)

var aspectNames = [aspects]string{"key order", "spacing", "how numbers are written", "escapes", "the end of the text"}

// deviation holds the first place at which an aspect differs, and a digest of all.
type deviation struct {
	seen   bool
	a, b   [2]int32
	digest hash.Hash
}

// gapRecord sums up the gaps of one role. If all differ in the same way, the
// fingerprint covers only that way, so it survives a fix that adds or removes data.
type gapRecord struct {
	seen, mixed bool
	// first holds the forms of the first pair, and last the candidate's latest.
	first  [2]string
	last   string
	digest hash.Hash
}

// formatting compares how two JSON texts are written, in step with a walker. A
// nil formatting ignores it.
type formatting struct {
	a, b       *outline
	deviations [aspects]deviation
	gaps       [roles]gapRecord
	skipped    bool
}

func newFormatting(a, b string) *formatting {
	f := &formatting{a: newOutline(a), b: newOutline(b)}
	x, y := f.a.entries[0], f.b.entries[0]
	f.compareGaps(gap{beforeAll, 0, x.start, 0}, gap{beforeAll, 0, y.start, 0})
	if endA, endB := a[x.end:], b[y.end:]; endA != endB {
		f.deviate(ending, [2]int32{x.end, x.end}, [2]int32{y.end, y.end}, endA, endB)
	}
	return f
}

func (f *formatting) deviate(kind aspect, a, b [2]int32, identity ...string) {
	d := &f.deviations[kind]
	if !d.seen {
		*d = deviation{true, a, b, sha256.New()}
	}
	for _, text := range identity {
		fmt.Fprintf(d.digest, "%d:%s", len(text), text)
	}
}

func (f *formatting) compareGaps(a, b gap) {
	r := &f.gaps[a.role]
	forms := [2]string{f.a.form(a), f.b.form(b)}
	if !r.seen {
		r.seen, r.first, r.digest = true, forms, sha256.New()
	}
	r.mixed, r.last = r.mixed || forms != r.first, forms[1]
	if f.a.text[a.start:a.end] != f.b.text[b.start:b.end] {
		f.deviate(spacing, [2]int32{a.start, a.end}, [2]int32{b.start, b.end})
		fmt.Fprintf(r.digest, "%d %s|%s|", a.start, forms[0], forms[1])
	}
}

func (f *formatting) compareTokens(w *walker, kind aspect, a, b [2]int32) {
	if x, y := f.a.text[a[0]:a[1]], f.b.text[b[0]:b[1]]; x != y {
		f.deviate(kind, a, b, w.exactPath(), x, y)
	}
}

// identical reports whether two values are written with the same bytes. The walk
// then skips their gaps, so it cannot say that all gaps differ in the same way.
func (f *formatting) identical(a, b node) bool {
	if f == nil {
		return codec.Equal(a.Value, b.Value)
	}
	x, y := f.a.entries[a.at], f.b.entries[b.at]
	same := f.a.text[x.start:x.end] == f.b.text[y.start:y.end]
	f.skipped = f.skipped || same && x.next > a.at+1
	return same
}

// scalars compares how two equal values are spelled.
func (f *formatting) scalars(w *walker, a, b node) {
	if f == nil {
		return
	}
	kind := escapes
	if a.Kind == codec.Number {
		kind = numberSpelling
	}
	x, y := f.a.entries[a.at], f.b.entries[b.at]
	f.compareTokens(w, kind, [2]int32{x.start, x.end}, [2]int32{y.start, y.end})
}

// children holds the places of what two containers hold.
type children struct {
	*formatting
	inA, inB []int32
	parent   int32
	depth    int
}

// containers compares the brackets of two containers, and for objects, whose
// members are given, their keys.
func (f *formatting) containers(w *walker, a, b node, members []memberPair) *children {
	if f == nil {
		return nil
	}
	depth := len(w.path)
	k := &children{f, f.a.children(a.at), f.b.children(b.at), b.at, depth + 1}
	if x, y := f.a.edges(a.at, k.inA, depth), f.b.edges(b.at, k.inB, depth); len(x) == len(y) {
		for i := range x {
			f.compareGaps(x[i], y[i])
		}
	}
	previous, ordered := absent, true
	for _, p := range members {
		if p.a == absent || p.b == absent {
			continue
		}
		k.paired(p.pair)
		f.compareGaps(f.a.colon(k.inA[p.a], k.depth), f.b.colon(k.inB[p.b], k.depth))
		x, y := f.a.entries[k.inA[p.a]], f.b.entries[k.inB[p.b]]
		f.compareTokens(w, escapes, [2]int32{x.key, x.keyEnd}, [2]int32{y.key, y.keyEnd})
		previous, ordered = p.b, ordered && p.b > previous
	}
	if !ordered {
		f.reordered(w, a, b, members)
	}
	return k
}

func (f *formatting) reordered(w *walker, a, b node, members []memberPair) {
	// Sorted keys are named as such, so that a key more or less does not change the identity.
	order := "sorted"
	if !slices.IsSortedFunc(b.Members, func(x, y codec.Member) int { return strings.Compare(x.Key, y.Key) }) {
		keys := make([]string, len(b.Members))
		for _, p := range members {
			if p.a != absent && p.b != absent {
				keys[p.b] = fmt.Sprintf("%q%d", b.Members[p.b].Key, p.repeat)
			}
		}
		order = strings.Join(keys, "")
	}
	x, y := f.a.entries[a.at], f.b.entries[b.at]
	f.deviate(keyOrder, [2]int32{x.start, x.end}, [2]int32{y.start, y.end}, w.exactPath(), order)
}

func (k *children) oracle(i int) int32 {
	if k == nil {
		return 0
	}
	return k.inA[i]
}

func (k *children) candidate(j int) int32 {
	if k == nil {
		return 0
	}
	return k.inB[j]
}

// paired compares the commas before two children, if both are there.
func (k *children) paired(p pair) {
	if k == nil || p.a == absent || p.b == absent {
		return
	}
	x, okA := k.a.comma(k.inA, p.a, k.depth)
	y, okB := k.b.comma(k.inB, p.b, k.depth)
	if okA && okB {
		k.compareGaps(x, y)
	}
}

// unpaired returns how the candidate wrote the surroundings of a child that
// only one side has, as far as no pair of gaps covers them.
func (k *children) unpaired(p pair) string {
	if k == nil {
		return ""
	}
	var text strings.Builder
	if len(k.inA) == 0 || len(k.inB) == 0 {
		k.unusual(&text, k.b.edges(k.parent, k.inB, k.depth-1)...)
	}
	if p.b != absent {
		k.spellChild(&text, k.inB, p.b, k.depth)
		if e := k.b.entries[k.inB[p.b]]; e.keyEnd > e.key && p.b > 0 {
			// An extra member's place among the others.
			before := k.b.entries[k.inB[p.b-1]]
			text.WriteString(k.b.text[before.key:before.keyEnd])
		}
	}
	return text.String()
}

// spelling returns how the candidate wrote a value that the oracle does not
// have. It leaves out the spacing that the candidate uses elsewhere too, so
// that a fix of its spacing does not change it.
func (f *formatting) spelling(b node, depth int) string {
	if f == nil {
		return ""
	}
	var text strings.Builder
	f.spell(&text, b.at, depth)
	return text.String()
}

func (f *formatting) spell(text *strings.Builder, at int32, depth int) {
	e := f.b.entries[at]
	if first := f.b.text[e.start]; first != '[' && first != '{' {
		text.WriteString(f.b.text[e.start:e.end])
		return
	}
	nested := f.b.children(at)
	f.unusual(text, f.b.edges(at, nested, depth)...)
	for i, child := range nested {
		f.spellChild(text, nested, i, depth+1)
		f.spell(text, child, depth+1)
	}
}

func (f *formatting) spellChild(text *strings.Builder, nested []int32, i, depth int) {
	if g, ok := f.b.comma(nested, i, depth); ok {
		f.unusual(text, g)
	}
	if e := f.b.entries[nested[i]]; e.keyEnd > e.key {
		text.WriteString(f.b.text[e.key:e.keyEnd])
		f.unusual(text, f.b.colon(nested[i], depth))
	}
}

func (f *formatting) unusual(text *strings.Builder, gaps ...gap) {
	for _, g := range gaps {
		text.WriteByte('|')
		if r, form := &f.gaps[g.role], f.b.form(g); form != r.last {
			text.WriteString("=" + form)
		}
	}
}

// finding describes an aspect, if it differs.
func (f *formatting) finding(kind aspect, sameData bool) (finding, bool) {
	d := f.deviations[kind]
	if !d.seen {
		return finding{}, false
	}
	found := finding{identity: []string{aspectNames[kind], string(d.digest.Sum(nil))}}
	for i, r := range f.gaps {
		if kind == spacing && r.seen && (r.mixed || f.skipped) {
			found.identity = append(found.identity, string(r.digest.Sum(nil)))
		} else if kind == spacing && r.first[0] != r.first[1] {
			found.identity = append(found.identity, fmt.Sprint(i), r.first[0], r.first[1])
		}
	}
	var a, b string
	a, found.Line = f.a.lines(d.a[0], d.a[1])
	b, found.CandidateLine = f.b.lines(d.b[0], d.b[1])
	found.Category, found.cause = Value, cause.Named("JSON formatting: "+aspectNames[kind])
	if kind == ending {
		endA, endB := f.a.text[d.a[0]:], f.b.text[d.b[0]:]
		a = strings.TrimRight(a, " \t\r\n") + endA
		b = strings.TrimRight(b, " \t\r\n") + endB
		found.cause = cause.OfSpacing("x"+endA, "x"+endB)
	}
	var cut bool
	if found.Oracle, found.Candidate, cut = textdiff.FocusText(a, b); cut {
		found.Note, found.uncut = noteCut, func() ([]byte, []byte) { return []byte(a), []byte(b) }
	}
	if sameData {
		found.remark("same data, other formatting: " + aspectNames[kind])
	} else {
		found.remark("other formatting too: " + aspectNames[kind])
	}
	return found, true
}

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
