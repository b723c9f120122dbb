package stub

import (
	"context"
	"encoding/binary"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http2/hpack"
)

// serveHTTP2 hands one connection, already decrypted, to net/http.
func (s *Session) serveHTTP2(l connInfo, conn net.Conn) {
	scanner := newHeaderScanner(conn, func(fields []Field) { s.addPending(l, fields) })
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	var broken sync.Once
	server := &http.Server{
		Protocols:                    &protocols,
		MaxHeaderBytes:               headLimit,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0),
		BaseContext:                  func(net.Listener) context.Context { return s.ctx },
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams,
			CountError: func(kind string) {
				if strings.HasPrefix(kind, "conn_") || strings.HasPrefix(kind, "frame_") {
					broken.Do(func() { s.recordBroken(0, Request{Origin: l.origin(), Fault: faultFrame}) })
				}
			},
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Left alone, net/http would add the time and guess a type.
			w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
			if !s.dispatch(w, r, &incoming{ctx: r.Context(), connInfo: l}) {
				panic(http.ErrAbortHandler)
			}
		}),
	}
	_ = server.Serve(&oneConn{conn: scanner, addr: conn.LocalAddr()})
	<-scanner.closed
}

// oneConn is a listener that yields a single connection.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }

// A pendingStream is a stream that a client has opened, and whose handler has not started.
// net/http starts handlers in any order, and none for a malformed stream.
type pendingStream struct {
	connInfo       connInfo
	seq            int64
	method, target string
	fields         []Field
	size           int
}

const maxStreams = 1000

func (s *Session) addPending(l connInfo, fields []Field) {
	a := pendingStream{connInfo: l, seq: s.lastSeq.Add(1)}
	for _, f := range fields {
		a.size += len(f.Name) + len(f.Value)
		switch {
		case f.Name == ":method":
			a.method = f.Value
		case f.Name == ":path", f.Name == ":authority" && a.target == "":
			a.target = f.Value
		case !strings.HasPrefix(f.Name, ":"):
			a.fields = append(a.fields, f)
		}
	}
	s.mu.Lock()
	s.pending = append(s.pending, a)
	s.pendingSize += a.size
	overdue := int64(0)
	if len(s.pending) > 16*maxStreams || s.pendingSize > 64*headLimit {
		overdue = s.pending[0].seq
	}
	s.mu.Unlock()
	if overdue > 0 {
		s.recordUnclaimed(overdue)
	}
}

// claim gives a request its stream's sequence number. The caller holds s.mu.
func (s *Session) claim(r *http.Request, a *incoming) {
	i := slices.IndexFunc(s.pending, func(n pendingStream) bool {
		return n.connInfo.socket == a.connInfo.socket && n.method == r.Method && n.target == r.RequestURI
	})
	if i >= 0 {
		a.seq, a.headSize = s.pending[i].seq, s.pending[i].size
		s.pendingSize -= a.headSize
		s.pending = slices.Delete(s.pending, i, i+1)
	}
}

// recordUnclaimed records the streams up to maxSeq that have no handler as malformed.
func (s *Session) recordUnclaimed(maxSeq int64) {
	var overdue []pendingStream
	s.mu.Lock()
	s.pending = slices.DeleteFunc(s.pending, func(a pendingStream) bool {
		if a.seq <= maxSeq {
			overdue = append(overdue, a)
			s.pendingSize -= a.size
		}
		return a.seq <= maxSeq
	})
	s.mu.Unlock()
	for _, a := range overdue {
		request := Request{Method: a.method, Origin: a.connInfo.origin(), Header: a.fields, Fault: faultMalformed}
		request.Path, request.Query = splitTarget(a.target)
		s.recordBroken(a.seq, request)
	}
}

// A headerScanner reads the headers of each new stream from the bytes that pass
// through it (RFC 9113, sections 4.1, 6.2 and 6.10).
type headerScanner struct {
	net.Conn
	opened func([]Field)

	closing sync.Once
	closed  chan struct{}

	// skip counts bytes of no interest; frame is the part of a frame seen so far.
	skip  int
	frame []byte

	decoder    *hpack.Decoder
	fields     []Field
	size       int
	lastStream uint32
	// lost is set after an error that ends the connection.
	lost bool
}

const (
	prefaceSize     = 24
	frameHeaderSize = 9

	frameHeaders      = 0x1
	frameContinuation = 0x9

	flagEndHeaders = 0x4
	flagPadded     = 0x8
	flagPriority   = 0x20
)

func newHeaderScanner(conn net.Conn, opened func([]Field)) *headerScanner {
	const defaultTableSize = 4096
	t := &headerScanner{Conn: conn, opened: opened, closed: make(chan struct{}), skip: prefaceSize}
	t.decoder = hpack.NewDecoder(defaultTableSize, func(f hpack.HeaderField) {
		if t.size += int(f.Size()); t.size <= headLimit {
			t.fields = append(t.fields, Field{Name: f.Name, Value: f.Value})
		}
	})
	t.decoder.SetMaxStringLength(headLimit)
	return t
}

func (t *headerScanner) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	t.scan(p[:n])
	return n, err
}

func (t *headerScanner) Close() error {
	t.closing.Do(func() { close(t.closed) })
	return t.Conn.Close()
}

func (t *headerScanner) scan(p []byte) {
	for len(p) > 0 && !t.lost {
		if t.skip > 0 {
			n := min(t.skip, len(p))
			t.skip, p = t.skip-n, p[n:]
			continue
		}
		n := min(t.frameSize()-len(t.frame), len(p))
		t.frame, p = append(t.frame, p[:n]...), p[n:]
		if len(t.frame) < frameHeaderSize {
			continue
		}
		if kind := t.frame[3]; kind != frameHeaders && kind != frameContinuation {
			t.skip, t.frame = t.frameSize()-frameHeaderSize, t.frame[:0]
		} else if len(t.frame) == t.frameSize() {
			t.lost = !t.readHeaders()
			t.frame = t.frame[:0]
		}
	}
}

// frameSize returns the size of the current frame, as far as that is known.
func (t *headerScanner) frameSize() int {
	if len(t.frame) < frameHeaderSize {
		return frameHeaderSize
	}
	return frameHeaderSize + int(binary.BigEndian.Uint32(t.frame)>>8)
}

func (t *headerScanner) readHeaders() bool {
	flags, block := t.frame[4], t.frame[frameHeaderSize:]
	if t.frame[3] == frameHeaders {
		start, end := 0, len(block)
		if flags&flagPadded != 0 && end > 0 {
			start, end = 1, end-int(block[0])
		}
		if flags&flagPriority != 0 {
			start += 5
		}
		if start > end {
			return false
		}
		block = block[start:end]
	}
	if _, err := t.decoder.Write(block); err != nil {
		return false
	}
	if flags&flagEndHeaders == 0 {
		return true
	}
	// Headers on a stream that is already open are its trailers.
	if stream := binary.BigEndian.Uint32(t.frame[5:]) &^ (1 << 31); stream > t.lastStream {
		t.lastStream = stream
		t.opened(t.fields)
	}
	t.fields, t.size = nil, 0
	return t.decoder.Close() == nil
}
