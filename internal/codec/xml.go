package codec

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"mime"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/ianaindex"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

const (
	xmlSpace = " \t\r\n"
	textKey  = "#text"
	// bindingKey and a prefix name the namespace that a value of the element relies on.
	bindingKey   = "@xmlns:"
	xmlNamespace = "http://www.w3.org/XML/1998/namespace"
	// A type named without a prefix is in the default namespace.
	schemaTypeKey = "@{http://www.w3.org/2001/XMLSchema-instance}type"
)

var declaration = sync.OnceValue(func() *regexp.Regexp {
	is := func(values string) string { return `\s*=\s*("(` + values + `)"|'(` + values + `)')` }
	return regexp.MustCompile(`^version` + is(`1\.0`) + `(\s+encoding` + is(`[A-Za-z][\w.-]*`) + `)?(\s+standalone` + is(`yes|no`) + `)?\s*$`)
})

var xmlPatterns = sync.OnceValue(func() (p struct{ charset, surrogate *regexp.Regexp }) {
	p.charset = regexp.MustCompile(`^<\?xml\s[^>]*\sencoding\s*=\s*["']([^"']*)`)
	p.surrogate = regexp.MustCompile(`&#(?:x0*[dD][89a-fA-F][0-9a-fA-F]{2}|0*5(?:529[6-9]|5[3-9]\d\d|6\d{3}|7[0-2]\d\d|73[0-3]\d|734[0-3]));`)
	return p
})

// XMLCharset returns the encoding that a document declares, or "" for none and for UTF-8.
func XMLCharset(body []byte) string {
	found := xmlPatterns().charset.FindSubmatch(bytes.TrimPrefix(body, []byte(byteOrderMark)))
	if found == nil || strings.EqualFold(string(found[1]), "utf-8") {
		return ""
	}
	return string(found[1])
}

// xmlText returns a document as UTF-8. It looks names up in IANA's list as XML parsers
// do: to a browser, US-ASCII and ISO-8859-1 are both windows-1252.
func xmlText(body []byte, contentType string) (text []byte, err error) {
	text = body
	if name := XMLCharset(body); name != "" {
		charset, _ := ianaindex.IANA.Encoding(name) // It is nil for an unknown name.
		if text, err = toUTF8(charset, name, body); err != nil {
			return nil, err
		}
	}
	// Some readers go by the content type, and others by the declaration.
	if _, parameters, _ := mime.ParseMediaType(contentType); parameters["charset"] != "" {
		if other, err := DecodeCharset(contentType, body); err == nil && !bytes.Equal(other, text) {
			return nil, errors.New("the content type and the document name different charsets")
		}
	}
	// encoding/xml checks neither comments nor instructions.
	if !utf8.Valid(text) || bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && !strings.ContainsRune(xmlSpace, r) || r == 0xFFFE || r == 0xFFFF }) {
		return nil, errors.New("a character that XML does not allow")
	}
	return bytes.TrimPrefix(text, []byte(byteOrderMark)), nil
}

// decodeXML maps a document onto an object. An element with nothing but text is
// a string. Any other is an object of "@attribute", children by local name (a
// list if repeated), "#text", "@xmlns" where the namespace changes, and "#order"
// when it has children of several names. Prefixes, the order of attributes,
// comments, the declaration and indentation are dropped.
func decodeXML(body []byte, o DecodeOptions) (*Value, error) {
	body, err := xmlText(body, o.contentType)
	if err != nil {
		return nil, err
	}
	p := xmlParser{body: body, decoder: xml.NewDecoder(bytes.NewReader(body)), maxDepth: o.Depth, bindings: map[string][]string{}}
	p.decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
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
		raw := p.body[start:p.decoder.InputOffset()]
		// encoding/xml reads every such reference as U+FFFD.
		if bytes.Contains(raw, []byte("&#")) && !bytes.HasPrefix(raw, []byte("<!")) && xmlPatterns().surrogate.Match(raw) {
			return nil, errors.New("a reference to half of a surrogate pair")
		}
		switch token := token.(type) {
		case xml.CharData:
			if scope.depth == 0 && len(bytes.Trim(raw, xmlSpace)) > 0 {
				return nil, errors.New("text outside the root element")
			}
			text = append(text, token...)
		case xml.StartElement:
			flush()
			if err := checkQuotes(raw); err != nil {
				return nil, err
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
			if len(token.Inst) > 0 && len(raw) == len("<??>")+len(token.Target)+len(token.Inst) {
				return nil, errors.New("no space after the target of an instruction")
			}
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

// checkQuotes finds two things in a start tag that encoding/xml lets pass. XML reads a raw
// line break in a value as a space, and needs a space between attributes.
func checkQuotes(tag []byte) error {
	var quote byte
	for i, c := range tag {
		switch {
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == quote:
			if quote = 0; strings.IndexByte(xmlSpace+"/>", tag[i+1]) < 0 {
				return errors.New("no space between attributes")
			}
		case quote != 0 && c < ' ':
			return errors.New("an attribute holds a raw tab or line break")
		}
	}
	return nil
}

func declaredPrefix(name xml.Name) (string, bool) {
	if name.Space == "xmlns" {
		return name.Local, true
	}
	return "", name.Space == "" && name.Local == "xmlns"
}

// mayBind applies the constraints of "Namespaces in XML".
func mayBind(prefix, namespace string) bool {
	return prefix != "xmlns" && namespace != "http://www.w3.org/2000/xmlns/" && (prefix == "xml") == (namespace == xmlNamespace) &&
		(prefix == "" || namespace != "" && !strings.ContainsAny(prefix[:1], "0123456789-."))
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
	declared := map[string]bool{}
	for _, a := range start.Attr {
		if prefix, ok := declaredPrefix(a.Name); ok {
			if declared[prefix] || !mayBind(prefix, a.Value) {
				return nil, fmt.Errorf("the prefix %q cannot be declared so", prefix)
			}
			if declared[prefix] = true; prefix == "xml" {
				continue
			}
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
			used = append(used, Member{bindingKey + prefix, NewString(bound[len(bound)-1])})
		} else if !found && m.Key == schemaTypeKey {
			namespace, _ := p.resolve("")
			used = append(used, Member{bindingKey, NewString(namespace)})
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
