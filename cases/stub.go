package cases

import (
	"regexp"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/stub"
)

func (d *decoder) stub(n *node) *stub.Config {
	return d.stubs.get(d, n, func(n *node) *stub.Config {
		d.mapping(n, keys.Stub)
		config := &stub.Config{Protos: d.protoFiles(n.Get("protos")), Proxy: d.boolean(n.Get("proxy"))}
		if config.Protos == nil {
			config.Protos = d.protos
		}
		upstream := n.Get("upstream")
		if on, isBool := parseBool(upstream); isBool {
			config.UpstreamAnyHost = on
		} else if upstream != nil {
			config.Upstream = d.text(upstream)
			d.check(upstream, checkURL(config.Upstream))
		}
		d.check(n, config.Validate())
		config.Routes = each(n.Get("routes"), d.route)
		if config.Protos != nil {
			// A route may be wrong only in the light of the protos.
			for i, item := range items(n.Get("routes")) {
				if config.Routes[i].RPC != "" {
					d.check(item, (&stub.Config{Routes: config.Routes[i : i+1], Protos: config.Protos}).Validate())
				}
			}
		}
		return config
	})
}

var pathParameter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{([^{}.]+)(?:\.\.\.)?\}`) })

func (d *decoder) route(n *node) stub.Route {
	return d.routes.get(d, n, func(n *node) stub.Route {
		d.mapping(n, keys.Route)
		if d.one(n, "match", "resource", "rpc").Key == nil {
			fail(d.errorf(n, "the route does not say which requests it answers").Hint("add match, resource or rpc, as in match: GET /v1/notes"))
		}
		route := stub.Route{
			Match:    d.filled(n.Get("match")),
			Resource: d.filled(n.Get("resource")),
			RPC:      d.filled(n.Get("rpc")),
			When:     d.when(n.Get("when")),
			Items:    each(n.Get("items"), d.json),
			IDField:  d.word(n.Get("id_field")),
		}
		names := []string{"query.", "header.", "json", "json."}
		for _, parameter := range pathParameter().FindAllStringSubmatch(cover(route.Match+route.Resource), -1) {
			names = append(names, "path."+parameter[1])
		}
		if route.Resource != "" {
			names = append(names, "id", "path.id")
		}
		defer d.allow(names...)()
		route.Template = d.json(n.Get("template"))
		route.Reply = d.reply(n)
		route.Sequence = each(n.Get("sequence"), func(n *node) stub.Reply {
			d.mapping(n, keys.Reply)
			return d.reply(n)
		})
		d.check(n, route.Validate())
		return route
	})
}

func (d *decoder) when(n *node) stub.When {
	if n == nil {
		return stub.When{}
	}
	d.mapping(n, keys.When)
	table := func(n *node, key, value func(*node) string) map[string]string {
		if len(d.pairs(n)) == 0 {
			return nil
		}
		entries := map[string]string{}
		for _, p := range n.Pairs {
			entries[key(p.Key)] = value(p.Value)
		}
		return entries
	}
	return stub.When{
		Query:   table(n.Get("query"), d.text, d.text),
		Headers: table(n.Get("headers"), d.text, d.text),
		JSON:    table(n.Get("json"), d.jsonPath, d.json),
		State:   d.text(n.Get("state")),
	}
}

func (d *decoder) reply(n *node) stub.Reply {
	d.one(n, "json", "body", "file", "events", "message", "messages", "handler")
	reply := stub.Reply{
		Status:   d.integer(n.Get("status"), 100, 999),
		Headers:  d.headerTable(n.Get("headers")),
		Trailers: d.headerTable(n.Get("trailers")),
		JSON:     d.json(given(n, "json")),
		Events:   each(n.Get("events"), d.event),
		Messages: each(n.Get("messages"), d.json),
		Handler:  d.suiteScript(n.Get("handler")),
		SetState: d.text(n.Get("set_state")),
		Delay:    d.delay(n.Get("delay")),
		Fault:    d.choice(n.Get("fault"), "fault", []string{"reset", "truncate", "hang"}),
	}
	if body := given(n, "body"); body != nil {
		d.want(body, source.Scalar, `give data under "json", or a file under "file"`)
		reply.Body = d.text(body)
	}
	if file := n.Get("file"); file != nil {
		reply.File = d.input(file, d.needFile)
	}
	if message := n.Get("message"); message != nil {
		reply.Messages = []string{d.json(message)}
	}
	// An empty stream is not the same as a reply that is silent on the matter.
	if n.Get("messages") != nil && reply.Messages == nil {
		reply.Messages = []string{}
	}
	if n.Get("events") != nil && reply.Events == nil {
		reply.Events = []stub.Event{}
	}
	switch fault := n.Get("error"); {
	case fault == nil:
	case fault.Kind == source.Scalar:
		reply.Error = &stub.RPCError{Code: strings.ToLower(d.word(fault))}
	default:
		d.mapping(fault, keys.RPCError)
		reply.Error = &stub.RPCError{Code: strings.ToLower(d.word(d.require(fault, "code", "code: not_found"))), Message: d.text(fault.Get("message"))}
	}
	return reply
}

func (d *decoder) headerTable(n *node) map[string][]string {
	fields := d.headers(n)
	if fields == nil {
		return nil
	}
	table := map[string][]string{}
	for _, field := range fields {
		table[field.Name] = append(table[field.Name], field.Value)
	}
	return table
}

func (d *decoder) event(n *node) stub.Event {
	if n.Kind == source.Scalar {
		return stub.Event{Data: d.text(n)}
	}
	d.mapping(n, keys.Event)
	event := stub.Event{Event: d.text(n.Get("event")), ID: d.text(n.Get("id")), Delay: d.delay(n.Get("delay"))}
	if p := d.one(n, "data", "json"); p.Key != nil && p.Key.Text == "data" && p.Value.Kind == source.Scalar {
		event.Data = d.text(p.Value)
	} else {
		event.JSON = d.json(p.Value)
	}
	return event
}
