package stub

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// firstState is the state until a reply sets another.
const firstState = "start"

// A router holds the routes of a session and their state.
type router struct {
	routes []*route

	mu    sync.Mutex
	state string
}

// A route is a Route made ready for one session.
type route struct {
	Route
	name string
	// pattern is nil if it has placeholders. It is then parsed for each request.
	pattern    *match.Request
	conditions []condition
	replies    []*template
	resource   *resource

	// served is guarded by the router.
	served int
}

// A condition is one entry of When, other than the state.
type condition struct {
	kind, name string
	want       *Value
	path       *codec.Path
}

func newRouter(routes []Route) (*router, error) {
	r := &router{state: firstState}
	for _, source := range routes {
		compiled, err := compileRoute(source)
		if err != nil {
			return nil, fmt.Errorf("route %q: %w", source.label(), err)
		}
		r.routes = append(r.routes, compiled)
	}
	return r, nil
}

func (r Route) label() string {
	switch {
	case r.Resource != "":
		return "resource " + r.Resource
	case r.RPC != "":
		return "rpc " + r.RPC
	}
	return r.Match
}

// parseTarget expands and parses the route's Match, Resource or RPC.
func (r Route) parseTarget(vars placeholder.Vars) (*match.Request, error) {
	text, err := placeholder.Escaped(cmp.Or(r.Match, r.Resource, r.RPC), vars, match.Route.Escape)
	if err != nil {
		return nil, err
	}
	switch {
	case r.Resource != "":
		text = strings.TrimSuffix(text, "/")
	case r.RPC != "":
		text = "/" + strings.TrimPrefix(text, "/")
	}
	p, err := match.Route.Parse(text, r.label())
	if err != nil {
		return nil, err
	}
	p.AnyPrefix = r.RPC != ""
	return p, nil
}

func compileConditions(when When) ([]condition, error) {
	var list []condition
	for _, name := range slices.Sorted(maps.Keys(when.Query)) {
		list = append(list, condition{kind: "query", name: name, want: codec.NewString(when.Query[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(when.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, fmt.Errorf("when.headers: %q is not the name of a header", name)
		}
		list = append(list, condition{kind: "headers", name: name, want: codec.NewString(when.Headers[name])})
	}
	for _, name := range slices.Sorted(maps.Keys(when.JSON)) {
		path, err := codec.ParsePath(name)
		if err != nil {
			return nil, fmt.Errorf("when.json: %w", err)
		}
		want, err := parseJSON("when.json", when.JSON[name])
		if err != nil {
			return nil, err
		}
		list = append(list, condition{kind: "json", name: name, want: want, path: path})
	}
	return list, nil
}

// A choice is the route that matches a request, with its reply.
type choice struct {
	route *route
	reply *template
	// member is the id in the path of a request to one item of a resource.
	member string
}

// A miss says why a route does not match a request.
type miss struct {
	// reason is set when the method, host and path match, and something else does not.
	reason string
	// err is a placeholder without a value. It may be a capture that has not been
	// made yet, so it counts only if no other route takes the request.
	err error
}

// choose finds the first route that matches, and advances its sequence and the state
// atomically.
func (r *router) choose(c *call) (choice, bool) {
	for {
		state := r.currentState()
		found, ok := r.find(c, state)
		r.mu.Lock()
		if r.state != state {
			r.mu.Unlock()
			continue
		}
		if ok {
			found.reply = found.route.replies[min(found.route.served, len(found.route.replies)-1)]
			found.route.served++
			if next := found.reply.SetState; next != "" && !placeholder.Has(next) {
				r.state = next
			}
		}
		r.mu.Unlock()
		c.state = state
		return found, ok
	}
}

func (r *router) find(c *call, state string) (choice, bool) {
	for _, candidate := range r.routes {
		if member, missed := candidate.takes(c, state); missed == nil {
			return choice{route: candidate, member: member}, true
		}
	}
	return choice{}, false
}

func (r *router) currentState() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *router) setState(state string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = state
}

func (r *route) target(c *call) (*match.Request, error) {
	if r.pattern != nil {
		return r.pattern, nil
	}
	return r.parseTarget(c.session.options.Vars)
}

var otherTarget = &miss{}

// takes matches a call against the route. On a match it returns no miss, and stores the values
// of the path in c.params.
func (r *route) takes(c *call, state string) (member string, missed *miss) {
	p, err := r.target(c)
	if err != nil {
		return "", &miss{err: err}
	}
	if !p.TakesMethod(c.record.method) || !p.TakesHost(c.record.origin, c.record.host) {
		return "", otherTarget
	}
	var ok bool
	if r.resource != nil {
		member, c.params, ok = matchResource(p, c.record)
	} else {
		c.params, ok = p.TakesPath(c.record.path())
	}
	if !ok {
		return "", otherTarget
	}
	if r.RPC != "" {
		if _, ok := c.framing(); !ok {
			return "", &miss{reason: "the method or content type is not that of Connect, gRPC or gRPC-Web"}
		}
	}
	if name := p.Lacks(c.record.query); name != nil {
		return "", &miss{reason: "the query's " + *name + " differs"}
	}
	return member, r.checkWhen(c, state)
}

func (r *route) checkWhen(c *call, state string) *miss {
	if r.When.State != "" {
		want, err := placeholder.Text(r.When.State, c.lookup)
		if err != nil {
			return &miss{err: err}
		}
		if want != state {
			return &miss{reason: fmt.Sprintf("the state is %q, not %q", state, r.When.State)}
		}
	}
	for _, cond := range r.conditions {
		want, err := placeholder.JSON(cond.want, c.lookup)
		if err != nil {
			return &miss{err: err}
		}
		if !cond.holds(c, want) {
			return &miss{reason: fmt.Sprintf("when.%s wants another %s", cond.kind, cond.name)}
		}
	}
	return nil
}

func (cond condition) holds(c *call, want *Value) bool {
	switch cond.kind {
	case "query":
		return slices.Contains(c.record.query(), Field{Name: cond.name, Value: want.Plain()})
	case "headers":
		return slices.Contains(c.headerValues(cond.name), want.Plain())
	}
	message := c.message(0)
	return message != nil && slices.ContainsFunc(cond.path.Select(message), func(m codec.Match) bool {
		return codec.Equal(m.Value, want)
	})
}

// nearest names the route that is closest to a call that no route matched. It quotes only the
// suite, so the text has no secret.
func (r *router) nearest(c *call) (name string, err error) {
	best := -1
	for _, candidate := range r.routes {
		_, missed := candidate.takes(c, c.state)
		if missed == nil {
			continue
		}
		if missed.err != nil {
			return "", fmt.Errorf("route %q: %w", candidate.name, missed.err)
		}
		score, text := 0, candidate.name+" ("+missed.reason+")"
		if missed.reason == "" {
			p, _ := candidate.target(c)
			score, text = 1+2*distance(c.record.path(), p.NearestPath(c.record.path())), candidate.name
			if !p.TakesMethod(c.record.method) {
				score++
			}
			if !p.TakesHost(c.record.origin, c.record.host) {
				score++
			}
		}
		if best < 0 || score < best {
			best, name = score, text
		}
	}
	return name, nil
}

// distance counts the edits between the starts of two texts.
func distance(a, b string) int {
	const maxCompared = 200
	return keys.Distance([]rune(a[:min(len(a), maxCompared)]), []rune(b[:min(len(b), maxCompared)]))
}
