package stub

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/wswire"
)

type (
	// WebSocketAction is one item of a WebSocket's script. One of its fields is set:
	// Send, Receive (a count, or -1 until the other end closes), Pause or Close.
	WebSocketAction = wswire.Action
	// WebSocketMessage is a message to send, given by one of Text, JSON, File and Bytes.
	WebSocketMessage = wswire.Message
	// WebSocketClose is a close Code with its Reason.
	WebSocketClose = wswire.Close
)

var errUpstreamWebSocket = remedy.Add(errors.New("a WebSocket cannot be forwarded to the upstream or replayed"), `answer it with a route that has "websocket"`)

// direct returns the connection of a reply that the stub may write by itself: it is in
// HTTP/1, and no middleware has replaced its writer.
func (c *call) direct() (*http1Conn, *http.Request) {
	if w, ok := c.w.(*http1Writer); ok {
		return c.incoming.http1, w.request
	}
	return nil, nil
}

// replyWebSocket accepts an upgrade, and plays the template's script.
func (c *call) replyWebSocket(route *route, t *template) error {
	client, request := c.direct()
	var conn *wswire.Conn
	status, header := http.StatusUpgradeRequired, http.Header{}
	if size, _ := c.record.body.state(); client != nil && size == 0 {
		conn, status, header = wswire.Accept(request, wswire.Socket{
			Conn: client.conn, In: unwatched{client}, CloseWrite: client.closeWrite,
			Limits: c.session.options.Limits, Charge: c.session.chargeMessage,
		})
	}
	if conn == nil {
		c.record.setReplyInfo(replyInfo{status: status, fault: wswire.ErrHandshake.Error()})
		maps.Copy(c.w.Header(), header)
		c.explain(status, "this route takes only a valid WebSocket handshake")
		return nil
	}
	if offered := wswire.Subprotocols(c.record.header); len(offered) > 0 {
		header.Set(wswire.ProtocolHeader, offered[0])
	}
	e := c.expander(t)
	if maps.Copy(header, e.fields(t.Headers)); e.err != nil {
		return e.err
	}
	if header.Get(wswire.ProtocolHeader) == "" {
		header.Del(wswire.ProtocolHeader)
	}

	c.record.setReplyInfo(replyInfo{status: status, webSocket: conn})
	c.sleep(t.Delay)
	client.writeHead(status, header)
	c.started = true
	c.incoming.blocked.Store(true)
	_, err := conn.Play(c.session.ctx, wswire.Script{Actions: t.WebSocket, Vars: c.session.options.Vars, Request: c.lookup, Waiting: c.incoming.idle.Store})
	if err != nil {
		// The client must not see its connection end before the session has the error.
		c.session.fail(fmt.Errorf("route %q: websocket: %w", route.name, err))
		client.connInfo.socket.Conn.Close()
	}
	c.incoming.idle.Store(true)
	<-conn.Done()
	if limit, passed := errors.AsType[*observe.LimitError](conn.Transcript().Fault); passed {
		c.session.passLimit(limit.Key)
	}
	// This ends the connection, and adds no reply to it.
	panic(http.ErrAbortHandler)
}

// unwatched reads from a connection once its watcher has stopped.
type unwatched struct{ *http1Conn }

func (u unwatched) Read(p []byte) (int, error) {
	u.stopWatching()
	return u.in.Read(p)
}

// chargeMessage counts a message among what stays in memory.
func (s *Session) chargeMessage(size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.options.Watch == nil && s.holdInMemory(size+valueWeight) {
		return &observe.LimitError{Key: limitOutputBytes}
	}
	return nil
}

// addTranscript puts what a client has sent on its WebSocket into its request.
func (s *Session) addTranscript(request *Request, seen wswire.Transcript) {
	request.Body = seen.Body(s.options.Limits.Depth)
	request.Header = append(request.Header, seen.Fields()...)
	slices.SortStableFunc(request.Header, byName)
	if limit, passed := errors.AsType[*observe.LimitError](seen.Fault); passed {
		request.Fault = faultLimit + limit.Key
	} else if seen.Fault != nil {
		request.Fault = seen.Fault.Error()
	}
}
