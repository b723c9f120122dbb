package stub

import (
	"cmp"
	"context"
	"net/http"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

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

// Options are the surroundings of a session. Each may be left out, and the
// functions may be called from several goroutines at once.
type Options struct {
	// Vars gives the placeholders that do not come from a request.
	Vars func(name string) (*Value, bool)
	// Store must stay open for as long as requests and exchanges are read.
	Store  *Store
	Limits Limits
	// OnLimit is told, once, the key of the first limit that cost the recording
	// some traffic.
	OnLimit func(key string)
	// Authority stands in for the server's own.
	Authority *Authority

	// Forward lets the requests that no route takes go to the configured
	// upstream. Without it they are answered from Replay, and nothing goes out.
	Forward bool
	Replay  []Exchange
	// Key is equal for two requests that may share a recorded reply. By default
	// they must agree in all but their headers.
	Key func(Request) string
	// Given holds the texts that the client was started with. A UUID that stands in
	// them, or that a reply handed out, counts even where Key hides UUIDs.
	Given []string

	// Handler runs a route's script and returns its output. By default that is
	// done under sh, in Dir.
	Handler func(ctx context.Context, script string, stdin []byte) ([]byte, error)
	// Dir is the folder that a handler's paths are relative to.
	Dir string

	// Middleware stands in front of routing and recording.
	Middleware func(http.Handler) http.Handler
	// Watch, if set, is given each request as soon as it has been dealt with, and
	// each error. A body can be read only during the call. Take and End then return
	// nothing, and limits on totals do not apply.
	Watch func(Request, error)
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
