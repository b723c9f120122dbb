package normalize

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// maskedLabel is the name of the label that a mask rule leaves.
const maskedLabel = "masked"

// selectIn returns what a path selects in a content. In a list of records, such
// as JSON Lines or a stream of messages, a path that finds nothing in the list
// is tried on each record.
func selectIn(c observe.Content, path *codec.Path) []codec.Match {
	matches := path.Select(c.Data)
	if len(matches) > 0 || c.Format == codec.FormatJSON || c.Format == codec.FormatYAML {
		return matches
	}
	for i, record := range c.Data.Items {
		for _, m := range path.Select(record) {
			if m.Parent == nil {
				m.Parent, m.Index = c.Data, i
			}
			m.Path = "$[" + strconv.Itoa(i) + "]" + m.Path[1:]
			matches = append(matches, m)
		}
	}
	return matches
}

// decodeFor turns the contents in which a path finds something into data.
func (p *pair) decodeFor(r Rule, path *codec.Path) error {
	if !p.mayFind(r, path) {
		return nil
	}
	return p.decode(r, p.parseJSON, func(c observe.Content) bool { return len(selectIn(c, path)) > 0 })
}

// mayFind is false if no content has all the member names that a path needs, which saves parsing.
func (p *pair) mayFind(r Rule, path *codec.Path) bool {
	names := path.NeededNames()
	for _, o := range p.sides {
		for s := range observe.Slots(o) {
			c := s.Content
			if c == nil || !r.covers(s.Spot) || c.Bytes.Len() > largestDocument && c.Data == nil {
				continue
			}
			text, err := c.Bytes.Bytes()
			lacks := func(name string) bool { return !bytes.Contains(text, []byte(`"`+name+`"`)) }
			// An escape can spell a name too, and a NUL is a sign of another encoding.
			if c.Data != nil || err != nil || !slices.ContainsFunc(names, lacks) || bytes.Contains(text, []byte(`\u00`)) || bytes.IndexByte(text, 0) >= 0 {
				return true
			}
		}
	}
	return false
}

// editMatches lets change work on what a path selects on one side, in a copy of
// each document.
func (p *pair) editMatches(side int, r Rule, path *codec.Path, change func(s observe.Spot, matches []codec.Match)) {
	for s := range observe.Slots(p.sides[side]) {
		c := s.Content
		if c == nil || c.Data == nil || !r.covers(s.Spot) || len(selectIn(*c, path)) == 0 {
			continue
		}
		c.Data = c.Data.Clone()
		change(s.Spot, selectIn(*c, path))
		setData(c, c.Data)
	}
}

// maskPath applies a mask or an ignore rule.
func (p *pair) maskPath(r *compiled) error {
	p.spliced = p.splice(r)
	err := p.decodeFor(r.Rule, r.path)
	if p.spliced = nil; err != nil {
		return err
	}
	for side := range p.sides {
		p.editMatches(side, r.Rule, r.path, func(s observe.Spot, matches []codec.Match) {
			removed, parents := map[*codec.Value]bool{}, map[*codec.Value]bool{}
			for _, m := range matches {
				v := m.Value
				p.noteMasked(side, r, s, m.Path, v)
				if r.Ignore != "" && m.Parent != nil {
					removed[v], parents[m.Parent] = true, true
				} else if v.Kind != codec.Null {
					*v = codec.Value{Kind: v.Kind, Text: "<" + maskedLabel + ">"}
				}
			}
			for parent := range parents {
				parent.Items = slices.DeleteFunc(parent.Items, func(v *codec.Value) bool { return removed[v] })
				parent.Members = slices.DeleteFunc(parent.Members, func(m codec.Member) bool { return removed[m.Value] })
			}
		})
	}
	return nil
}

func (p *pair) noteMasked(side int, r *compiled, s observe.Spot, path string, v *codec.Value) {
	result := ""
	if r.Mask != "" {
		result = "<" + maskedLabel + ">" + v.Kind.String()
	}
	p.changes.note(side, s, path, v.JSON(), codec.Hash(v), result)
}

// selected returns what the rule's path selects, or without a path the whole document.
func (r *compiled) selected(c observe.Content) []codec.Match {
	if r.path == nil {
		return []codec.Match{{Value: c.Data, Path: "$"}}
	}
	return selectIn(c, r.path)
}

// decodeSelected turns the contents that a rule which compares the sides applies to into data.
func (p *pair) decodeSelected(r *compiled) error {
	if r.Text && r.path == nil {
		return nil
	}
	return p.decode(r.Rule, p.parseJSON, func(c observe.Content) bool { return len(r.selected(c)) > 0 })
}

// pairMatches visits the values that the rule selects at one path on both sides.
// The candidate's is in a copy of its document, and may be changed.
func (p *pair) pairMatches(r *compiled, visit func(s observe.Slot, path string, oracle, candidate *codec.Value)) {
	for _, c := range p.alignedContents(r.Rule) {
		if !c.paired() || c.content[0].Data == nil || c.content[1].Data == nil {
			continue
		}
		wanted := map[string][]*codec.Value{}
		for _, m := range r.selected(*c.content[0]) {
			wanted[m.Path] = append(wanted[m.Path], m.Value)
		}
		if len(wanted) == 0 {
			continue
		}
		candidate := c.content[1]
		candidate.Data = candidate.Data.Clone()
		for _, m := range r.selected(*candidate) {
			if queue := wanted[m.Path]; len(queue) > 0 {
				wanted[m.Path] = queue[1:]
				visit(observe.Slot{Spot: c.Spot, Content: c.content[0]}, m.Path, queue[0], m.Value)
			}
		}
		setData(candidate, candidate.Data)
	}
}

// alignedContents is contents for a rule that compares values. Requests are
// paired by their target, so that an extra one does not shift the others.
func (p *pair) alignedContents(r Rule) []counterparts {
	sortFiles(p.sides[0])
	sortFiles(p.sides[1])
	list := p.contents(r, false)
	waiting := map[string][]*observe.Content{}
	for i := range p.sides[0].Traffic {
		request := &p.sides[0].Traffic[i]
		waiting[observe.RequestLine(*request)] = append(waiting[observe.RequestLine(*request)], &request.Body)
	}
	for i := range p.sides[1].Traffic {
		request := &p.sides[1].Traffic[i]
		if queue := waiting[observe.RequestLine(*request)]; len(queue) > 0 && r.covers(observe.RequestSpot(i)) {
			waiting[observe.RequestLine(*request)] = queue[1:]
			list = append(list, counterparts{observe.RequestSpot(i), [2]*observe.Content{queue[0], &request.Body}})
		}
	}
	return list
}

// partners returns the oracle's value for each of the candidate's members, or nil.
func partners(oracle, candidate *codec.Value) []*codec.Value {
	if len(candidate.Members) == 0 {
		return nil
	}
	members := make(map[string][]*codec.Value, len(oracle.Members))
	for _, m := range oracle.Members {
		members[m.Key] = append(members[m.Key], m.Value)
	}
	found := make([]*codec.Value, len(candidate.Members))
	for i, m := range candidate.Members {
		if queue := members[m.Key]; len(queue) > 0 {
			found[i], members[m.Key] = queue[0], queue[1:]
		}
	}
	return found
}
