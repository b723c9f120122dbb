package differ

import (
	"path"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// vocabulary tells the data in a program's output from its wording.
type vocabulary struct {
	// words holds, in lower case, the words that the case gave to the program.
	words func() map[string]bool
}

// smallWords stand in most messages, so that one within an input, as in a.txt or
// a sentence, says nothing of where the output has it from.
var smallWords = []string{"a", "an", "and", "at", "be", "by", "for", "from", "in", "is", "it", "no", "not", "of", "on", "or", "the", "to", "with"}

func newVocabulary(given []string) *vocabulary {
	// A long input holds most common words, and would leave no wording at all.
	const readBytes = 4096
	return &vocabulary{sync.OnceValue(func() map[string]bool {
		words := map[string]bool{}
		for _, text := range given {
			for _, token := range split(strings.ToLower(text[:min(len(text), readBytes)])) {
				if isWord(token) && (len(token) == len(text) || !slices.Contains(smallWords, token)) {
					words[token] = true
				}
			}
		}
		return words
	})}
}

func (v *vocabulary) has(word string) bool { return v.words()[strings.ToLower(word)] }

// term is a token of a line of output.
type term struct {
	text string
	// data marks a number, a date, a path, a quotation, or a word that the case gave.
	data bool
}

func (t term) wording() bool { return !t.data && isWord(t.text) }

var closingQuotes = map[string]string{`"`: `"`, "'": "'", "`": "'`", "‘": "’", "“": "”", "«": "»", "<": ">", "{": "}"}

func (v *vocabulary) terms(line string) []term {
	tokens := split(line)
	terms := make([]term, len(tokens))
	for i, token := range tokens {
		terms[i] = term{token, isWord(token) && (hasDigit(token) || v.has(token) || isCalendarWord(token) || len(token) == 1 && i > 0 && tokens[i-1] == "-")}
	}
	mark := func(from, to int) {
		for i := from; i < to; i++ {
			terms[i].data = true
		}
	}
	for i := 0; i < len(tokens); i++ {
		if i == 0 && len(tokens) > 2 && tokens[0] == `"` && strings.HasSuffix(strings.TrimSpace(line), `"`) {
			continue // a line that is one string is a message like any other
		}
		if closers, opens := closingQuotes[tokens[i]]; opens {
			for j := i + 1; j < len(tokens); j++ {
				if strings.Contains(closers, tokens[j]) && tokens[j-1] != `\` {
					mark(i+1, j)
					i = j
					break
				}
			}
		}
	}
	// Words that are joined as in a path, a file name or an address are one
	// piece of data, and so are those joined to data by a hyphen.
	for i := 0; i < len(tokens); i++ {
		end, compound, words := i, false, false
		for ; end < len(tokens) && (isWord(tokens[end]) || strings.Contains("/.@-~", tokens[end])); end++ {
			inner := end+1 < len(tokens) && isWord(tokens[end+1])
			compound = compound || terms[end].data || tokens[end] == "/" || inner && (tokens[end] == "." || tokens[end] == "@")
			words = words || isWord(tokens[end])
		}
		if compound && words {
			last := end
			for tokens[last-1] == "." {
				last--
			}
			mark(i, last)
		}
		i = end
	}
	return terms
}

// template writes terms with a star for each piece of data.
func template(terms []term) string {
	var text strings.Builder
	for i, t := range terms {
		if !t.data {
			text.WriteString(t.text)
		} else if i == 0 || !terms[i-1].data {
			text.WriteByte('*')
		}
	}
	return strings.TrimSpace(text.String())
}

// isDataKey reports whether a key of an object is an id, a date, an address or
// a path rather than the name of a field.
func isDataKey(key string) bool {
	name := strings.ToLower(key)
	for _, term := range [...]string{"sha1", "sha256", "sha512", "md5", "crc32", "ipv4", "ipv6", "base64", "utf8", "oauth2"} {
		name = strings.ReplaceAll(name, term, "")
	}
	return hasDigit(name) || strings.ContainsAny(strings.TrimPrefix(name, "@"), "/@")
}

// isNumberedField reports whether a key with digits reads as well as the name of
// a field, such as line2 or p95, as it does as an id.
func isNumberedField(key string) bool {
	stem := strings.TrimRight(key, "0123456789")
	digits := len(key) - len(stem)
	return digits > 0 && digits <= 2 && !isDataKey(stem) && (len(stem) >= 3 || stem == "p" && digits == 2)
}

// segmentPattern returns a star for a segment of a path that is data.
func (v *vocabulary) segmentPattern(segment string) string {
	version := len(segment) > 1 && segment[0] == 'v' && unicode.IsDigit(rune(segment[1])) && len(segment) < 10
	// A dotted name in which only a version has digits is that of an RPC service.
	if version || strings.Contains(segment, ".v") {
		return segment
	}
	if hasDigit(segment) || v.has(segment) || strings.ContainsAny(segment, "%<") {
		return "*"
	}
	return segment
}

// routePattern returns the path of a request without its ids.
func (v *vocabulary) routePattern(route string) string {
	segments := strings.Split(route, "/")
	for i, segment := range segments {
		// An id follows the name of its collection, even if the case gave that too.
		if i > 1 && segments[i-1] != "*" && !hasDigit(segments[i-1]) || !v.has(segment) || hasDigit(segment) {
			segments[i] = v.segmentPattern(segment)
		}
	}
	return strings.Join(segments, "/")
}

// routeCause names the segments in which the paths of two requests differ.
func (v *vocabulary) routeCause(a, b string) cause {
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	s := trim(x, y, span{0, len(x), 0, len(y)})
	pattern := func(segments []string) (text string) {
		for _, segment := range segments {
			text += "/" + v.segmentPattern(segment)
		}
		return text
	}
	from, to := pattern(x[s.a0:s.a1]), pattern(y[s.b0:s.b1])
	if from == to {
		return named("an id in the path " + v.routePattern(a))
	}
	return versus(quoted(from), quoted(to)).about("path")
}

// filePattern returns the path of a file without the parts that vary by case.
// The name before an extension is taken to be one.
func (v *vocabulary) filePattern(file string) string {
	segments := strings.Split(file, "/")
	for i, segment := range segments {
		if extension := path.Ext(segment); i == len(segments)-1 && extension != "" && extension != segment && !hasDigit(extension) {
			segments[i] = "*" + fixedOpen + extension + fixedClose
		} else {
			segments[i] = template(v.terms(strings.TrimPrefix(segment, ".")))
			if strings.HasPrefix(segment, ".") {
				segments[i] = "." + segments[i]
			} else if segments[i] == segment && segment != "~" {
				segments[i] = slot(segment)
			}
		}
	}
	return strings.Join(segments, "/")
}
