package endpoint

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"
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

// remoteSession is what streamable HTTP adds to a JSON-RPC session.
type remoteSession struct {
	// path is set once the endpoint has been found below the side's URL.
	path, id string
	tools    map[string]*codec.Value
	// last is the latest request, whose address and headers end the session.
	last   request
	stream *sessionStream
}

// Send makes a JSON-RPC call over HTTP. The response holds no headers, and a
// status only from 300 on, so that it can equal one over standard streams.
func (v *Conversation) Send(ctx context.Context, spec *cases.Send, sideHeaders []cases.Field) (observe.Step, error) {
	call, err := expandSend(spec, v.vars)
	if err != nil {
		return observe.Step{}, err
	}
	send := v.sender(sideHeaders)
	if v.session.stateless() && call.Method == "tools/call" && v.remote.tools == nil {
		if v.remote.tools, err = listTools(ctx, send); err != nil {
			return observe.Step{}, err
		}
	}
	return send(ctx, call)
}

// Handshake opens an MCP session.
func (v *Conversation) Handshake(ctx context.Context, sideHeaders []cases.Field) error {
	return v.session.handshake(ctx, v.sender(sideHeaders))
}

// Close ends the MCP session, if there is one. A server need not let it.
func (v *Conversation) Close() {
	v.remote.stream.close()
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

func (v *Conversation) sender(sideHeaders []cases.Field) sender {
	return func(ctx context.Context, call cases.Send) (observe.Step, error) {
		start := time.Now()
		step, err := v.post(ctx, call, sideHeaders)
		if err == nil && call.Method == "initialize" && v.remote.path == "" && v.client.base.Path == "" && isMissing(step) {
			// A served side has no URL in which to name the customary path.
			v.remote.path = "/mcp"
			if again, err := v.post(ctx, call, sideHeaders); err != nil || !isMissing(again) {
				step = again
			} else {
				v.remote.path = ""
			}
		}
		v.session.note(call, step)
		step.Elapsed = time.Since(start)
		return step, err
	}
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
	if v.remote.last.target, err = v.client.target(v.remote.path, nil, nil); err != nil {
		return step, err
	}
	defaults := []cases.Field{{Name: "Content-Type", Value: "application/json"}, {Name: "Accept", Value: "application/json, text/event-stream"}}
	if v.remote.last.header, err = v.header(defaults, sideHeaders); err != nil {
		return step, err
	}
	message := v.session.message(call)
	r := v.followUp(http.MethodPost, message)
	if v.session.stateless() {
		copyToHeaders(r.header, call, v.remote.tools)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	response, err := v.do(ctx, r)
	if err != nil {
		step.Exit, err = ending(ctx, err, noReply)
		return step, err
	}
	if id := response.Header.Get("Mcp-Session-Id"); id != "" {
		v.remote.id = id
	}
	in := newInbox(v.store, v.client.limits.Depth)
	in.id = message.Get("id")
	if !isEventStream(response) || call.Notify {
		return v.readReply(ctx, in, response)
	}
	cause := v.readEvents(ctx, cancel, in, response)
	if in.reply != nil {
		cause = nil
	}
	exit, err := ending(ctx, cause, "the stream ended without a reply")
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
// events may close the stream first, and is then asked for the rest.
func (v *Conversation) readEvents(ctx context.Context, cancel func(), in *inbox, response *http.Response) error {
	receive := func(e codec.Event) error {
		awaited := in.reply == nil
		for _, answer := range in.receive([]byte(e.Data)) {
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
	stream := newEventStream(v.client.limits)
	for {
		cause := stream.read(response, receive)
		if in.reply != nil || cause != io.EOF || stream.lastID == "" {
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

// eventStream is what lasts over the connections of one stream.
type eventStream struct {
	lastID string
	pause  time.Duration
	budget int64
}

func newEventStream(limits observe.Limits) *eventStream {
	return &eventStream{pause: time.Second, budget: limits.OutputBytes}
}

// read hands over each event, and returns why the connection ended:
// io.EOF if it did so in good order.
func (s *eventStream) read(response *http.Response, receive func(codec.Event) error) error {
	defer response.Body.Close()
	body, err := rpcwire.Decompress(response.Header.Get("Content-Encoding"), response.Body)
	if err != nil {
		return errMalformed
	}
	defer body.Close()
	events := codec.NewEventReader(body, s.budget)
	for {
		e, err := events.Next()
		if err != nil {
			return err
		}
		s.budget -= int64(len(e.Data))
		if e.HasID {
			s.lastID = e.ID
		}
		if ms, err := strconv.ParseUint(e.Retry, 10, 32); err == nil {
			s.pause = time.Duration(ms) * time.Millisecond
		}
		if err := receive(e); err != nil {
			return err
		}
	}
}

// wait lets the time pass that the server asks for before a reconnection.
func (s *eventStream) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.pause):
		return nil
	}
}

const (
	// headerTimeout bounds the wait for a server that sends a stream's headers
	// only with its first event.
	headerTimeout = 250 * time.Millisecond
	// deliveryDelay is how much later a message may arrive than one that was sent at the
	// same time on another connection.
	deliveryDelay = 25 * time.Millisecond
)

// sessionStream is the GET stream of an MCP session, on which a server sends
// what belongs to no call, such as a changed list of tools. It is read in the
// background, since a call may wait for the answer to a request on it.
type sessionStream struct {
	client *Client
	// get and post are built in advance, because the conversation changes while the stream
	// is read.
	get, post request
	stop      func()
	// opened is closed at the server's first answer, and ended when reading stops.
	opened, ended chan struct{}

	mu sync.Mutex
	in *inbox
	// failure says why the stream could not be read on, so that lost messages are not
	// mistaken for no messages.
	failure observe.Exit
}

// Listen opens the stream of a session whose handshake is done. A server need
// not offer one.
func (v *Conversation) Listen(ctx context.Context) {
	if v.session.stateless() {
		return
	}
	// A server drops what it sends before the stream is open, so anything that the
	// handshake set off would otherwise be heard in some runs only.
	time.Sleep(deliveryDelay)
	s := &sessionStream{
		client: v.client, get: v.withJar(v.followUp(http.MethodGet, nil)), post: v.withJar(v.followUp(http.MethodPost, nil)),
		opened: make(chan struct{}), ended: make(chan struct{}), in: newInbox(v.store, v.client.limits.Depth),
	}
	s.get.header.Set("Accept", "text/event-stream")
	s.get.header.Del("Content-Type")
	reading, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop, v.remote.stream = stop, s
	go s.run(reading)
	select {
	case <-s.opened:
	case <-time.After(headerTimeout):
	}
}

func (s *sessionStream) run(ctx context.Context) {
	open := sync.OnceFunc(func() { close(s.opened) })
	defer open()
	defer close(s.ended)
	stream := newEventStream(s.client.limits)
	for {
		response, err := s.client.do(ctx, &s.get)
		if err != nil {
			return
		}
		if !isEventStream(response) {
			response.Body.Close()
			return
		}
		open()
		err = stream.read(response, func(e codec.Event) error { return s.receive(ctx, e) })
		if err != io.EOF {
			s.mu.Lock()
			if s.failure = broken("the session's stream broke off"); isTooLarge(err) {
				s.failure = overLimit
			}
			s.mu.Unlock()
			return
		}
		if stream.wait(ctx) != nil {
			return
		}
		if stream.lastID != "" {
			s.get.header.Set("Last-Event-Id", headerText(stream.lastID))
		}
	}
}

func (s *sessionStream) receive(ctx context.Context, e codec.Event) error {
	// Clients pass over other kinds, which are heartbeats.
	if e.Event != "" && e.Event != "message" {
		return nil
	}
	s.mu.Lock()
	answers := s.in.receive([]byte(e.Data))
	s.mu.Unlock()
	for _, answer := range answers {
		r := s.post
		r.body = answer.AppendJSON(nil)
		receipt, err := s.client.do(ctx, &r)
		if err != nil {
			return err
		}
		receipt.Body.Close()
	}
	return nil
}

func (s *sessionStream) close() {
	if s != nil {
		s.stop()
		<-s.ended
	}
}

// Listening reports whether the server holds the session's stream open.
func (v *Conversation) Listening() bool {
	if v.remote.stream == nil {
		return false
	}
	select {
	case <-v.remote.stream.ended:
		return false
	default:
		return true
	}
}

// Gather adds to step, after its own notifications, what has come on the
// session's stream since the last time.
func (v *Conversation) Gather(step *observe.Step) error {
	s := v.remote.stream
	if s == nil || step.Response == nil {
		return nil
	}
	select {
	case <-s.ended:
	case <-time.After(deliveryDelay):
	}
	s.mu.Lock()
	heard, failure := s.in, s.failure
	s.in = newInbox(v.store, heard.depth)
	s.mu.Unlock()
	if !failure.Complete() && step.Exit.Complete() {
		step.Exit, step.Succeeded = failure, false
	}
	return heard.appendTo(step)
}
