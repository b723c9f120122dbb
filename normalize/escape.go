package normalize

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

// escapes is the set of ways in which a match departed from its pattern's bytes.
type escapes uint8

const (
	urlEscape escapes = 1 << iota
	formSpace
	jsonEscape
	backslashEscape
	xmlEscape
	twice
	lineWrap

	anyEscape = ^lineWrap
)

func (e escapes) names() []string {
	if e&formSpace != 0 {
		e &^= urlEscape
	}
	var names []string
	for i, name := range [...]string{"url", "form", "json", "escaped", "xml", "twice", "wrapped"} {
		if e&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// escapeStarts holds the bytes with which an escape or a line wrap can begin.
const escapeStarts = "%+\\&\r\n"

func startsEscape(c byte) bool {
	return c == '%' || c == '+' || c == '\\' || c == '&' || c == '\r' || c == '\n'
}

// unit is one escape: what it stands for, and how many bytes it takes.
type unit struct {
	text  string
	width int
	kind  escapes
}

// unescape decodes the escape with which text begins. The width is 0 if none does.
func unescape(text string) unit {
	switch at(text, 0) {
	case '%':
		if n, ok := digits(text, 1, 2, 16); ok {
			return unit{string([]byte{byte(n)}), 3, urlEscape}
		}
	case '+':
		return unit{" ", 1, formSpace}
	case '\\':
		return unescapeBackslash(text)
	case '&':
		return unescapeEntity(text)
	}
	return unit{}
}

func digits(text string, start, count, base int) (uint64, bool) {
	if start+count > len(text) || !all(text[start:start+count], isHex) {
		return 0, false
	}
	n, err := strconv.ParseUint(text[start:start+count], base, 32)
	return n, err == nil
}

func unescapeBackslash(text string) unit {
	c := at(text, 1)
	if i := strings.IndexByte(`"\/bfnrt`, c); i >= 0 {
		return unit{"\"\\/\b\f\n\r\t"[i : i+1], 2, jsonEscape}
	}
	if n, ok := digits(text, 2, 4, 16); ok && c == 'u' {
		if low, ok := digits(text, 8, 4, 16); ok && utf16.IsSurrogate(rune(n)) && text[6:8] == `\u` {
			return unit{string(utf16.DecodeRune(rune(n), rune(low))), 12, jsonEscape}
		}
		return unit{string(rune(n)), 6, jsonEscape}
	}
	if n, ok := digits(text, 2, 8, 16); ok && c == 'U' {
		return unit{string(rune(n)), 10, backslashEscape}
	}
	// Rust, Swift and JavaScript write \u{e9}.
	if end := skip(text[:min(len(text), 9)], 3, isHex); c == 'u' && at(text, 2) == '{' && at(text, end) == '}' {
		if n, ok := digits(text, 3, end-3, 16); ok {
			return unit{string(rune(n)), end + 1, backslashEscape}
		}
	}
	if n, ok := digits(text, 2, 2, 16); ok && c == 'x' {
		return unit{string([]byte{byte(n)}), 4, backslashEscape}
	}
	if n, ok := digits(text, 1, 3, 8); ok && n < 256 {
		return unit{string([]byte{byte(n)}), 4, backslashEscape}
	}
	if ' ' <= c && c <= '~' && !isAlnum(c) {
		return unit{text[1:2], 2, backslashEscape}
	}
	return unit{}
}

func unescapeEntity(text string) unit {
	end := strings.IndexByte(text[:min(len(text), 10)], ';')
	if end < 0 {
		return unit{}
	}
	name := text[1:end]
	for i, known := range [...]string{"amp", "lt", "gt", "quot", "apos"} {
		if name == known {
			return unit{`&<>"'`[i : i+1], end + 1, xmlEscape}
		}
	}
	start, base := 1, 10
	if at(name, 1)|0x20 == 'x' {
		start, base = 2, 16
	}
	if n, ok := digits(name, start, max(len(name)-start, 0), base); ok && name[0] == '#' {
		return unit{string(rune(n)), end + 1, xmlEscape}
	}
	return unit{}
}

// asCodePoint reads \xe9 as Python's strings mean it: not a byte, but é.
func asCodePoint(u unit) unit {
	if u.kind != backslashEscape || len(u.text) != 1 || u.text[0] < 0x80 {
		return unit{}
	}
	return unit{string(rune(u.text[0])), u.width, u.kind}
}

// unescapeTwice decodes an escape that was itself escaped, such as %252F in a
// URL inside a URL, or \\\" in JSON inside JSON. Its first unit is given.
func unescapeTwice(text string, first unit) unit {
	if len(first.text) != 1 || strings.IndexByte(`%+\&`, first.text[0]) < 0 {
		return unit{}
	}
	const longest = len(`\ud83d\ude00`)
	var once []byte
	var ends []int
	for i := 0; i < len(text) && len(once) < longest; {
		u := unescape(text[i:])
		if u.kind != first.kind || len(u.text) != 1 {
			u = unit{text: text[i : i+1], width: 1}
		}
		i += u.width
		once, ends = append(once, u.text[0]), append(ends, i)
	}
	inner := unescape(string(once))
	if inner.width == 0 {
		return unit{}
	}
	return unit{inner.text, ends[inner.width-1], first.kind | inner.kind | twice}
}

// lineBreak returns the width of the line ending with which text begins, plain
// or as JSON writes it.
func lineBreak(text string) int {
	for _, ending := range [...]string{"\n", "\r\n", `\n`, `\r\n`} {
		if strings.HasPrefix(text, ending) {
			return len(ending)
		}
	}
	return 0
}
