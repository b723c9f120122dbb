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
	"github.com/lockstep/lockstep/internal/wswire"
)

// A call is one request while it is being answered.
type call struct {
	session  *Session
	incoming *incoming
	record   *record
	w        http.ResponseWriter

	// duplex is set for an RPC stream that is answered while it still arrives.
	duplex bool
	// state is the router's state when the route was chosen. params are the values in the path.
	state  string
	params []Field
	// replyIndex is the number of the message being made, for its template.
	replyIndex int
	started    bool
	notified   bool

	// scratch holds what is decoded only in order to answer.
	scratch       Store
	decoded       *Request
	plain         *observe.Content
	messageReader *messageReader
	rpc           *codec.Method
}

// answer records a request and replies to it.
func (s *Session) answer(w http.ResponseWriter, r *http.Request, a *incoming) {
	c := &call{session: s, incoming: a, record: s.newRecord(r, a), w: w}
	defer func() {
		_, fault := c.record.body.state()
		a.bodyUnread = fault != ""
	}()
	if !s.keep(c.record, a.headSize) {
		c.refuseUnread(http.StatusTooManyRequests, "the stub has passed one of its limits")
		return
	}
	if s.options.Watch != nil {
		// A session that is watched may last for days, and keeps nothing.
		c.record.body.store = &c.scratch
	}
	defer c.scratch.Close()
	defer c.notifyWatch()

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
		if c.refuseBody() || s.options.proxy == nil && c.isEnveloped() && c.refuseStream() {
			return
		}
	}

	if s.options.proxy != nil {
		c.pass(r)
	} else if err := c.route(); err != nil {
		s.fail(err)
		if c.started {
			panic(http.ErrAbortHandler)
		}
		c.refuse(http.StatusInternalServerError, "the stub could not make this reply")
	}
}

func (c *call) notifyWatch() {
	if !c.notified {
		c.notified = true
		c.session.notifyWatch(c.record)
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
	switch {
	case !c.goesUpstream():
		return c.leaveUnanswered(routes, "", "")
	case wswire.IsUpgrade(c.record.header):
		return fmt.Errorf("GET %s: %w", c.record.path(), errUpstreamWebSocket)
	case c.session.options.Forward:
		return c.forward()
	}
	return c.replay(routes)
}

// leaveUnanswered replies with 404. If nearest is empty, it records the nearest route.
func (c *call) leaveUnanswered(routes *router, nearest, fault string) (err error) {
	if nearest == "" {
		if nearest, err = routes.nearest(c); err != nil {
			return err
		}
	}
	c.record.setReplyInfo(replyInfo{status: http.StatusNotFound, unanswered: true, nearest: nearest, fault: fault})
	c.explain(http.StatusNotFound, "the stub has no reply for this request")
	return nil
}

func (c *call) refuse(status int, reason string) {
	c.record.setReplyInfo(replyInfo{status: status})
	c.explain(status, reason)
}

// explain sends the stub's own error reply. It quotes nothing from the request, so that a
// difference between two requests is reported only once.
func (c *call) explain(status int, reason string) {
	c.awaitRequest(c.session.quietTimeout)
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
		c.incoming.receiving.Store(false)
	}()
	if r.Body == nil || r.Body == http.NoBody {
		return
	}
	c.incoming.receiving.Store(true)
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
		case c.incoming.http1 == nil || errors.Is(err, io.ErrUnexpectedEOF):
			return faultHungUp
		default:
			return faultChunk
		}
	}
}

// refuseBody rejects a request with an incomplete body, as any server would.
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

// refuseUnread rejects a request whose body was not read to its end. The stub may then close
// the connection, so it warns the client not to send more.
func (c *call) refuseUnread(status int, reason string) {
	if c.incoming.http1 != nil {
		c.w.Header().Set("Connection", "close")
	}
	c.refuse(status, reason)
}

// awaitRequest waits for the client to end its stream, and reports whether it did. If the
// reply ended first, the client's last messages might not be recorded. Some clients wait for
// the server to end first, so the wait stops after quietTimeout without data.
func (c *call) awaitRequest(quietTimeout time.Duration) bool {
	if !c.duplex {
		return true
	}
	c.incoming.idle.Store(true)
	defer c.incoming.idle.Store(false)
	return c.record.body.awaitEnd(c.session.ctx, quietTimeout)
}

// waitOutside runs wait, which waits for something outside the stub. Take does not wait for
// it. After this, the call's context ends when the client disconnects.
func (c *call) waitOutside(wait func()) {
	c.incoming.blocked.Store(true)
	if c.incoming.http1 != nil {
		c.incoming.http1.watch()
		// The flag must be cleared before the client gets its reply and sends more.
		c.incoming.connInfo.socket.blocked.Store(true)
		defer c.incoming.connInfo.socket.blocked.Store(false)
	}
	wait()
}

func (c *call) sleep(delay time.Duration) {
	if delay <= 0 {
		return
	}
	c.waitOutside(func() {
		select {
		case <-time.After(delay):
		case <-c.incoming.ctx.Done():
		}
	})
}

func (c *call) awaitHangUp() {
	c.incoming.idle.Store(true)
	c.notifyWatch()
	c.waitOutside(func() { <-c.incoming.ctx.Done() })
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
