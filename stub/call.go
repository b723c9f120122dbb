package stub

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// A call is one request while it is being answered.
type call struct {
	session *Session
	arrival *arrival
	record  *record
	w       http.ResponseWriter

	// duplex is set for an RPC stream that is answered while it still arrives.
	duplex bool
	// state is the router's when the route was chosen, and params its path's values.
	state  string
	params []Field
	// replyIndex is the number of the message being made, for its template.
	replyIndex int
	started    bool
	shown      bool

	// scratch holds what is decoded only in order to answer.
	scratch *Store
	decoded *Request
	plain   *observe.Content
	inbox   *inbox
	rpc     *codec.Method
}

// answer records a request and replies to it.
func (s *Session) answer(w http.ResponseWriter, r *http.Request, a *arrival) {
	c := &call{session: s, arrival: a, record: s.newRecord(r, a), w: w}
	if !s.keep(c.record, a.headSize) {
		c.refuseUnread(http.StatusTooManyRequests, "the stub has passed one of its limits")
		return
	}
	if s.options.Watch != nil {
		// A session that is watched may last for days, and keeps nothing.
		c.scratch = new(Store)
		c.record.body.store = c.scratch
	}
	defer c.finish()

	if c.duplex = c.mayBeDuplex(r); c.duplex {
		received := make(chan struct{})
		a.receiving.Store(true)
		go func() {
			defer close(received)
			c.receive(r)
		}()
		defer func() {
			// Closing drops what is still unread, and the body of a client that has
			// left ends by itself.
			if a.ctx.Err() == nil {
				r.Body.Close()
			}
			<-received
		}()
	} else {
		c.receive(r)
		if c.refuseBody() || c.isEnveloped() && c.refuseStream() {
			return
		}
	}

	if err := c.route(); err != nil {
		s.fail(err)
		if c.started {
			panic(http.ErrAbortHandler)
		}
		c.refuse(http.StatusInternalServerError, "the stub could not make this reply")
	}
}

func (c *call) finish() {
	c.show()
	if c.scratch != nil {
		c.scratch.Close()
	}
}

func (c *call) show() {
	if !c.shown {
		c.shown = true
		c.session.show(c.record)
	}
}

func (c *call) route() error {
	routes, err := c.session.router()
	if err != nil {
		return err
	}
	if found, ok := routes.choose(c); ok {
		if err := c.reply(routes, found); err != nil {
			return fmt.Errorf("route %q: %w", found.route.name, err)
		}
		return nil
	}
	if c.goesUpstream() && c.session.options.Forward {
		return c.forward()
	} else if c.goesUpstream() {
		return c.replay(routes)
	}
	nearest, err := routes.nearest(c)
	if err == nil {
		c.leaveUnanswered(replyInfo{nearest: nearest})
	}
	return err
}

func (c *call) leaveUnanswered(o replyInfo) {
	o.status, o.unanswered = http.StatusNotFound, true
	c.record.setReplyInfo(o)
	c.explain(o.status, "the stub has no reply for this request")
}

func (c *call) refuse(status int, reason string) {
	c.record.setReplyInfo(replyInfo{status: status})
	c.explain(status, reason)
}

// explain answers in the stub's own name. It repeats nothing of the request, so
// that a difference between two requests shows once.
func (c *call) explain(status int, reason string) {
	c.awaitRequest(c.session.patience)
	_ = c.send(&rendering{
		status: status,
		header: http.Header{"Content-Type": {"application/json"}},
		body:   []byte(`{"message":"` + reason + `"}`),
	}, "")
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// receive records the request's body as it comes.
func (c *call) receive(r *http.Request) {
	fault := ""
	defer func() {
		c.record.body.end(fault)
		c.arrival.receiving.Store(false)
	}()
	if r.Body == nil || r.Body == http.NoBody {
		return
	}
	c.arrival.receiving.Store(true)
	if r.ContentLength > c.session.options.Limits.OutputBytes {
		fault = faultLimit + limitOutputBytes
	} else {
		fault = c.copyBody(r.Body)
	}
	if key, passed := strings.CutPrefix(fault, faultLimit); passed {
		c.session.passLimit(key)
	}
	if fault == "" && len(r.Trailer) > 0 {
		c.record.mu.Lock()
		defer c.record.mu.Unlock()
		c.record.trailer = r.Trailer
	}
}

func (c *call) copyBody(from io.Reader) (fault string) {
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	s, room := c.session, c.session.options.Limits.OutputBytes
	for {
		n, err := from.Read(buffer[:])
		kept := min(int64(n), room)
		room -= kept
		if kept > 0 {
			s.progress.Add(1)
			if s.bodyBytes.Add(kept) > s.options.Limits.FileBytes && s.options.Watch == nil {
				return faultLimit + limitFileBytes
			}
			if err := c.record.body.add(buffer[:kept]); err != nil {
				s.fail(err)
				return faultUnreadable
			}
		}
		switch {
		case kept < int64(n):
			return faultLimit + limitOutputBytes
		case err == io.EOF:
			return ""
		case err == nil:
		case c.arrival.http1 == nil || errors.Is(err, io.ErrUnexpectedEOF):
			return faultHungUp
		default:
			return faultChunk
		}
	}
}

// refuseBody answers a request that did not come whole, which no server would
// act on.
func (c *call) refuseBody() bool {
	_, fault := c.record.body.state()
	if fault == "" {
		return false
	}
	status := http.StatusBadRequest
	if strings.HasPrefix(fault, faultLimit) {
		status = http.StatusRequestEntityTooLarge
	}
	c.refuseUnread(status, fault)
	return true
}

// refuseUnread answers a request whose body has not been read to its end. The
// connection may not outlast that, and a client must know before it sends more.
func (c *call) refuseUnread(status int, reason string) {
	if c.arrival.http1 != nil {
		c.w.Header().Set("Connection", "close")
	}
	c.refuse(status, reason)
}

// awaitRequest holds back the end of a reply until the client has ended its own
// stream, and reports whether it did. Ending first would make it a race whether
// its last messages are recorded. A client that waits for the server to end first
// is let go once it has been quiet for patience.
func (c *call) awaitRequest(patience time.Duration) bool {
	if !c.duplex {
		return true
	}
	c.arrival.idle.Store(true)
	defer c.arrival.idle.Store(false)
	return c.record.body.awaitEnd(c.session.ctx, patience)
}

// park runs wait, which waits for something outside the stub, so that Take need
// not. From now on the call's context ends if the client leaves.
func (c *call) park(wait func()) {
	c.arrival.parked.Store(true)
	if c.arrival.http1 != nil {
		c.arrival.http1.watch()
		// This must be over before the client can have its reply and send more.
		c.arrival.link.socket.parked.Store(true)
		defer c.arrival.link.socket.parked.Store(false)
	}
	wait()
}

func (c *call) sleep(delay time.Duration) {
	if delay <= 0 {
		return
	}
	c.park(func() {
		select {
		case <-time.After(delay):
		case <-c.arrival.ctx.Done():
		}
	})
}

func (c *call) awaitHangUp() {
	c.arrival.idle.Store(true)
	c.show()
	c.park(func() { <-c.arrival.ctx.Done() })
}

func (c *call) headerValues(name string) []string {
	if strings.EqualFold(name, "Host") && c.record.host != "" {
		return []string{c.record.host}
	} else if _, host, ok := strings.Cut(c.record.origin, "://"); ok && strings.EqualFold(name, "Host") {
		return []string{host}
	}
	return c.record.header.Values(name)
}

func (c *call) writeHeader(status int) {
	c.started = true
	c.w.WriteHeader(status)
}

// write ignores failure: a client that has gone is not the stub's error.
func (c *call) write(p []byte) {
	if len(p) > 0 {
		c.started = true
		_, _ = c.w.Write(p)
	}
}

func (c *call) Write(p []byte) (int, error) {
	c.write(p)
	c.session.progress.Add(1)
	return len(p), nil
}

func (c *call) flush() {
	c.started = true
	_ = http.NewResponseController(c.w).Flush()
}
