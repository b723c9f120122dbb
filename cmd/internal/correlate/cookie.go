package correlate

import (
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/secret"
)

type cookie struct {
	name, value string
	// attributes is what follows the value in Set-Cookie.
	attributes string
	// offer is the reply that set a request's cookie, or nil.
	offer *offer
}

func parseSetCookie(line string) (c cookie) {
	pair, attributes, _ := strings.Cut(line, ";")
	name, value, _ := strings.Cut(pair, "=")
	return cookie{name: strings.TrimSpace(name), value: strings.TrimSpace(value), attributes: attributes}
}

func (s *session) offerCookie(x *exchange, line string) {
	c := parseSetCookie(line)
	if c.value == "" {
		return
	}
	capture := cases.Capture{Name: c.name, Header: "Set-Cookie", Regex: "^" + regexp.QuoteMeta(c.name) + "=([^;]*)", Secret: len(c.value) >= secret.MinDistinct}
	o := &offer{from: x, value: c.value, key: c.name, Capture: capture}
	s.offers.cookies[c.name+"="+c.value], x.offered = o, append(x.offered, o)
	// The run's jar returns the cookie, but only a capture says that each side makes its own.
	o.captured = capture.Secret && !s.offers.sent[c.value] && (isRandom(c.value) || secret.IsCookie(c.name, c.value))
	// A script may copy a cookie into a header or a form, against CSRF.
	if o.captured && s.offers.distinct[c.value] == nil {
		s.offers.distinct[c.value] = o
	}
	if parsed, err := http.ParseSetCookie(line); err == nil && !parsed.Expires.IsZero() {
		x.noteTime("expires", parsed.Expires.Format(time.RFC3339))
	}
}

// trackers start the names of cookies that only scripts of other companies read.
var trackers = []string{"_ga", "_gid", "_gcl", "_fb", "__utm", "_hj", "_pk_"}

func (s *session) linkCookies(x *exchange) {
	for pair := range strings.SplitSeq(strings.Join(x.Header["Cookie"], ";"), ";") {
		c := parseSetCookie(pair)
		if c.name+c.value == "" || slices.ContainsFunc(trackers, func(prefix string) bool { return strings.HasPrefix(c.name, prefix) }) {
			continue
		}
		// A page's script may have made a cookie of a token that it got.
		if c.offer = s.offers.cookies[c.name+"="+c.value]; c.offer == nil {
			c.offer = s.find(x, slot{place: inHeader, name: "Cookie"}, "", c.value)
		}
		if c.offer != nil {
			join(x, c.offer.from)
		} else if s.redactor.Cookie(c.name, c.value) && x.succeeded() {
			s.doubt(x, c.name, "no reply set the cookie %s, so it is a variable; record the login too if it expires", c.name)
		}
		x.cookies = append(x.cookies, c)
	}
}

// A jar follows the cookies that a run will hold by itself, by name.
type jar map[string]jarred

type jarred struct{ value, path string }

func (j jar) keep(x *exchange) {
	for _, line := range x.ReplyHeader["Set-Cookie"] {
		c := parseSetCookie(line)
		parsed, err := http.ParseSetCookie("c=v;" + c.attributes)
		if err != nil || parsed.MaxAge < 0 || parsed.MaxAge == 0 && !parsed.Expires.IsZero() && parsed.Expires.Before(x.Started.Add(time.Second)) {
			delete(j, c.name)
			continue
		}
		if parsed.Path == "" {
			parsed.Path = path.Dir(x.path())
		}
		// A run's jar refuses a cookie for the recorded domain, which is not the side's.
		if parsed.Domain == "" {
			j[c.name] = jarred{c.value, strings.TrimSuffix(parsed.Path, "/") + "/"}
		}
	}
}

// explicit returns the cookies that a step must name, so that it sends what the client
// did: those that the jar lacks, and without a value those that the client left out.
func (j jar) explicit(x *exchange) (list []cookie) {
	applies := func(held jarred) bool { return held.path != "" && strings.HasPrefix(x.path()+"/", held.path) }
	sent := map[string]bool{}
	for _, c := range x.cookies {
		if sent[c.name] = true; j[c.name].value != c.value || !applies(j[c.name]) {
			if list = append(list, c); c.offer != nil {
				c.offer.captured = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(j)) {
		if !sent[name] && j[name].value != "" && applies(j[name]) {
			list = append(list, cookie{name: name})
		}
	}
	return list
}

// cookieHeader writes cookies, with one variable for all that may be credentials.
func (s *session) cookieHeader(list []cookie) string {
	var pairs, hidden []string
	for _, c := range list {
		switch {
		case c.offer != nil:
			pairs = append(pairs, placeholder.Literal(c.name)+"="+c.offer.placeholder())
		case c.value != "" && (secret.IsCookie(c.name, c.value) || len(c.value) >= 16):
			hidden = append(hidden, c.name+"="+c.value)
		default:
			pairs = append(pairs, s.redactor.ReplaceKnown(c.name+"="+c.value))
		}
	}
	if hidden != nil {
		pairs = append(pairs, s.redactor.Cookies(strings.Join(hidden, "; ")))
	}
	return strings.Join(pairs, "; ")
}
