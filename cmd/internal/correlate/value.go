package correlate

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/secret"
)

const digits = "0123456789"

func isNumber(text string) bool { return text != "" && strings.Trim(text, digits) == "" }

func isHex(text string) bool { return strings.Trim(text, digits+"abcdef") == "" }

// class is 'a', 'A' or '0' for a letter or digit, and else 0.
func class(c byte) byte {
	switch {
	case 'a' <= c && c <= 'z':
		return 'a'
	case 'A' <= c && c <= 'Z':
		return 'A'
	case '0' <= c && c <= '9':
		return '0'
	}
	return 0
}

// switches counts how often a text changes between digits and letters, or to upper case.
func switches(text string) (n int) {
	for i := 1; i < len(text); i++ {
		if a, b := class(text[i-1]), class(text[i]); a != b && a != 0 && b != 0 && (a != 'A' || b != 'a') {
			n++
		}
	}
	return n
}

// isRandom reports whether a value can hardly occur twice by chance, so that it is
// linked wherever it stands.
func isRandom(text string) bool {
	if len(text) < secret.MinDistinct || strings.ContainsAny(text, " \t\r\n@,;") || strings.Contains(text, "://") || text[0] == '/' && strings.Count(text, "/") > 1 {
		return false
	}
	if len(text) >= 10 && text[4] == '-' && text[7] == '-' && isNumber(text[:4]) {
		return false
	}
	if strings.ContainsAny(text, digits) {
		return switches(text) >= 3 || match.IsUUID(text) || len(text) >= 12 && isHex(text) && !isNumber(text)
	}
	return len(text) >= 16 && switches(text) >= len(text)/5+1
}

var counted = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z]+[-_:]?0*\d{1,3}$`) })

// isMinted reports whether a value that is known to be an id would be another on a
// fresh server. A counter would not be, and so stays compared.
func isMinted(text string, number bool) bool {
	switch {
	case isRandom(text):
		return true
	case number:
		return len(text) >= 6
	case len(text) < 4 || strings.ContainsAny(text, " /@"):
		return false
	}
	return isHex(text) || strings.ContainsAny(text, digits) && !counted().MatchString(text) || switches(text) >= 2
}

// tokens yields the bounds of each run of letters, digits and the characters of also.
func tokens(text, also string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		start := 0
		for i := 0; i <= len(text); i++ {
			if i < len(text) && (class(text[i]) != 0 || strings.IndexByte(also, text[i]) >= 0) {
				continue
			}
			if i > start && !yield(start, i) {
				return
			}
			start = i + 1
		}
	}
}

// A role is what a name says of its value.
type role uint8

const (
	plain role = iota
	// identifies is the id of a thing, and names what else a URL may call it by.
	identifies
	names
	// cursor is a place in a list, and version the state of a thing.
	cursor
	version
)

// roleOf reads a key. The noun is the part before "id", as in postId, or else "".
func roleOf(key string) (r role, noun string) {
	words := secret.Words(key)
	if len(words) == 0 {
		return plain, ""
	}
	last, joined := words[len(words)-1], strings.Join(words, "")
	if len(words) > 1 {
		noun = singular(words[len(words)-2])
	}
	switch {
	case last == "cursor" || last == "marker" || strings.HasSuffix(joined, "pagetoken") || joined == "nexttoken" || strings.HasPrefix(joined, "continu"):
		return cursor, "(cursor)"
	case slices.Contains([]string{"version", "revision", "rev", "etag", "generation"}, last):
		return version, "(version)"
	case slices.Contains([]string{"id", "ids", "uuid", "guid", "uid", "pk"}, last):
		return identifies, noun
	case slices.Contains([]string{"number", "slug", "key"}, last):
		return names, noun
	}
	return plain, ""
}

// isDigest reports whether a key names a hash of content, which is equal on both sides.
func isDigest(key string) bool {
	return slices.ContainsFunc(secret.Words(key), func(word string) bool {
		return strings.HasPrefix(word, "sha") && isNumber(word[3:]+"0") || slices.Contains([]string{"hash", "digest", "checksum", "md5", "oid"}, word)
	})
}

// isSession reports whether a key names a credential that a server makes anew each time.
func isSession(key string) bool {
	key = strings.ToLower(key)
	return secret.IsHeader(key) || strings.Contains(key, "csrf") || strings.Contains(key, "xsrf") || strings.HasPrefix(key, "session") || key == "nonce"
}

func singular(word string) string {
	switch {
	case strings.HasSuffix(word, "ies"):
		return word[:len(word)-3] + "y"
	case strings.HasSuffix(word, "sses"), strings.HasSuffix(word, "xes"), strings.HasSuffix(word, "ches"):
		return word[:len(word)-2]
	case strings.HasSuffix(word, "ss"), strings.HasSuffix(word, "us"):
		return word
	}
	return strings.TrimSuffix(word, "s")
}

// notNouns are the words of paths and keys that name no kind of thing.
var notNouns = []string{
	"create", "new", "add", "edit", "update", "delete", "remove", "get", "show", "view", "json", "xml",
	"data", "result", "results", "item", "items", "response", "body", "payload", "node", "value",
}

// nounOf returns the thing that a segment or key names, or "".
func nounOf(text string) string {
	words := slices.DeleteFunc(secret.Words(text), func(word string) bool { return slices.Contains(notNouns, word) })
	if len(words) == 0 || len(text) > 40 || strings.ContainsAny(text, digits) || isRandom(text) || len(text) == 4 && isHex(text) && text != "feed" {
		return ""
	}
	return singular(words[len(words)-1])
}

func lastNoun(path string) string {
	for _, segment := range slices.Backward(strings.Split(path, "/")) {
		if noun := nounOf(segment); noun != "" {
			return noun
		}
	}
	return ""
}

// timeOf reads a value that is a time, as text or since 1970.
func timeOf(text string) (time.Time, bool) {
	if n, err := strconv.ParseFloat(text, 64); len(text) >= 10 && err == nil {
		if n > 1e11 {
			n /= 1000
		}
		return time.Unix(int64(n), 0), n > 1e9 && n < 1e10
	}
	if len(text) >= 19 && len(text) <= 40 && strings.Contains(text, ":") {
		for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04:05Z07:00", time.RFC1123} {
			if t, err := time.Parse(layout, text); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}
