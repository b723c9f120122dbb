package audit

import (
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/cmd/internal/openapi"
	"github.com/lockstep/lockstep/internal/secret"
)

// loadRoutes returns nil for a suite that names no description.
func loadRoutes(suite *cases.Suite) (*openapi.Description, error) {
	if suite.Audit.OpenAPI == "" {
		return nil, nil
	}
	d, err := openapi.Load(suite.Audit.OpenAPI)
	if err == nil {
		d.RelativeTo(suite.Oracle.URL)
	}
	return d, err
}

// A visit is one step that reaches a route.
type visit struct {
	*watchedCase
	step *cases.Step
	// login is as "as" has it.
	login string
}

// logins returns each way in which a request can act, or nil if the oracle has no login.
func (a *auditor) logins() (names []string) {
	if a.suite.Oracle.Login != nil {
		names = []string{""}
	}
	for _, login := range a.suite.Oracle.Logins {
		names = append(names, login.Name)
	}
	if names == nil {
		return nil
	}
	return append(names, cases.NoLogin)
}

func (a *auditor) checkRoutes() {
	reached := map[*openapi.Operation][]visit{}
	note := func(w *watchedCase, step *cases.Step) {
		login := w.text(step.As)
		if login == "" && a.suite.Oracle.Login == nil {
			login = cases.NoLogin
		}
		if a.routes != nil {
			request := step.Request
			if step.WebSocket != nil {
				request = step.WebSocket.Handshake()
			}
			operation := a.routes.Find(request.Method, w.text(request.Path))
			reached[operation] = append(reached[operation], visit{w, step, login})
		}
	}
	requests := a.stepsOf(cases.KindRequest, note)
	if a.stepsOf(cases.KindWebSocket, note) > 0 {
		a.notChecked(kindUnreached, "WebSocket messages: nothing lists those that the service takes")
	}
	if a.routes == nil {
		if requests > 0 {
			a.notChecked(kindUnreached, `routes: name the service's description with "audit: {openapi: FILE}"`)
		}
		return
	}
	detail := "no case sends this request"
	if a.stepsOf(cases.KindShell, nil) > 0 {
		detail += "; what a script sends does not count"
	}
	for _, operation := range a.routes.Operations {
		route, visits := operation.String(), reached[operation]
		a.offer(offer{kind: "route", subject: route, cases: idsOf(visits), detail: detail})
		if visits == nil && a.logins() == nil {
			a.propose(route, a.inventedCase(route, operation.Steps()...))
		}
		for _, login := range a.logins() {
			subject := route + map[string]string{"": " with the login", cases.NoLogin: " without a login"}[login]
			if subject == route {
				subject += " as " + login
			}
			own := slices.DeleteFunc(slices.Clone(visits), func(v visit) bool { return v.login != login })
			a.offer(offer{
				kind: "route by login", subject: subject, aliases: []string{route}, cases: idsOf(own), implied: visits == nil,
				detail: "no case shows who may do this",
			})
			if len(own) == 0 {
				a.propose(subject, a.asLogin(operation, visits, login))
			}
		}
	}
}

func idsOf(visits []visit) (ids []string) {
	for _, v := range visits {
		ids = append(ids, v.id)
	}
	return ids
}

// asLogin returns a case whose last step reaches a route under a login. The steps before it
// keep their own logins, so that the request is for another user's data.
func (a *auditor) asLogin(operation *openapi.Operation, visits []visit, login string) *cases.Case {
	var c *cases.Case
	// A case that is live only for its secrets can be run on a server that lockstep starts.
	if at := slices.IndexFunc(visits, func(v visit) bool { return !v.live || v.Live == nil && v.Cleanup == "" }); at >= 0 {
		v := visits[at]
		c = new(*v.Case)
		c.Position, c.Expect, c.Steps = cases.Position{}, nil, nil
		for i := 0; c.Steps == nil; i++ {
			if &v.Steps[i] == v.step {
				c.Steps = slices.Clone(v.Steps[:i+1])
			}
		}
	} else {
		c = a.inventedCase(operation.String(), operation.Steps()...)
		for i := range c.Steps {
			c.Steps[i].As = a.logins()[0]
		}
	}
	last := &c.Steps[len(c.Steps)-1]
	own := cases.Step{ID: last.ID, As: login, Capture: last.Capture}
	var headers *[]cases.Field
	if last.WebSocket != nil {
		own.WebSocket = new(*last.WebSocket)
		headers = &own.WebSocket.Headers
	} else {
		own.Request = new(*last.Request)
		headers = &own.Request.Headers
	}
	*headers = slices.DeleteFunc(slices.Clone(*headers), func(f cases.Field) bool { return secret.IsHeader(f.Name) })
	*last = own
	return c
}
