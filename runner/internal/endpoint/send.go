package endpoint

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

const (
	// A stream should end with its reply; this is how long one that does not is
	// still listened to.
	streamGrace  = 100 * time.Millisecond
	closeTimeout = time.Second
)

const noStreamedReply = "the stream ended without a reply"

// remoteSession is what streamable HTTP adds to a JSON-RPC session.
type remoteSession struct {
	// target is set once the endpoint has been found elsewhere than at the side's URL.
	target, id string
	// location is that of the latest reply.
	location string
	tools    map[string]*codec.Value
	// last is the latest request, whose address and headers end the session.
	last    request
	streams []*standingStream
	// early holds what came before the first call, until that is made.
	early *observe.Step
}

// Send makes a JSON-RPC call over HTTP. The response holds none of the server's headers, and a
// status only from 300 on, so that it can equal one over standard streams.
func (v *Conversation) Send(ctx context.Context, spec *cases.Send, sideHeaders []cases.Field, follow Follow) (observe.Step, error) {
	v.prepareSession()
	call, err := v.session.begin(spec, v.vars)
	if err != nil {
		return observe.Step{}, err
	}
	send := v.sender(sideHeaders)
	if v.session.stateless() && call.Method == "tools/call" {
		send = v.knowingTools(send)
	}
	step, err := v.session.complete(ctx, send, call, follow)
	if early := v.remote.early; early != nil && err == nil {
		v.remote.early, err = nil, v.session.join(&step, *early, step)
	}
	return step, err
}

// knowingTools lists the tools before the first call of one, since their schemas say which
// arguments are also headers. It lists them anew when the server finds the headers wrong.
func (v *Conversation) knowingTools(send sender) sender {
	const headerMismatch = -32020
	relist := func(ctx context.Context) error {
		list, err := v.session.listTools(ctx, send)
		v.remote.tools = schemasOf(list)
		return err
	}
	return func(ctx context.Context, call cases.Send) (observe.Step, error) {
		if v.remote.tools == nil {
			if err := relist(ctx); err != nil {
				return observe.Step{}, err
			}
		}
		step, err := send(ctx, call)
		if err != nil || step.Response == nil || !codec.Equal(step.Response.Body.Data.Get("error").Get("code"), codec.NewInt(headerMismatch)) {
			return step, err
		}
		name := call.Params.Get("name").Plain()
		known := v.remote.tools[name]
		if err := relist(ctx); err != nil || codec.Equal(known, v.remote.tools[name]) {
			return step, err
		}
		return send(ctx, call)
	}
}

// Handshake opens an MCP session, and its GET stream. As the official Go client does, it opens
// that before it says "initialized", so that the server's first request is not lost.
func (v *Conversation) Handshake(ctx context.Context, sideHeaders []cases.Field, client MCPClient) error {
	v.prepareSession()
	err := v.session.handshake(ctx, v.sender(sideHeaders), client, "http", func() { v.listen(ctx) })
	if err == nil {
		// A server may refuse the stream until then.
		v.listen(ctx)
	}
	return err
}

// Agreed returns the outcome of the MCP handshake, or nil.
func (v *Conversation) Agreed() *Handshake { return v.session.agreed }

func (v *Conversation) prepareSession() {
	if v.session.store == nil {
		v.session.store, v.session.limits = v.store, v.client.limits
	}
}

// Close ends the MCP session, if there is one. A server need not let it.
func (v *Conversation) Close() {
	for _, s := range v.remote.streams {
		s.stop()
		<-s.ended
	}
	if v.remote.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if response, err := v.do(ctx, v.followUp(http.MethodDelete, nil)); err == nil {
		response.Body.Close()
	}
	v.remote.id = ""
}

func (v *Conversation) newInbox() *inbox {
	in := v.session.newInbox()
	in.remote = true
	return in
}

func (v *Conversation) sender(sideHeaders []cases.Field) sender {
	return func(ctx context.Context, call cases.Send) (observe.Step, error) {
		start := time.Now()
		step, err := v.post(ctx, call, sideHeaders)
		if err == nil && v.remote.target == "" && (call.Method == "initialize" || call.Method == "server/discover" && v.session.stateless()) {
			step, err = v.findEndpoint(step, func() (observe.Step, error) { return v.post(ctx, call, sideHeaders) })
		}
		v.session.note(call, step)
		step.Elapsed = time.Since(start)
		return step, err
	}
}

// findEndpoint sends the first call of a session again, if its reply shows that the endpoint is
// elsewhere on the side.
func (v *Conversation) findEndpoint(step observe.Step, again func() (observe.Step, error)) (_ observe.Step, err error) {
	// A served side has no URL in which to name the customary path.
	if v.client.base.Path == "" && isMissing(step) {
		if v.remote.target, err = v.client.target("/mcp", nil, nil); err != nil {
			return step, err
		}
		second, err := again()
		if err != nil || isMissing(second) {
			v.remote.target = ""
			return step, err
		}
		step = second
	}
	// Clients follow a redirect, as from /mcp to /mcp/. No request goes to another host.
	if r := step.Response; v.session.client != nil && r != nil && (r.Status == http.StatusTemporaryRedirect || r.Status == http.StatusPermanentRedirect) {
		if to, err := v.client.base.Parse(v.remote.location); err == nil && to.Scheme == v.client.base.Scheme && to.Host == v.client.base.Host {
			v.remote.target = to.RequestURI()
			return again()
		}
	}
	return step, nil
}

func isMissing(step observe.Step) bool {
	r := step.Response
	return r != nil && (r.Status == http.StatusNotFound || r.Status == http.StatusMethodNotAllowed) && r.Body.Data.Get("jsonrpc") == nil
}

// followUp returns a request that belongs to the session of the last one.
func (v *Conversation) followUp(method string, message *codec.Value) request {
	r := request{method: method, target: v.remote.last.target, header: v.remote.last.header.Clone()}
	if message != nil {
		r.body = message.AppendJSON(nil)
	}
	if v.remote.id != "" {
		setDefault(r.header, "Mcp-Session-Id", v.remote.id)
	}
	if v.session.version != "" {
		setDefault(r.header, "Mcp-Protocol-Version", headerText(v.session.version))
	}
	return r
}

func (v *Conversation) post(ctx context.Context, call cases.Send, sideHeaders []cases.Field) (step observe.Step, err error) {
	if v.remote.last.target, err = v.client.target("", nil, nil); err != nil {
		return step, err
	}
	v.remote.last.target = cmp.Or(v.remote.target, v.remote.last.target)
	defaults := []cases.Field{{Name: "Content-Type", Value: "application/json"}, {Name: "Accept", Value: "application/json, text/event-stream"}}
	if v.remote.last.header, err = v.header(defaults, sideHeaders); err != nil {
		return step, err
	}
	message := v.session.message(call)
	r := v.followUp(http.MethodPost, message)
	if v.session.stateless() {
		copyToHeaders(r.header, call, v.remote.tools)
		if own := call.Params.Get("_meta").Get(revisionKey); own != nil && !v.session.asReleased() {
			r.header.Set("Mcp-Protocol-Version", headerText(own.Plain()))
		}
	}
	if v.session.subscribes(call) {
		return v.subscribe(ctx, r, message)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response, err := v.do(ctx, r)
	if err != nil {
		step.Exit, err = ending(ctx, err, noReply)
		return step, err
	}
	in := v.newInbox()
	in.await(message)
	v.remote.location = response.Header.Get("Location")
	if id := response.Header.Get("Mcp-Session-Id"); id != "" {
		if v.remote.id != "" && v.remote.id != id && call.Method != "initialize" {
			in.mcpFlaw("the session id has changed")
		}
		v.remote.id = id
	}
	if !isEventStream(response) || call.Notify {
		return v.readReply(ctx, in, response)
	}
	cause := v.readEvents(ctx, cancel, in, response)
	if in.reply != nil {
		cause = nil
	}
	exit, err := ending(ctx, cause, noStreamedReply)
	if err != nil {
		return step, err
	}
	return in.step(exit)
}

func isEventStream(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && codec.FormatOf(response.Header.Get("Content-Type")) == "sse"
}

// readReply reads a body that is one message, or a refusal in plain HTTP.
func (v *Conversation) readReply(ctx context.Context, in *inbox, response *http.Response) (step observe.Step, err error) {
	raw, exit, err := v.readBody(ctx, response)
	if err != nil {
		return step, err
	}
	whole := observe.Step{Exit: exit}
	body, err := v.decodeBody(&whole, observe.Fields(response.Header), raw, observe.BodyOptions{})
	if err != nil {
		return step, err
	}
	if whole.Exit.Complete() {
		text, err := body.Bytes.Bytes()
		if err != nil {
			return step, err
		}
		in.receive(text)
	}
	if media := rpcwire.MediaType(response.Header.Get("Content-Type")); in.reply != nil && response.StatusCode < 300 {
		if flaw := replyEncodingFlaw(response); flaw != "" {
			in.flaw(flaw)
		}
		if media != "application/json" {
			in.mcpFlaw("the content type is " + cmp.Or(media, "missing"))
		}
		// The official TypeScript client does not read such a body.
		if response.StatusCode == http.StatusAccepted {
			in.mcpFlaw("a reply has the status 202")
		}
	}
	step, err = in.step(whole.Exit)
	if in.reply == nil {
		step.Stdout, step.Response.Body = observe.Content{}, body
	}
	if response.StatusCode >= 300 {
		step.Response.Status, step.Succeeded = response.StatusCode, false
	} else if in.id != nil && in.reply == nil {
		breakOnce(&step, "the body holds no reply")
	}
	return step, err
}

// readEvents reads a stream until its reply has come. A server that numbers its
// events may close the stream first, and is then asked for the rest, except in the stateless revision.
func (v *Conversation) readEvents(ctx context.Context, cancel func(), in *inbox, response *http.Response) error {
	stream := newEventStream(v.client.limits)
	receive := func(e codec.Event) error {
		awaited := in.reply == nil
		for _, answer := range in.receiveEvent(stream, e) {
			receipt, err := v.do(ctx, v.followUp(http.MethodPost, answer))
			if err != nil {
				return err
			}
			receipt.Body.Close()
		}
		if awaited && in.reply != nil {
			// The caller cancels anyway, so the timer needs no stopping.
			time.AfterFunc(streamGrace, cancel)
		}
		return nil
	}
	for {
		cause := stream.read(response, receive)
		if in.reply != nil || cause != io.EOF || stream.lastID == "" || v.session.stateless() {
			return cause
		}
		if err := stream.wait(ctx); err != nil {
			return err
		}
		r := v.followUp(http.MethodGet, nil)
		r.header.Set("Last-Event-Id", headerText(stream.lastID))
		if response, cause = v.do(ctx, r); cause != nil {
			return cause
		}
		if !isEventStream(response) {
			response.Body.Close()
			return io.EOF
		}
	}
}
