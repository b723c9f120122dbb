package expect

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/differ"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

func parseRequest(dialect match.Dialect, template string, vars placeholder.Vars, adapt func(string) string) (*match.Request, error) {
	text, err := placeholder.Escaped(template, vars, func(value string) string { return dialect.Escape(adapt(value)) })
	if err != nil {
		return nil, err
	}
	return dialect.Parse(text, template)
}

// requests returns the indexes, from among, of the requests that match want.
func (e *evaluation) requests(dialect match.Dialect, want Request, among []int) []int {
	pattern, err := parseRequest(dialect, want.Match, e.env.Vars, e.maskIfFrozen)
	if e.fault(err); err != nil {
		return nil
	}
	var found []int
	for _, i := range among {
		r := &e.o.Traffic[i]
		if dialect == match.Forbidden && observe.IsUnreadTunnel(*r) && pattern.Method != http.MethodConnect && pattern.TakesHost(r.Origin, "") {
			e.unread = cmp.Or(e.unread, observe.TunnelError(*r))
		}
		if !pattern.Takes(r) {
			continue
		}
		inner := evaluation{o: e.o, env: e.env, silent: true, forbidding: dialect == match.Forbidden}
		inner.text(place{observe.ChannelTraffic, "", want.Match}, want.Body, func(*observe.Observation) (observe.Content, string) { return r.Body, "" }, message{header: r.Header})
		e.err, e.unread = cmp.Or(e.err, inner.err), cmp.Or(e.unread, inner.unread)
		if inner.Held == inner.Total {
			found = append(found, i)
		}
	}
	return found
}

// traffic checks the requests within bounds, or all of them if bounds is nil.
func (e *evaluation) traffic(want *Traffic, step string, bounds *[2]int) {
	if want == nil {
		return
	}
	all := e.everyRequest()
	if bounds != nil {
		all = slices.DeleteFunc(all, func(i int) bool { return i < bounds[0] || i >= bounds[1] })
	}
	for _, request := range want.Contains {
		e.check(place{observe.ChannelTraffic, step, request.Match}, len(e.requests(match.Required, request, all)) > 0, func() violation {
			expected := "a request " + request.String()
			if near := e.requests(match.Required, Request{Match: request.Match}, all); len(near) > 0 {
				return violation{differ.Value, expected, e.listRequests(near, true), []string{expected, "other body"}, new(e.stableRequests(near))}
			}
			return violation{differ.Shape, expected, e.listRequests(all, false), []string{expected}, new(e.stableRequests(all))}
		})
	}
	for _, request := range want.NotContains {
		found := e.requests(match.Forbidden, request, all)
		e.check(place{observe.ChannelTraffic, step, request.Match}, len(found) == 0, func() violation {
			expected := "no request " + request.String()
			return violation{differ.Shape, expected, e.listRequests(found, request.Body != nil), []string{expected, e.stableRequests(found)}, nil}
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
		key := differ.Fingerprint(lineWithQuery(r), e.canonical(r.Body))
		if counts[key]++; counts[key] > most {
			most, worst = counts[key], i
		}
	}
	e.check(place{observe.ChannelTraffic, step, "max_repeats"}, most <= limit, func() violation {
		expected := fmt.Sprintf("at most %d of any one request", limit)
		actual := fmt.Sprintf("%d of %s", most, lineWithQuery(&e.o.Traffic[worst]))
		return violation{differ.Value, expected, actual, []string{expected, e.stableRequests([]int{worst}), strconv.Itoa(most)}, nil}
	})
}

func lineWithQuery(r *observe.Request) string {
	line, separator := observe.RequestLine(*r), "?"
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
		lines[n] = lineWithQuery(&e.o.Traffic[i])
		if withBodies {
			text, err := plain(e.o.Traffic[i].Body)
			e.fault(err)
			lines[n] += " " + string(text)
		}
	}
	return strings.Join(lines, "\n")
}

// stableRequests returns the normalized requests, for a fingerprint.
func (e *evaluation) stableRequests(indexes []int) string {
	o := e.stable()
	if len(o.Traffic) != len(e.o.Traffic) {
		o = e.o
	}
	lines := make([]string, len(indexes))
	for n, i := range indexes {
		lines[n] = lineWithQuery(&o.Traffic[i]) + " " + e.canonical(o.Traffic[i].Body)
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
