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
