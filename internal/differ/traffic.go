package differ

import (
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

func (c *comparison) traffic(oracle, candidate, again *observe.Observation) {
	a, b := oracle.Traffic, candidate.Traffic
	if len(a)+len(b) == 0 {
		return
	}
	pairing := c.pairRequests(a, b)
	var varied *variation
	if again != nil {
		varied = vary(c.pairRequests(a, again.Traffic))
	}
	// A request is fingerprinted as the nth to its route, which other traffic does not shift.
	anchors := make([]string, len(a)+1)
	seen := map[string]int{}
	for i := range a {
		route := observe.RequestLine(a[i])
		seen[route]++
		anchors[i] = route + " " + strconv.Itoa(seen[route])
	}

	next := 0
	for _, p := range pairing.list {
		anchor := anchors[next]
		if p.a != absent {
			next++
		}
		x, y := item(a, p.a), item(b, p.b)
		same := x != nil && y != nil && pairing.a[p.a] == pairing.b[p.b]
		if same && !observe.InAnotherStep(x, y) {
			continue
		}
		shown, number := x, p.a+1
		if x == nil {
			shown, number = y, p.b+1
		}
		s := site{
			channel: observe.ChannelTraffic, request: number, anchor: anchor,
			path:    fmt.Sprintf("#%d %s", number, observe.RequestLine(*shown)),
			subject: shown.Method + " " + shown.Origin + c.given.RoutePattern(shown.Path),
		}
		moved := !same && pairing.moved(p)
		if x != nil && y != nil && !moved {
			var second *observe.Request
			if varied != nil {
				second = item(again.Traffic, varied.partner[p.a])
			}
			c.requestStep(s, x, y, second)
			if !same {
				c.request(s, x, y, second)
			}
			continue
		}
		f := valueFinding(part(x, c.describeRequest), part(y, c.describeRequest))
		f.identity = []string{c.requestDigest(x), c.requestDigest(y)}
		f.cause, f.Noisy = cause.Named(f.presence()+" request "+s.subject), varied.explains(p, moved)
		if moved {
			f.cause, f.lacking = cause.Named("requests in another order"), ""
			f.remark("sent by both, in another order")
		}
		c.add(s, f)
	}
}

func item[T any](list []T, i int) *T {
	if i == absent {
		return nil
	}
	return &list[i]
}

func (c *comparison) pairRequests(a, b []observe.Request) *correspondence {
	hashes := func(list []observe.Request) []uint64 {
		return collect(0, len(list), func(i int) uint64 { return maphash.String(seed, c.requestDigest(&list[i])) })
	}
	return correspond(sequences{
		a: hashes(a), b: hashes(b),
		identityA: func(i int) uint64 { return maphash.String(seed, observe.RequestLine(a[i])) },
		identityB: func(j int) uint64 { return maphash.String(seed, observe.RequestLine(b[j])) },
		likeness: func(i, j int) float64 {
			x, y := &a[i], &b[j]
			if x.Method != y.Method && x.Path != y.Path {
				return 0
			}
			score := 0.1 + textdiff.Overlap(textdiff.Tokens(observe.RequestLine(*x)), textdiff.Tokens(observe.RequestLine(*y)))/2
			if fieldsKey(x.Query) == fieldsKey(y.Query) {
				score += 0.1
			}
			if x.Body.Data != nil && y.Body.Data != nil {
				return score + valueLikeness(x.Body.Data, y.Body.Data)/5
			}
			if x.Body.Equal(y.Body) {
				score += 0.2
			}
			return score
		},
	})
}

// StepCause ends the cause of a request that the sides made in different steps.
const StepCause = "a request in another step"

func (c *comparison) requestStep(s site, a, b, again *observe.Request) {
	if observe.InAnotherStep(a, b) {
		f := valueFinding(new("in step "+a.Step), new("in step "+b.Step))
		f.cause, f.Noisy = cause.Named(StepCause), again != nil && observe.InAnotherStep(a, again)
		c.add(s.within("step"), f)
	}
}

func (c *comparison) request(s site, a, b, again *observe.Request) {
	compareRecords(c, s, requestLineOf(a), requestLineOf(b), part(again, requestLineOf), func(name string, f *finding) {
		switch name {
		case "path":
			f.cause = c.given.OfRoute(a.Path, b.Path)
		case "method":
			f.cause = cause.Versus(f.Oracle, f.Candidate).About(s.subject + " method")
		default:
			f.cause = cause.VersusText(f.Oracle, f.Candidate).About(name)
		}
	})
	c.fields(s, "query", a.Query, b.Query, part(again, func(r *observe.Request) *[]observe.Field { return &r.Query }))
	c.fields(s, "header", a.Header, b.Header, part(again, func(r *observe.Request) *[]observe.Field { return &r.Header }))
	c.content(s, a.Body, b.Body, part(again, func(r *observe.Request) *observe.Content { return &r.Body }))
	c.fields(s, "trailer", a.Trailer, b.Trailer, part(again, func(r *observe.Request) *[]observe.Field { return &r.Trailer }))
}

func (c *comparison) describeRequest(r *observe.Request) *string {
	target, separator := observe.RequestLine(*r), "?"
	for _, f := range r.Query {
		target, separator = target+separator+f.Name+"="+f.Value, "&"
	}
	described := observe.JoinWords(target, c.preview(r.Body))
	if r.Fault != "" {
		described += " (" + r.Fault + ")"
	}
	return &described
}

func (c *comparison) requestDigest(r *observe.Request) string {
	if r == nil {
		return ""
	}
	return Fingerprint(r.Method, r.Origin, r.Path, r.Fault,
		fieldsKey(r.Query), fieldsKey(r.Header), fieldsKey(r.Trailer), c.contentDigest(r.Body))
}
