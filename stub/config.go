package stub

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Config says how the stub answers. Its strings may hold placeholders, and the
// fields documented as JSON hold JSON text.
type Config struct {
	Routes []Route
	// Protos are paths of .proto files or descriptor sets.
	Protos []string
	// Proxy lets clients use the stub as their HTTP and HTTPS proxy.
	Proxy bool
	// Upstream is the URL that gets the requests which no route takes. With
	// UpstreamAnyHost each goes to the host that it named instead.
	Upstream        string
	UpstreamAnyHost bool
}

// Route answers the requests that one of Match, Resource and RPC describes.
type Route struct {
	// Match is a method and a path, such as "GET /v1/notes/{id}". A host may
	// precede the path.
	Match string
	// Resource is the path of a collection to create, list, get, update and
	// delete in.
	Resource string
	// RPC is a method, such as "notes.v1.Notes/Get".
	RPC  string
	When When

	Reply
	// Sequence gives each request the next reply; the last one repeats.
	Sequence []Reply

	// Items (JSON) are a resource's first members, IDField names their id, and
	// Template (JSON) holds the fields that a new one starts with.
	Items    []string
	IDField  string
	Template string
}

// When narrows a route.
type When struct {
	Query, Headers map[string]string
	// JSON maps a JSONPath to the value (JSON) that it must select.
	JSON  map[string]string
	State string
}

// Reply is one answer.
type Reply struct {
	// Status defaults to 200.
	Status            int
	Headers, Trailers map[string][]string
	// One of JSON, Body, File, Events, Messages, Handler, WebSocket and Raw gives the content.
	JSON     string
	Body     string
	File     string
	Events   []Event
	Messages []string
	Handler  string
	// WebSocket, unless nil, accepts an upgrade and plays these actions.
	WebSocket []WebSocketAction
	// Raw, unless nil, is sent in place of a reply, and then the connection ends.
	Raw   []RawPart
	Error *RPCError

	SetState string
	Delay    time.Duration
	// Fault is "reset", "truncate" or "hang".
	Fault string
}

// Event is one server-sent event. JSON stands in for Data.
type Event struct {
	Event, ID, Data, JSON string
	Delay                 time.Duration
}

// RPCError ends an RPC with a code such as "not_found".
type RPCError struct {
	Code, Message string
	// Details (JSON) is a list of messages, each with its "@type".
	Details string
}

type (
	// Request is one request that reached the stub.
	Request = observe.Request
	// Field is a header, trailer or query parameter.
	Field = observe.Field
	// Exchange is a request that went upstream, and its reply.
	Exchange = observe.Exchange
	// Value is a decoded body, or the value of a placeholder.
	Value = codec.Value
	// Store holds bodies, the large ones on disk.
	Store = observe.Store
	// Limits bounds what clients can make the stub hold.
	Limits = observe.Limits
)

// Options configure a session. All are optional, and the functions may be called from several
// goroutines at once.
type Options struct {
	// Vars gives the placeholders that do not come from a request.
	Vars func(name string) (*Value, bool)
	// Store must stay open for as long as requests and exchanges are read.
	Store  *Store
	Limits Limits
	// OnLimit is called once, with the key of the first limit that made the stub drop traffic.
	OnLimit func(key string)
	// Authority replaces the server's own.
	Authority *Authority

	// Forward lets the requests that no route takes go to the configured
	// upstream. Without it they are answered from Replay, and nothing goes out.
	Forward bool
	Replay  []Exchange
	// Key is equal for two requests that may share a recorded reply. By default
	// they must agree in all but their headers.
	Key func(Request) string
	// Given holds the texts that the client was started with. A UUID in them, or in a reply, must
	// match in a replay even if Key hides UUIDs.
	Given []string

	// Handler runs a route's script and returns its output. By default that is
	// done under sh, in Dir.
	Handler func(ctx context.Context, script string, stdin []byte) ([]byte, error)
	// Dir is the folder that a handler's paths are relative to.
	Dir string

	// Middleware runs before routing and recording. A WebSocket or a raw reply needs the
	// ResponseWriter that the middleware was given.
	Middleware func(http.Handler) http.Handler
	// Watch, if set, is given each request as soon as it has been dealt with, and
	// each error. A body can be read only during the call. Take and End then return
	// nothing, and limits on totals do not apply.
	Watch func(Request, error)

	// proxy, if set, takes every request.
	proxy *ReverseProxy
}

func (o *Options) fillDefaults() {
	defaults := observe.DefaultLimits()
	o.Limits.OutputBytes = cmp.Or(o.Limits.OutputBytes, defaults.OutputBytes)
	o.Limits.FileBytes = cmp.Or(o.Limits.FileBytes, defaults.FileBytes)
	o.Limits.Requests = cmp.Or(o.Limits.Requests, defaults.Requests)
	o.Limits.Depth = cmp.Or(o.Limits.Depth, defaults.Depth)
	if o.Store == nil {
		o.Store = new(Store)
	}
}
