package endpoint

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	maxHead = 10 << 20
	// A request above this size may not fit the socket's buffers, and is written
	// while the reply is read. A server takes a smaller one in a single read.
	smallRequest = 4 << 10
)

var (
	errOnlyHTTP2 = errors.New("the endpoint speaks only HTTP/2")
	errUnread    = errors.New("the server closed the connection before it read the request")
	errMalformed = errors.New("malformed reply")
	errLongHead  = fmt.Errorf("the reply's headers pass the limit of %d MiB", maxHead>>20)
)

// request is ready to be sent: its target is as it goes on the wire.
type request struct {
	method, target string
	header         http.Header
	body           []byte
	http2          bool
	// interim, if set, is given each 1xx reply before the final one.
	interim func(status int, header http.Header)
}

// do sends a request once. HTTP/1.1 is written here, because net/http's client
// rewrites request targets, and repeats a request whose connection was dropped,
// which would hide a server that fails on it.
func (c *Client) do(ctx context.Context, r *request) (*http.Response, error) {
	if !r.http2 && !c.onlyHTTP2.Load() {
		response, err := c.doHTTP1(ctx, r)
		if !errors.Is(err, errOnlyHTTP2) {
			return response, err
		}
		// The server did not take that for a request at all.
		c.onlyHTTP2.Store(true)
	}
	return c.doHTTP2(ctx, r)
}

func (c *Client) doHTTP2(ctx context.Context, r *request) (*http.Response, error) {
	address := &url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Opaque: r.target}
	if strings.HasPrefix(r.target, "//") {
		// net/http would take the first segment for a host.
		address.Opaque = "//" + cmp.Or(r.header.Get("Host"), c.base.Host) + r.target
	}
	out := &http.Request{Method: r.method, URL: address, Header: r.header.Clone(), Host: r.header.Get("Host")}
	out.Header.Del("Connection")
	if len(r.body) > 0 {
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(r.body)), int64(len(r.body))
	}
	// net/http sets no limit on the interim replies that it hands out.
	var size atomic.Int64
	if r.interim != nil {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			if size.Add(int64(len(fmt.Sprint(status, header)))) > maxHead {
				return errLongHead
			}
			r.interim(status, http.Header(header))
			return nil
		}})
	}
	response, err := c.http2().RoundTrip(out.WithContext(ctx))
	if err != nil && size.Load() > maxHead {
		err = errLongHead
	}
	return response, err
}

func (c *Client) doHTTP1(ctx context.Context, r *request) (*http.Response, error) {
	if conn := c.pool.take(); conn != nil {
		if response, err := c.exchange(ctx, conn, r); err != errUnread {
			return response, err
		}
	}
	conn, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	return c.exchange(ctx, conn, r)
}

func (c *Client) exchange(ctx context.Context, conn *connection, r *request) (*http.Response, error) {
	body := &replyBody{pool: &c.pool, conn: conn, written: make(chan error, 1)}
	body.unwatch = context.AfterFunc(ctx, func() { conn.raw.Close() })
	conn.after = &afterReply{conn: conn}
	out := r.encode(c.base.Host)
	// A failed write shows when the reply is read, unless the server has answered
	// early, as it may with 413.
	write := func() {
		_, err := conn.stream.Write(out)
		body.written <- err
	}
	if len(out) <= smallRequest {
		write()
	} else {
		go write()
	}
	response, err := conn.readHead(r)
	if err != nil {
		reused := !conn.idleSince.IsZero()
		if err == io.EOF && reused && len(conn.head) == 0 && len(out) <= smallRequest && conn.resetAfterClose() {
			c.pool.closesSilently[conn.lastClass].Store(true)
			err = errUnread
		}
		body.Close()
		return nil, err
	}
	body.flaw = flawOf(conn.head[:len(conn.head)-conn.reader.Buffered()], response)
	body.tunnel = response.StatusCode == http.StatusSwitchingProtocols || r.method == http.MethodConnect && response.StatusCode < 300
	if body.tunnel {
		response.Body = http.NoBody
		conn.readTunnel()
	}
	// A server that wrongly sends a body with such a reply often writes it a moment later.
	status, length := response.StatusCode, response.Header.Get("Content-Length")
	mayHaveBody := r.method == http.MethodHead ||
		(status == http.StatusNoContent || status == http.StatusNotModified) && (length != "" && length != "0" || response.TransferEncoding != nil)
	conn.lastClass = min(response.StatusCode/100, statusClasses-1)
	body.reusable = !mayHaveBody && !c.pool.sendsExtra.Load() && !response.Close && !strings.EqualFold(r.header.Get("Connection"), "close")
	body.source, response.Body = response.Body, body
	return response, nil
}

func (r *request) encode(host string) []byte {
	if named := r.header.Get("Host"); named != "" {
		host = named
	}
	out := make([]byte, 0, 256+len(r.body))
	out = append(out, r.method+" "+r.target+" HTTP/1.1\r\nHost: "+host+"\r\n"...)
	for _, name := range slices.Sorted(maps.Keys(r.header)) {
		if name == "Host" || name == "Content-Length" {
			continue
		}
		for _, value := range r.header[name] {
			out = append(append(append(append(out, name...), ": "...), value...), "\r\n"...)
		}
	}
	if strings.EqualFold(r.header.Get("Transfer-Encoding"), "chunked") {
		if len(r.body) > 0 {
			out = fmt.Appendf(out, "\r\n%x\r\n%s", len(r.body), r.body)
		}
		return append(out, "\r\n0\r\n\r\n"...)
	}
	if len(r.body) > 0 || r.header["Content-Length"] != nil || r.method == http.MethodPost || r.method == http.MethodPut || r.method == http.MethodPatch {
		out = append(out, "Content-Length: "+strconv.Itoa(len(r.body))+"\r\n"...)
	}
	return append(append(out, "\r\n"...), r.body...)
}

// connection speaks HTTP/1.1 over stream, which is raw or TLS on top of it.
type connection struct {
	raw, stream net.Conn
	reader      *bufio.Reader
	// While inHead, head collects what is read, and failure what stopped it.
	inHead  bool
	head    []byte
	failure error

	// after belongs to the last request.
	after     *afterReply
	idleSince time.Time
	lastClass int
}

func (c *Client) open(ctx context.Context) (*connection, error) {
	raw, err := c.connect(ctx, "tcp", "")
	if err != nil {
		return nil, err
	}
	conn := &connection{raw: raw, stream: raw}
	if c.tls != nil {
		config := c.tls.Clone()
		config.NextProtos = []string{"http/1.1"}
		secure := tls.Client(raw, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			raw.Close()
			if isAlert(err) && strings.Contains(err.Error(), "no application protocol") {
				return nil, errOnlyHTTP2
			}
			return nil, err
		}
		conn.stream = secure
	}
	conn.reader = bufio.NewReader(conn)
	return conn, nil
}

func (c *connection) Read(p []byte) (int, error) {
	if c.inHead && len(c.head) > maxHead {
		c.failure = errLongHead
		return 0, errLongHead
	}
	n, err := c.stream.Read(p)
	if c.inHead {
		c.head, c.failure = append(c.head, p[:n]...), err
	}
	return n, err
}

// readHead reads up to the body of the final reply, past any 1xx.
func (c *connection) readHead(r *request) (*http.Response, error) {
	c.inHead, c.head = true, c.head[:0]
	defer func() { c.inHead = false }()
	// An HTTP/2 server opens with a short frame: SETTINGS, or GOAWAY.
	if start, _ := c.reader.Peek(4); len(start) == 4 && start[0] == 0 && start[1] == 0 && (start[3] == 4 || start[3] == 7) {
		return nil, errOnlyHTTP2
	} else if len(start) == 0 {
		return nil, c.failure
	}
	for {
		response, err := http.ReadResponse(c.reader, &http.Request{Method: r.method, Header: r.header})
		if err != nil {
			if c.failure != nil {
				return nil, c.failure
			}
			return nil, errMalformed
		}
		if response.StatusCode/100 == 1 && response.StatusCode != http.StatusSwitchingProtocols {
			if r.interim != nil {
				r.interim(response.StatusCode, response.Header)
			}
			continue
		}
		// net/http invents a Cache-Control to go with Pragma.
		if response.Header["Pragma"] != nil {
			head := bytes.ToLower(c.head[:len(c.head)-c.reader.Buffered()])
			if !bytes.Contains(head, []byte("\ncache-control:")) {
				response.Header.Del("Cache-Control")
			}
		}
		return response, nil
	}
}

// replyBody gives its connection back if it was read to the end.
type replyBody struct {
	source                  io.Reader
	pool                    *pool
	conn                    *connection
	unwatch                 func() bool
	written                 chan error
	reusable, tunnel, ended bool
	// flaw is that of the reply's head.
	flaw string
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.ended = err == io.EOF
	return n, err
}

func (b *replyBody) Close() error {
	conn := b.conn
	if conn == nil {
		return nil
	}
	b.conn = nil
	switch {
	case !b.unwatch() || !b.ended || b.tunnel:
		return conn.raw.Close()
	case conn.reader.Buffered() > 0:
		b.pool.sendsExtra.Store(true)
		conn.drain()
	case b.reusable && len(b.written) == 1 && <-b.written == nil:
		b.pool.put(conn)
	default:
		conn.drain()
	}
	return nil
}

// lockstep never repeats a request that the server may have read. So it must not send
// one on a connection that the server is about to close.
const (
	// maxIdle is below the keep-alive timeout of any server. It also frees a
	// server that takes one connection at a time.
	maxIdle = 250 * time.Millisecond
	// Some servers close after a reply without saying so, often only after an
	// error. The first reuse after each class of status waits this long to see.
	closeCheckDelay = 10 * time.Millisecond
	statusClasses   = 6
)

// pool holds idle HTTP/1.1 connections. The zero pool is ready to use.
type pool struct {
	mu     sync.Mutex
	idle   []*connection // oldest first
	reaper *time.Timer
	closed bool

	staysOpen, closesSilently [statusClasses]atomic.Bool
	// sendsExtra is set once bytes have followed a reply. They could be taken for the next
	// reply, so no connection is used twice after that.
	sendsExtra atomic.Bool
}

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.closesSilently[c.lastClass].Load() {
		c.drain()
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	if p.reaper == nil {
		p.reaper = time.AfterFunc(maxIdle, p.reap)
	}
}

func (p *pool) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) >= maxIdle {
		p.idle[0].drain()
		p.idle = p.idle[1:]
	}
	if p.reaper = nil; len(p.idle) > 0 {
		p.reaper = time.AfterFunc(maxIdle-time.Since(p.idle[0].idleSince), p.reap)
	}
}

func (p *pool) pop() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

// take returns a connection that is fit for a request, or nil.
func (p *pool) take() *connection {
	for c := p.pop(); c != nil; c = p.pop() {
		if !p.staysOpen[c.lastClass].Load() {
			time.Sleep(closeCheckDelay - time.Since(c.idleSince))
		}
		switch {
		case time.Since(c.idleSince) > maxIdle:
		case c.quiet():
			p.staysOpen[c.lastClass].Store(true)
			return c
		default:
			p.closesSilently[c.lastClass].Store(true)
		}
		c.drain()
	}
	return nil
}

// drainIfNoisy drains the connection of a reply, if it is idle and something has come on it.
func (p *pool) drainIfNoisy(after *afterReply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, after.conn); i >= 0 && after.conn.after == after && !after.conn.quiet() {
		p.idle = slices.Delete(p.idle, i, i+1)
		after.conn.drain()
	}
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.raw.Close()
	}
	p.idle, p.closed = nil, true
}

// quiet reports whether the server has neither closed nor sent anything.
func (c *connection) quiet() bool {
	var one [1]byte
	socket, ok := c.raw.(syscall.Conn)
	if !ok {
		c.raw.SetReadDeadline(time.Now().Add(time.Millisecond))
		_, err := c.raw.Read(one[:])
		return errors.Is(err, os.ErrDeadlineExceeded) && c.raw.SetReadDeadline(time.Time{}) == nil
	}
	descriptor, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var peekErr error
	err = descriptor.Control(func(fd uintptr) {
		_, _, peekErr = syscall.Recvfrom(int(fd), one[:], syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
	})
	return err == nil && peekErr == syscall.EAGAIN
}

// resetAfterClose reports whether a reset follows the end of the connection. That is how
// TCP refuses bytes that nobody read: a server that read a request and then
// closed sends no reset, and one that aborted sends no end before it.
func (c *connection) resetAfterClose() bool {
	socket, ok := c.raw.(syscall.Conn)
	if !ok {
		return false
	}
	descriptor, err := socket.SyscallConn()
	pending := 0
	for pause := time.Millisecond; err == nil && pending <= 0 && pause < maxIdle/2; pause *= 2 {
		time.Sleep(pause)
		err = descriptor.Control(func(fd uintptr) {
			pending, _ = syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
		})
	}
	return pending > 0
}
