package stub

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// headLimit bounds a request line with its headers.
const headLimit = 1 << 20

// An http1Conn reads requests with net/http's parser but not with its server,
// which answers a malformed request itself and never shows it.
type http1Conn struct {
	session      *Session
	connInfo     connInfo
	conn         net.Conn
	headRecorder *headRecorder
	in           *bufio.Reader
	out          *bufio.Writer

	ctx    context.Context
	cancel context.CancelFunc
	// watching is closed when the goroutine that watch starts has stopped reading from in.
	watching chan struct{}
	// midRequest is set when the unread input belongs to a request that was refused or
	// cut off. No server reads it, and how much of it arrives depends on timing.
	midRequest bool
}

// A headRecorder keeps the bytes of the head that is being parsed.
type headRecorder struct {
	source io.Reader
	on     bool
	kept   []byte
	// ended is set once source has no more.
	ended bool
}

func (t *headRecorder) Read(p []byte) (int, error) {
	if t.on {
		if len(t.kept) >= headLimit {
			return 0, io.ErrShortBuffer
		}
		p = p[:min(len(p), headLimit-len(t.kept))]
	}
	n, err := t.source.Read(p)
	if t.on {
		t.kept = append(t.kept, p[:n]...)
	}
	if err != nil {
		t.ended = true
	}
	if n > 0 {
		// TLS may report the end together with the last bytes, or after them.
		t.ended, err = false, nil
	}
	return n, err
}

func (c *http1Conn) serve() {
	c.out = bufio.NewWriter(c.conn)
	c.ctx, c.cancel = context.WithCancel(c.session.ctx)
	defer c.cancel()

	var seq int64
	if c.connInfo.tunnel == "" && !c.connInfo.secure {
		seq = c.connInfo.socket.firstSeq()
	}
	for c.awaitRequest() {
		r, size := c.readRequest(seq)
		if r == nil {
			c.connInfo.socket.used.Store(true)
			c.out.WriteString("HTTP/1.1 400 Bad Request\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
			break
		}
		if r.Method == http.MethodConnect && c.session.config.Proxy && c.connInfo.tunnel == "" {
			c.out.WriteString("HTTP/1.1 200 OK\r\n\r\n")
			c.out.Flush()
			c.connInfo.socket.tunnel = r.Host
			c.session.serve(connInfo{socket: c.connInfo.socket, tunnel: r.Host}, bufferedConn{c.conn, c.in})
			return
		}
		if !c.answer(r, &incoming{ctx: c.ctx, connInfo: c.connInfo, seq: seq, headSize: size, http1: c}) {
			break
		}
		seq = 0
	}
	c.hangUp()
}

func (c *http1Conn) closeWrite() {
	if closer, ok := c.conn.(interface{ CloseWrite() error }); ok {
		_ = closer.CloseWrite()
	}
	if tcp, ok := c.connInfo.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}

func (c *http1Conn) hangUp() {
	c.out.Flush()
	c.closeWrite()
	c.stopWatching()
	if !c.midRequest {
		c.recordRest()
	}
	c.connInfo.socket.linger()
}

// recordRest records what the client sends after the last request that could be read,
// such as another protocol. Take sees it while the connection is still open.
func (c *http1Conn) recordRest() {
	if !c.awaitRequest() || c.session.ctx.Err() != nil || c.session.options.Watch != nil {
		return
	}
	s := c.session
	rec := &record{seq: s.lastSeq.Add(1), broken: &Request{Origin: c.connInfo.origin(), Fault: faultUnread}}
	rec.body.store = s.options.Store
	defer rec.body.end("")
	if !s.keep(rec, 0) {
		return
	}
	rest, buffer := io.LimitReader(c.in, headLimit), make([]byte, 4096)
	for {
		n, err := rest.Read(buffer)
		if rec.body.add(buffer[:n]) != nil || err != nil {
			return
		}
	}
}

// awaitRequest skips the blank lines that some clients send after a body.
func (c *http1Conn) awaitRequest() bool {
	c.stopWatching()
	for {
		next, err := c.in.Peek(1)
		if err != nil {
			return false
		}
		if next[0] != '\r' && next[0] != '\n' {
			return true
		}
		_, _ = c.in.Discard(1)
	}
}

// readRequest returns a request and the size of its head, or records what came
// in its place and returns nil.
func (c *http1Conn) readRequest(seq int64) (*http.Request, int) {
	ahead, _ := c.in.Peek(c.in.Buffered())
	c.headRecorder.kept, c.headRecorder.on = append(c.headRecorder.kept[:0], ahead...), true
	r, err := http.ReadRequest(c.in)
	c.headRecorder.on = false
	head := c.headRecorder.kept[:len(c.headRecorder.kept)-c.in.Buffered()]

	fault := faultMalformed
	switch {
	case err == nil && acceptable(r):
		// The parser turns Pragma into a header that the client did not send.
		if r.Header["Pragma"] != nil && !bytes.Contains(bytes.ToLower(head), []byte("\ncache-control:")) {
			delete(r.Header, "Cache-Control")
		}
		return r, len(head)
	case len(head) >= headLimit:
		fault = faultHeadSize
	case c.headRecorder.ended:
		fault = faultHungUp
	}
	refused := readRefusedHead(c.connInfo.origin(), string(head), fault)
	c.midRequest = fault == faultHeadSize || refused.Method != ""
	c.session.recordBroken(seq, refused)
	return nil, 0
}

// acceptable applies the checks that a server makes and the parser does not.
func acceptable(r *http.Request) bool {
	for name := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return false
		}
	}
	return r.ProtoMajor == 1 && (r.Host != "" || r.ProtoMinor == 0)
}

// answer reports whether the connection can carry another request.
func (c *http1Conn) answer(r *http.Request, a *incoming) bool {
	limit := c.session.options.Limits.OutputBytes
	if r.ProtoMinor > 0 && r.ContentLength <= limit && strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
		c.out.WriteString("HTTP/1.1 100 Continue\r\n\r\n")
		c.out.Flush()
	}
	body := r.Body
	w := &http1Writer{out: c.out, request: r, header: make(http.Header, 4), last: r.Close}
	complete := c.session.dispatch(w, r, a)
	c.midRequest = !complete || a.reset || a.bodyUnread
	if a.reset {
		c.connInfo.socket.reset()
	}
	if !complete || !w.finish() {
		return false
	}
	c.out.Flush()
	if body == http.NoBody || c.watching != nil {
		return true
	}
	_, err := io.CopyN(io.Discard, body, limit)
	return err == io.EOF
}

// watch cancels the connection's context if the client leaves while its reply is
// held back. The request's body must have been read.
func (c *http1Conn) watch() {
	if c.watching != nil {
		return
	}
	done := make(chan struct{})
	c.watching = done
	go func() {
		defer close(done)
		if _, err := c.in.Peek(1); err != nil {
			c.cancel()
		}
	}()
}

func (c *http1Conn) stopWatching() {
	if c.watching != nil {
		<-c.watching
		c.watching = nil
	}
}

// An http1Writer frames a reply, and adds nothing else to it.
type http1Writer struct {
	out     *bufio.Writer
	request *http.Request
	header  http.Header

	started, chunked, bodiless bool
	// remaining is the part of Content-Length that is not written yet.
	remaining int64
	// last is set when the connection ends with this reply.
	last bool
}

func (w *http1Writer) Header() http.Header { return w.header }

func (w *http1Writer) WriteHeader(status int) {
	if w.started {
		return
	}
	w.started = true
	w.bodiless = w.request.Method == http.MethodHead || !allowsBody(status)
	length, err := strconv.ParseInt(w.header.Get("Content-Length"), 10, 64)
	switch {
	case w.bodiless:
	case err == nil:
		w.remaining = length
	case w.request.ProtoMinor == 0:
		w.last = true
	default:
		w.chunked = true
		w.header["Transfer-Encoding"] = []string{"chunked"}
	}
	if w.last || strings.EqualFold(w.header.Get("Connection"), "close") {
		w.last = true
		w.header["Connection"] = []string{"close"}
	} else if w.request.ProtoMinor == 0 {
		w.header["Connection"] = []string{"keep-alive"}
	}
	w.out.WriteString("HTTP/1.1 ")
	w.out.Write(strconv.AppendInt(w.out.AvailableBuffer(), int64(status), 10))
	w.out.WriteByte(' ')
	w.out.WriteString(http.StatusText(status))
	w.out.WriteString("\r\n")
	_ = w.header.Write(w.out)
	w.out.WriteString("\r\n")
}

func (w *http1Writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	switch {
	case w.bodiless || len(p) == 0:
		return len(p), nil
	case w.chunked:
		w.out.Write(strconv.AppendInt(w.out.AvailableBuffer(), int64(len(p)), 16))
		w.out.WriteString("\r\n")
		defer w.out.WriteString("\r\n")
	default:
		w.remaining -= int64(len(p))
	}
	return w.out.Write(p)
}

func (w *http1Writer) Flush() {
	w.WriteHeader(http.StatusOK)
	w.out.Flush()
}

// finish ends the reply, and reports whether another may follow it.
func (w *http1Writer) finish() bool {
	w.WriteHeader(http.StatusOK)
	if w.chunked {
		trailer := http.Header{}
		for key, values := range w.header {
			if name, ok := strings.CutPrefix(key, http.TrailerPrefix); ok {
				trailer[name] = values
			}
		}
		w.out.WriteString("0\r\n")
		_ = trailer.Write(w.out)
		w.out.WriteString("\r\n")
	}
	return !w.last && w.remaining == 0
}

func allowsBody(status int) bool {
	return status >= 200 && status != http.StatusNoContent && status != http.StatusNotModified
}
