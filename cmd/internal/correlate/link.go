package correlate

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

// A link is a part of a slot's text that an earlier reply handed out.
type link struct {
	start, end int
	*offer
}

// link finds the values of a request that earlier replies handed out.
func (s *session) link(x *exchange) {
	s.restoreCondition(x)
	s.linkCookies(x)
	whole := s.offers.links[x.Target]
	if whole != nil && x.step.Request != nil && strings.Contains(x.Target, "?") {
		x.follow(whole)
	}
	s.rewrite(x, func(at slot) []link {
		at.links = s.linksIn(x, at)
		for _, l := range at.links {
			l.use(x, at)
		}
		if at.place == inPath && at.links == nil && whole != nil && x.follows == nil && x.step.Request != nil {
			x.follow(whole)
		}
		x.slots = append(x.slots, at)
		return at.links
	})
	// A route is not captured each time that a client comes back to it.
	if x.follows != nil && !strings.ContainsAny(x.Target, digits) {
		delete(s.offers.links, x.Target)
	}
	for _, at := range x.slots {
		if at.links == nil && (at.place != inPath || x.follows == nil) {
			s.noteUnlinked(x, at)
		}
	}
	for _, at := range x.slots {
		for _, value := range at.values() {
			s.offers.sent[value] = true
		}
	}
}

func (x *exchange) follow(o *offer) {
	x.follows, o.captured = o, true
	join(x, o.from)
}

func (o *offer) use(x *exchange, at slot) {
	o.captured = true
	if at.isCredential() && len(o.value) >= secret.MinLength {
		o.Secret, o.Volatile, o.At = true, false, nil
		if o.key == "" || o.key == "value" {
			o.Name = strings.Replace(strings.ToLower(at.name), "authorization", "token", 1)
		}
	}
	join(x, o.from)
}

// restoreCondition keeps If-None-Match where its value can be captured. Without the
// header a fresh server does not answer 304.
func (s *session) restoreCondition(x *exchange) {
	r, tag := x.step.Request, x.Header.Get("If-None-Match")
	switch {
	case r == nil:
	case tag == "*" || s.offers.named[[2]string{"(version)", tag}] != nil:
		r.Headers = append(r.Headers, cases.Field{Name: "If-None-Match", Value: placeholder.Literal(tag)})
	case x.Status == http.StatusNotModified:
		x.step.Recorded = &cases.Recorded{Status: "200"}
	}
}

func (s *session) linksIn(x *exchange, at slot) []link {
	if at.place == inPath {
		return s.linksInPath(x, at)
	}
	start := 0
	if at.place == inHeader {
		start = secret.SchemeLength(at.name, at.text)
	}
	role, noun := roleOf(at.name)
	switch {
	case strings.HasPrefix(strings.ToLower(at.name), "if-"):
		noun = "(version)"
	case role == plain:
		noun = at.name
	}
	if o := s.find(x, at, cmp.Or(noun, at.noun), at.text[start:]); o != nil {
		return []link{{start, len(at.text), o}}
	}
	// What stands beside a part of a credential would be written out.
	if at.isCredential() || at.number {
		return nil
	}
	at.typed = false
	return s.linksInText(x, at, at.text, 0)
}

// linksInPath takes a short id only after the name of its kind, as in /posts/2.
func (s *session) linksInPath(x *exchange, at slot) (links []link) {
	path, _, _ := strings.Cut(at.text, "?")
	offset, noun := 0, ""
	for segment := range strings.SplitSeq(path, "/") {
		bare, _, _ := strings.Cut(strings.Replace(segment, ":", ".", 1), ".")
		if o := s.find(x, at, noun, match.Unescape(segment)); o != nil {
			links = append(links, link{offset, offset + len(segment), o})
		} else if o := s.find(x, at, noun, bare); o != nil {
			links = append(links, link{offset, offset + len(bare), o})
		} else {
			links = append(links, s.linksInText(x, at, segment, offset)...)
		}
		offset, noun = offset+len(segment)+1, cmp.Or(nounOf(segment), noun)
	}
	return append(links, s.linksInText(x, at, at.text[len(path):], len(path))...)
}

// linksInText finds distinct values among the words of a text, the longest first.
func (s *session) linksInText(x *exchange, at slot, text string, offset int) (links []link) {
	var search func(from, to int, alphabets []string)
	search = func(from, to int, alphabets []string) {
		for start, end := range tokens(text[from:to], alphabets[0]) {
			start, end = start+from, end+from
			if end-start < secret.MinDistinct {
				continue
			}
			if o := s.find(x, at, "", text[start:end]); o != nil {
				links = append(links, link{offset + start, offset + end, o})
			} else if len(alphabets) > 1 {
				search(start, end, alphabets[1:])
			}
		}
	}
	search(0, len(text), []string{"-_.~+/=", "-_.", "-_"})
	return links
}

// find returns the offer of a value, if a capture can give it to the slot.
func (s *session) find(x *exchange, at slot, noun, value string) *offer {
	o := s.offers.named[[2]string{noun, value}]
	if role, _ := roleOf(at.name); o == nil {
		// A short id may be a year or a price where nothing says that it is an id.
		if o = s.offers.distinct[value]; o != nil && len(value) < secret.MinDistinct && isNumber(value) && at.place != inPath && role == plain {
			return nil
		}
	}
	if o == nil || value == "" {
		return nil
	}
	from := o.from
	if at.typed && o.number && !at.number {
		o = o.quoted()
	} else if at.typed && !o.number && at.number {
		o = nil
	}
	if o == nil || !o.locate() {
		join(x, from)
		s.doubt(x, value, "an earlier reply has the value in %s, but no capture could take it in this form", at)
		return nil
	}
	return o
}

// noteUnlinked names the values that a fresh server may not know.
func (s *session) noteUnlinked(x *exchange, at slot) {
	if !x.succeeded() {
		return
	}
	if at.place == inPath {
		for _, segment := range at.values() {
			newest := s.offers.newest
			switch {
			case s.offers.sent[segment] && len(segment) >= secret.MinDistinct:
			case isRandom(segment) && x.Status != http.StatusCreated:
				s.doubt(x, segment, "no reply handed out the id in the path, so both sides must start with it")
			case newest != nil && newest.value == segment && !newest.captured && !strings.Contains(newest.from.path()+"/", "/"+segment+"/"):
				s.doubt(x, segment+at.text, "the %s in the path is also the id that the last write returned; capture it if it is that id", segment)
			}
		}
		return
	}
	isLogin := strings.HasPrefix(strings.ToLower(at.text), "basic ") || strings.Contains(strings.ToLower(at.name), "key")
	if at.isCredential() && !isLogin && (at.place == inHeader || strings.Contains(strings.ToLower(at.name), "token") || strings.Contains(strings.ToLower(at.name), "srf")) {
		s.doubt(x, at.text, "no reply handed out the credential in %s, so it is a variable; record the login too if it expires", at)
	}
}

// sends reports whether the request has a value as an id or a segment, so that a reply
// which has it only repeats it.
func (x *exchange) sends(value string) bool {
	if x.sent == nil {
		x.sent = map[string]bool{}
		for _, at := range x.slots {
			role, noun := roleOf(at.name)
			values := at.values()
			if at.place == inPath && x.Method == http.MethodPost && nounOf(values[len(values)-1]) != "" && x.Status == http.StatusCreated {
				// The first comment on /posts/1 has the id 1 as well.
				continue
			}
			if at.place == inPath || role != plain && noun == "" {
				for _, value := range values {
					x.sent[value] = true
				}
			}
		}
	}
	return x.sent[value]
}

// values returns the segments of a path, or the slot's text with the random words in it.
func (at slot) values() []string {
	if at.place == inPath {
		path, _, _ := strings.Cut(at.text, "?")
		segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
		for i, segment := range segments {
			segments[i] = match.Unescape(segment)
		}
		return segments
	}
	values := []string{at.text}
	for start, end := range tokens(at.text, "-_") {
		if word := at.text[start:end]; isRandom(word) && word != at.text {
			values = append(values, word)
		}
	}
	return slices.Clip(values)
}
