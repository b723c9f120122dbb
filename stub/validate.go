package stub

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/internal/wswire"
)

// Validate reports the first thing that would keep the configuration from
// working. It reads the protos, and checks the RPC routes against them.
func (c *Config) Validate() error {
	switch {
	case c.UpstreamAnyHost && c.Upstream != "":
		return remedy.Add(errors.New("upstream is both true and a URL"), "keep one")
	case c.UpstreamAnyHost && !c.Proxy:
		return remedy.Add(errors.New(`"upstream: true" forwards to the host that a request names, which needs "proxy: true"`), "set that, or give upstream a URL")
	case c.Upstream != "" && !placeholder.Has(c.Upstream):
		if _, err := parseUpstream(c.Upstream); err != nil {
			return err
		}
	}
	schema, err := c.loadSchema()
	if err != nil {
		return err
	}
	for _, source := range c.Routes {
		compiled, err := source.check()
		if err == nil {
			err = compiled.checkDetails(schema)
		}
		if err == nil && schema != nil {
			err = compiled.checkMessages(schema)
		}
		if err != nil {
			return fmt.Errorf("route %q: %w", source.label(), err)
		}
	}
	return nil
}

func (c *Config) loadSchema() (*codec.Schema, error) {
	if len(c.Protos) == 0 {
		return nil, nil
	}
	return codec.LoadSchema(c.Protos)
}

func parseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("upstream %q is not a URL such as http://localhost:9000 or https://api.example.com/v1", text)
	}
	return u, nil
}

// Validate reports the first thing that would keep the route from working.
func (r Route) Validate() error {
	_, err := r.check()
	return err
}

func (r Route) check() (*route, error) {
	compiled, err := compileRoute(r)
	if err != nil {
		return nil, err
	}
	for _, reply := range compiled.replies {
		if reply.File == "" || placeholder.Has(reply.File) {
			continue
		}
		if info, err := os.Stat(reply.File); err != nil {
			return nil, fmt.Errorf("file: %w", err)
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("file: %s is not a regular file", reply.File)
		}
	}
	return compiled, nil
}

func compileRoute(source Route) (*route, error) {
	r := &route{Route: source, name: source.label()}
	target, err := r.compileTarget()
	if err != nil {
		return nil, err
	}
	if r.conditions, err = compileConditions(source.When); err != nil {
		return nil, err
	}
	if source.Resource != "" {
		if r.resource, err = newResource(source); err != nil {
			return nil, err
		}
	} else if len(source.Items) > 0 || source.IDField != "" || source.Template != "" {
		return nil, errors.New(`items, id_field and template belong to a "resource" route`)
	}
	steps := source.Sequence
	if len(steps) == 0 {
		steps = []Reply{{}}
	}
	for i, step := range steps {
		reply, err := compileReply(overlay(source.Reply, step), source)
		if err == nil {
			err = reply.checkNames(target)
		}
		if err != nil && len(source.Sequence) > 0 {
			return nil, fmt.Errorf("reply %d of the sequence: %w", i+1, err)
		} else if err != nil {
			return nil, err
		}
		r.replies = append(r.replies, reply)
	}
	return r, nil
}

// compileTarget returns the pattern, with a dummy value for each placeholder.
func (r *route) compileTarget() (*match.Request, error) {
	if countSet(r.Match != "", r.Resource != "", r.RPC != "") != 1 {
		return nil, errors.New("a route needs exactly one of match, resource and rpc")
	}
	text := cmp.Or(r.Match, r.Resource, r.RPC)
	if err := placeholder.Check(text); err != nil {
		return nil, err
	}
	open := placeholder.Has(text)
	p, err := r.parseTarget(func(string) (*Value, bool) { return codec.NewString("x"), true })
	switch {
	case err != nil && open:
		// The missing part may be in a value, as in "GET ${{ path }}".
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("cannot read %q: %w", text, err)
	case open:
		return p, nil
	case r.RPC != "" && (len(p.Path) != 2 || p.Path[0].Text == "" || p.Path[1].Text == "" || strings.Contains(text, " ")):
		return nil, fmt.Errorf(`rpc %q is not a method such as "notes.v1.Notes/Get"`, text)
	case r.Resource != "" && (p.Method != "" || p.Path[len(p.Path)-1].Rest):
		return nil, fmt.Errorf(`resource %q is not the path of a collection, such as "/v1/boxes"`, text)
	}
	r.pattern = p
	return p, nil
}

func countSet(conditions ...bool) (n int) {
	for _, set := range conditions {
		if set {
			n++
		}
	}
	return n
}

func (r Reply) contents() int {
	return countSet(r.JSON != "", r.Body != "", r.File != "", len(r.Events) > 0, len(r.Messages) > 0, r.Handler != "", r.WebSocket != nil, r.Raw != nil)
}

// check reports a reply that is invalid, or does not suit this kind of route.
func (r Reply) check(route Route) error {
	switch {
	case r.Status != 0 && (r.Status < 200 || r.Status > 599):
		return fmt.Errorf("status %d is not between 200 and 599", r.Status)
	case r.contents() > 1:
		return errors.New("a reply has only one of json, body, file, events, messages, handler, websocket and raw")
	case r.WebSocket != nil && (route.Match == "" || r.Status != 0 || len(r.Trailers) > 0):
		return remedy.Add(errors.New(`websocket belongs to a "match" route, and has no status or trailers`), "to refuse the upgrade, give a status without websocket")
	case r.WebSocket != nil && r.Fault != "":
		return remedy.Add(errors.New("websocket and fault cannot stand together"), "{close: 1006} drops the connection, and without a close it stays open")
	case r.Raw != nil && (r.Status != 0 || len(r.Headers)+len(r.Trailers) > 0 || r.Error != nil || r.Fault == truncate):
		return remedy.Add(errors.New(`a raw reply has no status, headers, trailers, error or "fault: truncate"`), "write its bytes as they are to be sent")
	case r.Status != 0 && !allowsBody(r.Status) && r.contents() > 0 && r.Handler == "":
		return fmt.Errorf("a reply with status %d cannot have a body", r.Status)
	case r.Delay < 0:
		return errors.New("delay is negative")
	case !slices.Contains([]string{"", reset, truncate, hang}, r.Fault):
		return remedy.Add(fmt.Errorf("unknown fault %q", r.Fault), "use reset, truncate or hang")
	case route.RPC == "" && (len(r.Messages) > 0 || r.Error != nil):
		return remedy.Add(errors.New(`messages and error belong to an "rpc" route`), "use json, events or status here")
	case route.Resource != "" && (r.contents() > 0 || r.Status != 0 || len(route.Sequence) > 0):
		return remedy.Add(errors.New("a resource makes its own replies"), `put a "match" route before it to give another`)
	case route.RPC != "" && r.isHTTP() && (len(r.Messages) > 0 || r.Error != nil):
		return errors.New("status, body, file and events make a plain HTTP reply, which has no messages or error")
	}
	if r.Error != nil {
		if code, err := rpcwire.ParseCode(r.Error.Code); err != nil {
			return err
		} else if code == rpcwire.CodeOK {
			return remedy.Add(errors.New(`"ok" is not an error`), "leave error out")
		}
	}
	if len(r.Events) > 0 && rpcwire.IsCompressed(http.Header(r.Headers).Get("Content-Encoding")) {
		return remedy.Add(errors.New("events cannot be compressed"), "drop Content-Encoding, or serve a file")
	}
	for _, event := range r.Events {
		if event.Data != "" && event.JSON != "" {
			return errors.New("an event has data or json, not both")
		} else if event.Delay < 0 {
			return errors.New("an event's delay is negative")
		}
	}
	if err := wswire.Validate(r.WebSocket); err != nil {
		return fmt.Errorf("websocket: %w", err)
	}
	return cmp.Or(checkFields("headers", r.Headers), checkFields("trailers", r.Trailers))
}

// isHTTP reports whether an RPC route gives a plain HTTP reply, as a failing gateway does.
func (r Reply) isHTTP() bool {
	return r.Status != 0 && r.Status != http.StatusOK || r.Body != "" || r.File != "" || len(r.Events) > 0 || r.Raw != nil
}

func checkFields(key string, fields map[string][]string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return fmt.Errorf("%s: %q is not the name of a header", key, name)
		case strings.EqualFold(name, "Content-Length"), strings.EqualFold(name, "Transfer-Encoding"):
			return remedy.Add(fmt.Errorf("%s: the stub sets %s itself", key, name), `use "fault: truncate" for a body that falls short`)
		case strings.ContainsAny(strings.Join(fields[name], ""), "\r\n\x00"):
			return fmt.Errorf("%s: the value of %s has a line break or NUL", key, name)
		}
	}
	return nil
}

func parseJSON(key, text string) (*Value, error) {
	value, err := codec.ParseJSON([]byte(text), 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return value, nil
}
