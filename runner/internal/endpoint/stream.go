package endpoint

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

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
