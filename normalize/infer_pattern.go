package normalize

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// maxContext bounds the stable text that anchors a pattern.
	maxContext = 60
	// maxToken is as far as a regular expression can count.
	maxToken = 1000
	// maxTokens bounds the tokens of one pattern, as in 3f2a-91bc-77de.
	maxTokens = 8
)

func commonPrefix(texts []string) string {
	common := texts[0]
	for _, text := range texts[1:] {
		n := 0
		for n < len(common) && n < len(text) && common[n] == text[n] {
			n++
		}
		common = common[:n]
	}
	return common
}

// looksRandom tells tokens from words. A choice between "ok" and "failed" is
// flaky behaviour, which a person should see.
func looksRandom(tokens []string) bool {
	if slices.Contains(tokens, "") {
		return false
	}
	if slices.ContainsFunc(tokens, func(token string) bool { return strings.ContainsAny(token, "0123456789") }) {
		return true
	}
	distinct := len(slices.Compact(slices.Sorted(slices.Values(tokens)))) == len(tokens)
	return distinct && len(tokens[0]) >= 4 && allEqual(mapped(tokens, func(token string) int { return len(token) }))
}

// token is a piece of text that varies: a pattern for it, the label that replaces
// it, and the text that follows it in each run.
type token struct {
	pattern, label string
	rest           []string
}

func cut(texts []string, end func(string) int) (heads, rest []string) {
	for _, text := range texts {
		n := end(text)
		heads, rest = append(heads, text[:n]), append(rest, text[n:])
	}
	return heads, rest
}

// readNumber accepts any number of digits, since a count or a time that has
// three today has four tomorrow.
func readNumber(texts []string) (token, bool) {
	if t, ok := readRate(texts); ok {
		return t, true
	}
	// A comma belongs to the number only if some runs lack it: otherwise it may separate columns.
	if t, ok := readDigits(texts, true); ok && !allEqual(mapped(texts, func(text string) bool { return numberEnd(text, true) == numberEnd(text, false) })) {
		return t, true
	}
	return readDigits(texts, false)
}

// numberEnd returns the end of the number with which a text begins.
func numberEnd(text string, grouped bool) int {
	end := skip(text, len(text)-len(strings.TrimPrefix(text, "-")), isDigit)
	for grouped && at(text, end) == ',' && skip(text, end+1, isDigit) == end+4 {
		end += 4
	}
	if fraction := skipPart(text, end, "."); fraction > end {
		return skipPart(text, fraction, "e-")
	}
	return end
}

func readDigits(texts []string, grouped bool) (token, bool) {
	heads, rest := cut(texts, func(text string) int { return numberEnd(text, grouped) })
	units, _ := cut(rest, func(text string) int { return skip(text, 0, isAlnum) })
	if allEqual(heads) || !allEqual(units) || slices.ContainsFunc(heads, func(head string) bool { return !isDigit(at(strings.TrimPrefix(head, "-"), 0)) }) {
		return token{}, false
	}
	t := token{pattern: `\d+`, label: "<number>", rest: rest}
	some := func(is func(head string) bool) bool { return slices.ContainsFunc(heads, is) }
	if grouped {
		t.pattern += `(?:,\d{3})*`
	}
	if some(func(head string) bool { return strings.Contains(head, ".") }) {
		t.pattern += `(?:\.\d+)?`
	}
	// A float that is printed with all its digits gets an exponent on a faster machine.
	const allDigits = 12
	if some(func(head string) bool {
		return strings.Contains(head, "e") || strings.HasPrefix(head, "0.") && len(head) > allDigits
	}) {
		t.pattern += `(?:e-\d+)?`
	}
	if some(func(head string) bool { return head[0] == '-' }) {
		t.pattern = "-?" + t.pattern
	}
	return t, true
}

// readDuration accepts elapsed times whose unit varies, as in 950µs and 1.2ms.
func readDuration(texts []string) (token, bool) {
	heads, rest := cut(texts, func(text string) int { return durationEnd(text, 0) })
	ok := !allEqual(heads) && !slices.ContainsFunc(heads, func(head string) bool { return !isDigit(at(head, 0)) })
	return token{pattern: `(?:[\d.]+ ?[a-zµμ]+)+`, label: "<duration>", rest: rest}, ok
}

var rateForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\d+(?:\.\d+)?( ?)([kKMGT]i?)?B/s`)
})

// readRate takes in the prefix of a speed's unit, which a faster machine changes.
func readRate(texts []string) (token, bool) {
	found := mapped(texts, rateForm().FindStringSubmatch)
	if slices.ContainsFunc(found, func(m []string) bool { return m == nil }) {
		return token{}, false
	}
	prefix := `[kKMGT]?`
	if slices.ContainsFunc(found, func(m []string) bool { return strings.HasSuffix(m[2], "i") }) {
		prefix = `(?:[KMGT]i)?`
	}
	heads, rest := cut(texts, func(text string) int { return len(rateForm().FindString(text)) })
	ok := !allEqual(heads) && allEqual(mapped(found, func(m []string) string { return m[1] }))
	return token{pattern: `[\d.]+` + found[0][1] + prefix + `B/s`, label: "<rate>", rest: rest}, ok
}

// timeAt returns the time, if there is one, that holds the first byte at which the
// texts differ. The whole time is one token, because tomorrow its date varies too.
func timeAt(texts []string, differsAt int) (start int, t token, ok bool) {
	var patterns []string
	for _, text := range texts {
		lineStart := strings.LastIndexByte(text[:differsAt], '\n') + 1
		const maxTime = 64
		from := max(lineStart, differsAt-maxTime)
		window := text[from:min(differsAt+maxTime, len(text))]
		findTimes(window, func(m *writtenTime) string {
			if m.epoch.IsZero() && from+m.start <= differsAt && differsAt < from+m.end {
				start, t.rest = from+m.start, append(t.rest, text[from+m.end:])
				patterns = append(patterns, m.pattern())
			}
			return ""
		})
	}
	if len(patterns) != len(texts) || !allEqual(patterns) {
		return 0, token{}, false
	}
	t.pattern, t.label = patterns[0], "<time>"
	return start, t, true
}

var layoutFields = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`Weekday|Day|Mon|AM|am|(?:YY|MM|0?D|h|mm|ss)+|(?:\\\.|,)f+| +`)
})

// pattern returns a regular expression for any time in the layout of m.
func (m *writtenTime) pattern() string {
	return layoutFields().ReplaceAllStringFunc(regexp.QuoteMeta(string(m.layout)), func(field string) string {
		switch {
		case field == "Weekday" || field == "Day" || field == "Mon":
			return `[A-Z][a-z]+`
		case strings.EqualFold(field, "am"):
			return `\w\w`
		case field[0] == ' ':
			return " +"
		case strings.HasSuffix(field, "f"):
			return strings.TrimRight(field, "f") + `\d+`
		}
		return `\d+`
	})
}

// readWord accepts a random word, or failing that a run of base64.
func readWord(texts []string) (token, bool) {
	inBase64 := func(c byte) bool { return isWord(c) || c == '+' || c == '/' || c == '-' }
	for _, wantFixed := range [...]bool{true, false} {
		for _, class := range [...]func(byte) bool{isAlnum, isWord, inBase64} {
			heads, rest := cut(texts, func(text string) int { return skip(text, 0, class) })
			fixed := allEqual(mapped(heads, func(head string) int { return len(head) }))
			followers := mapped(rest, func(text string) byte { return at(text, 0) })
			if fixed == wantFixed && !allEqual(heads) && allEqual(followers) && looksRandom(heads) && len(heads[0]) <= maxToken {
				return token{pattern: classOf(heads, fixed), label: "<token>", rest: rest}, true
			}
		}
	}
	return token{}, false
}

// classOf allows for the characters of an alphabet that a few runs did not show.
func classOf(tokens []string, fixed bool) string {
	joined := strings.Join(tokens, "")
	class := `\w`
	switch {
	case all(joined, isHex) && joined == strings.ToLower(joined):
		class = "[0-9a-f]"
	case all(joined, isHex) && joined == strings.ToUpper(joined):
		class = "[0-9A-F]"
	case strings.ContainsAny(joined, "+/"):
		class = `[\w+/-]`
	case strings.Contains(joined, "-"):
		class = `[\w-]`
	case fixed && len(tokens[0]) >= 8 && joined != strings.ToLower(joined) && joined != strings.ToUpper(joined):
		class = `[\w+/-]`
	}
	if !fixed {
		return class + "+"
	}
	return class + "{" + strconv.Itoa(len(tokens[0])) + "}"
}

// firstToken returns the first token that varies, whole, and the text before it.
func firstToken(texts []string) (before string, t token, ok bool) {
	common := commonPrefix(texts)
	from := func(start int) []string { return mapped(texts, func(text string) string { return text[start:] }) }

	if start, t, ok := timeAt(texts, len(common)); ok {
		return common[:start], t, true
	}
	start := len(strings.TrimRight(common, "0123456789"))
	if at(common, start-1) == '.' && isDigit(at(common, start-2)) {
		start = len(strings.TrimRight(common[:start-1], "0123456789"))
	}
	word := start
	for isAlnum(at(common, word-1)) && joinedBefore(common, word) {
		word--
	}
	// A number in a column moves left as it grows.
	padding := len(strings.TrimRight(common[:start], " "))
	spaces, digits := cut(from(padding), func(text string) int { return skip(text, 0, func(c byte) bool { return c == ' ' }) })
	if t, ok = readNumber(digits); ok && all(common[word:start], isLetter) {
		if allEqual(spaces) && len(spaces[0]) < 2 && at(common, padding-1) != '[' || allEqual(spaces) && spaces[0] == "" {
			return common[:start], t, true
		}
		t.pattern, t.label = " *"+t.pattern, " "+t.label
		return common[:padding], t, true
	}
	if t, ok = readDuration(from(start)); ok && word == start {
		return common[:start], t, true
	}
	// A common start of an id may be a time that varies later, but "tmp" is a fixed prefix.
	if prefix := common[word:]; len(prefix) >= 3 {
		if n := skip(prefix, 0, func(c byte) bool { return 'a' <= c && c <= 'z' }); n >= 3 && !all(prefix[:n], isHex) {
			word += n
		}
	}
	t, ok = readWord(from(word))
	return common[:word], t, ok
}

// extend takes in the tokens that follow after nothing but punctuation.
func (t token) extend() token {
	for range maxTokens {
		common := commonPrefix(t.rest)
		n := skip(common, 0, func(c byte) bool { return strings.IndexByte("-_.:/, ", c) >= 0 })
		rest := mapped(t.rest, func(text string) string { return text[n:] })
		next, ok := readNumber(rest)
		if !ok {
			next, ok = readWord(rest)
		}
		if n == 0 || n > 2 || !ok {
			break
		}
		t = token{t.pattern + regexp.QuoteMeta(common[:n]) + next.pattern, t.label + common[:n] + next.label, next.rest}
	}
	return t
}

// credentialToken returns the first credential that varies, all of it, so that
// no part of one ends up in a pattern.
func credentialToken(s *sample, found *credentials) (before string, t token, ok bool) {
	common := commonPrefix(s.texts)
	for _, piece := range found.pieces(s.Key, s.texts[0]) {
		if piece.start > len(common) || piece.end <= len(common) {
			continue
		}
		inCredential := func(c byte) bool { return isWord(c) || strings.IndexByte(".+/=~%|:-", c) >= 0 }
		heads, rest := cut(mapped(s.texts, func(text string) string { return text[piece.start:] }), func(text string) int { return skip(text, 0, inCredential) })
		t = token{pattern: `[\w.+/=~%|:-]+`, label: "<token>", rest: rest}
		if word, ok := readWord(heads); ok && strings.Join(word.rest, "") == "" {
			t.pattern = word.pattern
		}
		return common[:piece.start], t, looksRandom(heads)
	}
	return "", token{}, false
}

// tokenRules returns patterns for the first token that varies, the one with the
// least context first: the less a pattern quotes, the less of it can change.
func tokenRules(s *sample, found *credentials) (rules []Rule) {
	// A line that only some runs print is not a token.
	if !allEqual(mapped(s.texts, func(text string) int { return strings.Count(text, "\n") })) {
		return nil
	}
	before, t, ok := credentialToken(s, found)
	if !ok || !holdsCredential(s.Spot) {
		if before, t, ok = firstToken(s.texts); !ok {
			return nil
		}
		t = t.extend()
	}
	add := func(start, left, right, end string) {
		literal := func(text string) string { return strings.ReplaceAll(text, "$", "$$") }
		tail, with := t.pattern+quoteContext(right)+end, literal(t.label+right)
		// "row 1: " and "row 2: " are one context.
		if general := generalContext(left); general != quoteContext(left) {
			rules = append(rules, Rule{Replace: start + "(" + general + ")" + tail, With: "${1}" + with})
		}
		rules = append(rules, Rule{Replace: start + quoteContext(left) + tail, With: literal(left) + with})
	}
	after := commonPrefix(t.rest)
	line := before[strings.LastIndexByte(before, '\n')+1:]
	right, end := rightContext(after, allEqual(t.rest)), ""
	if right == "" && (strings.HasPrefix(after, "\n") || after == "" && allEqual(t.rest)) {
		end = "$"
	}
	left := leftContext(before)
	onLine := left != "" && len(left) <= len(line)
	if onLine {
		add("", left, "", "")
		add("", left, right, end)
	}
	// The name of a header or a parameter is its context.
	named := s.Part == observe.PartHeader || s.Part == observe.PartTrailer || s.Part == observe.PartQuery
	// In a name, a prefix of one letter or an extension is context enough.
	inName := (s.Part == observe.PartFileName || s.Part == observe.PartURL) && strings.Trim(line+right, "/") != ""
	if len(line) <= maxContext && (onLine || hasWord(right) || named || inName) {
		add("^", line, right, end)
	} else if hasWord(right) {
		add("", "", right, "")
	}
	if left != "" && !onLine {
		add("", left, right, end)
	}
	// A token on the first line has only the line below as context.
	if below, ok := strings.CutPrefix(after, "\n"); ok && before == "" {
		if next := rightContext(below, allEqual(t.rest)); hasWord(next) {
			add("^", "", "\n"+next, "")
		}
	}
	return rules
}

// hasWord reports whether a text has two letters in a row outside its labels.
func hasWord(text string) bool { return leftContext(text) != "" }

// leftContext returns the end of a text from its last word, which may be on the
// line above. Labels do not count, or noise could anchor more noise.
func leftContext(text string) string {
	lines := 0
	for i := len(text) - 1; i > 0 && len(text)-i < maxContext && lines < 2; i-- {
		switch open := strings.LastIndexByte(text[max(i-maxContext, 0):i], '<'); {
		case text[i] == '\n':
			lines++
		case text[i] == '>' && open >= 0 && slices.Contains([]string{"<token>", "<number>"}, text[max(i-maxContext, 0)+open:i+1]):
			i = max(i-maxContext, 0) + open
		case isText(text[i]) && isText(text[i-1]):
			start := i
			for start > 0 && (isText(text[start-1]) || isDigit(text[start-1])) {
				start--
			}
			if len(text)-start > maxContext {
				return ""
			}
			if at(text, start-1) == '<' {
				start--
			}
			return text[start:]
		}
	}
	return ""
}

// isText accepts letters of any script.
func isText(c byte) bool { return isLetter(c) || c >= 0x80 }

// rightContext returns the start of a text up to the end of its first word. The
// last word of an incomplete text may be the start of more noise.
func rightContext(text string, complete bool) string {
	if line, _, ended := strings.Cut(text, "\n"); ended {
		text, complete = line, true
	}
	start := skip(text, 0, func(c byte) bool { return !isText(c) && !isDigit(c) })
	end := skip(text, start, isText)
	if end == len(text) && !complete || end > maxContext {
		end = min(start, maxContext)
	}
	return text[:end]
}

func quoteContext(text string) string {
	return strings.NewReplacer("\n", `\n`, "\r", `\r`, "\t", `\t`, "\x1b", `\x1b`).Replace(regexp.QuoteMeta(text))
}

func generalContext(text string) string {
	pattern, done := "", 0
	numbers(text, func(start, end int) int {
		pattern, done = pattern+quoteContext(text[done:start])+`\d+`, end
		return end
	})
	return pattern + quoteContext(text[done:])
}
