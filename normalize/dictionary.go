package normalize

import (
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/secret"
)

// pattern is a text to look for, and what replaces it.
type pattern struct {
	text string
	// label stands in angle brackets, followed by the encoding that was found.
	label string
	// verbatim, if set, is the whole replacement instead.
	verbatim string
	// value is what text is an encoding of, and encoding names how.
	value, encoding string
	// allowed holds the escapes through which text is still recognised.
	allowed escapes
	// fits, if set, must accept the surroundings of a match.
	fits    func(text string, start, end int) bool
	edges   *secret.Edges
	private bool
	// folder limits the pattern to the end of a file's path.
	folder bool
}

// spellingsOf returns the patterns that find a secret value in any encoding.
func spellingsOf(value, label string) []pattern {
	plain := pattern{text: value, value: value, label: label, allowed: anyEscape, private: true}
	if len(value) < secret.MinLength {
		plain.fits = wholeToken
	}
	spellings := secret.Spellings(value)
	patterns := append(make([]pattern, 0, 1+len(spellings)), plain)
	for _, s := range spellings {
		p := plain
		if p.text, p.encoding, p.edges, p.folder = s.Text, s.Encoding, s.Edges, s.Folder; !s.Folder {
			p.allowed |= lineWrap
		}
		patterns = append(patterns, p)
	}
	return patterns
}

// lookalikes returns the patterns that put a tilde into text that looks like a
// label. Text that already has one gains another, so that no two texts merge.
func lookalikes(names ...string) []pattern {
	var patterns []pattern
	for _, name := range names {
		for _, next := range [...]string{">", ":", "~"} {
			patterns = append(patterns, pattern{text: "<" + name + next, verbatim: "<" + name + "~" + next})
		}
	}
	return patterns
}

// dictionary finds many patterns in one pass, taking the longest at each place.
//
// Encoders disagree on which characters they escape, so no list of spellings
// is complete. The dictionary instead walks its sorted patterns as a trie, and
// at each escape in the text follows both the bytes and what they stand for.
type dictionary struct {
	patterns []pattern
	// starts has a bit for each two bytes with which a match can begin.
	starts *[1 << 10]uint64
	// openings has a bit for the hash of each pattern's first four bytes, and is
	// nil if a pattern is shorter. It rejects most of what starts lets through.
	openings *[1 << 8]uint64
	// reach is more bytes than any match can have.
	reach int
	// spellings, if not nil, tells apart matches that would get one label, such
	// as those with %2f and with %2F.
	spellings map[spellingKey][]string
	// inPaths is set when the texts are paths of files.
	inPaths bool
}

type spellingKey struct{ value, label string }

// newDictionary takes patterns in order of precedence.
func newDictionary(patterns []pattern) *dictionary {
	d := &dictionary{starts: new([1 << 10]uint64), openings: new([1 << 8]uint64)}
	d.patterns = slices.DeleteFunc(slices.Clone(patterns), func(p pattern) bool { return p.text == "" })
	slices.SortStableFunc(d.patterns, func(a, b pattern) int { return strings.Compare(a.text, b.text) })
	var allowed escapes
	for _, p := range d.patterns {
		const widestUnit = 16
		d.reach = max(d.reach, len(p.text)*widestUnit+lookBehind)
		allowed |= p.allowed
		if len(p.text) < 4 {
			d.openings = nil
		} else if d.openings != nil {
			h := opening(p.text)
			d.openings[h>>6] |= 1 << (h & 63)
		}
		if len(p.text) == 1 {
			d.startWith(p.text[0])
			continue
		}
		d.start(p.text[0], p.text[1])
		for i := 0; p.allowed != 0 && i < len(escapeStarts); i++ {
			d.start(p.text[0], escapeStarts[i])
		}
	}
	if allowed != 0 {
		d.startWith('%')
		d.startWith('\\')
		d.startWith('&')
	}
	return d
}

func (d *dictionary) start(first, second byte) {
	d.starts[int(first)<<2|int(second>>6)] |= 1 << (second & 63)
}

func (d *dictionary) startWith(first byte) {
	for i := range 4 {
		d.starts[int(first)<<2|i] = ^uint64(0)
	}
}

// counting returns a dictionary that numbers the spellings that it meets.
func (d *dictionary) counting(spellings map[spellingKey][]string) *dictionary {
	other := *d
	other.spellings = spellings
	return &other
}

// forPaths returns a dictionary for the paths of files.
func (d *dictionary) forPaths() *dictionary {
	other := *d
	other.inPaths = true
	return &other
}

func (d *dictionary) find(text, _ string) []edit { return d.scan(text, 0, 0, len(text)) }

func (d *dictionary) rewrite(text string) string { return applyEdits(text, d.find(text, ""), nil) }

// scan finds the matches that begin in text[from:to]. No edit begins before floor.
func (d *dictionary) scan(text string, floor, from, to int) []edit {
	var edits []edit
	for i := d.nextStart(text, from, to); i < to; i = d.nextStart(text, i, to) {
		s := search{text: text, start: i, inPath: d.inPaths}
		s.walk(d.patterns, 0, i, 0)
		if s.best == nil {
			i++
			continue
		}
		e := d.replacement(&s, floor)
		edits = append(edits, e)
		i, floor = e.end, e.end
	}
	return edits
}

// nextStart is the loop in which nearly all the time of masking is spent.
func (d *dictionary) nextStart(text string, i, to int) int {
	starts := d.starts
	for last := min(to, len(text)-1); i < last; i++ {
		second := text[i+1]
		if starts[int(text[i])<<2|int(second>>6)]>>(second&63)&1 != 0 && d.mayOpen(text[i:]) {
			break
		}
	}
	return i
}

func opening(text string) uint32 {
	return (uint32(text[0]) | uint32(text[1])<<8 | uint32(text[2])<<16 | uint32(text[3])<<24) * 2654435761 >> 18
}

func (d *dictionary) mayOpen(text string) bool {
	if d.openings == nil || len(text) < 4 {
		return true
	}
	h := opening(text)
	return d.openings[h>>6]>>(h&63)&1 != 0 || startsEscape(text[0]) || startsEscape(text[1]) || startsEscape(text[2]) || startsEscape(text[3])
}

func (d *dictionary) replacement(s *search, floor int) edit {
	p := s.best
	e := edit{start: s.start, end: s.end, text: p.verbatim, private: p.private}
	if p.verbatim != "" {
		return e
	}
	names, shared := s.used.names(), ""
	if p.encoding != "" {
		names = slices.Insert(names, 0, p.encoding)
	}
	if p.edges != nil {
		var unpadded bool
		if shared, unpadded = extendOverEdges(p.edges, s.text, floor, &e); unpadded {
			names = append(names, "unpadded")
		}
	}
	label := p.label
	if len(names) > 0 {
		label += ":" + strings.Join(names, "+") + shared
		label += d.ordinal(spellingKey{p.value, label}, s.text[e.start:e.end])
	}
	e.text = "<" + label + ">"
	return e
}

// extendOverEdges extends an edit over the base64 characters at its edges, which hold a few
// bits of the value. It returns the neighbours' bits for the label, since
// losing those would hide a difference next to the value.
func extendOverEdges(b *secret.Edges, text string, floor int, e *edit) (shared string, unpadded bool) {
	before := e.start - 1
	for before > e.start-3 && (at(text, before) == '\n' || at(text, before) == '\r') {
		before--
	}
	head := ""
	if before >= floor {
		if head = b.Head.Neighbour(text[before]); head != "" {
			e.start = before
		}
	}
	after := e.end + lineBreak(text[e.end:])
	tail := b.Tail.Neighbour(at(text, after))
	if tail != "" {
		e.end = after + 1
	}
	if tail == "A" {
		if strings.HasPrefix(text[e.end:], b.Padding) {
			e.end, tail = e.end+len(b.Padding), ""
		} else if !isAlnum(at(text, e.end)) {
			tail, unpadded = "", true
		}
	}
	if head+tail != "" {
		shared = ":" + head + "." + tail
	}
	return shared, unpadded
}

// ordinal numbers the second and later spellings that get one label.
func (d *dictionary) ordinal(key spellingKey, spelling string) string {
	if d.spellings == nil {
		return ""
	}
	i := slices.Index(d.spellings[key], spelling)
	if i < 0 {
		i = len(d.spellings[key])
		d.spellings[key] = append(d.spellings[key], strings.Clone(spelling))
	}
	if i == 0 {
		return ""
	}
	return "#" + strconv.Itoa(i+1)
}

// search is the state of looking for the longest match at one place.
type search struct {
	text       string
	start, end int
	best       *pattern
	used       escapes
	inPath     bool
}

// walk goes on from text[i], with the patterns whose first depth bytes have matched.
func (s *search) walk(patterns []pattern, depth, i int, used escapes) {
	for len(patterns) > 0 {
		for len(patterns) > 0 && len(patterns[0].text) == depth {
			s.offer(&patterns[0], i, used)
			patterns = patterns[1:]
		}
		if i == len(s.text) || len(patterns) == 0 {
			return
		}
		if startsEscape(s.text[i]) {
			s.branch(patterns, depth, i, used)
		}
		patterns = narrow(patterns, depth, s.text[i])
		depth, i = depth+1, i+1
	}
}

// branch follows what an escape at text[i] stands for.
func (s *search) branch(patterns []pattern, depth, i int, used escapes) {
	rest := s.text[i:]
	if width := lineBreak(rest); width > 0 && depth > 0 && lineBreak(rest[width:]) == 0 {
		s.walk(patterns, depth, i+width, used|lineWrap)
	}
	first := unescape(rest)
	for _, u := range [...]unit{first, asCodePoint(first), unescapeTwice(rest, first)} {
		if u.width == 0 {
			continue
		}
		narrowed := patterns
		for j := range len(u.text) {
			narrowed = narrow(narrowed, depth+j, u.text[j])
		}
		s.walk(narrowed, depth+len(u.text), i+u.width, used|u.kind)
	}
}

// offer keeps a match if its pattern allows it and it is the best so far.
func (s *search) offer(p *pattern, end int, used escapes) {
	if p.folder && (!s.inPath || end < len(s.text)) {
		return
	}
	better := s.best == nil || end > s.end || end == s.end && used < s.used
	if better && used&^p.allowed == 0 && (p.fits == nil || p.fits(s.text, s.start, end)) {
		s.best, s.end, s.used = p, end, used
	}
}

// narrow returns the patterns that have c at depth. All agree before it.
func narrow(patterns []pattern, depth int, c byte) []pattern {
	from := func(c int) int {
		return sort.Search(len(patterns), func(i int) bool {
			return len(patterns[i].text) > depth && int(patterns[i].text[depth]) >= c
		})
	}
	return patterns[from(int(c)):from(int(c)+1)]
}
