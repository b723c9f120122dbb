package codec

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	defaultDepth = 1000
	// Every walk over a Value recurses, and this keeps them all within a stack.
	deepest = 200_000
)

// SyntaxError says where text stops being JSON.
type SyntaxError struct {
	// Offset counts bytes from 0.
	Offset  int
	Problem string
	// TooDeep is set when the nesting passed the limit.
	TooDeep bool
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid JSON at byte %d: %s", e.Offset, e.Problem)
}

// ParseJSON reads exactly one JSON value, nested at most maxDepth deep (1,000
// if that is 0). It keeps what encoding/json folds away: duplicate keys, number
// literals, and lone surrogates, which it stores in their three-byte form.
// Invalid UTF-8 and trailing text are errors.
func ParseJSON(data []byte, maxDepth int) (*Value, error) {
	p := newParser(data, maxDepth)
	v, err := p.document()
	if err != nil {
		return nil, err
	}
	return v, nil
}

// ParseJSONLines reads one value from each line that is not blank, into an
// array. Text without any value is an error.
func ParseJSONLines(data []byte, maxDepth int) (*Value, error) {
	p := newParser(data, maxDepth)
	whole := p.text
	list := NewArray()
	for p.pos < len(whole) {
		end := len(whole)
		if i := strings.IndexByte(whole[p.pos:], '\n'); i >= 0 {
			end = p.pos + i
		}
		p.text = whole[:end]
		if p.skipSpace(); p.pos < end {
			v, err := p.document()
			if err != nil {
				return nil, err
			}
			list.Items = append(list.Items, v)
		}
		p.pos = end + 1
	}
	if len(list.Items) == 0 {
		return nil, &SyntaxError{Offset: len(whole), Problem: "there is no value"}
	}
	return list, nil
}

type parser struct {
	// Strings and literals are slices of text, which saves a copy of each.
	text     string
	pos      int
	maxDepth int

	slab     []Value
	slabSize int
	// The children of the containers that are open, innermost last.
	items   []*Value
	members []Member
}

func depthLimit(maxDepth int) int {
	if maxDepth <= 0 {
		return defaultDepth
	}
	return min(maxDepth, deepest)
}

func newParser(data []byte, maxDepth int) parser {
	return parser{text: string(data), maxDepth: depthLimit(maxDepth)}
}

func (p *parser) document() (*Value, *SyntaxError) {
	v, err := p.value(0)
	if err != nil {
		return nil, err
	}
	if p.skipSpace(); p.pos < len(p.text) {
		return nil, p.unexpected("nothing after the value")
	}
	return v, nil
}

func (p *parser) newValue(kind Kind, text string) *Value {
	if len(p.slab) == 0 {
		p.slabSize = min(max(4, 2*p.slabSize), 1024)
		p.slab = make([]Value, p.slabSize)
	}
	v := &p.slab[0]
	p.slab = p.slab[1:]
	v.Kind, v.Text = kind, text
	return v
}

func (p *parser) fail(problem string) *SyntaxError {
	return &SyntaxError{Offset: p.pos, Problem: problem}
}

func (p *parser) unexpected(wanted string) *SyntaxError {
	if p.pos >= len(p.text) {
		return p.fail("expected " + wanted + ", but the text ends")
	}
	_, size := utf8.DecodeRuneInString(p.text[p.pos:])
	return p.fail("expected " + wanted + ", found " + strconv.Quote(p.text[p.pos:p.pos+size]))
}

func (p *parser) skipSpace() {
	for p.pos < len(p.text) {
		switch p.text[p.pos] {
		case ' ', '\n', '\r', '\t':
			p.pos++
		default:
			return
		}
	}
}

// take consumes c if it comes next after any space.
func (p *parser) take(c byte) bool {
	p.skipSpace()
	if p.pos < len(p.text) && p.text[p.pos] == c {
		p.pos++
		return true
	}
	return false
}

func (p *parser) value(depth int) (*Value, *SyntaxError) {
	p.skipSpace()
	rest := p.text[p.pos:]
	if rest == "" {
		return nil, p.unexpected("a value")
	}
	switch c := rest[0]; {
	case c == '"':
		p.pos++
		text, err := p.quoted()
		return p.newValue(String, text), err
	case c == '{' || c == '[':
		if depth >= p.maxDepth {
			return nil, &SyntaxError{Offset: p.pos, Problem: fmt.Sprintf("nested deeper than the limit depth (%d)", p.maxDepth), TooDeep: true}
		}
		p.pos++
		if c == '{' {
			return p.object(depth + 1)
		}
		return p.array(depth + 1)
	case c == '-' || isDigit(c):
		n := numberLength(rest)
		if n == 0 {
			return nil, p.fail("malformed number")
		}
		p.pos += n
		return p.newValue(Number, rest[:n]), nil
	case strings.HasPrefix(rest, "true"):
		p.pos += len("true")
		return p.newValue(Bool, "true"), nil
	case strings.HasPrefix(rest, "false"):
		p.pos += len("false")
		return p.newValue(Bool, "false"), nil
	case strings.HasPrefix(rest, "null"):
		p.pos += len("null")
		return p.newValue(Null, ""), nil
	}
	return nil, p.unexpected("a value")
}

func (p *parser) array(depth int) (*Value, *SyntaxError) {
	v := p.newValue(Array, "")
	if p.take(']') {
		return v, nil
	}
	start := len(p.items)
	for {
		item, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		p.items = append(p.items, item)
		if p.take(']') {
			break
		}
		if !p.take(',') {
			return nil, p.unexpected(`"," or "]"`)
		}
	}
	v.Items = append(v.Items, p.items[start:]...)
	p.items = p.items[:start]
	return v, nil
}

func (p *parser) object(depth int) (*Value, *SyntaxError) {
	v := p.newValue(Object, "")
	if p.take('}') {
		return v, nil
	}
	start := len(p.members)
	for {
		if !p.take('"') {
			return nil, p.unexpected("a key in double quotes")
		}
		key, err := p.quoted()
		if err != nil {
			return nil, err
		}
		if !p.take(':') {
			return nil, p.unexpected(`":"`)
		}
		member, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		p.members = append(p.members, Member{Key: key, Value: member})
		if p.take('}') {
			break
		}
		if !p.take(',') {
			return nil, p.unexpected(`"," or "}"`)
		}
	}
	v.Members = append(v.Members, p.members[start:]...)
	p.members = p.members[:start]
	return v, nil
}

// quoted reads a string whose opening quote has been consumed.
func (p *parser) quoted() (string, *SyntaxError) {
	var unescaped []byte
	start := p.pos
	for p.pos < len(p.text) {
		switch c := p.text[p.pos]; {
		case c == '"':
			tail := p.text[start:p.pos]
			p.pos++
			if unescaped == nil {
				return tail, nil
			}
			return string(append(unescaped, tail...)), nil
		case c == '\\':
			var ok bool
			if unescaped, ok = p.escape(append(unescaped, p.text[start:p.pos]...)); !ok {
				return "", p.fail("malformed escape in a string")
			}
			start = p.pos
		case c < ' ':
			return "", p.fail("unescaped control character in a string")
		case c < utf8.RuneSelf:
			p.pos++
		default:
			r, size := utf8.DecodeRuneInString(p.text[p.pos:])
			if r == utf8.RuneError && size == 1 {
				return "", p.fail("invalid UTF-8")
			}
			p.pos += size
		}
	}
	return "", p.unexpected("a closing quote")
}

func (p *parser) escape(out []byte) ([]byte, bool) {
	rest := p.text[p.pos:]
	if len(rest) < 2 {
		return nil, false
	}
	if i := strings.IndexByte(`"\/bfnrt`, rest[1]); i >= 0 {
		p.pos += 2
		return append(out, "\"\\/\b\f\n\r\t"[i]), true
	}
	r, ok := unicodeEscape(rest)
	if !ok {
		return nil, false
	}
	p.pos += 6
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, r), true
	}
	if low, ok := unicodeEscape(rest[6:]); ok {
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			p.pos += 6
			return utf8.AppendRune(out, pair), true
		}
	}
	return append(out, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F), true
}

func unicodeEscape(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}
