package stub

import "time"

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
	// One of JSON, Body, File, Events, Messages and Handler gives the content.
	JSON     string
	Body     string
	File     string
	Events   []Event
	Messages []string
	Handler  string
	Error    *RPCError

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
}
