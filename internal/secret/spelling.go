package secret

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
)

// Spelling is a text that gives away a secret, or a part of one.
type Spelling struct {
	// Encoding says how Text was made. It is part of labels, and so of fingerprints.
	Text, Encoding string
	// Edges is set for base64.
	Edges *Edges
	// Folder limits the spelling to the end of a file's path.
	Folder bool
}

// Spellings returns the other forms of a value, in order of precedence. It leaves
// out URL, JSON and XML escapes: encoders disagree on what they escape, so the
// search in normalize decodes the text instead.
func Spellings(value string) (list []Spelling) {
	const minPart, minFolder = 12, 4 // A shorter one may well be a word.
	if len(value) < MinLength {
		return nil
	}
	add := func(text, encoding string) { list = append(list, Spelling{Text: text, Encoding: encoding}) }
	addBase64 := func(text, prefix string) {
		for offset := range 3 {
			core, edges := base64Core(text, offset)
			list = append(list, Spelling{Text: core, Encoding: prefix + "base64", Edges: edges})
			if safe := urlSafe(core); safe != core {
				list = append(list, Spelling{Text: safe, Encoding: prefix + "base64url", Edges: edges})
			}
		}
	}
	addBase64(value, "")
	// OAuth escapes a password before Basic encodes it, and a JWT encodes JSON.
	if escaped := url.QueryEscape(value); escaped != value {
		addBase64(escaped, "url+")
	}
	if escaped := jsonEscape(value); len(escaped) != len(value) {
		addBase64(escaped, "json+")
	}
	lower := hex.EncodeToString([]byte(value))
	add(lower, "hex")
	add(strings.ToUpper(lower), "HEX")
	// Header names and hosts are kept in lower case.
	if folded := strings.ToLower(value); folded != value && len(value) >= 2*MinLength {
		add(folded, "lower")
	}
	if trimmed := strings.TrimSpace(value); trimmed != value && len(trimmed) >= MinLength {
		add(trimmed, "trimmed")
		addBase64(trimmed, "trimmed+")
	}
	// A value that is put into a query or a path unescaped is shown decoded.
	for _, decode := range [...]func(string) (string, error){url.QueryUnescape, url.PathUnescape} {
		if decoded, err := decode(value); err == nil && decoded != value && len(strings.TrimSpace(decoded)) >= MinLength {
			add(decoded, "decoded")
		}
	}
	// Shells, SQL and CSV escape a quote with more quotes.
	for _, quote := range [...][2]string{{`'`, `'\''`}, {`'`, `'"'"'`}, {`'`, `''`}, {`"`, `""`}} {
		if strings.Contains(value, quote[0]) {
			add(strings.ReplaceAll(value, quote[0], quote[1]), "quoted")
		}
	}
	for i, part := range partsOf(value) {
		if len(part) >= minPart && part != strings.TrimSpace(value) {
			add(part, "part"+strconv.Itoa(i+1))
			addBase64(part, "part"+strconv.Itoa(i+1)+"+")
		}
	}
	// If a value with slashes names a file, the folders of that file show its start.
	for i := minFolder; i < len(value); i++ {
		if value[i] == '/' {
			list = append(list, Spelling{Text: value[:i], Encoding: "folder", Folder: true})
		}
	}
	return list
}

// WholeSpellings returns a value and the usual encodings of all of it, for a search
// that puts a variable in the place of what it finds. None is shorter than the value.
func WholeSpellings(value string) []string {
	encoded := base64.RawStdEncoding.EncodeToString([]byte(value))
	return []string{value, url.QueryEscape(value), url.PathEscape(value), jsonEscape(value), encoded, urlSafe(encoded)}
}

func urlSafe(base64 string) string {
	return strings.ReplaceAll(strings.ReplaceAll(base64, "+", "-"), "/", "_")
}

func jsonEscape(value string) string {
	quoted := codec.NewString(value).JSON()
	return quoted[1 : len(quoted)-1]
}

// partsOf returns what a program is likely to use or print of a value by itself:
// the keys in a JSON document, the password in a URL, the lines of a text (which
// may be indented, prefixed or given other endings), or the parameters of a query.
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
		if m.Value.Kind == codec.String && (IsHeader(m.Key) || strings.HasSuffix(strings.ToLower(m.Key), "key")) {
			keys = append(append(keys, m.Value.Text), partsOf(m.Value.Text)...)
		}
		keys = append(keys, keysIn(m.Value)...)
	}
	return keys
}

const base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// Edges describes the characters on either side of an encoded value that
// hold bits of both the value and its neighbours.
type Edges struct {
	Head, Tail SharedBits
	// Padding follows the tail if the value is the end of what was encoded.
	Padding string
}

// SharedBits are the bits of a character that belong to the value. A mask of 0
// means that the value ends between two characters.
type SharedBits struct{ mask, bits int }

// base64Core returns the characters that value alone decides, when it begins
// offset bytes into a group of three.
func base64Core(value string, offset int) (string, *Edges) {
	encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
	first, last := offset*8, (offset+len(value))*8
	edges := &Edges{Padding: strings.Repeat("=", (3-(offset+len(value))%3)%3)}
	if n := first % 6; n != 0 {
		edges.Head = SharedBits{1<<(6-n) - 1, strings.IndexByte(base64Alphabet, encoded[first/6])}
	}
	if n := last % 6; n != 0 {
		edges.Tail = SharedBits{63 &^ (1<<(6-n) - 1), strings.IndexByte(base64Alphabet, encoded[last/6])}
	}
	return encoded[(first+5)/6 : last/6], edges
}

// Neighbour returns c without the value's bits, or "" if c does not have them.
func (s SharedBits) Neighbour(c byte) string {
	n := strings.IndexByte(base64Alphabet, c)
	if i := strings.IndexByte("-_", c); i >= 0 {
		n = 62 + i
	}
	if s.mask == 0 || n < 0 || n&s.mask != s.bits {
		return ""
	}
	return string(base64Alphabet[n&^s.mask])
}
