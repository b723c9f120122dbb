package expect

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// plain returns content as text. An answer that is one string has no quotes.
func plain(c observe.Content) ([]byte, error) {
	if c.Data != nil && (c.Data.Kind == codec.String || c.Bytes.Len() == 0) {
		return []byte(c.Data.Plain()), nil
	}
	return c.Bytes.Bytes()
}

// anyString reports whether test holds for a string or key within v. Searching
// those too means that an escape such as \u002d or %2D hides nothing.
func anyString(v *codec.Value, test func(string) bool) bool {
	if v == nil {
		return false
	}
	return v.Kind == codec.String && test(v.Text) ||
		slices.ContainsFunc(v.Items, func(item *codec.Value) bool { return anyString(item, test) }) ||
		slices.ContainsFunc(v.Members, func(m codec.Member) bool { return test(m.Key) || anyString(m.Value, test) })
}

func (e *evaluation) text(at place, want *Text, find source, m message) {
	if want.count() == 0 {
		return
	}
	content, missing := find(e.o)
	if missing != "" {
		e.failAll(at, want.count(), "content that "+want.String(), missing)
		return
	}
	text, err := plain(content)
	e.fault(err)
	r := read(text, content, m)

	// forbidden returns the matches that must not be there. They go into the fingerprint, so that
	// accepting one leak does not accept another.
	check := func(held bool, verb, template, expanded string, forbidden func(masked string) []string) {
		if held && forbidden != nil && m.absent != "" {
			e.failAll(at, 1, "content that can be searched for "+expanded, m.absent)
			return
		}
		e.check(at, held, func() violation {
			b := violation{differ.Value, verb + expanded, string(text), []string{verb + template}, new(e.stableText(find))}
			if forbidden == nil {
				return b
			}
			b.actual = e.env.Mask(b.actual)
			if found := forbidden(b.actual); len(found) > 0 {
				b.actual = fromMatch(b.actual, strings.Index(b.actual, found[0]))
			}
			found := forbidden(e.env.Mask(*b.searched))
			if len(found) == 0 {
				// A mask or an escape hides the match, so use all the text.
				found = []string{*b.searched}
			}
			b.identity = append(b.identity, found...)
			return b
		})
	}
	if want.Equals != nil {
		expected := e.expand(*want.Equals)
		check(string(text) == expected || e.sameData(content, expected), "", *want.Equals, expected, nil)
	}
	for _, template := range want.Contains {
		part := e.expand(template)
		check(e.findText(at, r, part, e.forbidding), "to contain ", template, part, nil)
	}
	for _, template := range want.NotContains {
		part := e.expand(template)
		check(!e.findText(at, r, part, !e.forbidding), "not to contain ", template, part, func(masked string) []string {
			label := e.env.Mask(part)
			return slices.Repeat([]string{label}, strings.Count(masked, label))
		})
	}
	// Patterns are shown unexpanded: quoting would keep a secret from its mask.
	for _, template := range want.Matches {
		if re := e.pattern(template); re != nil {
			check(e.findPattern(at, r, re, e.forbidding), "to match ", template, template, nil)
		}
	}
	for _, template := range want.NotMatches {
		if re := e.pattern(template); re != nil {
			check(!e.findPattern(at, r, re, !e.forbidding), "not to match ", template, template, func(masked string) []string { return re.FindAllString(masked, -1) })
		}
	}
	e.json(at, want.JSON, content, find)
}

// sameData compares a JSON body as data, ignoring spacing, as the two sides are compared.
func (e *evaluation) sameData(content observe.Content, expected string) bool {
	if content.Data == nil {
		return false
	}
	data, err := codec.ParseJSON([]byte(expected), e.env.Depth)
	return err == nil && codec.Equal(data, content.Data)
}

// fromMatch drops the text far before offset, so that an excerpt shows the match.
func fromMatch(text string, offset int) string {
	const lead = 120
	if offset <= lead {
		return text
	}
	return "…" + text[max(strings.LastIndexByte(text[:offset], '\n')+1, offset-lead):]
}

// stableText returns the normalized content, for a fingerprint.
func (e *evaluation) stableText(find source) string {
	content, missing := find(e.stable())
	if missing != "" {
		content, _ = find(e.o)
	}
	return e.canonical(content)
}

func (e *evaluation) canonical(content observe.Content) string {
	if content.Data != nil {
		return codec.Canonical(mapStrings(content.Data, e.env.Mask))
	}
	text, err := content.Bytes.Bytes()
	e.fault(err)
	return string(text)
}

func (e *evaluation) pattern(template string) *regexp.Regexp {
	re, err := compile(template, e.env.Vars, e.maskIfFrozen)
	e.fault(err)
	return re
}

// compile makes ^ and $ match at each line, and takes the value of a
// placeholder literally.
func compile(template string, vars placeholder.Vars, adapt func(string) string) (*regexp.Regexp, error) {
	expr, err := placeholder.Escaped(template, vars, func(value string) string {
		return regexp.QuoteMeta(strings.ToValidUTF8(adapt(value), "\uFFFD"))
	})
	if err != nil {
		return nil, err
	}
	if _, err := syntax.Parse(expr, syntax.Perl); err != nil {
		return nil, err
	}
	return regexp.Compile("(?m)" + expr)
}

func matches(re *regexp.Regexp, text []byte, data *codec.Value) bool {
	// What follows the final newline is not a line, though ^$ would match there.
	if span := re.FindIndex(text); span != nil && (span[0] < len(text) || !bytes.HasSuffix(text, []byte("\n"))) {
		return true
	}
	return data != nil && searchesStrings(re) && anyString(data, re.MatchString)
}

// searchesStrings is false for a pattern with an anchor, which refers to the whole text.
func searchesStrings(re *regexp.Regexp) bool {
	tree, err := syntax.Parse(re.String(), syntax.Perl)
	return err == nil && !anchored(tree)
}

func anchored(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText:
		return true
	}
	return slices.ContainsFunc(re.Sub, anchored)
}

// String says what is expected, as in "contains a and matches b".
func (t *Text) String() string {
	var parts []string
	add := func(verb string, texts ...string) {
		for _, text := range texts {
			parts = append(parts, verb+text)
		}
	}
	if t.Equals != nil {
		add("is ", *t.Equals)
	}
	add("contains ", t.Contains...)
	add("does not contain ", t.NotContains...)
	add("matches ", t.Matches...)
	add("does not match ", t.NotMatches...)
	for _, j := range t.JSON {
		add("has ", j.Path+": "+j.String())
	}
	return strings.Join(parts, " and ")
}
