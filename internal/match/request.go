package match

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/remedy"
)

// A Dialect is one of the readings of "METHOD host/path?query". Suites depend on each
// difference, and a change could let a forbidden request pass.
//
//	                     Route                    Required and Forbidden
//	*                    stays in its segment     crosses "/"; also works in a query
//	GET                  also takes HEAD          takes only GET
//	a name without =     has no value             has any value
//	+ in a query         is a space               is a space or a plus
//
// An expectation may also leave out the path, and have a stray brace.
type Dialect uint8

const (
	// Route is the dialect of the stub's routes.
	Route Dialect = iota
	// Required is that of traffic.contains.
	Required
	// Forbidden is that of traffic.not_contains. It also takes the requests that a server
	// may treat alike: another scheme, a method in lower case, %2F for "/" and the reverse.
	// Of two values for one name in the query, it asks only for the last.
	Forbidden
)

// escapedSlash stands for %2F in an unescaped path. It is not a character.
const escapedSlash = "\uFFFF"

// Request is a parsed pattern. What it leaves out matches anything.
type Request struct {
	Method string
	// Path has a part for each segment of a route, or one for all of an
	// expectation's path.
	Path []Part
	// AnyPrefix lets a base path stand before a route's segments.
	AnyPrefix bool

	dialect Dialect
	scheme  string
	host    Part
	query   []parameter
}

// Part is a piece of a pattern that may hold wildcards.
type Part struct {
	Text string
	// Rest is set for a segment that takes all the remaining ones.
	Rest bool
	// expr, if set, matches instead of Text. names has an entry for each of its groups.
	expr  *regexp.Regexp
	names []string
}

type parameter struct {
	name  string
	value Part
}

// Escape writes the value of a placeholder so that Parse finds no wildcard in it.
// The value may still be a host or several segments.
func (d Dialect) Escape(value string) string {
	if d == Route {
		return strings.NewReplacer("%2F", "/", "%3A", ":", "&", "%26", "+", "%2B").Replace(url.PathEscape(value))
	}
	return strings.NewReplacer("%", "%25", "*", "%2A", "?", "%3F", "{", "%7B", "&", "%26", "=", "%3D", " ", "%20").Replace(value)
}

// Parse reads a pattern. written is the pattern before its placeholders were
// expanded, for the errors that quote all of it.
func (d Dialect) Parse(text, written string) (*Request, error) {
	p := &Request{dialect: d}
	target := strings.TrimSpace(text)
	if method, rest, spaced := strings.Cut(target, " "); (spaced || d != Route) && !strings.Contains(method, "/") {
		switch {
		case method == "*":
		case d == Route && !isToken(method):
			return nil, fmt.Errorf("%q is not a method", method)
		case d != Route && strings.TrimFunc(method, isMethodLetter) != "":
			return nil, remedy.Add(fmt.Errorf("%q is not a request", written), `write a method and a path, such as "POST /v1/notes"`)
		default:
			p.Method = strings.ToUpper(method)
		}
		target = strings.TrimSpace(rest)
	}
	if d != Route && (target == "" || target == "*") {
		return p, nil
	}
	if scheme, rest, ok := strings.Cut(target, "://"); ok && isToken(scheme) {
		if scheme != "http" && scheme != "https" {
			return nil, remedy.Add(fmt.Errorf("the scheme is %q", scheme), "use http or https")
		}
		if p.scheme, target = scheme, rest; d == Route && !strings.Contains(rest, "/") {
			target += "/"
		}
	}
	target, query, _ := strings.Cut(target, "?")
	host, rest, hasPath := strings.Cut(target, "/")
	switch {
	case d == Route && !hasPath:
		return nil, remedy.Add(errors.New("it has no path"), `write one such as "GET /v1/notes/{id}"`)
	case d == Route:
		return p, p.setRoute(host, rest, query)
	case !hasPath:
		return nil, fmt.Errorf(`the path in %q must start with "/"`, written)
	}
	p.setExpectation(host, "/"+rest, query, text != written)
	return p, nil
}

func isToken(text string) bool { return httpguts.ValidHeaderFieldName(text) }

func isMethodLetter(r rune) bool {
	return r == '-' || '0' <= r && r <= '9' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z'
}

func (p *Request) setRoute(host, segments, query string) error {
	if _, err := path.Match(host, ""); strings.ContainsAny(host, " {}") || err != nil {
		return remedy.Add(fmt.Errorf("%q is not a host", host), "start the path with /")
	}
	p.host.Text = strings.ToLower(host)
	for _, f := range observe.QueryFields(query) {
		p.query = append(p.query, parameter{f.Name, Part{Text: f.Value}})
	}
	var names []string
	texts := strings.Split(segments, "/")
	for i, text := range texts {
		part, err := parseSegment(text)
		if err != nil {
			return err
		}
		if part.Rest && i < len(texts)-1 {
			return fmt.Errorf("%s takes the rest of the path, so it must come last", text)
		}
		for _, name := range part.names {
			if slices.Contains(names, name) {
				return remedy.Add(fmt.Errorf("{%s} stands twice", name), "rename one")
			}
			names = append(names, name)
		}
		p.Path = append(p.Path, part)
	}
	return nil
}

// setExpectation takes hasValues for a pattern with placeholders. A client may escape
// a slash in the value of one, or not.
func (p *Request) setExpectation(host, path, query string, hasValues bool) {
	slash, escaped := "/", escapedSlash
	if hasValues || p.dialect == Forbidden {
		slash = "[/" + escapedSlash + "]"
	}
	if p.dialect == Forbidden {
		escaped = slash
	}
	slashes := strings.NewReplacer("/", slash, escapedSlash, escaped)
	p.Path = []Part{compileExpectation(path, func(text string) string { return slashes.Replace(quote(unescapeSegments(text))) })}
	p.host = compileExpectation(strings.ToLower(host), func(text string) string { return quote(Unescape(text)) })
	for pair := range strings.SplitSeq(query, "&") {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			value = "*"
		}
		if name = Unescape(name); name == "" {
			continue
		}
		p.query = slices.DeleteFunc(p.query, func(q parameter) bool { return p.dialect == Forbidden && q.name == name })
		p.query = append(p.query, parameter{name, compileExpectation(value, func(text string) string {
			words := strings.Split(text, "+")
			for i, word := range words {
				words[i] = quote(Unescape(word))
			}
			return strings.Join(words, "[ +]")
		})})
	}
}

func quote(text string) string { return regexp.QuoteMeta(strings.ToValidUTF8(text, "\uFFFD")) }

func unescapeSegments(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = strings.ReplaceAll(Unescape(segment), "/", escapedSlash)
	}
	return strings.Join(segments, "/")
}

var wildcard = regexp.MustCompile(`\*|\{[^}]*\}`)

// compileExpectation accepts any text. literal gives the expression for the text between wildcards.
func compileExpectation(text string, literal func(string) string) Part {
	expr, end := "(?s)^", 0
	for _, span := range wildcard.FindAllStringIndex(text, -1) {
		expr, end = expr+literal(text[end:span[0]]), span[1]
		if found := text[span[0]:end]; found == "*" || strings.HasSuffix(found, "...}") {
			expr += ".*"
		} else {
			expr += "[^/]+"
		}
	}
	compiled, _ := regexp.Compile(expr + literal(text[end:]) + "$") // Only its size could fail, and the text then matches itself.
	return Part{Text: text, expr: compiled}
}

func parseSegment(text string) (Part, error) {
	name, isRest := strings.CutSuffix(text, "...}")
	switch {
	case text == "**":
		return Part{Text: text, Rest: true}, nil
	case isRest && strings.HasPrefix(name, "{") && isToken(name[1:]):
		return Part{Text: text, Rest: true, names: []string{name[1:]}}, nil
	case !strings.ContainsAny(text, "{}*"):
		return Part{Text: Unescape(text)}, nil
	}
	return compileSegment(text)
}

// compileSegment turns * and {name} into a regular expression.
func compileSegment(text string) (part Part, err error) {
	part.Text = text
	expr := "(?s)^"
	for rest := text; rest != ""; {
		end := strings.IndexAny(rest+"*", "*{")
		name, after, closed := strings.Cut(rest[1:], "}")
		switch {
		case rest[0] == '*':
			expr, rest = expr+".*", rest[1:]
		case end == 0 && closed && isToken(name) && !strings.Contains(name, "."):
			// A route's segment is matched once it is unescaped, so it may hold a slash.
			expr, rest, part.names = expr+"(.+)", after, append(part.names, name)
		case end > 0 && !strings.Contains(rest[:end], "}"):
			expr, rest = expr+regexp.QuoteMeta(Unescape(rest[:end])), rest[end:]
		default:
			return part, fmt.Errorf("%q is not a segment such as {id}, {rest...} or *", text)
		}
	}
	part.expr, err = regexp.Compile(expr + "$")
	return part, err
}

func (p Part) takes(text string) bool {
	return p.expr == nil && text == p.Text || p.expr != nil && p.expr.MatchString(text)
}

// Takes reports whether a recorded request matches.
func (p *Request) Takes(r *observe.Request) bool {
	_, ok := p.TakesPath(r.Path)
	return ok && p.TakesMethod(r.Method) && p.TakesHost(r.Origin, observe.Lookup(r.Header, "host")) && p.Lacks(func() []observe.Field { return r.Query }) == nil
}

// TakesMethod reports whether the method matches.
func (p *Request) TakesMethod(method string) bool {
	return p.Method == "" || p.Method == method || p.dialect == Forbidden && strings.EqualFold(p.Method, method) ||
		p.dialect == Route && p.Method == http.MethodGet && method == http.MethodHead
}

// TakesHost reports whether the origin matches. For a request that has none, it
// looks at the Host header.
func (p *Request) TakesHost(origin, hostHeader string) bool {
	if p.host.Text == "" {
		return true
	}
	scheme, host, proxied := strings.Cut(origin, "://")
	if !proxied {
		scheme, host = p.scheme, strings.ToLower(hostHeader)
	}
	_, want, _ := strings.Cut(Origin(scheme, p.host.Text), "://")
	withPort, _ := path.Match(want, host)
	withoutPort, _ := path.Match(p.host.Text, HostName(host))
	return (p.scheme == "" || p.scheme == scheme || p.dialect == Forbidden) &&
		(host != "" && (want == host || withPort || withoutPort) || p.dialect != Route && (p.host.takes(host) || p.host.takes(HostName(host))))
}

// TakesPath reports whether the path matches, with the values of a route's names.
func (p *Request) TakesPath(path string) (params []observe.Field, ok bool) {
	if p.dialect != Route {
		return nil, p.Path == nil || p.Path[0].takes(path) || p.Path[0].takes(unescapeSegments(path))
	}
	for p.AnyPrefix && strings.Count(path, "/") > len(p.Path) {
		path = path[1+strings.IndexByte(path[1:], '/'):]
	}
	for _, part := range p.Path {
		if path, ok = strings.CutPrefix(path, "/"); !ok {
			return nil, false
		}
		end := strings.IndexByte(path, '/')
		if end < 0 || part.Rest {
			end = len(path)
		}
		text := Unescape(path[:end])
		path = path[end:]
		var values []string
		switch {
		case part.Rest:
			values = []string{text}
		case part.expr != nil:
			if values = part.expr.FindStringSubmatch(text); values == nil {
				return nil, false
			}
			values = values[1:]
		case text != part.Text:
			return nil, false
		}
		for i, name := range part.names {
			params = append(params, observe.Field{Name: name, Value: values[i]})
		}
	}
	return params, path == ""
}

// Lacks returns the name of the first parameter of the pattern that is not in the
// query, or nil. It calls query only if the pattern has parameters.
func (p *Request) Lacks(query func() []observe.Field) *string {
	for i, want := range p.query {
		if !slices.ContainsFunc(query(), func(f observe.Field) bool {
			return (f.Name == want.name || p.dialect != Route && f.Name == strings.ReplaceAll(want.name, "+", " ")) && want.value.takes(f.Value)
		}) {
			return &p.query[i].name
		}
	}
	return nil
}

// HasName reports whether a route's path has {name}.
func (p *Request) HasName(name string) bool {
	return slices.ContainsFunc(p.Path, func(part Part) bool { return slices.Contains(part.names, name) })
}

// NearestPath returns a route's path with each wildcard filled from path, so that
// an edit distance counts only what no wildcard accepts.
func (p *Request) NearestPath(path string) string {
	given := strings.Split(path, "/")[1:]
	nearest := ""
	for i, part := range p.Path {
		switch {
		case i < len(given) && part.Rest:
			part.Text = strings.Join(given[i:], "/")
		case i < len(given) && part.takes(given[i]):
			part.Text = given[i]
		}
		nearest += "/" + part.Text
	}
	return nearest
}

// Unescape decodes the percent escapes of a path. It leaves a malformed path as it is.
func Unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// Origin joins a scheme and a host. It leaves out what clients write in more than
// one way: the case of the host, and a default port.
func Origin(scheme, host string) string {
	host = strings.ToLower(host)
	switch scheme {
	case "http":
		host = strings.TrimSuffix(host, ":80")
	case "https":
		host = strings.TrimSuffix(host, ":443")
	}
	return scheme + "://" + host
}

// HostName returns a host without its port and brackets.
func HostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		return name
	}
	return strings.Trim(host, "[]")
}
