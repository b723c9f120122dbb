package correlate

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/secret"
)

var (
	formTag   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)<(?:input|meta)\s[^>]*>`) })
	attribute = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\s(name|value|content)=["']([^"']*)["']`) })
)

// indexText adds what a reply hands out that is no data: the fields of a page's
// forms, or a body that is one word.
func (s *session) indexText(x *exchange) {
	if word := strings.TrimSpace(x.text); word != "" && len(word) < 4<<10 && !strings.ContainsAny(word, " \n<") {
		key := "value"
		if x.wrote() && isNumber(word) {
			key = "id"
		}
		s.offer(&offer{from: x, value: word, key: key, Capture: cases.Capture{Regex: `\S+`}}, x.noun())
		return
	}
	seen := map[string]bool{}
	for _, tag := range formTag().FindAllString(x.text, -1) {
		var name, value []string
		nameFirst := false
		for _, m := range attribute().FindAllStringSubmatch(tag, -1) {
			if strings.EqualFold(m[1], "name") {
				name, nameFirst = m, value == nil
			} else {
				value = m
			}
		}
		// A pattern finds only the first field of a name, and takes its value as it is spelled.
		if name == nil || value == nil || seen[name[2]] || strings.Contains(value[2], "&") || isRandom(name[2]) {
			continue
		}
		seen[name[2]] = true
		parts := [2]string{name[1] + `=["']` + regexp.QuoteMeta(name[2]) + `["']`, value[1] + `=["']([^"']*)["']`}
		if !nameFirst {
			parts[0], parts[1] = parts[1], parts[0]
		}
		s.offer(&offer{from: x, value: value[2], key: name[2], Capture: cases.Capture{Regex: parts[0] + `[^>]*?\s` + parts[1]}}, x.noun())
	}
}

// indexTokens adds the random words of a body or header that have no place of their own.
func (s *session) indexTokens(x *exchange, header, text string) {
	// A JWT has dots, and so has the name of a file that starts with an id.
	for _, also := range []string{"-_.", "-_"} {
		for start, end := range tokens(text, also) {
			word := text[start:end]
			if !isRandom(word) || s.offers.sent[word] {
				continue
			}
			o := &offer{from: x, value: word, within: text, offset: start, Capture: cases.Capture{Header: header, Volatile: x.wrote() || x.afterWrite}}
			if known := s.offers.distinct[word]; known != nil {
				known.noteRepeat(o)
			} else {
				s.addDistinct(o)
			}
		}
	}
}

// locate gives an offer in free text its pattern, and reports whether one finds it. The
// pattern starts with the text before the value, back to anything that may vary.
func (o *offer) locate() bool {
	if o.within == "" {
		return true
	}
	const context = 40
	before := o.within[max(0, o.offset-context):o.offset]
	before = before[strings.LastIndexAny(before, "\r\n")+1:]
	cut := 0
	for start, end := range tokens(before, "-_") {
		if word := before[start:end]; start == 0 && o.offset > len(before) && class(o.within[o.offset-len(before)-1]) != 0 || strings.ContainsAny(word, digits) || isRandom(word) {
			cut = end
		}
	}
	before = strings.ToValidUTF8(before[cut:], "")
	value := `([\w-]+)`
	if strings.Contains(o.value, ".") {
		value = `([\w.-]+)`
	}
	// The shortest context that has a word and finds the value is the likeliest to hold on both sides.
	for at := len(before) - 1; at >= 0; at-- {
		if at > 0 && (class(before[at]) == 0 || class(before[at-1]) != 0 || before[at-1] == '_') {
			continue
		}
		expr := regexp.QuoteMeta(before[at:]) + value
		if m := regexp.MustCompile(expr).FindStringSubmatch(o.within); m != nil && m[1] == o.value {
			words := secret.Words(before)
			o.Regex, o.within = expr, ""
			if len(words) > 0 {
				o.Name = cmp.Or(o.Name, words[len(words)-1])
			}
			return true
		}
	}
	return false
}

// quoted returns an offer of a number as a string, or nil.
func (o *offer) quoted() *offer {
	if o.asText != nil {
		return o.asText
	}
	expr := `"` + regexp.QuoteMeta(o.key) + `":\s*(\d+)`
	if m := regexp.MustCompile(expr).FindStringSubmatch(o.from.text); m != nil && m[1] == o.value {
		o.asText = &offer{from: o.from, value: o.value, Capture: cases.Capture{Name: o.Name + " text", Regex: expr}}
		o.from.offered = append(o.from.offered, o.asText)
	}
	return o.asText
}
