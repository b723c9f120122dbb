package codec

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// ParseJSON reads exactly one JSON value, nested at most maxDepth deep (1,000
// if that is 0). It keeps what encoding/json folds away: duplicate keys, number
// literals, and lone surrogates, which it stores in their three-byte form.
// Invalid UTF-8 and trailing text are errors.
func ParseJSON(data []byte, maxDepth int) (*Value, error) {
	return ParseJSONText(string(data), maxDepth)
}

// ParseJSONText is ParseJSON without a copy: the tree's strings are parts of text.
func ParseJSONText(text string, maxDepth int) (*Value, error) {
	p := parser{Scanner: NewScanner(text, maxDepth)}
	v := p.value()
	if err := p.Finish(); err != nil {
		return nil, err
	}
	return v, nil
}

// ParseJSONLines reads one value from each line that is not blank, into an
// array. Text without any value is an error.
func ParseJSONLines(data []byte, maxDepth int) (*Value, error) {
	whole := string(data)
	p := parser{Scanner: NewScanner("", maxDepth)}
	list := NewArray()
	for line := range strings.SplitSeq(whole, "\n") {
		// Offsets count from the start of the whole text.
		end := p.pos + len(line)
		p.text = whole[:end]
		if p.skipSpace(); p.pos < end {
			list.Items = append(list.Items, p.value())
			if err := p.Finish(); err != nil {
				return nil, err
			}
		}
		p.pos = end + 1
	}
	if len(list.Items) == 0 {
		return nil, &SyntaxError{Offset: len(whole), Fault: NoValue, Problem: "there is no value"}
	}
	return list, nil
}

// parser builds the tree of a JSON text.
type parser struct {
	Scanner
	// Values are allocated in blocks that double in size.
	free      []Value
	blockSize int
	// The children of the containers that are open, innermost last.
	items   []*Value
	members []Member
}

func (p *parser) value() *Value {
	if len(p.free) == 0 {
		p.blockSize = min(max(4, 2*p.blockSize), 1024)
		p.free = make([]Value, p.blockSize)
	}
	v := &p.free[0]
	p.free = p.free[1:]
	switch v.Kind, v.Text = p.Value(); v.Kind {
	case Array:
		start := len(p.items)
		for p.NextItem() {
			item := p.value()
			p.items = append(p.items, item)
		}
		v.Items, p.items = append(v.Items, p.items[start:]...), p.items[:start]
	case Object:
		start := len(p.members)
		for key, ok := p.NextKey(); ok; key, ok = p.NextKey() {
			member := Member{key, p.value()}
			p.members = append(p.members, member)
		}
		v.Members, p.members = append(v.Members, p.members[start:]...), p.members[:start]
	}
	return v
}

const (
	defaultDepth = 1000
	// Every walk over a Value recurses, and this keeps them all within a stack.
	deepest = 200_000
)

func depthLimit(maxDepth int) int {
	if maxDepth <= 0 {
		return defaultDepth
	}
	return min(maxDepth, deepest)
}

// Fault is the kind of a SyntaxError, for a caller that words its own message.
type Fault uint8

// The faults. BadString is a string that is not closed or holds a forbidden byte.
const (
	NoValue Fault = iota
	NoKey
	NoColon
	NoArrayComma
	NoObjectComma
	BadString
	BadEscape
	TrailingText
	TooDeep
)

// SyntaxError says where text stops being JSON.
type SyntaxError struct {
	// Offset counts bytes from 0.
	Offset  int
	Fault   Fault
	Problem string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid JSON at byte %d: %s", e.Offset, e.Problem)
}

// Scanner reads a JSON text one token at a time. Call Value; if it opens an
// array or an object, call Value again after each NextItem or NextKey that
// reports true. After an error those report false, and Finish returns the error.
type Scanner struct {
	// Start and End are the offsets of the last token: a scalar, a key, or the
	// bracket that opens or closes a container.
	Start, End int

	text                 string
	pos, depth, maxDepth int
	// opened is set between a bracket and the first entry, which has no comma.
	opened bool
	err    *SyntaxError
}

// NewScanner reads text that is nested at most maxDepth deep (1,000 if that is 0).
func NewScanner(text string, maxDepth int) Scanner {
	return Scanner{text: text, maxDepth: depthLimit(maxDepth)}
}

// Value reads a scalar and returns what Value.Text holds for it, or reads the
// bracket that opens a container.
func (s *Scanner) Value() (kind Kind, text string) {
	s.skipSpace()
	s.Start = s.pos
	switch rest := s.text[s.pos:]; {
	case rest == "":
		s.unexpected(NoValue, "a value")
	case rest[0] == '"':
		s.pos++
		kind, text = String, s.quoted()
	case rest[0] == '{' || rest[0] == '[':
		if s.depth++; s.depth > s.maxDepth {
			s.fail(TooDeep, fmt.Sprintf("nested deeper than the limit depth (%d)", s.maxDepth))
			break
		}
		s.pos++
		if kind, s.opened = Array, true; rest[0] == '{' {
			kind = Object
		}
	case rest[0] == '-' || isDigit(rest[0]):
		kind, text = Number, rest[:numberLength(rest)]
		if s.pos += len(text); text == "" {
			s.fail(NoValue, "malformed number")
		}
	case strings.HasPrefix(rest, "true"):
		kind, text, s.pos = Bool, "true", s.pos+len("true")
	case strings.HasPrefix(rest, "false"):
		kind, text, s.pos = Bool, "false", s.pos+len("false")
	case strings.HasPrefix(rest, "null"):
		s.pos += len("null")
	default:
		s.unexpected(NoValue, "a value")
	}
	s.End = s.pos
	return kind, text
}

// NextItem reports whether the open array has another item, or else closes it.
func (s *Scanner) NextItem() bool { return s.next(']', NoArrayComma) }

// NextKey reads the open object's next key and its colon, or else closes the object.
func (s *Scanner) NextKey() (key string, ok bool) {
	if !s.next('}', NoObjectComma) {
		return "", false
	}
	if !s.take('"') {
		s.unexpected(NoKey, "a key in double quotes")
		return "", false
	}
	s.Start = s.pos - 1
	key = s.quoted()
	if s.End = s.pos; !s.take(':') {
		s.unexpected(NoColon, `":"`)
	}
	return key, s.err == nil
}

func (s *Scanner) next(closer byte, noComma Fault) bool {
	first := s.opened
	switch s.opened = false; {
	case s.err != nil:
	case !first && s.take(','):
		return true
	case s.take(closer):
		s.Start, s.End, s.depth = s.pos-1, s.pos, s.depth-1
	case first:
		return true
	default:
		s.unexpected(noComma, `"," or "`+string(closer)+`"`)
	}
	return false
}

// Finish returns the first error. Text after the value is one.
func (s *Scanner) Finish() *SyntaxError {
	if s.skipSpace(); s.pos < len(s.text) {
		s.unexpected(TrailingText, "nothing after the value")
	}
	return s.err
}

// Failed reports whether the text has had an error so far.
func (s *Scanner) Failed() bool { return s.err != nil }

func (s *Scanner) fail(fault Fault, problem string) {
	if s.err == nil {
		s.err = &SyntaxError{Offset: s.pos, Fault: fault, Problem: problem}
	}
}

func (s *Scanner) unexpected(fault Fault, wanted string) {
	found := "but the text ends"
	if _, size := utf8.DecodeRuneInString(s.text[s.pos:]); size > 0 {
		found = "found " + strconv.Quote(s.text[s.pos:s.pos+size])
	}
	s.fail(fault, "expected "+wanted+", "+found)
}

func (s *Scanner) skipSpace() {
	for s.pos < len(s.text) {
		switch s.text[s.pos] {
		case ' ', '\n', '\r', '\t':
			s.pos++
		default:
			return
		}
	}
}

// take consumes c if it comes next after any space.
func (s *Scanner) take(c byte) bool {
	s.skipSpace()
	if s.pos < len(s.text) && s.text[s.pos] == c {
		s.pos++
		return true
	}
	return false
}

// quoted reads a string whose opening quote has been consumed.
func (s *Scanner) quoted() string {
	var unescaped []byte
	start := s.pos
	for s.pos < len(s.text) {
		switch c := s.text[s.pos]; {
		case c == '"':
			tail := s.text[start:s.pos]
			s.pos++
			if unescaped == nil {
				return tail
			}
			return string(append(unescaped, tail...))
		case c == '\\':
			var ok bool
			if unescaped, ok = s.escape(append(unescaped, s.text[start:s.pos]...)); !ok {
				s.fail(BadEscape, "malformed escape in a string")
				return ""
			}
			start = s.pos
		case c < ' ':
			s.fail(BadString, "unescaped control character in a string")
			return ""
		case c < utf8.RuneSelf:
			s.pos++
		default:
			r, size := utf8.DecodeRuneInString(s.text[s.pos:])
			if r == utf8.RuneError && size == 1 {
				s.fail(BadString, "invalid UTF-8")
				return ""
			}
			s.pos += size
		}
	}
	s.unexpected(BadString, "a closing quote")
	return ""
}

func (s *Scanner) escape(out []byte) ([]byte, bool) {
	rest := s.text[s.pos:]
	if len(rest) < 2 {
		return nil, false
	}
	if i := strings.IndexByte(`"\/bfnrt`, rest[1]); i >= 0 {
		s.pos += 2
		return append(out, "\"\\/\b\f\n\r\t"[i]), true
	}
	r, ok := unicodeEscape(rest)
	if !ok {
		return nil, false
	}
	s.pos += 6
	if !utf16.IsSurrogate(r) {
		return utf8.AppendRune(out, r), true
	}
	if low, ok := unicodeEscape(rest[6:]); ok {
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			s.pos += 6
			return utf8.AppendRune(out, pair), true
		}
	}
	return append(out, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F), true
}

func unicodeEscape(text string) (rune, bool) {
	if len(text) < 6 || text[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(text[2:6], 16, 16)
	return rune(n), err == nil
}

// JSON returns v on one line. A mask's label on anything but a string is
// written bare, and bytes that are not UTF-8 stay as they are: the text loses
// nothing, and is JSON whenever v can be.
func (v *Value) JSON() string { return string(v.AppendJSON(nil)) }

// AppendJSON appends the text of JSON to out.
func (v *Value) AppendJSON(out []byte) []byte { return appendValue(out, v, -1) }

// Indented returns v with one value on each line, and no final newline.
func (v *Value) Indented() string { return string(appendValue(nil, v, 0)) }

// Plain returns a string's text, and anything else as JSON.
func (v *Value) Plain() string {
	if v != nil && v.Kind == String {
		return v.Text
	}
	return v.JSON()
}

// appendValue indents by level, or not at all if that is negative.
func appendValue(out []byte, v *Value, level int) []byte {
	switch {
	case v == nil, v.Kind == Null && v.Text == "":
		return append(out, "null"...)
	case v.Kind == String:
		return appendQuoted(out, v.Text, '"')
	case v.Text != "" || v.Kind < String:
		return append(out, v.Text...)
	}
	inner := level
	if level >= 0 {
		inner++
	}
	brackets := "[]"
	if v.Kind == Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, item := range v.Items {
		out = appendValue(appendBreak(out, i > 0, inner), item, inner)
	}
	for i, m := range v.Members {
		out = append(appendQuoted(appendBreak(out, i > 0, inner), m.Key, '"'), ':')
		if level >= 0 {
			out = append(out, ' ')
		}
		out = appendValue(out, m.Value, inner)
	}
	if len(v.Items)+len(v.Members) > 0 {
		out = appendBreak(out, false, level)
	}
	return append(out, brackets[1])
}

func appendBreak(out []byte, comma bool, level int) []byte {
	if comma {
		out = append(out, ',')
	}
	if level >= 0 {
		out = append(out, '\n')
		for range level {
			out = append(out, ' ', ' ')
		}
	}
	return out
}

func appendQuoted(out []byte, s string, quote byte) []byte {
	out = append(out, quote)
	start := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		surrogate := c == 0xED && i+2 < len(s) && s[i+1]&0xE0 == 0xA0 && s[i+2]&0xC0 == 0x80
		if c >= ' ' && c != quote && c != '\\' && !surrogate {
			continue
		}
		out = append(out, s[start:i]...)
		switch {
		case surrogate:
			out = appendUnicodeEscape(out, 0xD000|rune(s[i+1]&0x3F)<<6|rune(s[i+2]&0x3F))
			i += 2
		case c >= ' ':
			out = append(out, '\\', c)
		case '\b' <= c && c <= '\r' && c != '\v':
			out = append(out, '\\', "btn fr"[c-'\b'])
		default:
			out = appendUnicodeEscape(out, rune(c))
		}
		start = i + 1
	}
	return append(append(out, s[start:]...), quote)
}

func appendUnicodeEscape(out []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	return append(out, '\\', 'u', hex[r>>12&15], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
