package normalize

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// maskVolatile labels the volatile captures. Each side's values are labelled on
// that side alone, so that a candidate that has the oracle's id differs.
func (p *pair) maskVolatile() error {
	var captures [2][]observe.Capture
	var names []string
	for side, o := range p.sides {
		for _, c := range o.Facts.Captures {
			if !c.Volatile || c.Secret || c.Value == nil {
				continue
			}
			if n := utf8.RuneCountInString(c.Value.Plain()); n < secret.MinDistinct && len(c.At) == 0 && !p.holdsLabel(c.Value.Text) {
				return fmt.Errorf("the %s's capture %q is too short to be volatile everywhere: under %d characters it would collide with ordinary data; "+
					"say where it stands, as in \"volatile: [$.%s]\"", sideNames[side], c.Name, secret.MinDistinct, c.Name)
			}
			if !meansNoValue(c.Value.Plain()) {
				captures[side], names = append(captures[side], c), append(names, c.Name)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	p.credentials.labels = append(p.credentials.labels, names...)
	for side := range p.sides {
		patterns := lookalikes(names...)
		for _, c := range captures[side] {
			if len(c.At) == 0 {
				patterns = append(patterns, volatilePattern(c))
			}
		}
		if err := p.rewrite(side, Rule{}.covers, newDictionary(patterns).find); err != nil {
			return err
		}
	}
	for side := range p.sides {
		for _, c := range captures[side] {
			if err := p.maskVolatileAt(side, c); err != nil {
				return fmt.Errorf("the capture %q: %w", c.Name, err)
			}
		}
	}
	p.maskVolatileSegments(captures)
	p.settle(volatileCapture, "", "")
	return nil
}

// holdsLabel reports whether a mask has replaced a part of a text, which was longer before.
func (p *pair) holdsLabel(text string) bool {
	return slices.ContainsFunc(labelForm().FindAllStringSubmatch(text, -1), func(m []string) bool {
		return strings.HasSuffix(m[0], ">") && slices.Contains(p.credentials.labels, m[1])
	})
}

// meansNoValue reports whether a text is what a language prints for a value that is missing.
func meansNoValue(text string) bool {
	return slices.Contains([]string{"", "null", "nil", "<nil>", "(nil)", "(null)", "none", "false", "nan", "undefined",
		"%!s(<nil>)", "<no value>", "[object object]", match.NilUUID}, strings.ToLower(text))
}

// checkSecretCaptures refuses a secret capture whose label would make a wrong value
// equal to a real one, or would hide ordinary data. A PIN on both sides is allowed.
func (p *pair) checkSecretCaptures() error {
	const shortestPIN = 4
	for side, o := range p.sides {
		other := p.sides[1-side].Facts
		for _, c := range o.Facts.Captures {
			i := slices.IndexFunc(other.Captures, func(d observe.Capture) bool { return d.Name == c.Name && d.Value != nil })
			if !c.Secret || c.Value == nil || o.Facts.Masked || i < 0 {
				continue
			}
			value, theirs := c.Value.Plain(), other.Captures[i].Value.Plain()
			short := len(value) < shortestPIN || len(value) < secret.MinLength && !other.Masked && len(theirs) >= secret.MinDistinct
			if value != theirs && (short || meansNoValue(value)) {
				return fmt.Errorf("the %s's capture %q is too short to be a secret, or stands for a missing value, and its label would hide that; "+
					"check what that side returns, or remove \"secret\" from the capture", sideNames[side], c.Name)
			}
		}
	}
	return nil
}

func volatilePattern(c observe.Capture) pattern {
	text := c.Value.Plain()
	if c.Value.Kind == codec.Number {
		text = withoutTrailingZeros(text)
	}
	return pattern{text: text, value: text, label: c.Name, allowed: anyEscape, fits: wholeToken}
}

func (p *pair) maskVolatileAt(side int, c observe.Capture) error {
	id := volatilePattern(c)
	inText := newDictionary([]pattern{id})
	for _, expr := range c.At {
		path, err := codec.ParsePath(expr)
		if err != nil {
			return err
		}
		if err := p.decodeFor(Rule{}, path); err != nil {
			return err
		}
		p.editMatches(side, Rule{}, path, func(s observe.Spot, matches []codec.Match) {
			for _, m := range matches {
				// The id 1 is not in the number -1.
				if m.Value.Kind == codec.Number && withoutTrailingZeros(m.Value.Text) != id.text {
					continue
				}
				w := valueRewriter{find: outsideLabels(inText.find), onEdit: func(inner, old string, e edit) {
					p.changes.editHook(side)(s, m.Path+inner[1:], old, e)
				}}
				*m.Value = *w.value(m.Value, "")
			}
		})
	}
	return nil
}

// outsideLabels keeps a short id from matching in a label such as <user-1>.
func outsideLabels(find finder) finder {
	return func(text, key string) []edit {
		return slices.DeleteFunc(find(text, key), func(e edit) bool {
			return strings.LastIndexByte(text[:e.start], '<') > strings.LastIndexAny(text[:e.start], ">/ ")
		})
	}
}

// maskVolatileSegments labels short ids in URLs, which no JSONPath can reach. A
// segment is labelled only where each side has its own id, so /v/1/notes/1 and
// /v/1/notes/2 agree, and nothing that was equal is touched.
func (p *pair) maskVolatileSegments(captures [2][]observe.Capture) {
	isURL := func(s observe.Slot) bool {
		return s.Part == observe.PartURL || s.Part == observe.PartHeader && (s.Key == "location" || s.Key == "content-location")
	}
	oracle := map[observe.Spot]*string{}
	for s := range observe.Slots(p.sides[0]) {
		if isURL(s) {
			oracle[s.Spot] = s.Text
		}
	}
	for s := range observe.Slots(p.sides[1]) {
		if oracle[s.Spot] == nil {
			continue
		}
		a, b := strings.Split(*oracle[s.Spot], "/"), strings.Split(*s.Text, "/")
		for i := range min(len(a), len(b)) {
			if name := sharedCapture(captures, a[i], b[i]); a[i] != b[i] && name != "" {
				p.changes.hide(s.Spot, "", a[i], b[i])
				a[i], b[i] = "<"+name+">", "<"+name+">"
			}
		}
		*oracle[s.Spot], *s.Text = strings.Join(a, "/"), strings.Join(b, "/")
	}
}

// sharedCapture names the capture that is a on the oracle and b on the candidate.
func sharedCapture(captures [2][]observe.Capture, a, b string) string {
	for _, c := range captures[0] {
		if c.Value.Plain() == a && slices.ContainsFunc(captures[1], func(d observe.Capture) bool { return d.Name == c.Name && d.Value.Plain() == b }) {
			return c.Name
		}
	}
	return ""
}
