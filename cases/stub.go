package cases

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/stub"
)

var (
	stubKeys     keyTable[stub.Config]
	routeKeys    keyTable[stub.Route]
	whenKeys     keyTable[stub.When]
	replyKeys    keyTable[stub.Reply]
	eventKeys    keyTable[stub.Event]
	rpcErrorKeys keyTable[stub.RPCError]
	rawPartKeys  keyTable[stub.RawPart]
)

const protosDoc = "The .proto files or descriptor sets that type RPC messages, and the folders that they import from."

func defineStubKeys() {
	defineReplyKeys()
	texts := stringMapType((*decoder).text, textType().writes((*encoder).string))
	whenKeys.define("when",
		field("query", texts, func(w *stub.When) *map[string]string { return &w.Query }, "Query parameters and their values."),
		field("headers", texts, func(w *stub.When) *map[string]string { return &w.Headers }, "Headers and their values."),
		field("json", stringMapType((*decoder).jsonPath, jsonType()), func(w *stub.When) *map[string]string { return &w.JSON }, "JSONPaths into the body and their values."),
		field("state", textType(), func(w *stub.When) *string { return &w.State }, "The state that the stub must be in."),
	)
	when := whenKeys.asType().writes(func(e *encoder, w stub.When) *Value { return unlessBare(whenKeys.write(e, &w)) })
	routeKeys.define("route",
		field("match", filledType(), func(r *stub.Route) *string { return &r.Match }, "A method and a path, such as GET /v1/notes/{id}. A host may precede the path.").alternative(),
		field("resource", filledType(), func(r *stub.Route) *string { return &r.Resource }, "The path of a collection to create, list, get, update and delete in.").alternative(),
		field("rpc", filledType().writes((*encoder).text), func(r *stub.Route) *string { return &r.RPC }, "A method, such as notes.v1.Notes/Get.").alternative(),
		field("when", when, func(r *stub.Route) *stub.When { return &r.When }, "What else a request must have."),
	)
	// The late keys can use the parts of the request as placeholders.
	routeKeys.add(keysOf(&replyKeys, func(r *stub.Route) *stub.Reply { return &r.Reply }, late)...)
	routeKeys.add(
		field("sequence", many(replyKeys.asType()), func(r *stub.Route) *[]stub.Reply { return &r.Sequence }, "A reply for each request in turn. The last one repeats.").at(late),
		field("items", many(jsonType()).as(keys.ListOf(keys.Anything)), func(r *stub.Route) *[]string { return &r.Items }, "A resource's first members."),
		field("id_field", wordType(), func(r *stub.Route) *string { return &r.IDField }, "The field that holds an item's id."),
		field("template", jsonType(), func(r *stub.Route) *string { return &r.Template }, "The fields that a new item starts with.").at(late),
	)
	stubKeys.define("stub",
		field("routes", many(routeKeys.asType().reads(readRoute)), func(c *stub.Config) *[]stub.Route { return &c.Routes }, "The first route that takes a request answers it.").at(late),
		field("protos", protosType(), func(c *stub.Config) *[]string { return &c.Protos }, protosDoc),
		field("proxy", switchType(), func(c *stub.Config) *bool { return &c.Proxy }, "Set proxy and CA variables, and intercept any host."),
		custom[stub.Config]("upstream", "The URL for requests that no route takes; with proxy, true for the host that each names.", keys.Text).reads(readUpstream).
			writes(func(e *encoder, c *stub.Config) *Value {
				return cmp.Or(e.text(c.Upstream), e.switched(c.UpstreamAnyHost))
			}),
	)
}

func defineReplyKeys() {
	defineSocketScriptKeys()
	rawPartKeys.define("rawPart",
		field("text", textType(), func(p *stub.RawPart) *string { return &p.Text }, "Text, with placeholders.").foundBy(given).alternative(),
		field("base64", bytesType(), func(p *stub.RawPart) *[]byte { return &p.Bytes }, "Bytes in base64.").alternative(),
		field("pause", delayType(), func(p *stub.RawPart) *time.Duration { return &p.Pause }, "How long to wait.").alternative(),
	)
	rawPart := rawPartKeys.asType().orShort(func(d *decoder, n *node) stub.RawPart { return stub.RawPart{Text: d.text(n)} }).
		writes(func(e *encoder, p stub.RawPart) *Value { return writeContent(e, &rawPartKeys, &p) })
	eventKeys.define("event",
		field("event", textType(), func(v *stub.Event) *string { return &v.Event }, "The event's type."),
		field("id", textType(), func(v *stub.Event) *string { return &v.ID }, "The event's id."),
		field("data", textType().as(keys.Anything), func(v *stub.Event) *string { return &v.Data }, "The event's data: text, or a value to write as JSON.").reads(readEventData).alternative(),
		field("json", jsonType(), func(v *stub.Event) *string { return &v.JSON }, "The event's data as JSON.").foundBy(given).alternative(),
		field("delay", delayType(), func(v *stub.Event) *time.Duration { return &v.Delay }, "How long to wait before it."),
	)
	code := wordType().reads(func(d *decoder, n *node) string { return strings.ToLower(d.word(n)) })
	details := jsonType().as(keys.OneOrMany(keys.MapOf(keys.Anything))).reads(func(d *decoder, n *node) string {
		return codec.NewArray(each(n, d.value)...).JSON()
	})
	rpcErrorKeys.define("rpcError",
		field("code", code, func(r *stub.RPCError) *string { return &r.Code }, "Such as not_found.").required("code: not_found"),
		field("message", textType(), func(r *stub.RPCError) *string { return &r.Message }, "The error's text."),
		field("details", details, func(r *stub.RPCError) *string { return &r.Details }, `Messages that describe the error, each with its "@type".`),
	)
	headers := typeOf(readHeaderMap, writeHeaderMap, keys.MapOf(keys.Texts))
	body := textType().reads(func(d *decoder, n *node) string {
		d.want(n, source.Scalar, `give data under "json", or a file under "file"`)
		return d.text(n)
	})
	events := stream(many(eventKeys.asType().orShort(func(d *decoder, n *node) stub.Event { return stub.Event{Data: d.text(n)} })))
	listed := events.write
	// Stored input digests were made without the empty list.
	events.write = func(e *encoder, all []stub.Event) *Value { return onlyIf(len(all) > 0 || !e.forDigest, listed(e, all)) }
	message := typeOf(func(d *decoder, n *node) []string { return []string{d.json(n)} }, nil, keys.Anything)
	messages := stream(many(jsonType())).as(keys.ListOf(keys.Anything))
	rpcError := rpcErrorKeys.asType().orShort(func(d *decoder, n *node) stub.RPCError { return stub.RPCError{Code: code.read(d, n)} })
	replyKeys.define("reply",
		field("status", integerType(100, 999), func(r *stub.Reply) *int { return &r.Status }, "The HTTP status. The default is 200."),
		field("headers", headers, func(r *stub.Reply) *map[string][]string { return &r.Headers }, "Response headers."),
		field("trailers", headers, func(r *stub.Reply) *map[string][]string { return &r.Trailers }, "Response trailers."),
		field("json", jsonType(), func(r *stub.Reply) *string { return &r.JSON }, "A JSON body.").foundBy(given).alternative(),
		field("body", body, func(r *stub.Reply) *string { return &r.Body }, "A body as text.").alternative(),
		field("file", inputFileType(), func(r *stub.Reply) *string { return &r.File }, "A file that holds the body.").alternative(),
		field("events", events, func(r *stub.Reply) *[]stub.Event { return &r.Events }, "Server-sent events.").alternative(),
		field("message", message, func(r *stub.Reply) *[]string { return &r.Messages }, "An RPC's reply.").alternative(),
		field("messages", messages, func(r *stub.Reply) *[]string { return &r.Messages }, "The replies of a streaming RPC.").alternative(),
		field("handler", suiteScriptType(), func(r *stub.Reply) *string { return &r.Handler }, "A script that reads the request as JSON, and prints a reply's keys.").alternative(),
		field("websocket", stream(socketScriptType()), func(r *stub.Reply) *[]stub.WebSocketAction { return &r.WebSocket }, "Accepts a WebSocket: what to send and wait for, in order.").alternative(),
		field("raw", stream(many(rawPart)), func(r *stub.Reply) *[]stub.RawPart { return &r.Raw }, "The exact bytes of the reply, with pauses.").alternative(),
		field("error", optional(rpcError), func(r *stub.Reply) **stub.RPCError { return &r.Error }, "Ends an RPC with an error, in short as its code."),
		field("set_state", textType(), func(r *stub.Reply) *string { return &r.SetState }, "The state that the stub is in afterwards."),
		field("delay", delayType(), func(r *stub.Reply) *time.Duration { return &r.Delay }, "How long to wait before answering."),
		field("fault", choiceType("fault", "", "reset", "truncate", "hang"), func(r *stub.Reply) *string { return &r.Fault }, "Breaks the connection."),
	)
}

// stream keeps an empty list apart from nil: a reply with an empty stream differs from a
// reply without one.
func stream[V any](typ valueType[[]V]) valueType[[]V] {
	return typ.reads(func(d *decoder, n *node) []V { return append([]V{}, typ.read(d, n)...) }).
		writes(func(e *encoder, all []V) *Value {
			return cmp.Or(typ.write(e, all), onlyIf(all != nil, codec.NewArray()))
		})
}

func readStub(d *decoder, n *node) *stub.Config {
	return d.stubs.get(d, n, func(n *node) *stub.Config {
		config := &stub.Config{}
		if stubKeys.decode(d, n, config); config.Protos == nil {
			config.Protos = d.protos
		}
		d.check(n, config.Validate())
		stubKeys.read(d, n, config, late)
		// Some faults of a route show only when it is held against the protos.
		for i, item := range items(n.Get("routes")) {
			if config.Routes[i].RPC != "" {
				d.check(item, (&stub.Config{Routes: config.Routes[i : i+1], Protos: config.Protos}).Validate())
			}
		}
		return config
	})
}

func readUpstream(d *decoder, n *node, config *stub.Config) {
	if on, isBool := parseBool(n); isBool {
		config.UpstreamAnyHost = on
		return
	}
	config.Upstream = d.text(n)
	d.check(n, checkURL(config.Upstream))
}

var pathParameter = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{([^{}.]+)(?:\.\.\.)?\}`) })

func readRoute(d *decoder, n *node) stub.Route {
	return d.routes.get(d, n, func(n *node) (route stub.Route) {
		if d.mapping(n, routeKeys.names); d.one(n, routeKeys.alternatives...).Key == nil {
			fail(d.errorf(n, "the route does not say which requests it answers").Hint("add match, resource or rpc, as in match: GET /v1/notes"))
		}
		routeKeys.read(d, n, &route, early)
		names := []string{"query.", "header.", "json", "json."}
		for _, parameter := range pathParameter().FindAllStringSubmatch(cover(route.Match+route.Resource), -1) {
			names = append(names, "path."+parameter[1])
		}
		if route.Resource != "" {
			names = append(names, "id", "path.id")
		}
		defer d.allow(names...)()
		d.one(n, replyKeys.alternatives...)
		routeKeys.read(d, n, &route, late)
		d.check(n, route.Validate())
		return route
	})
}

func readEventData(d *decoder, n *node, event *stub.Event) {
	if n.Kind == source.Scalar {
		event.Data = d.text(n)
	} else {
		event.JSON = d.json(n)
	}
}

func stringMapType(readKey func(*decoder, *node) string, value valueType[string]) valueType[map[string]string] {
	read := func(d *decoder, n *node) map[string]string {
		if len(d.pairs(n)) == 0 {
			return nil
		}
		entries := map[string]string{}
		for _, p := range n.Pairs {
			entries[readKey(d, p.Key)] = value.read(d, p.Value)
		}
		return entries
	}
	write := func(e *encoder, entries map[string]string) *Value {
		return sorted(entries, func(text string) *Value { return value.write(e, text) })
	}
	return typeOf(read, write, keys.MapOf(value.schema()))
}

func readHeaderMap(d *decoder, n *node) map[string][]string {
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

func writeHeaderMap(e *encoder, headers map[string][]string) *Value {
	return sorted(headers, func(values []string) *Value {
		if len(values) == 1 {
			return e.string(values[0])
		}
		return cmp.Or(list(values, e.string), codec.NewArray())
	})
}
