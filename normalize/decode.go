package normalize

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// largestDocument bounds what is parsed. Anything larger is compared as bytes.
const largestDocument = codec.MaxFile

// counterparts are the contents that the two sides have at one spot. One is
// nil if only one side has the spot.
type counterparts struct {
	observe.Spot
	content [2]*observe.Content
}

func (c counterparts) paired() bool { return c.content[0] != nil && c.content[1] != nil }

func (c counterparts) empty() bool {
	return !slices.ContainsFunc(c.content[:], func(c *observe.Content) bool { return c != nil && (c.Bytes.Len() > 0 || c.Data != nil) })
}

// contents pairs the contents that a rule covers. Requests are paired by their
// number only if asked, since an extra or reordered one shifts the others.
func (p *pair) contents(r Rule, pairRequests bool) []counterparts {
	var list []counterparts
	waiting := map[observe.Spot][]int{}
	for side, o := range p.sides {
		for s := range observe.Slots(o) {
			if s.Content == nil || !r.covers(s.Spot) {
				continue
			}
			if queue := waiting[s.Spot]; side == 1 && len(queue) > 0 {
				list[queue[0]].content[1], waiting[s.Spot] = s.Content, queue[1:]
				continue
			}
			if side == 0 && (pairRequests || s.Channel != observe.ChannelTraffic && s.Channel != observe.ChannelCalls) {
				waiting[s.Spot] = append(waiting[s.Spot], len(list))
			}
			c := counterparts{Spot: s.Spot}
			c.content[side] = s.Content
			list = append(list, c)
		}
	}
	return list
}

// parser returns a text as data, or nil. With many, it must read the text as a
// list of records even if there is only one.
type parser func(text []byte, many bool) (v *codec.Value, format string)

// decodeAs applies the preset of a format.
func (p *pair) decodeAs(r Rule, f *codec.Format) error {
	if f.Name == codec.FormatJSON {
		return p.decode(r, p.parseJSON, nil)
	}
	// Nearly any text is a table of one column. Without "in", only what looks like a table is read.
	var fits func(counterparts) bool
	if f.Loose() && len(r.In) == 0 {
		fits = func(c counterparts) bool {
			return slices.ContainsFunc(c.content[:], func(content *observe.Content) bool {
				if content == nil || content.Bytes.Len() > largestDocument {
					return false
				}
				text, err := content.Bytes.Bytes()
				return err == nil && f.Fits(c.Name, text)
			})
		}
	} else if f.Name == codec.FormatTOML && len(r.In) == 0 {
		fits = func(c counterparts) bool { return c.Channel != observe.ChannelFiles || f.Fits(c.Name, nil) }
	}
	return p.decodeWhere(r, fits, p.textParser(f), nil)
}

// textParser returns the parser of a format. A label is markup to XML, and is no value in
// TOML, so these two read a number in its place.
func (p *pair) textParser(f *codec.Format) parser {
	return func(text []byte, many bool) (*codec.Value, string) {
		if f.Name != codec.FormatXML && f.Name != codec.FormatTOML {
			return f.Read(text, many, p.options.Depth)
		}
		numbered, back, err := p.numberLabels(observe.NewBlob(text))
		if err == nil {
			text, err = numbered.Bytes()
		}
		v, format := f.Read(text, many, p.options.Depth)
		if err != nil || v == nil {
			return nil, ""
		}
		// An escape, as in &lt;cwd&gt;, hid text that looks like a label from the masks.
		patterns := lookalikes(p.credentials.labels...)
		if back != nil {
			patterns = append(patterns, back.patterns...)
		}
		w := valueRewriter{find: newDictionary(patterns).find}
		return w.value(v, ""), format
	}
}

func (p *pair) parseBlob(blob observe.Blob, parse parser, many bool) (observe.Content, error) {
	c := observe.Content{Bytes: blob}
	if blob.Len() == 0 || blob.Len() > largestDocument {
		return c, nil
	}
	text, err := blob.Bytes()
	if err == nil {
		c.Data, c.Format = parse(text, many)
	}
	return c, err
}

// decode turns contents into data where both sides parse, and where wanted, if it
// is not nil, accepts either side. A content without a counterpart may get one when
// a later rule changes names or order, so all such contents of a channel are
// decoded or none is.
func (p *pair) decode(r Rule, parse parser, wanted func(observe.Content) bool) error {
	return p.decodeWhere(r, nil, parse, wanted)
}

// decodeWhere is decode for the contents that fits accepts, or for all if it is nil.
func (p *pair) decodeWhere(r Rule, fits func(counterparts) bool, parse parser, wanted func(observe.Content) bool) error {
	type decoded struct {
		counterparts
		parsed [2]observe.Content
	}
	var found []decoded
	singles := map[string]bool{}
	for _, c := range p.contents(r, false) {
		if c.paired() && slices.Contains(p.spliced, c.Spot) || fits != nil && !fits(c) {
			continue
		}
		parsed, ok, err := p.parseCounterparts(c, parse)
		if err != nil {
			return err
		}
		isWanted := wanted == nil || parsed[0].Data != nil && wanted(parsed[0]) || parsed[1].Data != nil && wanted(parsed[1])
		if ok && (isWanted || !c.paired()) {
			found = append(found, decoded{c, parsed})
			singles[c.Channel] = singles[c.Channel] || isWanted && !c.paired()
		}
	}
	for _, d := range found {
		if !d.paired() && !singles[d.Channel] {
			continue
		}
		if d.paired() && !d.content[0].Equal(*d.content[1]) && d.parsed[0].Equal(d.parsed[1]) {
			a, b := firstDifferingLines(d.content[0].Bytes, d.content[1].Bytes)
			p.changes.hide(d.Spot, "", a, b)
		} else if wanted == nil && d.paired() && punctuationOf(d.content[0].Bytes) != punctuationOf(d.content[1].Bytes) {
			a, b := firstDifferingLines(d.content[0].Bytes, d.content[1].Bytes)
			p.changes.mayHide(d.Spot, a, b)
		}
		for side, content := range d.content {
			if content == nil {
				continue
			}
			if !d.paired() {
				p.changes.noteContent(side, d.Spot, *content, codec.Canonical(d.parsed[side].Data))
			}
			*content = d.parsed[side]
		}
		p.changes.matched = p.changes.matched || wanted == nil
	}
	return nil
}

// punctuationOf returns the start of a document without its words and numbers, which leaves its formatting.
func punctuationOf(blob observe.Blob) string {
	return strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf || isAlnum(byte(r)) || r == '.' || r == '-' {
			return -1
		}
		return r
	}, headOf(blob))
}

// parseCounterparts reports false unless each content that is there can become
// data of one format, and at least one is not data yet.
func (p *pair) parseCounterparts(c counterparts, parse parser) (parsed [2]observe.Content, ok bool, err error) {
	blobs := c.withoutSharedMark()
	for _, many := range [...]bool{false, true} {
		fresh := 0
		for side, content := range c.content {
			if content == nil {
				continue
			}
			if parsed[side] = *content; content.Data != nil {
				continue
			}
			if parsed[side], err = p.parseBlob(blobs[side], parse, many); err != nil || parsed[side].Data == nil {
				return parsed, false, err
			}
			parsed[side].Data = p.maskDecoded(parsed[side].Data, parsed[side].Format)
			fresh++
		}
		if fresh < 2 || parsed[0].Format == parsed[1].Format {
			return parsed, fresh > 0, nil
		}
	}
	return parsed, false, nil
}

// maskDecoded masks the values that escapes hid in the text. It also drops the format's own
// escape from labels, as in ":json", because escapes are no difference in data.
func (p *pair) maskDecoded(v *codec.Value, format string) *codec.Value {
	escape := ":json"
	switch format {
	case codec.FormatXML:
		escape = ":xml"
	case codec.FormatCSV:
		escape = ":quoted"
	}
	if p.decoded == nil {
		p.decoded = newDictionary(p.masks.patterns)
	}
	w := valueRewriter{find: func(text, _ string) []edit {
		edits := p.decoded.find(text, "")
		for i := 0; len(edits) == 0 || edits[0].text == ""; {
			n := strings.Index(text[i:], escape)
			if n < 0 {
				break
			}
			start := i + n
			if i = start + len(escape); at(text, i) == '#' {
				i = skip(text, i+1, isDigit)
			}
			const longestLabel = 256
			label := text[max(start-longestLabel, 0):start]
			name, _, _ := strings.Cut(label[strings.LastIndexByte(label, '<')+1:], ":")
			if at(text, i) == '>' && slices.Contains(p.credentials.labels, name) {
				edits = append(edits, edit{start: start, end: i})
			}
		}
		return edits
	}}
	return w.value(v, "")
}

// reconcile compares two contents as bytes again if one was decoded as a document
// and the other as records: [1,2] is not the same as the lines 1 and 2.
func (p *pair) reconcile() {
	for _, c := range p.contents(Rule{}, true) {
		if !c.paired() || c.content[0].Data == nil || c.content[1].Data == nil {
			continue
		}
		if a, b := c.content[0], c.content[1]; a.Format != b.Format && (codec.HoldsRecords(a.Format) || codec.HoldsRecords(b.Format)) && !a.Bytes.Equal(b.Bytes) {
			a.Data, b.Data = nil, nil
		}
	}
}

// bareLabel begins a string that stands in for a number with a label in it. It
// is a noncharacter, which text does not hold.
const bareLabel = "\ufdd0"

// parseJSON is the JSON format's Read, but also takes a label where a number was.
func (p *pair) parseJSON(text []byte, many bool) (*codec.Value, string) {
	json := codec.FormatNamed(codec.FormatJSON)
	v, format := json.Read(text, many, p.options.Depth)
	if v != nil || !bytes.Contains(text, []byte("<")) || bytes.Contains(text, []byte(bareLabel)) {
		return v, format
	}
	if quoted := p.quoteLabels(string(text)); len(quoted) > len(text) {
		if v, format = json.Read([]byte(quoted), many, p.options.Depth); v != nil {
			unquoteLabels(v)
		}
	}
	return v, format
}

func (p *pair) quoteLabels(text string) string {
	var edits []edit
	inNumber := func(c byte) bool { return isDigit(c) || c == '.' || c == '-' }
	for i, floor := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '<':
			inside, _, closed := strings.Cut(text[i+1:], ">")
			if name, _, _ := strings.Cut(inside, ":"); !closed || !slices.Contains(p.credentials.labels, name) {
				return text
			}
			start, end := i, skip(text, i+len(inside)+2, inNumber)
			for start > floor && inNumber(text[start-1]) {
				start--
			}
			if n := len(edits) - 1; n >= 0 && edits[n].end == start {
				start, edits = edits[n].start, edits[:n]
			}
			edits = append(edits, edit{start: start, end: end, text: jsonString(bareLabel + text[start:end])})
			i, floor = end-1, end
		}
	}
	return applyEdits(text, edits, nil)
}

func unquoteLabels(v *codec.Value) {
	if label, ok := strings.CutPrefix(v.Text, bareLabel); ok {
		v.Kind, v.Text = codec.Number, label
	}
	for _, item := range v.Items {
		unquoteLabels(item)
	}
	for _, m := range v.Members {
		unquoteLabels(m.Value)
	}
}

func jsonString(text string) string { return codec.NewString(text).JSON() }
