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

// A Dialect is one of the two readings of "METHOD host/path?query". Suites depend
// on each difference, and a change could let a forbidden request pass.
//
//	                     Route                    Expectation
//	*                    stays in its segment     crosses "/"
//	GET                  also takes HEAD          takes only GET
//	{name...} and **     take the rest            are as {name} and *
//	a stray brace        is an error              is text
//	the path             is required              may be left out
//	the scheme           must agree               is ignored
//	the host             is as for path.Match     is read as a path is
//	a query value        is exact                 is read as a path is
//	a name without =     has no value             has any value
type Dialect uint8

const (
	// Route is the dialect of the stub's routes.
	Route Dialect = iota
	// Expectation is that of expect.traffic, where forbidding /public/* must forbid
	// everything below /public/.
	Expectation
)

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
	if method, rest, spaced := strings.Cut(target, " "); (spaced || d == Expectation) && !strings.Contains(method, "/") {
		switch {
		case method == "*":
		case d == Route && !isToken(method):
			return nil, fmt.Errorf("%q is not a method", method)
		case d == Expectation && strings.TrimFunc(method, isMethodLetter) != "":
			return nil, remedy.Add(fmt.Errorf("%q is not a request", written), `write a method and a path, such as "POST /v1/notes"`)
		default:
			p.Method = strings.ToUpper(method)
		}
		target = strings.TrimSpace(rest)
	}
	if d == Expectation {
		if target == "" || target == "*" {
			return p, nil
		}
		target = withoutScheme(target)
	} else if scheme, rest, ok := strings.Cut(target, "://"); ok && isToken(scheme) {
		if scheme != "http" && scheme != "https" {
			return nil, remedy.Add(fmt.Errorf("the scheme is %q", scheme), "use http or https")
		}
		if p.scheme, target = scheme, rest; !strings.Contains(rest, "/") {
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
	p.setExpectation(host, "/"+rest, query)
	return p, nil
}

func isToken(text string) bool { return httpguts.ValidHeaderFieldName(text) }

func isMethodLetter(r rune) bool { return r == '-' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' }

func withoutScheme(target string) string {
	return strings.TrimPrefix(strings.TrimPrefix(target, "http://"), "https://")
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

func (p *Request) setExpectation(host, path, query string) {
	compile := func(text string) Part {
		part, _ := Expectation.compile(text) // This dialect accepts any text.
		return part
	}
	if p.Path = []Part{compile(path)}; host != "" {
		p.host = compile(strings.ToLower(host))
	}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			value = "*"
		}
		if name = Unescape(name); name != "" {
			// Of two values for one name, the last counts.
			p.query = slices.DeleteFunc(p.query, func(q parameter) bool { return q.name == name })
			p.query = append(p.query, parameter{name, compile(value)})
		}
	}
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
	return Route.compile(text)
}

// compile turns * and {name} into a regular expression.
func (d Dialect) compile(text string) (part Part, err error) {
	part.Text = text
	expr := "(?s)^"
	for rest := text; rest != ""; {
		end := strings.IndexAny(rest+"*", "*{")
		name, after, closed := strings.Cut(rest[1:], "}")
		switch {
		case rest[0] == '*':
			expr, rest = expr+".*", rest[1:]
		case d == Expectation && end == 0 && closed:
			expr, rest = expr+"[^/]+", after
		case d == Expectation:
			end = max(end, 1)
			expr, rest = expr+regexp.QuoteMeta(strings.ToValidUTF8(Unescape(rest[:end]), "\uFFFD")), rest[end:]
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
	return ok && p.TakesMethod(r.Method) && p.TakesHost(r.Origin, "") && p.Lacks(func() []observe.Field { return r.Query }) == nil
}

// TakesMethod reports whether the method matches.
func (p *Request) TakesMethod(method string) bool {
	if p.dialect == Expectation {
		return p.Method == "" || strings.EqualFold(p.Method, method)
	}
	return p.Method == "" || p.Method == method || p.Method == http.MethodGet && method == http.MethodHead
}

// TakesHost reports whether the origin matches. For a request that has none, a
// route looks at the Host header.
func (p *Request) TakesHost(origin, hostHeader string) bool {
	if p.host.Text == "" {
		return true
	}
	if p.dialect == Expectation {
		host := strings.ToLower(withoutScheme(origin))
		name, _, _ := strings.Cut(host, ":")
		return p.host.takes(host) || p.host.takes(name)
	}
	scheme, host, proxied := strings.Cut(origin, "://")
	if !proxied {
		scheme, host = p.scheme, strings.ToLower(hostHeader)
	}
	_, want, _ := strings.Cut(Origin(scheme, p.host.Text), "://")
	withPort, _ := path.Match(want, host)
	withoutPort, _ := path.Match(p.host.Text, HostName(host))
	return (p.scheme == "" || p.scheme == scheme) && host != "" && (want == host || withPort || withoutPort)
}

// TakesPath reports whether the path matches, with the values of a route's names.
func (p *Request) TakesPath(path string) (params []observe.Field, ok bool) {
	if p.dialect == Expectation {
		return nil, p.Path == nil || p.Path[0].takes(path) || p.Path[0].takes(Unescape(path))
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
		if !slices.ContainsFunc(query(), func(f observe.Field) bool { return f.Name == want.name && want.value.takes(f.Value) }) {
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
