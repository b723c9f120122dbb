package correlate

import (
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Verbatim returns the step for runner's JudgeAnswered that sends a request as it came,
// credentials included. omitted says why there is none.
func Verbatim(p *observe.Proxied, options Options) (step cases.Step, omitted string) {
	if framing, isRPC := rpcFraming(p); isRPC {
		s, err := newSession(options)
		if err != nil {
			return step, "an RPC whose protos cannot be read"
		}
		x := &exchange{Exchange: &cases.Exchange{Proxied: *p}}
		if omitted = s.decodeRPC(x, framing); omitted == "" {
			step = cases.Step{ID: "1", RPC: x.step.RPC}
			addHeader(&step, "Cookie", placeholder.Literal(strings.Join(p.Header["Cookie"], "; ")))
		}
		return step, omitted
	}
	r := &cases.Request{Method: p.Method, Path: placeholder.Literal(p.Target), Headers: make([]cases.Field, 0, len(p.Header))}
	for name, values := range p.Header {
		for _, value := range values {
			if value = placeholder.Literal(value); namesOwnAddress(p, name, value) {
				value = "${{ side.origin }}" + value[len(p.Origin):]
			}
			r.Headers = append(r.Headers, cases.Field{Name: name, Value: value})
		}
	}
	if p.Body != nil {
		r.Body = &cases.Data{Bytes: p.Body}
	}
	return cases.Step{ID: "1", Request: r}, ""
}

// namesOwnAddress reports whether a browser says in a header that it came from the server's own page.
func namesOwnAddress(p *observe.Proxied, name, value string) bool {
	return (name == "Origin" || name == "Referer") && strings.HasPrefix(value+"/", p.Origin+"/")
}

// Singles returns a step for each request, without links and without credentials, and
// the variables that stand for those. A step is nil if it would hold a credential.
// It keeps the headers that a recording drops, since any of them may cause a difference.
func Singles(list []*observe.Proxied, options Options) (steps []*cases.Step, variables, secrets []string, err error) {
	s, err := newSession(options)
	if err != nil {
		return nil, nil, nil, err
	}
	exchanges := make([]*exchange, len(list))
	for i, p := range list {
		x := &exchange{Exchange: &cases.Exchange{Proxied: *p}}
		x.decodeReply()
		if s.learnReply(x); s.decodeRequest(x) == "" {
			exchanges[i] = x
			x.restoreHeaders()
			s.linkCookies(x)
		}
	}
	// The first pass only shows the redactor every credential.
	for range 2 {
		s.redactor.EndLearning()
		steps = make([]*cases.Step, len(list))
		for i, x := range exchanges {
			if x == nil {
				continue
			}
			if step, ok := s.rewrite(x, func(slot) []link { return nil }); ok {
				addHeader(&step, "Cookie", s.cookieHeader(x.cookies))
				step.ID, steps[i] = "1", &step
			}
		}
	}
	variables, secrets = s.redactor.Names()
	return steps, variables, secrets, nil
}

func (x *exchange) restoreHeaders() {
	r := x.step.Request
	if r == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(x.Header)) {
		has := slices.ContainsFunc(r.Headers, func(f cases.Field) bool { return strings.EqualFold(f.Name, name) })
		// The step has the body decompressed, and sets the others by itself.
		if has || strings.HasPrefix(name, "Content-") || name == "Cookie" || name == "Te" {
			continue
		}
		for _, value := range x.Header[name] {
			if value != "" && value != "*/*" && !namesOwnAddress(&x.Proxied, name, value) {
				addHeader(&x.step, name, placeholder.Literal(value))
			}
		}
	}
}

// Route returns the words of a path that are no data, for the id of a case.
func Route(target string) string {
	path, _, _ := strings.Cut(target, "?")
	return strings.Join(slices.DeleteFunc(strings.Split(path, "/"), func(segment string) bool {
		return len(segment) > 3 && strings.ContainsAny(segment, digits+"%@") || isRandom(segment)
	}), " ")
}
