package normalize

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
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

// set replaces the values of a name.
func (m message) set(name string, values ...string) {
	*m.fields = slices.DeleteFunc(*m.fields, func(f observe.Field) bool { return f.Name == name })
	for _, value := range values {
		*m.fields = append(*m.fields, observe.Field{Name: name, Value: value})
	}
}

func valuesOf(fields []observe.Field, name string) (values []string) {
	for _, f := range fields {
		if f.Name == name {
			values = append(values, f.Value)
		}
	}
	return values
}

// fieldNames returns the names in two lists, sorted.
func fieldNames(a, b []observe.Field) []string {
	names := mapped(slices.Concat(a, b), func(f observe.Field) string { return f.Name })
	slices.Sort(names)
	return slices.Compact(names)
}

// asksFor reports whether compare_headers names a field, which then counts as it was sent.
func asksFor(rules []*compiled, s observe.Spot, name string) bool {
	return slices.ContainsFunc(rules, func(r *compiled) bool { return namesHeader(r.CompareHeaders, name) && r.covers(s) })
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

// dropDefaultHeaders removes or normalizes what the program's author did not choose,
// and lists what that hid.
func (p *pair) dropDefaultHeaders(rules []*compiled) {
	p.withholdDetails()
	sizes := p.answeredSizes()
	written := map[observe.Spot][]observe.Field{}
	kept := map[observe.Spot][]observe.Field{}
	for side, o := range p.sides {
		for _, m := range messages(o) {
			before := *m.fields
			*m.fields = nil
			for _, f := range before {
				asked := f.Name == "content-length" && sizes[m.Spot] || asksFor(rules, m.Spot, f.Name)
				if !asked && f.Name == "content-type" {
					f.Value = canonicalContentType(f.Value, m.Channel)
				}
				if !asked && f.Name == "cookie" {
					f.Value = sortCookies(f.Value)
				}
				if asked || !chosenByLibrary(f) && !addedToHandshake(f, before) {
					*m.fields = append(*m.fields, f)
				}
			}
			if side == 0 {
				written[m.Spot], kept[m.Spot] = before, *m.fields
			} else if oracle, paired := written[m.Spot]; paired && !slices.Equal(oracle, before) {
				p.noteHeaders(m.Spot, [2][]observe.Field{oracle, before}, [2][]observe.Field{kept[m.Spot], *m.fields})
			}
		}
	}
	// A rule could match a value on its own line, and not the same value in a list.
	p.unifyFields(rules)
	p.noteErrorDetails(rules)
}

// answeredSizes finds the successful responses that state a length and have no body.
// They answer HEAD, where the length is what the client asked for.
func (p *pair) answeredSizes() map[observe.Spot]bool {
	sizes := map[observe.Spot]bool{}
	for i := range min(len(p.sides[0].Steps), len(p.sides[1].Steps)) {
		bare, stated := true, false
		for _, o := range p.sides {
			r := o.Steps[i].Response
			bare = bare && r != nil && r.Status/100 == 2 && r.Status != http.StatusNoContent && o.Steps[i].Exit.Complete() &&
				r.Body.Bytes.Len() == 0 && observe.Lookup(r.Header, "content-encoding") == ""
			stated = stated || bare && strings.Trim(observe.Lookup(r.Header, "content-length"), "0") != ""
		}
		if bare && stated {
			sizes[observe.Spot{Channel: observe.ChannelResponse, Step: p.sides[0].Steps[i].ID, Part: observe.PartHeader}] = true
		}
	}
	return sizes
}

// noteHeaders lists the headers that differed as written, and agree as kept.
func (p *pair) noteHeaders(s observe.Spot, written, kept [2][]observe.Field) {
	for _, s.Key = range fieldNames(written[0], written[1]) {
		a, b := observe.Joined(written[0], s.Key), observe.Joined(written[1], s.Key)
		if a == b || observe.Joined(kept[0], s.Key) != observe.Joined(kept[1], s.Key) {
			continue
		}
		kind := "ignored header"
		switch {
		case s.Key == "content-length" && a != "" && b != "", s.Key == "date" && isClock(a, p.runs[0]) && isClock(b, p.runs[1]):
			// The body is compared, and each side told the right time.
			continue
		case s.Key == "cookie":
			kind, a, b = "cookie order", cookieNames(a), cookieNames(b)
		case s.Key == "content-type" && codec.FormatOf(a) == codec.FormatMultipart:
			kind = "multipart boundary"
		case s.Key == "content-type":
			kind = "content type spelling"
		case strings.HasSuffix(s.Key, "content-encoding") || s.Key == "grpc-encoding":
			kind = "compression"
		}
		p.hideBuiltIn(kind, s, "", a, b)
	}
}

// isClock reports whether an HTTP date is about the time of a run.
func isClock(date string, run observe.Facts) bool {
	t, err := http.ParseTime(date)
	return err == nil && t.After(run.Start.Add(-time.Minute)) && t.Before(run.End.Add(time.Minute))
}

func cookieNames(header string) string {
	return strings.Join(mapped(strings.Split(header, "; "), func(cookie string) string {
		return cookie[:strings.IndexByte(cookie, '=')+1] + "…"
	}), "; ")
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
	oracle, candidate := p.sides[0].Traffic, p.sides[1].Traffic
	for i := range min(len(oracle), len(candidate)) {
		if a, b := oracle[i].Path, candidate[i].Path; a != b && canonicalEscapes(a) == canonicalEscapes(b) {
			p.hideBuiltIn("URL escapes", observe.RequestSpot(i), "path", a, b)
		}
	}
	for _, o := range p.sides {
		for i := range o.Traffic {
			o.Traffic[i].Path = canonicalEscapes(o.Traffic[i].Path)
		}
	}
}

func canonicalEscapes(path string) string {
	pieces := strings.Split(path, "%")
	for i := 1; i < len(pieces); i++ {
		if piece := pieces[i]; len(piece) >= 2 && all(piece[:2], isHex) {
			pieces[i] = strings.ToUpper(piece[:2]) + piece[2:]
		}
	}
	return strings.ReplaceAll(strings.Join(pieces, "%"), "%7E", "~")
}

func chosenByLibrary(f observe.Field) bool {
	switch f.Name {
	case "user-agent", "x-user-agent", "server", "date", "connection", "keep-alive", "proxy-connection",
		"content-length", "transfer-encoding", "te", "trailer", "accept-encoding", "content-encoding",
		observe.ReasonField, "http2-settings", "sec-fetch-mode", "sec-websocket-key", "sec-websocket-extensions",
		"grpc-accept-encoding", "grpc-timeout", "grpc-previous-rpc-attempts", "x-grpc-web",
		"connect-protocol-version", "connect-accept-encoding", "connect-timeout-ms":
		return true
	case "grpc-encoding", "connect-content-encoding":
		// A peer refuses another name, even if no message is compressed.
		return rpcwire.IsMessageEncoding(f.Value)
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

// addedToHandshake reports whether browsers and Node put a header on every WebSocket handshake.
func addedToHandshake(f observe.Field, all []observe.Field) bool {
	return (f.Name == "pragma" || f.Name == "cache-control") && f.Value == "no-cache" && observe.Lookup(all, "sec-websocket-version") != ""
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
