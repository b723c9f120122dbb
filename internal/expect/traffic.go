package expect

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
)

// requestPattern is a parsed "METHOD host/path?query". A nil part matches all.
type requestPattern struct {
	method     string
	host, path *regexp.Regexp
	query      map[string]*regexp.Regexp
}

func parseRequest(template string, vars placeholder.Vars, adapt func(string) string) (requestPattern, error) {
	// Escaped, a value's own "*" or "?" stays literal; glob undoes the escapes.
	text, err := placeholder.Escaped(template, vars, func(value string) string {
		return strings.NewReplacer("%", "%25", "*", "%2A", "?", "%3F", "{", "%7B", "&", "%26", "=", "%3D", " ", "%20").Replace(adapt(value))
	})
	var p requestPattern
	target := strings.TrimSpace(text)
	if err != nil || target == "" {
		return p, err
	}
	if first, rest, _ := strings.Cut(target, " "); !strings.Contains(first, "/") {
		if first != "*" && strings.TrimFunc(first, isMethodLetter) != "" {
			return p, remedy.Add(fmt.Errorf("%q is not a request", template), `write a method and a path, such as "POST /v1/notes"`)
		}
		if first != "*" {
			p.method = strings.ToUpper(first)
		}
		target = strings.TrimSpace(rest)
	}
	if target == "" || target == "*" {
		return p, nil
	}
	target, query, _ := strings.Cut(target, "?")
	slash := strings.IndexByte(withoutScheme(target), '/')
	if slash < 0 {
		return p, fmt.Errorf(`the path in %q must start with "/"`, template)
	}
	target = withoutScheme(target)
	if slash > 0 {
		p.host = glob(strings.ToLower(target[:slash]))
	}
	p.path = glob(target[slash:])
	p.query = map[string]*regexp.Regexp{}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			value = "*"
		}
		if name != "" {
			p.query[unescape(name)] = glob(value)
		}
	}
	return p, nil
}

func isMethodLetter(r rune) bool { return r == '-' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' }

func withoutScheme(target string) string {
	return strings.TrimPrefix(strings.TrimPrefix(target, "http://"), "https://")
}

func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// glob lets "*" cross slashes, so that forbidding /public/* forbids all below
// it. "{name}" is one segment.
func glob(pattern string) *regexp.Regexp {
	var expr strings.Builder
	literal := func(text string) {
		expr.WriteString(regexp.QuoteMeta(strings.ToValidUTF8(unescape(text), "\uFFFD")))
	}
	for {
		i := strings.IndexAny(pattern, "*{")
		if i < 0 {
			literal(pattern)
			return regexp.MustCompile(`(?s)\A` + expr.String() + `\z`)
		}
		literal(pattern[:i])
		switch end := strings.IndexByte(pattern[i:], '}'); {
		case pattern[i] == '*':
			expr.WriteString(".*")
		case end < 0:
			literal("{")
		default:
			expr.WriteString("[^/]+")
			i += end
		}
		pattern = pattern[i+1:]
	}
}

func (p requestPattern) matches(r *observe.Request) bool {
	if p.method != "" && !strings.EqualFold(p.method, r.Method) {
		return false
	}
	if p.host != nil {
		host := strings.ToLower(withoutScheme(r.Origin))
		name, _, _ := strings.Cut(host, ":")
		if !p.host.MatchString(host) && !p.host.MatchString(name) {
			return false
		}
	}
	if p.path != nil && !p.path.MatchString(r.Path) && !p.path.MatchString(unescape(r.Path)) {
		return false
	}
	for name, value := range p.query {
		if !slices.ContainsFunc(r.Query, func(f observe.Field) bool { return f.Name == name && value.MatchString(f.Value) }) {
			return false
		}
	}
	return true
}

// requests returns those of the indexes whose requests want describes.
func (e *evaluation) requests(want Request, among []int) []int {
	pattern, err := parseRequest(want.Match, e.env.Vars, e.comparable)
	e.fault(err)
	var found []int
	for _, i := range among {
		r := &e.o.Traffic[i]
		if !pattern.matches(r) {
			continue
		}
		inner := evaluation{o: e.o, env: e.env, silent: true}
		inner.text(place{}, want.Body, func(*observe.Observation) (observe.Content, string) { return r.Body, "" })
		if e.err == nil {
			e.err = inner.err
		}
		if inner.Held == inner.Total {
			found = append(found, i)
		}
	}
	return found
}

// traffic checks the requests within bounds, or without any all of them.
func (e *evaluation) traffic(want *Traffic, step string, bounds *[2]int) {
	if want == nil {
		return
	}
	all := e.everyRequest()
	if bounds != nil {
		all = slices.DeleteFunc(all, func(i int) bool { return i < bounds[0] || i >= bounds[1] })
	}
	for _, request := range want.Contains {
		e.check(place{observe.ChannelTraffic, step, request.Match}, len(e.requests(request, all)) > 0, func() breach {
			expected := "a request " + request.String()
			if near := e.requests(Request{Match: request.Match}, all); len(near) > 0 {
				return breach{differ.Value, expected, e.listRequests(near, true), []string{expected, "other body"}, new(e.stableRequests(near))}
			}
			return breach{differ.Shape, expected, e.listRequests(all, false), []string{expected}, new(e.stableRequests(all))}
		})
	}
	for _, request := range want.NotContains {
		found := e.requests(request, all)
		e.check(place{observe.ChannelTraffic, step, request.Match}, len(found) == 0, func() breach {
			expected := "no request " + request.String()
			return breach{differ.Shape, expected, e.listRequests(found, request.Body != nil), []string{expected, e.stableRequests(found)}, nil}
		})
	}
	if want.MaxRepeats != nil {
		e.repeats(*want.MaxRepeats, step, all)
	}
}

func (e *evaluation) everyRequest() []int {
	all := make([]int, len(e.o.Traffic))
	for i := range all {
		all[i] = i
	}
	return all
}

// repeats counts requests that are alike but for their headers, which a retry
// often numbers.
func (e *evaluation) repeats(limit int, step string, among []int) {
	counts := map[string]int{}
	most, worst := 0, 0
	for _, i := range among {
		r := &e.o.Traffic[i]
		key := differ.Fingerprint(requestLine(r), e.canonical(r.Body))
		if counts[key]++; counts[key] > most {
			most, worst = counts[key], i
		}
	}
	e.check(place{observe.ChannelTraffic, step, "max_repeats"}, most <= limit, func() breach {
		expected := fmt.Sprintf("at most %d of any one request", limit)
		actual := fmt.Sprintf("%d of %s", most, requestLine(&e.o.Traffic[worst]))
		return breach{differ.Value, expected, actual, []string{expected, e.stableRequests([]int{worst}), strconv.Itoa(most)}, nil}
	})
}

func requestLine(r *observe.Request) string {
	line, separator := r.Method+" "+r.Origin+r.Path, "?"
	query := slices.Clone(r.Query)
	slices.SortStableFunc(query, func(a, b observe.Field) int { return strings.Compare(a.Name, b.Name) })
	for _, field := range query {
		line += separator + field.Name + "=" + field.Value
		separator = "&"
	}
	return line
}

func (e *evaluation) listRequests(indexes []int, withBodies bool) string {
	if len(indexes) == 0 {
		return "no requests"
	}
	lines := make([]string, len(indexes))
	for n, i := range indexes {
		lines[n] = requestLine(&e.o.Traffic[i])
		if withBodies {
			text, err := plain(e.o.Traffic[i].Body)
			e.fault(err)
			lines[n] += " " + string(text)
		}
	}
	return strings.Join(lines, "\n")
}

// stableRequests returns requests as they stand in a fingerprint.
func (e *evaluation) stableRequests(indexes []int) string {
	o := e.stable()
	if len(o.Traffic) != len(e.o.Traffic) {
		o = e.o
	}
	lines := make([]string, len(indexes))
	for n, i := range indexes {
		lines[n] = requestLine(&o.Traffic[i]) + " " + e.canonical(o.Traffic[i].Body)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// String says which requests are meant.
func (r Request) String() string {
	if r.Body.count() == 0 {
		return r.Match
	}
	return strings.TrimSpace(r.Match + " whose body " + r.Body.String())
}
