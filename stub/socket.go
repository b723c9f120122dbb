package stub

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// A socket is a connection that can tell whether all that its client has sent
// has been dealt with.
//
// A client that goes away shows only as the end of the input: whether the kernel
// reports a reset or a close is a matter of timing, and a failed write must not
// stop the requests that are still unread from being recorded.
type socket struct {
	net.Conn
	session *Session
	raw     syscall.RawConn

	mu sync.Mutex
	// starved is set while the reader waits for bytes, having used all others.
	starved bool
	// ticket is the place in the arrival order that the first bytes earned.
	ticket int64

	// parked is set while an HTTP/1 reply is held back, which holds back any
	// request behind it.
	parked atomic.Bool
	closed atomic.Bool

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
		s.setStarved(true)
		s.count, _ = s.Conn.Read(p)
		s.setStarved(false)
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
	s.starved = err == syscall.EAGAIN
	if s.count > 0 && s.ticket == 0 {
		s.ticket = s.session.tickets.Add(1)
	}
	return !s.starved
}

func (s *socket) setStarved(starved bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starved = starved
}

func (s *socket) Write(p []byte) (int, error) {
	_, _ = s.Conn.Write(p)
	return len(p), nil
}

// reserveTicket puts bytes that have arrived, but have not been read, ahead of
// whatever comes next.
func (s *socket) reserveTicket() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ticket == 0 && s.raw != nil && waiting(s.raw) {
		s.ticket = s.session.tickets.Add(1)
	}
}

func (s *socket) firstTicket() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ticket
}

func (s *socket) quiet() bool {
	if s.closed.Load() || s.parked.Load() {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.starved && (s.raw == nil || !waiting(s.raw))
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
	const mostIgnored = 16 << 20
	_, _ = io.CopyN(io.Discard, s, mostIgnored)
}
