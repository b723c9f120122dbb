package selftest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/selftest/internal/mutation"
)

// addedHeader is the header that a mutant adds. With it, a message that has only the
// headers of its HTTP library still gets a header mutant.
const addedHeader = "x-mutant"

// selected returns the indexes in o of the requests that a selector counts.
func selected(o *observe.Observation, s mutation.Selector) (places []int) {
	for i, r := range o.Traffic {
		if s.Counts(r.Method, r.Path) {
			places = append(places, i)
		}
	}
	return places
}

func (p *planner) trafficTargets() []target {
	const routes = 20
	var list []target
	seen := map[string]bool{}
	for i, r := range p.runs[0].Traffic {
		kind := fmt.Sprint(r.Method, withoutDigits(r.Path), len(r.Query), len(r.Header))
		if seen[kind] || len(seen) == routes || r.Fault != "" {
			continue
		}
		seen[kind] = true
		selector := mutation.Selector{Method: r.Method, Path: r.Path}
		if selector.Nth = slices.Index(selected(p.runs[0], selector), i); len(selected(p.runs[1], selector)) == 0 {
			selector = mutation.Selector{Nth: i} // the path holds noise
		}
		list = append(list, p.requestTargets(i, selector)...)
	}
	return list
}

func (p *planner) requestTargets(i int, selector mutation.Selector) []target {
	r := p.runs[0].Traffic[i]
	place := fmt.Sprintf("#%d %s %s", i+1, r.Method, r.Path)
	find := func(o *observe.Observation) *observe.Request {
		if places := selected(o, selector); selector.Nth < len(places) {
			return &o.Traffic[places[selector.Nth]]
		}
		return &observe.Request{}
	}
	base := func(op mutation.Op, kind string) target {
		return target{name: "request-" + kind, channel: observe.ChannelTraffic, step: anyStep, spec: mutation.Spec{Op: op, Request: selector}}
	}
	count := func(o *observe.Observation) string { return fmt.Sprint(len(selected(o, selector))) }

	drop, repeat := base(mutation.RequestDrop, "drop"), base(mutation.RequestRepeat, "repeat")
	drop.change, drop.read = describe(place, "was not sent"), count
	drop.apply = func(o *observe.Observation) { o.Traffic = slices.Delete(o.Traffic, i, i+1) }
	repeat.change, repeat.read = describe(place, "was sent twice"), count
	repeat.apply = func(o *observe.Observation) { o.Traffic = slices.Insert(o.Traffic, i, r) }

	paths := p.tokenTargets(textSource{
		target: base(mutation.RequestPath, "path"), place: place,
		get: func(o *observe.Observation) *observe.Content {
			return new(observe.Text(mutation.PathText(find(o).Path)))
		},
		set: func(o *observe.Observation, text string) { find(o).Path = strings.ReplaceAll(text, "\n", "/") },
	})
	for k := range paths {
		// The selector does not find a request whose path has changed.
		want := paths[k].spec.AlterPath(r.Path)
		paths[k].hasChange = func(o *observe.Observation) bool {
			return selector.Method == "" || slices.ContainsFunc(o.Traffic, func(r observe.Request) bool { return r.Path == want })
		}
	}
	if len(paths) == 0 {
		longer := base(mutation.RequestPath, "path")
		longer.change = describe(place, "the path was made longer")
		longer.read = func(o *observe.Observation) string {
			return fmt.Sprint(slices.ContainsFunc(o.Traffic, func(r observe.Request) bool { return strings.HasSuffix(r.Path, mutation.AddedValue) }))
		}
		longer.apply = func(o *observe.Observation) { o.Traffic[i].Path = longer.spec.AlterPath(r.Path) }
		paths = []target{longer}
	}
	header := func(o *observe.Observation) *[]observe.Field { return &find(o).Header }
	return simulateIfWebSocket(r.Body, slices.Concat([]target{drop, repeat}, paths,
		p.fieldTargets(base(mutation.RequestQuery, "query"), place+" query", func(o *observe.Observation) *[]observe.Field { return &find(o).Query }),
		p.headerTargets(base(mutation.RequestHeader, "header"), place+" header", header),
		p.bodyTargets(textSource{
			target: base(mutation.RequestBody, "body"), place: place + " body",
			get: func(o *observe.Observation) *observe.Content { return &find(o).Body },
		}, r.Header)))
}

// simulateIfWebSocket marks the targets of a WebSocket, which a mutant's proxy only passes on.
func simulateIfWebSocket(body observe.Content, list []target) []target {
	if body.Format == codec.FormatWebSocket {
		for i := range list {
			list[i].simulated, list[i].spec.Op = true, mutation.None
		}
	}
	return list
}

func (p *planner) responseTargets(i int) []target {
	r := p.runs[0].Steps[i].Response
	if r == nil {
		return nil
	}
	find := func(o *observe.Observation) *observe.Response {
		return cmp.Or(stepOf(o, i).Response, &observe.Response{})
	}
	base := func(op mutation.Op, kind string) target {
		return target{name: "response-" + kind, channel: observe.ChannelResponse, step: i, spec: mutation.Spec{Op: op}}
	}
	place := func(part string) string { return observe.JoinWords(p.stepName(i), part) }
	body := textSource{
		target: base(mutation.ResponseBody, "body"), place: place("body"),
		indirect: traitsOf(&p.c.Steps[i]).indirectBody,
		get:      func(o *observe.Observation) *observe.Content { return &find(o).Body },
	}
	if p.oracle.Command != nil {
		body.spec = mutation.Spec{Op: mutation.StreamToken, Streams: []int{1}}
		return p.bodyTargets(body, nil)
	}
	list := p.bodyTargets(body, r.Header)
	if !p.c.Steps[i].IsHTTP() {
		return list // of a JSON-RPC reply or an answer, nothing else is compared
	}

	status := base(mutation.ResponseStatus, "status")
	status.change = describe(place("status"), fmt.Sprintf("%d became %d", r.Status, mutation.OtherCode(r.Status)))
	if r.Status == 0 {
		status.change = describe(place("status"), r.Code+" became another")
	}
	status.read = func(o *observe.Observation) string { return fmt.Sprint(find(o).Status, find(o).Code) }
	status.apply = func(o *observe.Observation) { find(o).Status = mutation.OtherCode(r.Status) }
	return simulateIfWebSocket(r.Body, slices.Concat([]target{status}, list,
		p.headerTargets(base(mutation.ResponseHeader, "header"), place("header"), func(o *observe.Observation) *[]observe.Field { return &find(o).Header })))
}

// fieldTargets changes the first value of each name.
func (p *planner) fieldTargets(base target, place string, fields func(*observe.Observation) *[]observe.Field) []target {
	var list []target
	seen := map[string]bool{}
	for i, f := range *fields(p.runs[0]) {
		if seen[f.Name] || isTransportHeader(f.Name) {
			continue
		}
		seen[f.Name], base.spec.Name = true, f.Name
		list = append(list, p.tokenTargets(textSource{
			target: base, place: place + " " + f.Name,
			get: func(o *observe.Observation) *observe.Content {
				return new(observe.Text(observe.Lookup(*fields(o), f.Name)))
			},
			set: func(o *observe.Observation, text string) { (*fields(o))[i].Value = text },
		})...)
	}
	return list
}

// isTransportHeader reports whether the HTTP library sets a header, or needs it to
// read the body. No mutant changes such a header.
func isTransportHeader(name string) bool {
	return name == "content-length" || name == "host" || strings.HasSuffix(name, "-encoding") || strings.HasPrefix(name, "(")
}

func (p *planner) headerTargets(base target, place string, header func(*observe.Observation) *[]observe.Field) []target {
	list := p.fieldTargets(base, place, header)
	added := base
	added.spec.Name, added.change = addedHeader, describe(place+" "+addedHeader, "was added")
	added.read = func(o *observe.Observation) string { return observe.Lookup(*header(o), addedHeader) }
	added.apply = func(o *observe.Observation) {
		*header(o) = append(*header(o), observe.Field{Name: addedHeader, Value: mutation.AddedValue})
	}
	return append(list, added)
}

// bodyTargets changes the tokens of a body, which was decoded according to header.
func (p *planner) bodyTargets(s textSource, header []observe.Field) []target {
	contentType := []observe.Field{{Name: "content-type", Value: observe.Lookup(header, "content-type")}}
	s.set = func(o *observe.Observation, text string) {
		body, was := s.get(o), *s.get(o)
		*body = observe.Text(text)
		if was.Data == nil {
			return
		}
		// The bytes of a binary format are its data as JSON.
		if old, err := codec.ParseJSON([]byte(head(&was, mutatedBytes)), 0); err == nil && codec.Equal(old, was.Data) {
			body.Data, _ = codec.ParseJSON([]byte(text), 0)
			body.Format = was.Format
		} else if decoded, err := observe.DecodeBody(p.store, contentType, body.Bytes, observe.BodyOptions{}); err == nil {
			*body = decoded
		}
	}
	return p.tokenTargets(s)
}
