package endpoint

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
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
	// unusual is set once a line has ended in CR alone, or a connection has begun with a byte order
	// mark. The format allows both, and the official Go client reads neither.
	unusual bool
	// last is the latest byte of the connection, or 0.
	last byte
	// flaw is that of the connection's encoding, or "".
	flaw string
}

// Write watches the bytes that are read.
func (s *eventStream) Write(p []byte) (int, error) {
	const startOfMark = 0xef
	for _, c := range p {
		s.unusual = s.unusual || s.last == '\r' && c != '\n' || s.last == 0 && c == startOfMark
		s.last = c
	}
	return len(p), nil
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
	s.last, s.flaw = 0, replyEncodingFlaw(response)
	events := codec.NewEventReader(io.TeeReader(body, s), s.budget)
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

// receiveEvent takes one event, and returns the answers that the side awaits.
func (in *inbox) receiveEvent(stream *eventStream, e codec.Event) []*codec.Value {
	if stream.flaw != "" {
		in.flaw(stream.flaw)
	}
	if stream.unusual {
		in.mcpFlaw("the event stream has a byte order mark, or a line that ends in CR alone")
	}
	if slices.ContainsFunc(e.Ignored, func(line string) bool { return !strings.Contains(line, ":") }) {
		in.mcpFlaw("an event has a line without a colon")
	}
	// MCP clients pass over other kinds, which are heartbeats.
	if in.session.client != nil && e.Event != "" && e.Event != "message" {
		return nil
	}
	return in.receive([]byte(e.Data))
}

const (
	// headerTimeout bounds the wait for a server that sends a stream's headers
	// only with its first event.
	headerTimeout = 250 * time.Millisecond
	// deliveryDelay is how much later a message may arrive than one that was sent at the
	// same time on another connection.
	deliveryDelay = 25 * time.Millisecond
)

// standingStream is a stream on which an MCP server sends what belongs to no call, such as a
// changed list of tools: the GET stream of a session, or a subscription. It is read in the
// background, since a call may wait for the answer to a request on it.
type standingStream struct {
	// caller has only the client and the key, and post is built in advance, because the
	// conversation changes while the stream is read.
	caller *Conversation
	post   request
	stop   func()
	// opened is closed when the stream is known to be open or refused, and ended when reading stops.
	opened, ended chan struct{}
	open          func()

	mu sync.Mutex
	in *inbox
	// failure says why the stream could not be read on, so that lost messages are not
	// mistaken for no messages.
	failure observe.Exit
}

// newStream returns a stream, and a context that lasts until the stream is closed.
func (v *Conversation) newStream(ctx context.Context) (*standingStream, context.Context) {
	s := &standingStream{
		caller: &Conversation{client: v.client, AWS: v.AWS}, post: v.withJar(v.followUp(http.MethodPost, nil)),
		opened: make(chan struct{}), ended: make(chan struct{}), in: v.newInbox(),
	}
	s.open = sync.OnceFunc(func() { close(s.opened) })
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	return s, ctx
}

func (s *standingStream) do(ctx context.Context, r request) (*http.Response, error) {
	r = s.caller.signed(ctx, r)
	return s.caller.client.do(ctx, &r)
}

// listen opens the GET stream of a session. A server need not offer one.
func (v *Conversation) listen(ctx context.Context) {
	if v.session.stateless() || v.Listening() {
		return
	}
	s, reading := v.newStream(ctx)
	get := v.withJar(v.followUp(http.MethodGet, nil))
	get.header.Set("Accept", "text/event-stream")
	get.header.Del("Content-Type")
	v.remote.streams = append(v.remote.streams, s)
	go func() {
		defer s.open()
		defer close(s.ended)
		stream := newEventStream(v.client.limits)
		for {
			response, err := s.do(reading, get)
			if err != nil {
				return
			}
			if !isEventStream(response) {
				response.Body.Close()
				return
			}
			if s.open(); !s.read(reading, stream, response) || stream.wait(reading) != nil {
				return
			}
			if stream.lastID != "" {
				get.header.Set("Last-Event-Id", headerText(stream.lastID))
			}
		}
	}()
	select {
	case <-s.opened:
	case <-time.After(headerTimeout):
	}
}

// subscribe sends subscriptions/listen. The step ends when the server acknowledges it, and
// the rest of the stream goes to this step and the later ones.
func (v *Conversation) subscribe(ctx context.Context, r request, message *codec.Value) (step observe.Step, err error) {
	s, reading := v.newStream(ctx)
	s.in.await(message)
	defer context.AfterFunc(ctx, s.stop)()
	response, err := s.do(reading, v.withJar(r))
	if err != nil {
		s.stop()
		step.Exit, err = ending(ctx, err, noReply)
		return step, err
	}
	if !isEventStream(response) {
		defer s.stop()
		return v.readReply(ctx, s.in, response)
	}
	v.remote.streams = append(v.remote.streams, s)
	go func() {
		defer s.open()
		defer close(s.ended)
		s.read(reading, newEventStream(v.client.limits), response)
	}()
	<-s.opened
	in, exit := s.swap(v.newInbox())
	if in.reply != nil {
		exit = observe.Exit{}
	} else if exit != overLimit {
		if exit, err = ending(ctx, io.EOF, noStreamedReply); err != nil {
			return step, err
		}
	}
	return in.step(exit)
}

// read reads one connection, and reports whether it ended in good order.
func (s *standingStream) read(ctx context.Context, stream *eventStream, response *http.Response) bool {
	err := stream.read(response, func(e codec.Event) error {
		s.mu.Lock()
		answers, replied := s.in.receiveEvent(stream, e), s.in.reply != nil
		s.mu.Unlock()
		if replied {
			s.open()
		}
		for _, answer := range answers {
			r := s.post
			r.body = answer.AppendJSON(nil)
			receipt, err := s.do(ctx, r)
			if err != nil {
				return err
			}
			receipt.Body.Close()
		}
		return nil
	})
	if err != io.EOF {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.failure = broken("the session's stream broke off"); isTooLarge(err) {
			s.failure = overLimit
		}
	}
	return err == io.EOF
}

// swap returns what has come so far, and puts what follows into next.
func (s *standingStream) swap(next *inbox) (heard *inbox, failure observe.Exit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	heard, s.in = s.in, next
	return heard, s.failure
}

func (s *standingStream) isOpen() bool {
	select {
	case <-s.ended:
		return false
	default:
		return true
	}
}

// Listening reports whether the server holds a stream open.
func (v *Conversation) Listening() bool {
	return slices.ContainsFunc(v.remote.streams, (*standingStream).isOpen)
}

// Gather adds to step, after its own notifications, what has come on the
// standing streams since the last time.
func (v *Conversation) Gather(step *observe.Step) error {
	if step.Response == nil {
		return nil
	}
	if v.Listening() {
		time.Sleep(deliveryDelay)
	}
	for _, s := range v.remote.streams {
		heard, failure := s.swap(v.newInbox())
		if !failure.Complete() && step.Exit.Complete() {
			step.Exit, step.Succeeded = failure, false
		}
		if err := heard.appendTo(step); err != nil {
			return err
		}
	}
	return nil
}

// GatherEarly takes what the handshake has set off. The first step starts with it, as it does over stdio.
func (v *Conversation) GatherEarly() error {
	early := observe.Step{Response: &observe.Response{}}
	err := v.Gather(&early)
	if !v.session.asReleased() {
		v.remote.early = &early
	}
	return err
}
