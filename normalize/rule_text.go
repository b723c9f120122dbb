package normalize

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// rewrite applies a finder to one side, at the spots that are accepted.
func (p *pair) rewrite(side int, accepts func(spot) bool, find finder) error {
	for s := range slots(p.sides[side]) {
		if s.part != partFixed && accepts(s.spot) {
			if err := p.rewriteSlot(s, find, p.ledger.witness(side)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pair) rewriteSlot(s slot, find finder, saw slotWitness) (err error) {
	inText := func(old string, e edit) { saw(s.spot, "", old, e) }
	switch c := s.content; {
	case c == nil:
		*s.text = applyEdits(*s.text, find(*s.text, s.key), inText)
	case c.Data == nil:
		c.Bytes, _, err = rewriteLines(p.masks.store, c.Bytes, s.name, find, inText)
	default:
		w := valueRewriter{find: find, saw: func(path, old string, e edit) { saw(s.spot, path, old, e) }}
		if v := w.value(c.Data, ""); v != c.Data {
			setData(c, v)
		}
	}
	return err
}

func (p *pair) rewriteBoth(accepts func(spot) bool, find finder) error {
	p.credentials.follow(find)
	return errors.Join(p.rewrite(0, accepts, find), p.rewrite(1, accepts, find))
}

// labelled returns a finder that also marks the lookalikes of its labels, and
// makes those labels known as such.
func (p *pair) labelled(find finder, names ...string) finder {
	p.credentials.labels = append(p.credentials.labels, names...)
	marks := newDictionary(lookalikes(names...))
	return func(text, key string) []edit {
		edits := find(text, key)
		if !strings.Contains(text, "<") {
			return edits
		}
		edits = append(edits, marks.find(text, "")...)
		slices.SortStableFunc(edits, func(a, b edit) int { return a.start - b.start })
		end := 0
		return slices.DeleteFunc(edits, func(e edit) bool {
			overlaps := e.start < end
			end = max(end, e.end)
			return overlaps
		})
	}
}

func (p *pair) replace(r *compiled) error {
	for _, tail := range strings.Split(r.With, "<")[1:] {
		if name, _, closed := strings.Cut(tail, ">"); closed {
			p.credentials.labels = append(p.credentials.labels, name)
		}
	}
	return p.rewriteBoth(r.covers, r.find)
}

// find is the finder of a replace rule.
func (r *compiled) find(text, _ string) []edit {
	var edits []edit
	for _, match := range r.pattern.FindAllStringSubmatchIndex(text, -1) {
		with := r.With
		if strings.Contains(with, "$") {
			with = string(r.pattern.ExpandString(nil, with, text, match))
		}
		if match[0] < match[1] || with != "" {
			edits = append(edits, edit{start: match[0], end: match[1], text: with})
		}
	}
	return edits
}

// filter runs a script on each content that the sides do not agree on already.
func (p *pair) filter(r *compiled) error {
	if p.options.Filter == nil {
		return errors.New("no script can be run here")
	}
	for _, c := range p.contents(r.Rule, true) {
		if c.empty() {
			continue
		}
		p.ledger.matched = true
		if !p.oneOfMany && c.paired() && c.content[0].Equal(*c.content[1]) {
			continue
		}
		var before [2]observe.Blob
		for side, content := range c.content {
			if content == nil {
				continue
			}
			before[side] = content.Bytes
			if err := p.filterContent(r.Filter, content); err != nil {
				return fmt.Errorf("on the %s's %s: %w", sideNames[side], c.spot, err)
			}
		}
		if c.paired() && c.content[0].Equal(*c.content[1]) {
			a, b := firstDifferingLines(before[0], before[1])
			p.ledger.hide(c.spot, "", a, b)
		}
	}
	return nil
}

var sideNames = [2]string{"oracle", "candidate"}

func (p *pair) filterContent(script string, c *observe.Content) error {
	out, err := p.options.Filter(p.ctx, script, c.Bytes)
	if err != nil {
		return err
	}
	// The script may have decoded a secret, or taken one from its environment.
	if out, _, err = newDictionary(p.masks.patterns).rewriteBlob(p.masks.store, out, nil); err != nil {
		return err
	}
	wasData := c.Data != nil
	*c = observe.Content{Bytes: out}
	if wasData {
		*c, err = p.parseBlob(out, p.parseJSON, false)
	}
	return err
}
