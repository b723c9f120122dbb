package stub

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/lockstep/lockstep/internal/match"
)

// A connInfo is a socket, with the tunnel and TLS layers that are open on it.
type connInfo struct {
	socket *socket
	// tunnel is the host and port that a CONNECT request named.
	tunnel string
	secure bool
}

// bufferedConn reads through a buffer that has already looked ahead.
type bufferedConn struct {
	net.Conn
	reader io.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// serve tells TLS, HTTP/2 and HTTP/1 apart by their first bytes.
func (s *Session) serve(l connInfo, conn net.Conn) {
	const tlsHandshake = 0x16
	headRecorder := &headRecorder{source: conn}
	in := bufio.NewReader(headRecorder)
	first, err := in.Peek(1)
	switch {
	case err != nil:
	case first[0] == tlsHandshake && !l.secure:
		s.serveTLS(l, bufferedConn{conn, in})
	case first[0] == 'P' && startsWith(in, "PRI * HTTP/2.0"):
		s.serveHTTP2(l, bufferedConn{conn, in})
	default:
		(&http1Conn{session: s, connInfo: l, conn: conn, headRecorder: headRecorder, in: in}).serve()
	}
}

// startsWith waits for no byte beyond the first that differs.
func startsWith(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if seen, err := in.Peek(n); err != nil || seen[n-1] != prefix[n-1] {
			return false
		}
	}
	return true
}

func (s *Session) serveTLS(l connInfo, conn net.Conn) {
	l.secure = true
	protocols := []string{"h2", "http/1.1"}
	if s.config.hasRaw() {
		slices.Reverse(protocols)
	}
	secured := tls.Server(conn, &tls.Config{
		NextProtos:             protocols,
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := s.certificate(l, hello.ServerName)
			if err != nil {
				s.fail(err)
			}
			return certificate, err
		},
	})
	err := secured.Handshake()
	if err == nil {
		s.serve(l, secured)
		secured.Close()
	} else if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		// Whether a client drops a spare connection depends on timing. Record only a handshake that
		// was refused or malformed.
		s.recordBroken(0, Request{Method: http.MethodConnect, Origin: l.origin(), Fault: faultHandshake})
	}
}

func (s *Session) certificate(l connInfo, name string) (*tls.Certificate, error) {
	authority := s.options.Authority
	if authority == nil {
		var err error
		if authority, err = s.server.authority(); err != nil {
			return nil, err
		}
	}
	// A client that calls an IP address sends no name.
	if name == "" && l.tunnel != "" {
		name = match.HostName(l.tunnel)
	} else if name == "" {
		name = match.HostName(l.socket.LocalAddr().String())
	}
	return authority.issue(name)
}

// origin returns the scheme and host that a tunnel leads to, or "" when there is
// none or it leads to the stub itself.
func (l connInfo) origin() string {
	if l.tunnel == "" || l.isOwn(l.tunnel) {
		return ""
	}
	return match.Origin(l.scheme(), l.tunnel)
}

func (l connInfo) scheme() string {
	if l.secure {
		return "https"
	}
	return "http"
}

// isOwn reports whether host is a way to write the stub's own address.
func (l connInfo) isOwn(host string) bool { return isAddress(host, l.socket.LocalAddr().String()) }

func isAddress(host, own string) bool {
	if host == own {
		return true
	}
	name, port, err := net.SplitHostPort(host)
	return err == nil && strings.EqualFold(name, "localhost") && strings.HasSuffix(own, ":"+port)
}

// A socket is a connection that can tell whether all its input has been handled.
//
// A client that goes away shows only as the end of the input: whether the kernel
// reports a reset or a close is a matter of timing, and a failed write must not
// stop the requests that are still unread from being recorded.
type socket struct {
	net.Conn
	session *Session
	raw     syscall.RawConn
	// tunnel is as in connInfo, and used is set by the first request.
	tunnel string
	used   atomic.Bool

	mu sync.Mutex
	// drained is set while the reader has used all input and waits for more.
	drained bool
	// seq is the sequence number of the connection's first bytes.
	seq int64

	// blocked is set while an HTTP/1 reply waits. Later requests on the connection wait too.
	blocked atomic.Bool
	closed  atomic.Bool

	// The read in progress. It lives here so that a read allocates nothing.
	attempt func(fd uintptr) bool
	buffer  []byte
	count   int
}

func newSocket(session *Session, conn net.Conn) *socket {
	s := &socket{Conn: conn, session: session}
	s.attempt = s.tryRead
	if real, ok := conn.(syscall.Conn); ok {
		s.raw, _ = real.SyscallConn() // Without it, quiet is a good guess.
	}
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	s.buffer, s.count = p, 0
	if s.raw != nil {
		_ = s.raw.Read(s.attempt) // Any failure leaves count at 0.
	} else {
		s.setDrained(true)
		s.count, _ = s.Conn.Read(p)
		s.setDrained(false)
	}
	s.buffer = nil
	if s.count <= 0 {
		return 0, io.EOF
	}
	s.session.progress.Add(1)
	return s.count, nil
}

func (s *socket) tryRead(fd uintptr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := error(syscall.EINTR)
	for err == syscall.EINTR {
		s.count, err = syscall.Read(int(fd), s.buffer)
	}
	s.drained = err == syscall.EAGAIN
	if s.count > 0 && s.seq == 0 {
		s.seq = s.session.lastSeq.Add(1)
	}
	return !s.drained
}

func (s *socket) setDrained(drained bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drained = drained
}

func (s *socket) Write(p []byte) (int, error) {
	_, _ = s.Conn.Write(p)
	return len(p), nil
}

// reserveSeq numbers bytes that have arrived unread, so that they precede later requests.
func (s *socket) reserveSeq() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.seq == 0 && s.raw != nil && waiting(s.raw) {
		s.seq = s.session.lastSeq.Add(1)
	}
}

func (s *socket) firstSeq() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seq
}

func (s *socket) quiet() bool {
	if s.closed.Load() || s.blocked.Load() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.drained && (s.raw == nil || !waiting(s.raw))
}

// reset closes the connection so that the client sees "connection reset".
func (s *socket) reset() {
	if tcp, ok := s.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	s.Conn.Close()
}

// linger waits for the client to leave. Closing with input unread would send a
// reset, which can destroy the reply on its way.
func (s *socket) linger() {
	const maxIgnored = 16 << 20
	_, _ = io.CopyN(io.Discard, s, maxIgnored)
}
