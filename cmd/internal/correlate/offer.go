package correlate

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/secret"
)

// An offer is a value that a reply handed out.
type offer struct {
	from   *exchange
	value  string
	number bool
	// key is what the reply called the value.
	key string
	// Capture says how to take it. Its Name is a proposal until the case is written.
	cases.Capture
	// within is the text in which a pattern has yet to find the value, at offset.
	within string
	offset int
	// captured is set if the step needs the capture: a later one uses the value, or it must be masked.
	captured bool
	// asText is the same value as a string, for a request that quotes a number.
	asText *offer
}

// offers finds the offer of a value.
type offers struct {
	// distinct has the values that are linked wherever they stand, and named the
	// others, by their noun and value.
	distinct map[string]*offer
	named    map[[2]string]*offer
	// links has targets, and cookies "name=value".
	links, cookies map[string]*offer
	// sent has the values that the client had first. A reply only repeats those.
	sent map[string]bool
	// newest is the id from the last write.
	newest *offer
}

func newOffers() offers {
	return offers{distinct: map[string]*offer{}, named: map[[2]string]*offer{}, links: map[string]*offer{}, cookies: map[string]*offer{}, sent: map[string]bool{}}
}

// A leaf is a string or number in a document.
type leaf struct {
	*codec.Value
	// key is the nearest one above it, and noun the thing that it belongs to.
	key, noun, path string
}

// walk visits the leaves below a value. It leaves out those under a key that is
// itself an id, since a fresh server has no such path.
func walk(at leaf, visit func(leaf)) {
	switch {
	case at.Value == nil:
	case at.Kind == codec.Array:
		for i, item := range at.Items {
			walk(leaf{item, at.key, at.noun, at.path + "[" + strconv.Itoa(i) + "]"}, visit)
		}
	case at.Kind == codec.Object:
		noun := cmp.Or(nounOf(at.key), at.noun)
		for _, m := range at.Members {
			if !isRandom(m.Key) {
				walk(leaf{m.Value, m.Key, noun, codec.ChildPath(at.path, m.Key)}, visit)
			}
		}
	case at.Kind != codec.Null:
		visit(at)
	}
}

// learnReply shows the redactor the credentials that a reply hands out.
func (s *session) learnReply(x *exchange) {
	learn := func(name, value string) {
		if len(value) >= secret.MinDistinct && !strings.Contains(value, " ") && secret.IsCredential(name, value) {
			s.redactor.Learn(name, value)
		}
	}
	for _, f := range observe.Fields(x.ReplyHeader) {
		if f.Name == "set-cookie" {
			c := parseSetCookie(f.Value)
			s.redactor.Cookie(c.name, c.value)
		} else if !strings.HasPrefix(f.Name, "access-control-") {
			learn(f.Name, f.Value[secret.SchemeLength(f.Name, f.Value):])
		}
	}
	walk(leaf{Value: x.data}, func(l leaf) { learn(l.key, l.Text) })
}

// index adds what a reply hands out. Where a value stands in several places, the first
// of these is taken: data, a header, a form field, any text.
func (s *session) index(x *exchange) {
	walk(leaf{x.data, "", x.noun(), "$"}, func(l leaf) {
		if l.Kind != codec.Bool {
			s.offer(&offer{from: x, value: l.Text, number: l.Kind == codec.Number, key: l.key, Capture: cases.Capture{JSON: l.path}}, l.noun)
		}
	})
	for _, header := range []http.Header{x.ReplyHeader, x.Trailer} {
		for _, name := range slices.Sorted(maps.Keys(header)) {
			for i, value := range header[name] {
				s.indexHeader(x, name, value, i == 0)
			}
		}
	}
	if x.data == nil {
		s.indexText(x)
	}
	s.indexTokens(x, "", x.text)
	if strings.Contains(x.text, x.Origin+"/") && x.Seq > 0 {
		s.counts.Add("answered with the server's own address in the body; a client that follows it goes around the proxy", 1)
	}
}

// offer indexes a value by what its key says of it. noun is the thing that holds it.
func (s *session) offer(o *offer, noun string) {
	x, value := o.from, o.value
	if value == "" || len(value) > 16<<10 {
		return
	}
	if known := s.offers.distinct[value]; known != nil && known.Secret && known.from != x && x.wrote() && isSession(o.key) && o.Header == "" {
		// Two logins within a second may give one token, which they need not do again.
		o.Name, o.Secret, o.captured = o.key, true, true
		join(x, known.from)
		s.addDistinct(o)
		return
	} else if known != nil && (!known.isShort() || !x.mints(o)) {
		known.noteRepeat(o)
		return
	}
	role, own := roleOf(o.key)
	noun, o.Name = cmp.Or(own, noun), o.key
	if role == identifies && own == "" {
		o.Name = noun + " " + o.key
	}
	inList := strings.Contains(o.JSON, "[") && !strings.Contains(o.JSON, "['") && !x.wrote()
	switch _, isTime := timeOf(value); {
	case s.offers.sent[value] && (isRandom(value) || len(value) >= secret.MinDistinct || x.sends(value)):
	case role == plain && isLink(value):
		s.offerLink(o)
	case role != cursor && len(value) >= secret.MinLength && !o.number && !strings.Contains(value, " ") && secret.IsCredential(o.key, value) && (isRandom(value) || isSession(o.key)):
		o.Secret, o.captured = true, isSession(o.key) && (isRandom(value) || len(value) >= 16) && !inList && o.Header == ""
		s.addDistinct(o)
	case role == identifies && x.wrote() && isMinted(value, o.number):
		o.Volatile, o.captured, s.offers.newest = true, true, o
		s.addDistinct(o)
	case isRandom(value) || (role == identifies || role == cursor) && len(value) >= secret.MinDistinct && isMinted(value, o.number):
		o.Volatile = (x.wrote() || x.afterWrite || role == cursor || role == version) && !isDigest(o.key)
		// A UUID from a write, or one that only names the request, is another each time.
		o.captured = o.Volatile && x.wrote() && match.IsUUID(value) || strings.Contains(strings.Join(secret.Words(o.key), ""), "requestid") && !inList
		o.Volatile = o.Volatile || o.captured
		s.addDistinct(o)
	case isTime && role == plain:
		if x.noteTime(o.key, value) {
			s.addNamed(o.key, o)
		}
	case role == cursor || role == version:
		s.addNamed(noun, o)
	case role != plain && x.wrote() && !x.sends(value) && (own == "" || s.offers.named[[2]string{noun, value}] == nil):
		if s.addNamed(noun, o); role == identifies && own == "" {
			s.offers.newest = o
		}
	case role == identifies:
		if known := s.offers.named[[2]string{noun, value}]; known != nil {
			join(x, known.from)
		}
	}
}

func (s *session) addDistinct(o *offer) {
	if o.isShort() {
		o.At = []string{cmp.Or(anyIndex(o.JSON), "$.id")}
	}
	s.offers.distinct[o.value], o.from.offered = o, append(o.from.offered, o)
}

func (s *session) addNamed(noun string, o *offer) {
	key := [2]string{noun, o.value}
	if known := s.offers.named[key]; known == nil || known.from != o.from {
		s.offers.named[key], o.from.offered = o, append(o.from.offered, o)
	}
}

// isShort reports whether a volatile value must say where it stands.
func (o *offer) isShort() bool { return o.Volatile && len(o.value) < secret.MinDistinct }

// mints reports whether a write may have made a short id anew that an earlier one made too.
func (x *exchange) mints(o *offer) bool {
	role, own := roleOf(o.key)
	return role == identifies && own == "" && x.Status == http.StatusCreated && !x.sends(o.value) && !slices.ContainsFunc(x.offered, func(e *offer) bool { return e.value == o.value })
}

// noteRepeat takes note that a later reply shows the value too.
func (o *offer) noteRepeat(again *offer) {
	if o.Volatile && o.from.wrote() {
		join(again.from, o.from)
	}
	if path := anyIndex(again.JSON); o.isShort() && path != "" && !slices.Contains(o.At, path) {
		o.At = append(o.At, path)
	}
}

var listIndex = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[\d+\]`) })

func anyIndex(path string) string { return listIndex().ReplaceAllString(path, "[*]") }

// noteTime reports whether a time was taken from the clock: it is the time of the
// request, or an expiry that is a whole number of minutes from it.
func (x *exchange) noteTime(key, text string) bool {
	t, _ := timeOf(text)
	// The server's clock may be off from the client's.
	now, err := http.ParseTime(x.ReplyHeader.Get("Date"))
	if err != nil {
		now = x.Started
	}
	slack, offset := 2*time.Second+x.Elapsed, t.Sub(now).Round(time.Minute)
	if t.Sub(now.Add(offset)).Abs() > slack || offset != 0 && (offset < 0 || !strings.Contains(strings.ToLower(key), "exp")) {
		return false
	}
	if !slices.Contains(x.offsets, offset) {
		x.offsets = append(x.offsets, offset)
	}
	return true
}

// fixedHeaders describe a reply, and hand out nothing.
var fixedHeaders = []string{"Date", "Server", "Content-Type", "Content-Length", "Content-Security-Policy", "Cache-Control", "Expires", "Vary", "Keep-Alive"}

func (s *session) indexHeader(x *exchange, name, value string, first bool) {
	capture := cases.Capture{Header: name}
	switch {
	case slices.Contains(fixedHeaders, name):
	case name == "Set-Cookie":
		s.offerCookie(x, value)
	case name == "Link":
		for _, m := range linkValue().FindAllStringSubmatch(value, -1) {
			capture.Regex, capture.Name = `<([^>]*)>[^,]*?`+regexp.QuoteMeta(m[2]), m[3]
			s.offerLink(&offer{from: x, value: m[1], Capture: capture})
		}
	case !first:
	case name == "Location" || name == "Content-Location":
		s.indexLocation(x, capture, value)
	case name == "Etag":
		// A client repeats the last one that it got.
		o := &offer{from: x, value: value, Capture: cases.Capture{Name: "etag", Header: name, Volatile: isRandom(value)}}
		s.addNamed("(version)", o)
	case name == "Last-Modified":
		x.noteTime(name, value)
	default:
		if n := secret.SchemeLength(name, value); n > 0 {
			value, capture.Regex = value[n:], ` +(.+)`
		}
		s.offer(&offer{from: x, value: value, key: name, Capture: capture}, x.noun())
	}
}

var linkValue = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<([^>]*)>[^,]*?(rel="?(\w+))`) })

func (s *session) indexLocation(x *exchange, capture cases.Capture, value string) {
	capture.Name = "location"
	s.offerLink(&offer{from: x, value: value, Capture: capture})
	path, _, _ := strings.Cut(strings.TrimPrefix(value, x.Origin), "?")
	before, id := "", strings.TrimSuffix(path, "/")
	if at := strings.LastIndexByte(id, '/'); at >= 0 {
		before, id = id[:at], id[at+1:]
	}
	noun := lastNoun(before)
	if known := s.offers.named[[2]string{noun, id}]; nounOf(id) == "" && !strings.Contains(id, "%") && (known == nil || known.from != x) {
		capture.Regex = `([^/?]+)/?(?:\?|$)`
		s.offer(&offer{from: x, value: id, key: "id", Capture: capture}, noun)
	}
	s.indexTokens(x, capture.Header, value)
}

func isLink(text string) bool {
	return len(text) > 1 && text[0] == '/' && !isRandom(text) || strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

// offerLink indexes a URL on the recorded server by its path and query.
func (s *session) offerLink(o *offer) {
	target := strings.TrimPrefix(o.value, o.from.Origin)
	_, query, _ := strings.Cut(target, "?")
	for _, f := range observe.QueryFields(query) {
		o.Secret = o.Secret || secret.IsCredential(f.Name, f.Value) && len(f.Value) >= secret.MinLength
		o.Volatile = o.Volatile || isRandom(f.Value)
	}
	o.Volatile = o.Volatile && !o.Secret
	for start, end := range tokens(target, "-_") {
		if known := s.offers.distinct[target[start:end]]; known != nil {
			known.noteRepeat(o)
		}
	}
	// A link in a body that has no query is as likely to be a route that the client knows.
	if strings.HasPrefix(target, "/") && (query != "" || o.Header != "") {
		s.offers.links[target], o.from.offered = o, append(o.from.offered, o)
	}
}
