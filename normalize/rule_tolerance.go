package normalize

import (
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
)

// reach says which strings of a document a tolerance looks into.
type reach uint8

const (
	noString reach = iota
	// wholeString is a string that is one number.
	wholeString
	anyString
)

// reachIn returns the rule's reach in a content. CSV and XML have no numbers but those in
// strings. In an XML body, which is data without a rule, those count only with "text".
func (r Rule) reachIn(s observe.Slot) reach {
	isBody := s.Channel == observe.ChannelTraffic || s.Channel == observe.ChannelResponse
	switch format := s.Content.Format; {
	case r.Text:
		return anyString
	case format == codec.FormatCSV || format == codec.FormatXML && !isBody:
		return wholeString
	}
	return noString
}

// tolerate gives the candidate the oracle's number where the two are close.
// Rounding both instead would make 0.49 and 0.51 differ.
func (p *pair) tolerate(r *compiled) error {
	p.pairMatches(r, func(s observe.Slot, path string, oracle, candidate *codec.Value) {
		reach := r.reachIn(s)
		walkPaired(path, oracle, candidate, func(path string, oracle, candidate *codec.Value) {
			if reach.takes(oracle, candidate) {
				p.changes.matched = p.changes.matched || len(numbersIn(oracle.Text)) > 0
				candidate.Text = withCloseNumbers(oracle.Text, candidate.Text, r.tolerance, func(a, b string) { p.changes.hide(s.Spot, path, a, b) })
				return
			}
			_, isNumber := codec.Decimal(oracle)
			_, alsoNumber := codec.Decimal(candidate)
			p.changes.matched = p.changes.matched || isNumber && alsoNumber
			if oracle.Text != candidate.Text && within(oracle, candidate, r.tolerance) {
				p.changes.hide(s.Spot, path, oracle.Text, candidate.Text)
				candidate.Text = oracle.Text
			}
		})
	})
	if r.Text && r.path == nil {
		return p.tolerateText(r)
	}
	return nil
}

func (r reach) takes(a, b *codec.Value) bool {
	isNumber := func(text string) bool { return slices.Equal(numbersIn(text), []span{{0, len(text)}}) }
	return a.Kind == codec.String && b.Kind == codec.String && (r == anyString || r == wholeString && isNumber(a.Text) && isNumber(b.Text))
}

// tolerateText applies a tolerance to the contents that are plain text.
func (p *pair) tolerateText(r *compiled) error {
	isText := func(c *observe.Content) bool {
		return c != nil && c.Data == nil && c.Bytes.Len() <= largestDocument && !differ.IsBinary(c.Bytes)
	}
	for _, c := range p.alignedContents(r.Rule) {
		if !isText(c.content[0]) || !isText(c.content[1]) {
			continue
		}
		oracle, err := c.content[0].Bytes.Bytes()
		if err != nil {
			return err
		}
		candidate, err := c.content[1].Bytes.Bytes()
		if err != nil {
			return err
		}
		p.changes.matched = p.changes.matched || slices.ContainsFunc(oracle, isDigit)
		text := withCloseNumbers(string(oracle), string(candidate), r.tolerance, func(a, b string) { p.changes.hide(c.Spot, "", a, b) })
		*c.content[1] = observe.Text(text)
	}
	return nil
}

// withCloseNumbers returns the candidate's text with the oracle's numbers where they are
// close. Lines are paired from the start and, past an extra or missing one, from the end.
func withCloseNumbers(oracle, candidate string, tolerance *big.Rat, hide func(a, b string)) string {
	if oracle == candidate {
		return candidate
	}
	a, b := strings.Split(oracle, "\n"), strings.Split(candidate, "\n")
	shift := [2]int{}
	for i := range min(len(a), len(b)) {
		line, alike := closeLine(a[i+shift[0]], b[i+shift[1]], tolerance, hide)
		if !alike && shift == [2]int{} && len(a) != len(b) {
			shift = [2]int{max(len(a)-len(b), 0), max(len(b)-len(a), 0)}
			line, _ = closeLine(a[i+shift[0]], b[i+shift[1]], tolerance, hide)
		}
		b[i+shift[1]] = line
	}
	return strings.Join(b, "\n")
}

// closeLine is withCloseNumbers for one line. It changes nothing, and reports false, unless
// the lines have the same text around their numbers.
func closeLine(oracle, candidate string, tolerance *big.Rat, hide func(a, b string)) (string, bool) {
	if oracle == candidate {
		return candidate, true
	}
	left, right := numbersIn(oracle), numbersIn(candidate)
	if len(left) != len(right) {
		return candidate, false
	}
	var edits []edit
	var done [2]int
	for i, b := range right {
		a := left[i]
		x, y := oracle[done[0]:a.start], candidate[done[1]:b.start]
		// In a column that is aligned to the right, 10.00 has one space less than 9.99.
		padded := a.end-done[0] == b.end-done[1] && strings.TrimRight(x, " ") == strings.TrimRight(y, " ")
		if x != y && !padded {
			return candidate, false
		}
		if x, y := oracle[a.start:a.end], candidate[b.start:b.end]; x != y && within(textNumber(x), textNumber(y), tolerance) {
			edits = append(edits, edit{start: done[1], end: b.end, text: oracle[done[0]:a.end]})
		}
		done = [2]int{a.end, b.end}
	}
	if oracle[done[0]:] != candidate[done[1]:] {
		return candidate, false
	}
	return applyEdits(candidate, edits, func(old string, e edit) { hide(e.text, old) }), true
}

var numberPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`-?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?`)
})

// numbersIn finds the numbers of a text. It leaves out the digits of names, hashes,
// versions, dates and times, and of an id such as 007.
func numbersIn(text string) (found []span) {
	const joiners = ".-:/"
	for _, m := range numberPattern().FindAllStringIndex(text, -1) {
		start, end := m[0], m[1]
		digits := strings.TrimPrefix(text[start:end], "-")
		before, unit := at(text, start-1), skip(text, end, isWord)
		switch {
		case isWord(before), before == '.', strings.IndexByte(joiners, before) >= 0 && isDigit(at(text, start-2)):
		case strings.ContainsAny(text[end:unit], "0123456789"), strings.IndexByte(joiners, at(text, end)) >= 0 && isDigit(at(text, end+1)):
		case digits[0] == '0' && isDigit(at(digits, 1)):
		default:
			found = append(found, span{start, end})
		}
	}
	return found
}

// textNumber returns a number that numbersIn found as JSON has it.
func textNumber(text string) *codec.Value {
	if digits := strings.TrimPrefix(text, "-"); digits[0] == '.' {
		text = text[:len(text)-len(digits)] + "0" + digits
	}
	return &codec.Value{Kind: codec.Number, Text: text}
}

// walkPaired visits two values, and then each pair of values below them that have one path.
func walkPaired(path string, oracle, candidate *codec.Value, visit func(path string, oracle, candidate *codec.Value)) {
	visit(path, oracle, candidate)
	for i := range min(len(oracle.Items), len(candidate.Items)) {
		walkPaired(path+"["+strconv.Itoa(i)+"]", oracle.Items[i], candidate.Items[i], visit)
	}
	for i, partner := range partners(oracle, candidate) {
		if m := candidate.Members[i]; partner != nil {
			walkPaired(codec.ChildPath(path, m.Key), partner, m.Value, visit)
		}
	}
}
