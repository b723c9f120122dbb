package normalize

import (
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Hidden says that a rule or an always-on mask hid a difference, with a masked
// excerpt of what each side had.
type Hidden struct {
	Rule      string `json:"rule"`
	Source    string `json:"source,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Channel   string `json:"channel"`
	Step      string `json:"step,omitempty"`
	Path      string `json:"path,omitempty"`
	Oracle    string `json:"oracle"`
	Candidate string `json:"candidate"`
}

const (
	// hiddenPerChannel bounds the entries of one rule in one channel.
	hiddenPerChannel = 5
	// notesPerPlace bounds the texts that are kept for one place. The rest are
	// folded into one digest.
	notesPerPlace = 64
	// An excerpt is kept at a length at which a credential in it is still whole,
	// and cut to the length that is shown once that has been masked.
	keptExcerpt, shownExcerpt = 4096, 160
)

// digestSeed is new in each process, so a digest can say nothing about a secret
// even if it were to get out.
var digestSeed = maphash.MakeSeed()

// changeLog records what one rule replaced on each side. The rule hid a
// difference where it turned different texts into the same one.
type changeLog struct {
	entries map[changeKey]*changeEntry
	order   []*changeEntry
	unsure  []unsureHidden
	matched bool
}

// unsureHidden is a change that did not make the sides agree by itself. It counts
// if they agree at its spot after all rules, or if both have its result there.
type unsureHidden struct {
	Hidden
	spot   observe.Spot
	result string
}

type changeKey struct {
	observe.Spot
	path string
	// result is what the texts became, and is empty if they were removed.
	result string
}

type changeEntry struct {
	changeKey
	notes [2][]note
}

type note struct {
	excerpt string
	digest  uint64
}

func (l *changeLog) note(side int, s observe.Spot, path, excerpt string, digest uint64, result string) {
	l.matched = true
	key := changeKey{s, path, result}
	if s.Part == observe.PartFileName {
		key.Name = ""
	}
	e := l.entries[key]
	if e == nil {
		if l.entries == nil {
			l.entries = map[changeKey]*changeEntry{}
		}
		e = &changeEntry{changeKey: key}
		l.entries[key], l.order = e, append(l.order, e)
	}
	switch notes := e.notes[side]; {
	case len(notes) > notesPerPlace:
		last := &notes[notesPerPlace]
		last.digest = maphash.Comparable(digestSeed, [2]uint64{last.digest, digest})
		return
	case len(notes) == notesPerPlace:
		excerpt = "(a later match)"
	case holdsCredential(s):
		excerpt = "<" + credentialLabel + ">"
	}
	e.notes[side] = append(e.notes[side], note{strings.Clone(excerpt[:min(len(excerpt), keptExcerpt)]), digest})
}

// editHook returns the function that notes the edits on one side.
func (l *changeLog) editHook(side int) slotEditHook {
	return func(s observe.Spot, path, old string, e edit) {
		if strings.HasPrefix(old, "<") && strings.Replace(e.text, "~", "", 1) == old {
			return // Marking text that looks like a label is not a match.
		}
		excerpt := old
		if e.private {
			excerpt = e.text
		}
		l.note(side, s, path, excerpt, maphash.String(digestSeed, old), e.text)
	}
}

func (l *changeLog) noteText(side int, s observe.Spot, path, old, result string) {
	l.note(side, s, path, old, maphash.String(digestSeed, old), result)
}

func (l *changeLog) noteContent(side int, s observe.Spot, c observe.Content, result string) {
	l.note(side, s, "", headOf(c.Bytes), digestContent(c), result)
}

// hide notes a difference that a rule removed by looking at both sides.
func (l *changeLog) hide(s observe.Spot, path, oracle, candidate string) {
	l.note(0, s, path, oracle, 0, "=")
	l.note(1, s, path, candidate, 1, "=")
}

// mayHide notes a difference of which a rule removed a part at most.
func (l *changeLog) mayHide(s observe.Spot, oracle, candidate string) {
	l.unsure = append(l.unsure, unsureHidden{Hidden: Hidden{Channel: s.Channel, Step: s.Step, Path: s.Path(), Oracle: oracle, Candidate: candidate}, spot: s})
}

// settle returns what was hidden, with the Rule unset, and empties the record.
func (l *changeLog) settle() (hidden []Hidden, unsure []unsureHidden, matched bool) {
	counts := map[string]int{}
	for _, e := range l.paired() {
		a, b := e.notes[0], e.notes[1]
		i := 0
		for i < len(a) && i < len(b) && a[i].digest == b[i].digest {
			i++
		}
		// A match on only one side is still a difference, unless the rule removes matches.
		hid := i < len(a) && i < len(b) || e.result == "" && len(a) != len(b)
		if !hid && len(a) == len(b) || counts[e.Channel] == hiddenPerChannel {
			continue
		}
		h := Hidden{Channel: e.Channel, Step: e.Step, Path: observe.JoinWords(e.Spot.Path(), e.path)}
		if i < len(a) {
			h.Oracle = a[i].excerpt
		}
		if i < len(b) {
			h.Candidate = b[i].excerpt
		}
		if hid {
			counts[e.Channel]++
			hidden = append(hidden, h)
		} else if len(l.unsure) < notesPerPlace {
			l.unsure = append(l.unsure, unsureHidden{h, e.Spot, e.result})
		}
	}
	unsure, matched = l.unsure, l.matched
	*l = changeLog{}
	return hidden, unsure, matched
}

func (p *pair) addHidden(h Hidden) {
	// A sort runs more than once.
	if !slices.ContainsFunc(p.hidden, func(old Hidden) bool {
		return old.Rule == h.Rule && old.Channel == h.Channel && old.Step == h.Step && old.Path == h.Path
	}) {
		p.hidden = append(p.hidden, h)
	}
}

// creditUnsure gives a rule that has no entry in a channel the first of its changes that counts.
func (p *pair) creditUnsure() {
	if len(p.unsure) == 0 {
		return
	}
	agree := observe.Equal(p.sides[0], p.sides[1])
	contents := map[observe.Spot]counterparts{}
	for _, c := range p.contents(Rule{}, true) {
		contents[c.Spot] = c
	}
	for _, u := range p.unsure {
		c := contents[u.spot]
		has := func(side int) int { return strings.Count(headOf(c.content[side].Bytes), u.result) }
		counts := agree || c.paired() && (c.content[0].Equal(*c.content[1]) || u.result != "" && has(0) > 0 && has(0) == has(1))
		if counts && !slices.ContainsFunc(p.hidden, func(h Hidden) bool { return h.Rule == u.Rule && h.Channel == u.Channel }) {
			p.addHidden(u.Hidden)
		}
	}
}

// differingParts returns the starts of two contents, less the ends that they share.
func differingParts(a, b observe.Blob) [2]string {
	x, y := headOf(a), headOf(b)
	n := len(commonPrefix([]string{x, y}))
	for x, y = x[n:], y[n:]; x != "" && y != "" && x[len(x)-1] == y[len(y)-1]; {
		x, y = x[:len(x)-1], y[:len(y)-1]
	}
	return [2]string{x, y}
}

// paired joins the entries that only one side has. They are in files, requests or
// lists whose names or order will agree only after a later rule.
func (l *changeLog) paired() []*changeEntry {
	var entries []*changeEntry
	waiting := map[changeKey][]*changeEntry{}
	for _, e := range l.order {
		if len(e.notes[0]) > 0 && len(e.notes[1]) > 0 {
			entries = append(entries, e)
			continue
		}
		loose := changeKey{Spot: e.Spot, result: e.result}
		loose.Name = ""
		switch queue := waiting[loose]; {
		case e.result == "":
			entries = append(entries, e)
		case len(queue) > 0 && len(queue[0].notes[0]) > 0 && len(e.notes[1]) > 0:
			queue[0].notes[1], waiting[loose] = e.notes[1], queue[1:]
		default:
			entries, waiting[loose] = append(entries, e), append(queue, e)
		}
	}
	return entries
}

func digestContent(c observe.Content) uint64 {
	if c.Data != nil {
		return codec.Hash(c.Data)
	}
	var h maphash.Hash
	h.SetSeed(digestSeed)
	_, _ = io.Copy(&h, c.Bytes.Reader()) // A blob that cannot be read costs only an entry of the report.
	return h.Sum64()
}

func headOf(blob observe.Blob) string {
	head, err := blob.Head(keptExcerpt)
	if err != nil {
		return ""
	}
	return string(head)
}

// firstDifferingLines returns two contents from the first line that differs.
func firstDifferingLines(a, b observe.Blob) (string, string) {
	left, right := headOf(a), headOf(b)
	start := strings.LastIndexByte(commonPrefix([]string{left, right}), '\n') + 1
	return left[start:], right[start:]
}

// shorten makes an excerpt valid UTF-8 of a readable length.
func shorten(text string) string {
	if len(text) > shownExcerpt {
		end := shownExcerpt
		for end > shownExcerpt-utf8.UTFMax && !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end] + "…"
	}
	if utf8.ValidString(text) {
		return text
	}
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&out, `\x%02x`, text[0])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}
