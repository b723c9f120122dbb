package normalize

import (
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// settleFields is the last step on headers and trailers.
func (p *pair) settleFields(rules []*compiled) {
	p.showErrorDetails(rules)
	p.unifyFields(rules)
}

// pairedMessages returns the headers and trailers that both sides have at one spot.
func (p *pair) pairedMessages() (pairs [][2]message) {
	oracle := map[observe.Spot]message{}
	for _, m := range messages(p.sides[0]) {
		oracle[m.Spot] = m
	}
	for _, m := range messages(p.sides[1]) {
		if first, ok := oracle[m.Spot]; ok {
			pairs = append(pairs, [2]message{first, m})
		}
	}
	return pairs
}

// unifyFields gives the candidate the oracle's spelling of each field that means the same.
// Fields that differ stay as they were sent, because their fingerprints are made from that.
func (p *pair) unifyFields(rules []*compiled) {
	for _, m := range p.pairedMessages() {
		oracle, candidate := *m[0].fields, *m[1].fields
		if slices.Equal(oracle, candidate) {
			continue
		}
		s := m[0].Spot
		for _, s.Key = range fieldNames(oracle, candidate) {
			a, b := valuesOf(oracle, s.Key), valuesOf(candidate, s.Key)
			if slices.Equal(a, b) || holdsCredential(s) || asksFor(rules, m[0].Spot, s.Key) {
				continue
			}
			succeeded := observe.Joined(oracle, "grpc-status") == "0" && observe.Joined(candidate, "grpc-status") == "0"
			if kind := equivalence(s.Key, a, b, succeeded); kind != "" {
				p.hideBuiltIn(kind, s, "", strings.Join(a, "\n"), strings.Join(b, "\n"))
				m[1].set(s.Key, a...)
			}
		}
	}
}

// equivalence names the reason why two lists of a field's lines mean the same, or returns "".
func equivalence(name string, a, b []string, succeeded bool) string {
	single := len(a) == 1 && len(b) == 1
	switch {
	case name == "grpc-message" && succeeded:
		return "message of an ok status"
	case name == "grpc-message" && single:
		x, errA := url.PathUnescape(a[0])
		y, errB := url.PathUnescape(b[0])
		if errA == nil && errB == nil && x == y {
			return "URL escapes"
		}
	case name == "upgrade" && single && strings.EqualFold(a[0], b[0]):
		return "header case"
	case len(a) == 0 || len(b) == 0 || isSingleValued(name):
	case strings.HasSuffix(name, "-bin") && slices.EqualFunc(listItems(a), listItems(b), sameBinary):
		return "binary metadata spelling"
	case isList(name) && slices.Equal(listItems(a), listItems(b)),
		// A header that one side repeats is a list. On one line, a space after a comma may be data.
		strings.Join(a, ", ") == strings.Join(b, ", "), strings.Join(a, ",") == strings.Join(b, ","):
		return "list header spelling"
	}
	return ""
}

func sameBinary(a, b string) bool {
	x, errA := rpcwire.DecodeBinary(a)
	y, errB := rpcwire.DecodeBinary(b)
	return a == b || errA == nil && errB == nil && slices.Equal(x, y)
}

// listItems splits the lines of a list header at the commas outside quotes and a link's brackets.
func listItems(lines []string) (items []string) {
	for _, line := range lines {
		var closer byte
		start := 0
		for i := 0; i < len(line); i++ {
			switch c := line[i]; {
			case closer == '"' && c == '\\':
				i++
			case closer != 0:
				if c == closer {
					closer = 0
				}
			case c == '"':
				closer = '"'
			case c == '<':
				closer = '>'
			case c == ',':
				items, start = append(items, strings.Trim(line[start:i], " \t")), i+1
			}
		}
		items = append(items, strings.Trim(line[start:], " \t"))
	}
	return items
}

// joinedLists returns fields with each list on one line, for a key that does not depend on that spelling.
func joinedLists(fields []observe.Field) (joined []observe.Field) {
	for _, name := range fieldNames(fields, nil) {
		values := valuesOf(fields, name)
		if !isSingleValued(name) && (len(values) > 1 || isList(name)) {
			values = []string{strings.Join(listItems(values), ", ")}
		}
		for _, value := range values {
			joined = append(joined, observe.Field{Name: name, Value: value})
		}
	}
	return joined
}

// isList reports whether a specification defines a header as a list with commas.
func isList(name string) bool {
	switch name {
	case "accept", "accept-charset", "accept-language", "accept-patch", "accept-post", "accept-ranges", "allow", "cache-control",
		"access-control-allow-headers", "access-control-allow-methods", "access-control-expose-headers", "access-control-request-headers",
		"content-language", "forwarded", "if-match", "if-none-match", "link", "pragma", "prefer", "preference-applied",
		"sec-websocket-protocol", "server-timing", "vary", "via", "x-forwarded-for":
		return true
	}
	return false
}

// isSingleValued reports whether clients read two lines of a header otherwise than one line with a
// comma. They refuse the second line, or keep only one, or take the comma for part of the value.
func isSingleValued(name string) bool {
	switch name {
	case "set-cookie", "cookie", "authorization", "proxy-authorization", "www-authenticate", "proxy-authenticate",
		"content-type", "content-length", "content-disposition", "content-location", "content-range", "location", "refresh",
		"host", "origin", "referer", "from", "user-agent", "server", "range", "max-forwards",
		"date", "age", "expires", "retry-after", "etag", "last-modified", "if-range", "if-modified-since", "if-unmodified-since",
		"strict-transport-security", "access-control-allow-origin", "access-control-allow-credentials", "access-control-max-age",
		"grpc-status", "grpc-message", observe.GRPCDetailsField:
		return true
	}
	return strings.HasPrefix(name, ":")
}
