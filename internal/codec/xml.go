package codec

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

const (
	xmlSpace = " \t\r\n"
	textKey  = "#text"
	// A type named without a prefix is in the default namespace.
	schemaTypeKey = "@{http://www.w3.org/2001/XMLSchema-instance}type"
)

var declaration = sync.OnceValue(func() *regexp.Regexp {
	is := func(values string) string { return `\s*=\s*("(` + values + `)"|'(` + values + `)')` }
	return regexp.MustCompile(`^version` + is(`1\.0`) + `(\s+encoding` + is(`(?i:utf-8)`) + `)?(\s+standalone` + is(`yes|no`) + `)?\s*$`)
})

// decodeXML maps a document onto an object. An element with nothing but text is
// a string. Any other is an object of "@attribute", children by local name (a
// list if repeated), "#text", "@xmlns" where the namespace changes, and "#order"
// when it has children of several names. Prefixes, the order of attributes,
// comments, the declaration and indentation are dropped.
func decodeXML(body []byte, o DecodeOptions) (*Value, error) {
	if !utf8.Valid(body) {
		return nil, errNotUTF8
	}
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	p := xmlParser{body: body, decoder: xml.NewDecoder(bytes.NewReader(body)), maxDepth: o.Depth, bindings: map[string][]string{}}
	children, err := p.content(xmlScope{})
	if err != nil {
		return nil, err
	}
	children = slices.DeleteFunc(children, isBlankText)
	roots := 0
	for _, child := range children {
		if child.Key[0] != '?' && child.Key[0] != '!' {
			roots++
		}
	}
	if roots != 1 {
		return nil, fmt.Errorf("%d root elements", roots)
	}
	return NewObject(groupChildren(children)...), nil
}

type xmlParser struct {
	body     []byte
	decoder  *xml.Decoder
	maxDepth int
	// bindings holds the namespaces of each prefix, innermost last.
	bindings map[string][]string
}

// xmlScope describes an open element; its zero value is the document.
type xmlScope struct {
	tag       xml.Name
	namespace string
	depth     int
	preserve  bool
}

// content reads the children of an element, and its end tag.
func (p *xmlParser) content(scope xmlScope) ([]Member, error) {
	var children []Member
	var text []byte
	flush := func() {
		if len(text) > 0 {
			children, text = append(children, Member{textKey, NewString(string(text))}), nil
		}
	}
	for {
		start := p.decoder.InputOffset()
		token, err := p.decoder.RawToken()
		if err == io.EOF && scope.depth == 0 {
			flush()
			return children, nil
		}
		if err != nil {
			return nil, rpcwire.UnexpectedEOF(err)
		}
		switch token := token.(type) {
		case xml.CharData:
			if raw := p.body[start:p.decoder.InputOffset()]; scope.depth == 0 && len(bytes.Trim(raw, xmlSpace)) > 0 {
				return nil, errors.New("text outside the root element")
			}
			text = append(text, token...)
		case xml.StartElement:
			flush()
			if breaksInQuotes(p.body[start:p.decoder.InputOffset()]) {
				return nil, errors.New("an attribute holds a raw tab or line break")
			}
			child, err := p.element(token, scope)
			if err != nil {
				return nil, err
			}
			children = append(children, Member{token.Name.Local, child})
		case xml.EndElement:
			if token.Name != scope.tag {
				return nil, fmt.Errorf("unexpected </%s>", token.Name.Local)
			}
			flush()
			return children, nil
		case xml.ProcInst:
			// A declaration that is malformed, or anywhere but at the very start, is an
			// error to most parsers.
			if token.Target != "xml" || start > 0 || !declaration().Match(token.Inst) {
				flush()
				children = append(children, Member{"?" + token.Target, NewString(string(token.Inst))})
			}
		case xml.Directive:
			flush()
			children = append(children, Member{"!", NewString(string(token))})
		}
	}
}

// breaksInQuotes finds what XML reads as a space, and encoding/xml reads like
// the character reference.
func breaksInQuotes(tag []byte) bool {
	var quote byte
	for _, c := range tag {
		switch {
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == quote:
			quote = 0
		case quote != 0 && c < ' ':
			return true
		}
	}
	return false
}

func declaredPrefix(name xml.Name) (string, bool) {
	if name.Space == "xmlns" {
		return name.Local, true
	}
	return "", name.Space == "" && name.Local == "xmlns"
}

func (p *xmlParser) resolve(prefix string) (string, error) {
	switch bound := p.bindings[prefix]; {
	case len(bound) > 0:
		return bound[len(bound)-1], nil
	case prefix == "" || prefix == "xml":
		return prefix, nil
	}
	return "", fmt.Errorf("the prefix %q is not declared", prefix)
}

func (p *xmlParser) element(start xml.StartElement, parent xmlScope) (*Value, error) {
	scope := xmlScope{tag: start.Name, depth: parent.depth + 1, preserve: parent.preserve}
	if scope.depth > p.maxDepth {
		return nil, errTooDeep
	}
	for _, a := range start.Attr {
		if prefix, ok := declaredPrefix(a.Name); ok {
			p.bindings[prefix] = append(p.bindings[prefix], a.Value)
			defer func() { p.bindings[prefix] = p.bindings[prefix][:len(p.bindings[prefix])-1] }()
		} else if a.Name == (xml.Name{Space: "xml", Local: "space"}) {
			scope.preserve = a.Value == "preserve"
		}
	}
	var err error
	if scope.namespace, err = p.resolve(start.Name.Space); err != nil {
		return nil, err
	}
	v, err := p.attributes(start.Attr)
	if err != nil {
		return nil, err
	}
	children, err := p.content(scope)
	if err != nil {
		return nil, err
	}
	if !scope.preserve {
		children = dropIndentation(children)
	}
	v.Members = append(v.Members, p.prefixesInValues(v.Members, children)...)
	if scope.namespace != parent.namespace {
		v.Add("@xmlns", NewString(scope.namespace))
	}
	switch {
	case len(v.Members) == 0 && len(children) == 0:
		return NewString(""), nil
	case len(v.Members) == 0 && len(children) == 1 && children[0].Key == textKey:
		return children[0].Value, nil
	}
	v.Members = append(v.Members, groupChildren(children)...)
	return v, nil
}

func (p *xmlParser) attributes(attributes []xml.Attr) (*Value, error) {
	v := NewObject()
	for _, a := range attributes {
		if _, ok := declaredPrefix(a.Name); ok {
			continue
		}
		key := "@" + a.Name.Local
		if a.Name.Space != "" {
			namespace, err := p.resolve(a.Name.Space)
			if err != nil {
				return nil, err
			}
			key = "@{" + namespace + "}" + a.Name.Local
		}
		v.Add(key, NewString(a.Value))
	}
	return v, nil
}

// prefixesInValues keeps the bindings that values rely on, as the type in
// xsi:type="p:Note" does.
func (p *xmlParser) prefixesInValues(attributes, children []Member) []Member {
	var used []Member
	for _, m := range slices.Concat(attributes, children) {
		if m.Key != textKey && m.Key[0] != '@' {
			continue
		}
		prefix, _, found := strings.Cut(strings.TrimLeft(m.Value.Text, xmlSpace), ":")
		if bound := p.bindings[prefix]; found && prefix != "" && len(bound) > 0 {
			used = append(used, Member{"@xmlns:" + prefix, NewString(bound[len(bound)-1])})
		} else if !found && m.Key == schemaTypeKey {
			namespace, _ := p.resolve("")
			used = append(used, Member{"@xmlns:", NewString(namespace)})
		}
	}
	return used
}

func isBlankText(m Member) bool {
	return m.Key == textKey && strings.Trim(m.Value.Text, xmlSpace) == ""
}

// dropIndentation removes line breaks between elements. It keeps every space
// among words, and a space that stands alone as in "<b>a</b> <i>b</i>".
func dropIndentation(children []Member) []Member {
	if len(children) < 2 || slices.ContainsFunc(children, func(m Member) bool { return m.Key == textKey && !isBlankText(m) }) {
		return children
	}
	return slices.DeleteFunc(children, func(m Member) bool { return m.Key == textKey && strings.Contains(m.Value.Text, "\n") })
}

func groupChildren(children []Member) []Member {
	var g grouping
	names := make([]string, len(children))
	for i, child := range children {
		g.add(child.Key, child.Value)
		names[i] = child.Key
	}
	if len(g.members) < 2 {
		return g.members
	}
	// Where each name has one run, the lists already tell how long the runs are.
	if runs := slices.Compact(slices.Clone(names)); len(runs) == len(g.members) {
		names = runs
	}
	return append(g.members, Member{"#order", NewString(strings.Join(names, " "))})
}
