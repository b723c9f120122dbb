package stub

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/remedy"
)

// A pattern is a parsed "METHOD host/path?query".
type pattern struct {
	// An empty method, scheme or host matches any.
	method, scheme, host string
	segments             []segment
	query                []Field
	// anyPrefix lets a base path stand before the segments.
	anyPrefix bool
}

type segment struct {
	text string
	// wild is set for a segment with {name} or *, and names follows its groups.
	wild  *regexp.Regexp
	names []string
	// rest takes all remaining segments.
	rest bool
}

func parsePattern(text string) (*pattern, error) {
	p := new(pattern)
	target := strings.TrimSpace(text)
	if method, rest, ok := strings.Cut(target, " "); ok && !strings.Contains(method, "/") {
		if !isToken(method) {
			return nil, fmt.Errorf("%q is not a method", method)
		}
		if target = strings.TrimSpace(rest); method != "*" {
			p.method = strings.ToUpper(method)
		}
	}
	if scheme, rest, ok := strings.Cut(target, "://"); ok && isToken(scheme) {
		if scheme != "http" && scheme != "https" {
			return nil, remedy.Add(fmt.Errorf("the scheme is %q", scheme), "use http or https")
		}
		if p.scheme, target = scheme, rest; !strings.Contains(rest, "/") {
			target += "/"
		}
	}
	target, query, _ := strings.Cut(target, "?")
	p.query = observe.QueryFields(query)
	host, rest, ok := strings.Cut(target, "/")
	if !ok {
		return nil, remedy.Add(errors.New("it has no path"), `write one such as "GET /v1/notes/{id}"`)
	}
	if _, err := path.Match(host, ""); strings.ContainsAny(host, " {}") || err != nil {
		return nil, remedy.Add(fmt.Errorf("%q is not a host", host), "start the path with /")
	}
	p.host = strings.ToLower(host)
	return p, p.parsePath(rest)
}

func (p *pattern) parsePath(text string) error {
	var names []string
	parts := strings.Split(text, "/")
	for i, part := range parts {
		s, err := parseSegment(part)
		if err != nil {
			return err
		}
		if s.rest && i < len(parts)-1 {
			return fmt.Errorf("%s takes the rest of the path, so it must come last", part)
		}
		for _, name := range s.names {
			if slices.Contains(names, name) {
				return remedy.Add(fmt.Errorf("{%s} stands twice", name), "rename one")
			}
			names = append(names, name)
		}
		p.segments = append(p.segments, s)
	}
	return nil
}

func parseSegment(text string) (segment, error) {
	if text == "**" {
		return segment{text: text, rest: true}, nil
	}
	if name, ok := strings.CutSuffix(text, "...}"); ok && strings.HasPrefix(name, "{") && isToken(name[1:]) {
		return segment{text: text, rest: true, names: []string{name[1:]}}, nil
	}
	if !strings.ContainsAny(text, "{}*") {
		return segment{text: unescape(text)}, nil
	}
	s := segment{text: text}
	expression := "(?s)^"
	for rest := text; rest != ""; {
		switch at := strings.IndexAny(rest, "{}*"); {
		case at != 0:
			if at < 0 {
				at = len(rest)
			}
			expression, rest = expression+regexp.QuoteMeta(unescape(rest[:at])), rest[at:]
		case rest[0] == '*':
			expression, rest = expression+".*", rest[1:]
		default:
			name, after, closed := strings.Cut(rest[1:], "}")
			if rest[0] != '{' || !closed || !isToken(name) || strings.Contains(name, ".") {
				return s, fmt.Errorf("%q is not a segment such as {id}, {rest...} or *", text)
			}
			expression, rest, s.names = expression+"(.+)", after, append(s.names, name)
		}
	}
	var err error
	s.wild, err = regexp.Compile(expression + "$")
	return s, err
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (p *pattern) names() (names []string) {
	for _, s := range p.segments {
		names = append(names, s.names...)
	}
	return names
}

func (p *pattern) matchesMethod(method string) bool {
	return p.method == "" || p.method == method || p.method == http.MethodGet && method == http.MethodHead
}

func (p *pattern) matchesHost(rec *record) bool {
	if p.host == "" {
		return true
	}
	scheme, host, proxied := strings.Cut(rec.origin, "://")
	if !proxied {
		scheme, host = p.scheme, strings.ToLower(rec.host)
	}
	if p.scheme != "" && p.scheme != scheme {
		return false
	}
	_, want, _ := strings.Cut(joinOrigin(scheme, p.host), "://")
	withPort, _ := path.Match(want, host)
	withoutPort, _ := path.Match(p.host, hostName(host))
	return host != "" && (want == host || withPort || withoutPort)
}

// matchPath returns the values of the pattern's names.
func (p *pattern) matchPath(path string) (params []Field, ok bool) {
	if p.anyPrefix {
		for strings.Count(path, "/") > len(p.segments) {
			path = path[1+strings.IndexByte(path[1:], '/'):]
		}
	}
	for _, s := range p.segments {
		if path, ok = strings.CutPrefix(path, "/"); !ok {
			return nil, false
		}
		end := strings.IndexByte(path, '/')
		if end < 0 || s.rest {
			end = len(path)
		}
		text := unescape(path[:end])
		path = path[end:]
		var values []string
		switch {
		case s.rest:
			values = []string{text}
		case s.wild != nil:
			if values = s.wild.FindStringSubmatch(text); values == nil {
				return nil, false
			}
			values = values[1:]
		case text != s.text:
			return nil, false
		}
		for i, name := range s.names {
			params = append(params, Field{Name: name, Value: values[i]})
		}
	}
	return params, path == ""
}

// nearestPath returns the pattern's path with each wildcard filled from path, so
// that only what a wildcard cannot explain counts as distance.
func (p *pattern) nearestPath(path string) string {
	given := strings.Split(path, "/")[1:]
	var out strings.Builder
	for i, s := range p.segments {
		out.WriteByte('/')
		switch {
		case i < len(given) && s.rest:
			out.WriteString(strings.Join(given[i:], "/"))
		case i < len(given) && s.wild != nil && s.wild.MatchString(given[i]):
			out.WriteString(given[i])
		default:
			out.WriteString(s.text)
		}
	}
	return out.String()
}

// distance counts the edits between the starts of two texts.
func distance(a, b string) int {
	const mostCompared = 200
	a, b = a[:min(len(a), mostCompared)], b[:min(len(b), mostCompared)]
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			change := diagonal
			if a[i] != b[j] {
				change++
			}
			diagonal, row[j+1] = row[j+1], min(change, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
