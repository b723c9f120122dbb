package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// requestDriver sends one HTTP request.
type requestDriver struct{}

func (requestDriver) usesSandbox(*cases.Side) bool { return false }

func (requestDriver) mayWrite(step *cases.Step, _ *cases.Side) bool {
	return !observe.IsRead(step.Request.Method)
}

func (requestDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	r := step.Request
	in.Request = r.Method + " " + w.text(r.Path)
	if len(r.Query) > 0 {
		in.Request += "?" + w.form(r.Query)
	}
	switch {
	case r.JSON != nil:
		in.Body = w.value(r.JSON)
	case r.Body != nil:
		in.Body = w.data(*r.Body)
	default:
		parts := []string{w.form(r.Form)}
		for _, part := range r.Multipart {
			parts = append(parts, part.Name+": "+w.data(part.Data))
		}
		in.Body = strings.TrimSpace(strings.Join(parts, "\n"))
	}
}

func (requestDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	if s.conn.http == nil {
		return observe.Step{}, errNotAnEndpoint
	}
	// The suite wrote the vars, so in a path they are sent as typed, and may hold a "/".
	request := *step.Request
	request.Path = placeholder.Fill(request.Path, varsOf(&s.side.config, s.lookup), nil)
	return s.conn.exchange(ctx, step, func(ctx context.Context) (observe.Step, error) {
		return s.conn.http.Request(ctx, &request, s.conn.headers())
	})
}

func (requestDriver) omit(step *cases.Step, isUnknown func(string) bool) {
	fields := func(list []cases.Field) []cases.Field {
		return slices.DeleteFunc(slices.Clone(list), func(f cases.Field) bool { return isUnknown(f.Value) })
	}
	r := *step.Request
	r.Query, r.Headers, r.Form, r.JSON = fields(r.Query), fields(r.Headers), fields(r.Form), withoutMembers(r.JSON.Clone(), isUnknown)
	step.Request = &r
}
