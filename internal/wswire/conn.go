// Package wswire plays a script on one end of a WebSocket, and keeps what the other
// end sends. A step and the stub both use it.
package wswire

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/coder/websocket"
	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// The faults of a peer. Their texts are compared between sides.
var (
	ErrHandshake   = errors.New("invalid WebSocket handshake")
	ErrBrokenFrame = errors.New("broken WebSocket frame")
	ErrCutShort    = errors.New("WebSocket message cut short")
	ErrNotText     = errors.New("WebSocket text is not UTF-8")
)

const (
	limitBytes    = "output_bytes"
	limitMessages = "requests"
)

// ProtocolHeader offers subprotocols, or names the chosen one.
const ProtocolHeader = "Sec-Websocket-Protocol"

// Socket is a connection whose handshake has been read. Its owner closes it.
type Socket struct {
	Conn net.Conn
	// In has what follows the handshake.
	In io.Reader
	// CloseWrite ends the sending half.
	CloseWrite func()
	// Limits.OutputBytes bounds all messages together, and Limits.Requests their number.
	Limits observe.Limits
	// Charge, if set, is given the size of each message. Its error ends the reading.
	Charge func(size int64) error
}

// Conn is one end of a WebSocket.
type Conn struct {
	socket Socket
	link   *link
	ws     *websocket.Conn

	// ending is closed once the peer has nothing more to say. Its close frame is answered
	// only when played is, so that timing cannot cut the script short. done follows.
	ending, played, done chan struct{}
	noteEnding           func()
	// arrived has an element if a message has come since it was last read.
	arrived chan struct{}

	mu   sync.Mutex
	seen Transcript
}

// Transcript is what a peer has sent so far.
type Transcript struct {
	Messages []codec.SocketMessage
	// Close is nil while the connection is open, and after a Fault.
	Close *Close
	// Fault is one of this package's errors, or an *observe.LimitError.
	Fault error
}

// Body lists the messages as data.
func (t Transcript) Body(depth int) observe.Content {
	return observe.DataContent(codec.DecodeSocketMessages(t.Messages, depth), codec.FormatWebSocket)
}

// Fields gives the close code and reason as fields to compare.
func (t Transcript) Fields() (fields []observe.Field) {
	if t.Close != nil {
		fields = append(fields, observe.Field{Name: observe.CloseCodeField, Value: strconv.Itoa(t.Close.Code)})
	}
	if t.Close != nil && t.Close.Reason != "" {
		fields = append(fields, observe.Field{Name: observe.CloseReasonField, Value: t.Close.Reason})
	}
	return fields
}

func newConn(s Socket, isClient bool) *Conn {
	c := &Conn{socket: s, ending: make(chan struct{}), played: make(chan struct{}), done: make(chan struct{}), arrived: make(chan struct{}, 1)}
	c.noteEnding = sync.OnceFunc(func() { close(c.ending) })
	c.link = &link{Conn: s.Conn, in: bufio.NewReader(s.In), isClient: isClient, maxFrame: s.Limits.OutputBytes, atEnd: func() {
		c.noteEnding()
		<-c.played
	}}
	return c
}

// IsUpgrade reports whether a request's headers ask for a WebSocket.
func IsUpgrade(header http.Header) bool {
	return httpguts.HeaderValuesContainsToken(header["Upgrade"], "websocket")
}

// Subprotocols lists those that a request offers.
func Subprotocols(header http.Header) []string {
	return strings.FieldsFunc(strings.Join(header[ProtocolHeader], ","), func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Dial makes the client's handshake. It adds what header lacks for that, and then calls
// exchange, which must send header and read the reply's head. The Conn is nil if
// exchange fails, if the status is not 101, or with ErrHandshake.
func Dial(header http.Header, s Socket, exchange func() (*http.Response, error)) (*Conn, error) {
	c := newConn(s, true)
	var failure error
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		for name, values := range r.Header {
			if header[name] == nil || name == "Sec-Websocket-Key" {
				header[name] = values
			}
		}
		reply, err := exchange()
		if failure = err; err != nil || reply.StatusCode != http.StatusSwitchingProtocols {
			return nil, ErrHandshake
		}
		if failure = ErrHandshake; !wellFormed(header, reply.Header) {
			return nil, ErrHandshake
		}
		return &http.Response{StatusCode: reply.StatusCode, Header: reply.Header, Body: c.link}, nil
	})}
	// The library reads the body of a handshake that it refuses.
	c.link.err = io.EOF
	atEnd := c.link.atEnd
	c.link.atEnd = func() {}
	// Compression is offered as browsers do. What is sent is never compressed, so that both sides get the same.
	ws, _, err := websocket.Dial(context.Background(), "ws://side", &websocket.DialOptions{
		HTTPClient: client, Subprotocols: Subprotocols(header),
		CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: math.MaxInt,
	})
	if err != nil {
		return nil, failure
	}
	c.ws, c.link.err, c.link.atEnd = ws, nil, atEnd
	return c, nil
}

// handshake takes the library's reply to a request, and gives it the link.
type handshake struct {
	header http.Header
	status int
	link   *link
}

func (h *handshake) Header() http.Header         { return h.header }
func (h *handshake) WriteHeader(status int)      { h.status = status }
func (h *handshake) Write(p []byte) (int, error) { return len(p), nil }

func (h *handshake) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return h.link, bufio.NewReadWriter(bufio.NewReader(h.link), bufio.NewWriter(h.link)), nil
}

// Accept checks a client's handshake, and returns the head of the reply, which the caller
// sends. The Conn is nil unless the status is 101.
func Accept(r *http.Request, s Socket) (c *Conn, status int, header http.Header) {
	c = newConn(s, false)
	h := &handshake{header: http.Header{}, link: c.link}
	var err error
	if c.ws, err = websocket.Accept(h, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil {
		c = nil
	}
	return c, h.status, h.header
}

// Done is closed when nothing more is read from the socket. Play must have been called.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Transcript may be called at any time. A message that is still arriving is a fault.
func (c *Conn) Transcript() Transcript {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.seen
	t.Messages = slices.Clip(t.Messages)
	return t
}

func (c *Conn) update(change func(*Transcript)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.seen)
}

func (c *Conn) read() {
	defer c.ws.CloseNow()
	defer close(c.done)
	defer c.noteEnding()
	c.ws.SetReadLimit(-1)
	closed, fault := c.readMessages()
	c.update(func(t *Transcript) { t.Close, t.Fault = closed, fault })
}

func (c *Conn) readMessages() (*Close, error) {
	limits := c.socket.Limits
	for count, room := 1, limits.OutputBytes; ; count++ {
		kind, message, err := c.ws.Reader(context.Background())
		if err != nil {
			return c.explain(err)
		}
		c.update(func(t *Transcript) { t.Fault = ErrCutShort })
		var data bytes.Buffer
		size, err := data.ReadFrom(io.LimitReader(message, min(room, math.MaxInt64-1)+1))
		switch room -= size; {
		case room < 0:
			return nil, &observe.LimitError{Key: limitBytes, Max: limits.OutputBytes}
		case err != nil:
			if _, err = c.explain(err); err == nil {
				err = ErrCutShort
			}
			return nil, err
		case count > limits.Requests:
			return nil, &observe.LimitError{Key: limitMessages, Max: int64(limits.Requests)}
		case kind == websocket.MessageText && !utf8.Valid(data.Bytes()):
			return nil, ErrNotText
		case c.socket.Charge != nil:
			if err := c.socket.Charge(size); err != nil {
				return nil, err
			}
		}
		// The buffer is much larger than a short message.
		whole := codec.SocketMessage{Binary: kind == websocket.MessageBinary, Data: bytes.Clone(data.Bytes())}
		c.update(func(t *Transcript) { t.Messages, t.Fault = append(t.Messages, whole), nil })
		select {
		case c.arrived <- struct{}{}:
		default:
		}
	}
}

// explain says how the connection ended, from the library's error.
func (c *Conn) explain(err error) (*Close, error) {
	closed, isClose := errors.AsType[websocket.CloseError](err)
	switch {
	case isClose && !utf8.ValidString(closed.Reason):
		return nil, ErrNotText
	case isClose:
		return &Close{Code: int(closed.Code), Reason: closed.Reason}, nil
	case c.link.err == errDropped:
		return &Close{Code: CodeDropped}, nil
	case c.link.err != nil:
		return nil, c.link.err
	}
	return nil, ErrBrokenFrame
}
