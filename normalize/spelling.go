package normalize

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

const (
	// shortestSecret is the length below which a value collides with ordinary text.
	shortestSecret = 6
	// shortestID is the same for values that are likely to be words or numbers.
	shortestID = 8
	// shortestPart is the same for a part of a value, which may well be a word.
	shortestPart = 12

	anyEscape = ^lineWrap
)

// spellingsOf returns the patterns that find a secret value in any encoding.
func spellingsOf(value, label string) []pattern {
	plain := pattern{text: value, value: value, label: label, allowed: anyEscape, private: true}
	if len(value) < shortestSecret {
		plain.fits = wholeToken
		return []pattern{plain}
	}
	patterns := []pattern{plain}
	add := func(text, encoding string, edges *base64Edges) {
		p := plain
		p.text, p.encoding, p.edges, p.allowed = text, encoding, edges, anyEscape|lineWrap
		patterns = append(patterns, p)
	}
	addBase64 := func(text, prefix string) {
		for offset := range 3 {
			core, edges := base64Core(text, offset)
			add(core, prefix+"base64", edges)
			if safe := strings.ReplaceAll(strings.ReplaceAll(core, "+", "-"), "/", "_"); safe != core {
				add(safe, prefix+"base64url", edges)
			}
		}
	}
	addBase64(value, "")
	// OAuth escapes a password before Basic encodes it, and a JWT encodes JSON.
	if escaped := url.QueryEscape(value); escaped != value {
		addBase64(escaped, "url+")
	}
	if quoted := codec.NewString(value).JSON(); len(quoted) != len(value)+2 {
		addBase64(quoted[1:len(quoted)-1], "json+")
	}
	lower := hex.EncodeToString([]byte(value))
	add(lower, "hex", nil)
	add(strings.ToUpper(lower), "HEX", nil)
	// Header names and hosts are kept in lower case.
	if folded := strings.ToLower(value); folded != value && len(value) >= 2*shortestSecret {
		add(folded, "lower", nil)
	}
	if trimmed := strings.TrimSpace(value); trimmed != value && len(trimmed) >= shortestSecret {
		add(trimmed, "trimmed", nil)
		addBase64(trimmed, "trimmed+")
	}
	// A value that is put into a query or a path unescaped is shown decoded.
	for _, decode := range [...]func(string) (string, error){url.QueryUnescape, url.PathUnescape} {
		if decoded, err := decode(value); err == nil && decoded != value && len(strings.TrimSpace(decoded)) >= shortestSecret {
			add(decoded, "decoded", nil)
		}
	}
	// Shells, SQL and CSV escape a quote with more quotes.
	for _, quote := range [...][2]string{{`'`, `'\''`}, {`'`, `'"'"'`}, {`'`, `''`}, {`"`, `""`}} {
		if strings.Contains(value, quote[0]) {
			add(strings.ReplaceAll(value, quote[0], quote[1]), "quoted", nil)
		}
	}
	for i, part := range partsOf(value) {
		if len(part) >= shortestPart && part != strings.TrimSpace(value) {
			add(part, "part"+strconv.Itoa(i+1), nil)
			addBase64(part, "part"+strconv.Itoa(i+1)+"+")
		}
	}
	// A file that is named by a value with slashes lies in folders that spell it out.
	const shortestFolder = 4
	for i := shortestFolder; i < len(value); i++ {
		if value[i] == '/' {
			folder := plain
			folder.text, folder.encoding, folder.folder = value[:i], "folder", true
			patterns = append(patterns, folder)
		}
	}
	return patterns
}

// partsOf returns what a program is likely to use or print of a value by itself:
// the keys in a JSON document, the password in a URL, the lines of a text (which
// may be indented, prefixed or given other endings), or what "&" parts in a query.
func partsOf(value string) (parts []string) {
	if document, err := codec.ParseJSON([]byte(value), 0); err == nil && document.Kind == codec.Object {
		return keysIn(document)
	}
	if u, err := url.Parse(value); err == nil && u.User != nil {
		password, _ := u.User.Password()
		return []string{password}
	}
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == '\n' || r == '&' }) {
		// The first and last lines of a PEM block are the same in all.
		if part = strings.TrimSpace(part); !strings.HasPrefix(part, "-----") {
			parts = append(parts, part)
		}
	}
	return parts
}

func keysIn(document *codec.Value) (keys []string) {
	for _, m := range document.Members {
		if m.Value.Kind == codec.String && (isCredentialHeader(m.Key) || strings.HasSuffix(strings.ToLower(m.Key), "key")) {
			keys = append(append(keys, m.Value.Text), partsOf(m.Value.Text)...)
		}
		keys = append(keys, keysIn(m.Value)...)
	}
	return keys
}

const base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// base64Edges describes the characters on either side of an encoded value that
// hold bits of both the value and its neighbours.
type base64Edges struct {
	head, tail sharedBits
	// padding follows the tail if the value is the end of what was encoded.
	padding string
}

// sharedBits are the bits of a character that belong to the value. A mask of 0
// means that the value ends between two characters.
type sharedBits struct{ mask, bits int }

// base64Core returns the characters that value alone decides, when it begins
// offset bytes into a group of three.
func base64Core(value string, offset int) (string, *base64Edges) {
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
	first, last := offset*8, (offset+len(value))*8
	edges := &base64Edges{padding: strings.Repeat("=", (3-(offset+len(value))%3)%3)}
	if n := first % 6; n != 0 {
		edges.head = sharedBits{1<<(6-n) - 1, strings.IndexByte(base64Alphabet, encoded[first/6])}
	}
	if n := last % 6; n != 0 {
		edges.tail = sharedBits{63 &^ (1<<(6-n) - 1), strings.IndexByte(base64Alphabet, encoded[last/6])}
	}
	return encoded[(first+5)/6 : last/6], edges
}

// neighbour returns c without the value's bits, or "" if c does not have them.
func (s sharedBits) neighbour(c byte) string {
	n := strings.IndexByte(base64Alphabet, c)
	if i := strings.IndexByte("-_", c); i >= 0 {
		n = 62 + i
	}
	if s.mask == 0 || n < 0 || n&s.mask != s.bits {
		return ""
	}
	return string(base64Alphabet[n&^s.mask])
}

// widen takes the shared characters into an edit, since they would leak a few
// bits of the value. It returns the neighbours' bits for the label, since
// losing those would hide a difference next to the value.
func (b *base64Edges) widen(text string, floor int, e *edit) (shared string, unpadded bool) {
	before := e.start - 1
	for before > e.start-3 && (at(text, before) == '\n' || at(text, before) == '\r') {
		before--
	}
	head := ""
	if before >= floor {
		if head = b.head.neighbour(text[before]); head != "" {
			e.start = before
		}
	}
	after := e.end + lineBreak(text[e.end:])
	tail := b.tail.neighbour(at(text, after))
	if tail != "" {
		e.end = after + 1
	}
	if tail == "A" {
		if strings.HasPrefix(text[e.end:], b.padding) {
			e.end, tail = e.end+len(b.padding), ""
		} else if !isAlnum(at(text, e.end)) {
			tail, unpadded = "", true
		}
	}
	if head+tail != "" {
		shared = ":" + head + "." + tail
	}
	return shared, unpadded
}

// lookalikes returns the patterns that put a tilde into text that looks like a
// label. Text that already has one gains another, so that no two texts merge.
func lookalikes(names ...string) []pattern {
	var patterns []pattern
	for _, name := range names {
		for _, next := range [...]string{">", ":", "~"} {
			patterns = append(patterns, pattern{text: "<" + name + next, verbatim: "<" + name + "~" + next})
		}
	}
	return patterns
}
