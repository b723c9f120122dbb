package normalize

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// message is the headers or trailers of a request or response.
type message struct {
	observe.Spot
	fields *[]observe.Field
}

func messages(o *Observation) (all []message) {
	add := func(s observe.Spot, header, trailer *[]observe.Field) {
		last := s
		s.Part, last.Part = observe.PartHeader, observe.PartTrailer
		all = append(all, message{s, header}, message{last, trailer})
	}
	for _, step := range o.Steps {
		if r := step.Response; r != nil {
			add(observe.Spot{Channel: observe.ChannelResponse, Step: step.ID}, &r.Header, &r.Trailer)
		}
	}
	for i := range o.Traffic {
		add(observe.RequestSpot(i), &o.Traffic[i].Header, &o.Traffic[i].Trailer)
	}
	return all
}

func namesHeader(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(strings.ToLower(glob), name) })
}

// headerRule applies ignore_headers. dropDefaultHeaders has already applied
// compare_headers, so for that rule this only notes whether it matched.
func (p *pair) headerRule(r *compiled) {
	for side, o := range p.sides {
		for _, m := range messages(o) {
			if !r.covers(m.Spot) {
				continue
			}
			*m.fields = slices.DeleteFunc(*m.fields, func(f observe.Field) bool {
				p.changes.matched = p.changes.matched || namesHeader(r.CompareHeaders, f.Name)
				ignored := namesHeader(r.IgnoreHeaders, f.Name)
				if m.Key = f.Name; ignored {
					p.changes.noteText(side, m.Spot, "", f.Value, "")
				}
				return ignored
			})
		}
	}
}

// dropDefaultHeaders removes or normalizes what the program's author did not choose.
func (p *pair) dropDefaultHeaders(rules []*compiled) {
	for _, o := range p.sides {
		for _, m := range messages(o) {
			kept := (*m.fields)[:0]
			for _, f := range *m.fields {
				asked := slices.ContainsFunc(rules, func(r *compiled) bool { return namesHeader(r.CompareHeaders, f.Name) && r.covers(m.Spot) })
				if !asked && f.Name == "content-type" {
					f.Value = canonicalContentType(f.Value, m.Channel)
				}
				if !asked && f.Name == "cookie" {
					f.Value = sortCookies(f.Value)
				}
				if asked || !chosenByLibrary(f) {
					kept = append(kept, f)
				}
			}
			*m.fields = kept
		}
	}
}

// sortCookies undoes the order that a library's cookie jar chose. Of two cookies with one
// name a server takes the first, so their order stays.
func sortCookies(header string) string {
	cookies := strings.Split(header, "; ")
	slices.SortStableFunc(cookies, func(a, b string) int {
		a, _, _ = strings.Cut(a, "=")
		b, _, _ = strings.Cut(b, "=")
		return strings.Compare(a, b)
	})
	return strings.Join(cookies, "; ")
}

// normalizePathEscapes spells escapes one way: curl writes %c3%a9 where others write %C3%A9,
// and older libraries escape a tilde. It runs after the masks, which need the text
// as it was sent.
func (p *pair) normalizePathEscapes() {
	for _, o := range p.sides {
		for i := range o.Traffic {
			pieces := strings.Split(o.Traffic[i].Path, "%")
			for j := 1; j < len(pieces); j++ {
				if piece := pieces[j]; len(piece) >= 2 && all(piece[:2], isHex) {
					pieces[j] = strings.ToUpper(piece[:2]) + piece[2:]
				}
			}
			o.Traffic[i].Path = strings.ReplaceAll(strings.Join(pieces, "%"), "%7E", "~")
		}
	}
}

func chosenByLibrary(f observe.Field) bool {
	switch f.Name {
	case "user-agent", "x-user-agent", "server", "date", "connection", "keep-alive", "proxy-connection",
		"content-length", "transfer-encoding", "te", "trailer", "accept-encoding", "content-encoding",
		"http2-settings", "sec-fetch-mode",
		"grpc-encoding", "grpc-accept-encoding", "grpc-timeout", "grpc-previous-rpc-attempts", "x-grpc-web",
		"connect-protocol-version", "connect-content-encoding", "connect-accept-encoding", "connect-timeout-ms":
		return true
	case "accept":
		return slices.Contains([]string{
			"*/*",
			"application/json, text/plain, */*", // axios
			"text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", // Java
		}, f.Value)
	case "accept-language":
		return f.Value == "*"
	case "expect":
		return strings.EqualFold(f.Value, "100-continue")
	case "upgrade":
		return f.Value == "h2c"
	}
	return false
}

// canonicalContentType also drops the charset that fetch adds to a request's
// text. In a response it counts, since a browser reads the text differently.
func canonicalContentType(value, channel string) string {
	value = codec.CanonicalContentType(value)
	if channel == observe.ChannelTraffic {
		return strings.TrimSuffix(value, "; charset=utf-8")
	}
	return value
}
