package differ

import (
	"github.com/lockstep/lockstep/internal/cause"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

func (c *comparison) traffic(a, b, again *observe.Observation) {
	if len(a.Traffic)+len(b.Traffic) == 0 {
		return
	}
	sequence[observe.Request]{
		channel: observe.ChannelTraffic, noun: "request", verb: "sent",
		digest: c.requestDigest, describe: c.describeRequest, likeness: requestLikeness, item: c.request,
		route:   func(r *observe.Request) string { return observe.RequestLine(*r) },
		subject: func(r *observe.Request) string { return r.Method + " " + r.Origin + c.given.RoutePattern(r.Path) },
		step:    func(r *observe.Request) string { return r.Step },
	}.compare(c, a.Traffic, b.Traffic, part(again, func(o *observe.Observation) *[]observe.Request { return &o.Traffic }))
}

func requestLikeness(x, y *observe.Request) float64 {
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
}

// StepCause ends the cause of a request that the sides made in different steps.
const StepCause = "a request in another step"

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
	return Fingerprint(r.Method, r.Origin, r.Path, r.Fault,
		fieldsKey(r.Query), fieldsKey(r.Header), fieldsKey(r.Trailer), c.contentDigest(r.Body))
}
