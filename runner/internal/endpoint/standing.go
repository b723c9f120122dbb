package endpoint

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// headPatience bounds the wait for a server that sends a stream's headers
	// only with its first event.
	headPatience = 250 * time.Millisecond
	// crossing is how long a message may trail what was sent with it on another
	// connection.
	crossing = 25 * time.Millisecond
)

// standingStream is the GET stream of an MCP session, on which a server sends
// what belongs to no call, such as a changed list of tools. It is read in the
// background, since a call may wait for the answer to a request on it.
type standingStream struct {
	client *Client
	// get and post are made beforehand: the conversation moves on meanwhile.
	get, post request
	stop      func()
	// opened is closed at the server's first answer, and ended when reading stops.
	opened, ended chan struct{}

	mu sync.Mutex
	in *inbox
	// failure says why the stream could not be read on, so that what it still held
	// does not pass for silence.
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
	time.Sleep(crossing)
	s := &standingStream{
		client: v.client, get: v.withJar(v.followUp(http.MethodGet, nil)), post: v.withJar(v.followUp(http.MethodPost, nil)),
		opened: make(chan struct{}), ended: make(chan struct{}), in: newInbox(v.store, v.client.limits.Depth),
	}
	s.get.header.Set("Accept", "text/event-stream")
	s.get.header.Del("Content-Type")
	reading, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.stop, v.remote.standing = stop, s
	go s.run(reading)
	select {
	case <-s.opened:
	case <-time.After(headPatience):
	}
}

func (s *standingStream) run(ctx context.Context) {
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

func (s *standingStream) receive(ctx context.Context, e codec.Event) error {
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

func (s *standingStream) close() {
	if s != nil {
		s.stop()
		<-s.ended
	}
}

// Listening reports whether the server holds the session's stream open.
func (v *Conversation) Listening() bool {
	if v.remote.standing == nil {
		return false
	}
	select {
	case <-v.remote.standing.ended:
		return false
	default:
		return true
	}
}

// Gather adds to step, after its own notifications, what has come on the
// session's stream since the last time.
func (v *Conversation) Gather(step *observe.Step) error {
	s := v.remote.standing
	if s == nil || step.Response == nil {
		return nil
	}
	select {
	case <-s.ended:
	case <-time.After(crossing):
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
