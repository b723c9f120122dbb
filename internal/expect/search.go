package expect

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// message is what is known about a content besides its bytes. Only a body has any of it.
type message struct {
	header []observe.Field
	// trailer may hold bytes that followed the body.
	trailer []observe.Field
	// streamed is set if the content's lists hold the pieces of one text.
	streamed bool
	// absent says why the content is only a stand-in, in which nothing can be banned.
	absent string
}

// A reading is a content in each form in which a client could read it.
type reading struct {
	// texts has the content as it was sent, then in UTF-8, then the joined pieces of a stream.
	texts [][]byte
	data  *codec.Value
	// unreadable says why these may not show all of the content.
	unreadable error
	isUTF8     bool
	// others returns forms that only some clients read. A ban holds for them too.
	others func() [][]byte
}

func read(text []byte, content observe.Content, m message) *reading {
	r := &reading{texts: [][]byte{text}, data: content.Data}
	if m.header != nil {
		var decoded []byte
		if decoded, r.unreadable = observe.Readable(m.header, content); decoded != nil && !bytes.Equal(decoded, text) && (r.data == nil || r.data.Kind != codec.String) {
			r.texts = append(r.texts, decoded)
		}
	}
	r.isUTF8 = r.data != nil || utf8.Valid(r.texts[len(r.texts)-1])
	if r.data != nil && (m.streamed || content.IsStream()) {
		r.join(r.data, "", map[string]int{})
	}
	r.others = sync.OnceValue(func() [][]byte { return r.otherForms(m) })
	return r
}

// htmlReference finds the references that may stand for a letter or a digit. A suite bans
// markup to see that it is escaped, so the others stay.
var htmlReference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`&#?\w+;`) })

func (r *reading) otherForms(m message) (texts [][]byte) {
	text, contentType := r.texts[0], observe.Lookup(m.header, "content-type")
	for _, f := range m.trailer {
		if f.Name == observe.AfterReplyField {
			texts = append(texts, append(slices.Clip(text), f.Value...))
		}
	}
	if r.data != nil {
		return append(texts, codec.SocketBytes(r.data)...)
	}
	if bytes.HasPrefix(text, []byte("\x1f\x8b")) {
		plain, err := rpcwire.Inflate("gzip", text, codec.MaxDecoded)
		if err != nil && r.unreadable == nil {
			r.unreadable = fmt.Errorf("it starts as gzip does, but cannot be unpacked: %w", err)
		}
		texts = append(texts, plain)
	}
	if bytes.IndexByte(text, 0) >= 0 {
		texts = append(texts, codec.UTF16Readings(text)...)
	}
	switch format := codec.FormatOf(contentType); {
	case rpcwire.MediaType(contentType) == "text/html":
		texts = append(texts, htmlReference().ReplaceAllFunc(r.texts[len(r.texts)-1], func(reference []byte) []byte {
			if letter := html.UnescapeString(string(reference)); isWords(letter) {
				return []byte(letter)
			}
			return reference
		}))
	case format == codec.FormatForm:
		plain, _ := url.QueryUnescape(string(text)) // It is empty for a text that is no form.
		texts = append(texts, []byte(plain))
	case format == codec.FormatJSON:
		// Some servers give a stream of lines this type.
		if lines, err := codec.ParseJSONLines(text, observe.DefaultLimits().Depth); err == nil {
			joined := &reading{}
			joined.join(lines, "", map[string]int{})
			texts = append(texts, joined.texts...)
		}
	}
	return texts
}

// join adds a text for each place in the events of a stream: the strings there, in order.
func (r *reading) join(v *codec.Value, path string, places map[string]int) {
	if v.Kind == codec.String {
		i, seen := places[path]
		if !seen {
			i, places[path], r.texts = len(r.texts), len(r.texts), append(r.texts, nil)
		}
		piece := v.Text
		if strings.HasPrefix(piece, `"`) && (path == "" || path == "\x00data") {
			_ = json.Unmarshal([]byte(piece), &piece) // A piece that is not a JSON string stays as it is.
		}
		r.texts[i] = append(r.texts[i], piece...)
	}
	for _, item := range v.Items {
		r.join(item, path, places)
	}
	for _, m := range v.Members {
		r.join(m.Value, path+"\x00"+m.Key, places)
	}
}

func (r *reading) contains(part string) bool {
	return slices.ContainsFunc(r.texts, func(text []byte) bool { return bytes.Contains(text, []byte(part)) }) ||
		anyString(r.data, func(s string) bool { return strings.Contains(s, part) })
}

func (r *reading) matches(re *regexp.Regexp) bool {
	return matches(re, r.texts[0], r.data) || slices.ContainsFunc(r.texts[1:], func(text []byte) bool { return matches(re, text, nil) })
}

// jsonString also takes a string that the end of the text cuts short.
var jsonString = regexp.MustCompile(`"((?:[^"\\\n]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*)(?:"|\\?[^"\n]{0,4}\z)`)

// anyEscaped reports whether test holds for a JSON string with escapes, anywhere in
// text: in a log line, a file or another JSON string.
func anyEscaped(text []byte, test func(string) bool) bool {
	for line := range bytes.Lines(text) {
		if !bytes.Contains(line, []byte(`\`)) {
			continue
		}
		// A stray quote makes the text between two strings look like a string, so each quote may open one.
		for span := jsonString.FindSubmatchIndex(line); span != nil; span = jsonString.FindSubmatchIndex(line) {
			var s string
			if inner := line[span[2]:span[3]]; bytes.Contains(inner, []byte(`\`)) && json.Unmarshal(fmt.Appendf(nil, `"%s"`, inner), &s) == nil &&
				(test(s) || anyEscaped([]byte(s), test)) {
				return true
			}
			line = line[span[3]:]
		}
	}
	return false
}

// hides reports whether test holds behind a JSON escape, or in another form. Otherwise the error says
// why the content could still hold what is banned.
func (r *reading) hides(banned string, test func(string) bool) (bool, error) {
	switch {
	case slices.ContainsFunc(r.texts, func(text []byte) bool { return anyEscaped(text, test) }),
		slices.ContainsFunc(r.others(), func(text []byte) bool { return test(string(text)) }):
		return true, nil
	case r.unreadable == nil && !r.isUTF8 && utf8.ValidString(banned) && utf8.RuneCountInString(banned) < len(banned):
		return false, errors.New("it is not UTF-8, and declares no other charset")
	}
	return false, r.unreadable
}

// isWords is false for text such as a tab or a quote. A suite bans that to see that it is escaped.
func isWords(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
}

// findText reports whether part is in the content. If that would break an expectation, it
// also looks behind escapes, and content that cannot be read is a fault.
func (e *evaluation) findText(at place, r *reading, part string, banned bool) bool {
	return r.contains(part) || banned && e.findHidden(at, r, part, func(s string) bool { return isWords(part) && strings.Contains(s, part) })
}

// findPattern is findText for a pattern.
func (e *evaluation) findPattern(at place, r *reading, re *regexp.Regexp, banned bool) bool {
	if found := r.matches(re); found || !banned {
		return found
	}
	inStrings := searchesStrings(re)
	return e.findHidden(at, r, re.String(), func(s string) bool { return inStrings && slices.ContainsFunc(re.FindAllString(s, -1), isWords) })
}

func (e *evaluation) findHidden(at place, r *reading, banned string, test func(string) bool) bool {
	found, err := r.hides(banned, test)
	if err != nil && e.unread == nil {
		e.unread = fmt.Errorf("%s could not be searched for banned text: %w; make the side send what it declares, or compare it without a ban", observe.JoinWords(at.channel, at.path), err)
	}
	return found
}

// answerOf describes a step's response to the text matchers.
func answerOf(s *Spec, step *observe.Step) message {
	r := step.Response
	if r == nil {
		return message{}
	}
	m := message{header: r.Header, trailer: r.Trailer, streamed: step.Streamed}
	isNull := func(v *codec.Value) bool { return v.Kind == codec.Null }
	switch data := r.Body.Data; {
	case s.Refuses != nil && *s.Refuses || len(s.Status) > 0:
	case r.Code == observe.Refused:
		m.absent = `the side refused, and its reply holds no answer; if that is right, expect "refuses: true"`
	case s.Answer != nil && data != nil && (isNull(data) || step.Streamed && data.Kind == codec.Array && !slices.ContainsFunc(data.Items, func(v *codec.Value) bool { return !isNull(v) })):
		m.absent = "the answer is null"
	}
	return m
}
