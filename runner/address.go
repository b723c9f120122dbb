package runner

import (
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/observe"
)

// noteAddress has a side's own address read alike on both sides.
func (r *runState) noteAddress(base *url.URL) {
	hosts := []string{base.Host}
	// A local server may know itself by either name.
	if other := map[string]string{"localhost": "127.0.0.1", "127.0.0.1": "localhost"}[base.Hostname()]; other != "" && base.Port() != "" {
		hosts = append(hosts, net.JoinHostPort(other, base.Port()))
	}
	facts := &r.o.Facts
	path := strings.TrimSuffix(base.EscapedPath(), "/")
	facts.BasePath = r.session.masker.Text(path)
	for _, host := range hosts {
		origin := base.Scheme + "://" + host
		facts.Places = append(facts.Places, observe.Place{Text: origin + path, Label: "<self>"})
		if path != "" {
			facts.Places = append(facts.Places, observe.Place{Text: origin, Label: "<self-origin>"})
		}
		// Without a port the host is a mere name, which ordinary data may hold too.
		if base.Port() != "" {
			facts.Places = append(facts.Places, observe.Place{Text: host, Label: "<self-address>"})
		}
	}
}

// showAddress undoes noteAddress, for an error whose reader needs the address.
func (r *runState) showAddress() {
	r.o.Facts.Places = slices.DeleteFunc(slices.Clone(r.o.Facts.Places), func(p observe.Place) bool { return strings.HasPrefix(p.Label, "<self") })
}

// rebased returns the candidate with the oracle's base path in place of its own,
// in the headers that link by path alone. A mask cannot do that: a path such as
// /v2 is ordinary data elsewhere, and one of the bases is often empty.
func rebased(oracle, candidate *Observation) *Observation {
	to, from := oracle.Facts.BasePath, candidate.Facts.BasePath
	if to == from {
		return candidate
	}
	moved := *candidate
	moved.Steps = slices.Clone(candidate.Steps)
	for i := range min(len(oracle.Steps), len(moved.Steps)) {
		theirs, step := oracle.Steps[i].Response, &moved.Steps[i]
		if theirs == nil || step.Response == nil {
			continue
		}
		response := *step.Response
		response.Header, step.Response = slices.Clone(response.Header), &response
		for j, field := range response.Header {
			// Both sides may link to the same place outside their bases.
			if field.Name != "location" && field.Name != "content-location" || slices.Contains(theirs.Header, field) {
				continue
			}
			alike := func(f observe.Field) bool { return f.Name == field.Name && isBelow(f.Value, to) }
			if isBelow(field.Value, from) && slices.ContainsFunc(theirs.Header, alike) {
				response.Header[j].Value = to + field.Value[len(from):]
			}
		}
	}
	return &moved
}

// isBelow reports whether link is a path at or under base.
func isBelow(link, base string) bool {
	rest, ok := strings.CutPrefix(link, base)
	return ok && strings.HasPrefix(link, "/") && !strings.HasPrefix(link, "//") && (rest == "" || strings.ContainsAny(rest[:1], "/?#"))
}
