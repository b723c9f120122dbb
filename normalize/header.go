package normalize

import (
	"iter"
	"mime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/observe"
)

// message is the headers or trailers of a request or response, with its body.
type message struct {
	spot
	fields *[]observe.Field
	body   *observe.Content
}

func messages(o *Observation) iter.Seq[message] {
	return func(yield func(message) bool) {
		both := func(s spot, header, trailer *[]observe.Field, body *observe.Content) bool {
			last := s
			s.part, last.part = partHeader, partTrailer
			return yield(message{s, header, body}) && yield(message{last, trailer, body})
		}
		for _, step := range o.Steps {
			if r := step.Response; r != nil && !both(spot{channel: observe.ChannelResponse, step: step.ID}, &r.Header, &r.Trailer, &r.Body) {
				return
			}
		}
		for i := range o.Traffic {
			if r := &o.Traffic[i]; !both(requestSpot(i), &r.Header, &r.Trailer, &r.Body) {
				return
			}
		}
	}
}

func namesHeader(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(strings.ToLower(glob), name) })
}

// headerRule applies ignore_headers. For compare_headers, whose work was done
// when the defaults were dropped, it only finds out whether there is a match.
func (p *pair) headerRule(r *compiled) {
	for side, o := range p.sides {
		for m := range messages(o) {
			if !r.covers(m.spot) {
				continue
			}
			*m.fields = slices.DeleteFunc(*m.fields, func(f observe.Field) bool {
				p.ledger.matched = p.ledger.matched || namesHeader(r.CompareHeaders, f.Name)
				ignored := namesHeader(r.IgnoreHeaders, f.Name)
				if m.key = f.Name; ignored {
					p.ledger.noteText(side, m.spot, "", f.Value, "")
				}
				return ignored
			})
		}
	}
}

// dropDefaultHeaders removes or levels what the program's author did not choose.
func (p *pair) dropDefaultHeaders(rules []*compiled) {
	for _, o := range p.sides {
		for m := range messages(o) {
			kept := (*m.fields)[:0]
			for _, f := range *m.fields {
				asked := slices.ContainsFunc(rules, func(r *compiled) bool { return namesHeader(r.CompareHeaders, f.Name) && r.covers(m.spot) })
				if !asked && f.Name == "content-type" {
					f.Value = canonicalContentType(f.Value, m)
				}
				if asked || !chosenByLibrary(f, m) {
					kept = append(kept, f)
				}
			}
			*m.fields = kept
		}
	}
}

func chosenByLibrary(f observe.Field, m message) bool {
	switch f.Name {
	case "user-agent", "x-user-agent", "server", "date", "connection", "keep-alive", "proxy-connection",
		"content-length", "transfer-encoding", "te", "trailer", "accept-encoding", "http2-settings", "sec-fetch-mode",
		"grpc-encoding", "grpc-accept-encoding", "grpc-timeout", "grpc-previous-rpc-attempts", "x-grpc-web",
		"connect-protocol-version", "connect-content-encoding", "connect-accept-encoding", "connect-timeout-ms":
		return true
	case "content-encoding":
		// A body that is not in the encoding which it claims is a fault of the program.
		return m.body.Format != "encoded"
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

func canonicalContentType(value string, m message) string {
	kind, parameters, err := mime.ParseMediaType(value)
	if err != nil {
		return value
	}
	if m.body.Data != nil {
		delete(parameters, "boundary")
	}
	if charset, ok := parameters["charset"]; ok {
		parameters["charset"] = strings.ToLower(charset)
		// A browser reads text without a charset in another encoding, so there it counts.
		shown := m.channel == observe.ChannelResponse && strings.HasPrefix(kind, "text/") && kind != "text/event-stream"
		if strings.EqualFold(charset, "utf-8") && !shown {
			delete(parameters, "charset")
		}
	}
	if strings.HasPrefix(kind, "application/grpc") {
		kind = strings.TrimSuffix(kind, "+proto")
	}
	if canonical := mime.FormatMediaType(kind, parameters); canonical != "" {
		return canonical
	}
	return value
}
