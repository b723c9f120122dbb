package stub

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Server owns a port, and hands its connections to one Session at a time.
type Server struct {
	listener  *listener
	url       string
	authority func() (*Authority, error)

	// session changes only under the listener's acceptMu, with an empty backlog.
	session *Session
	// early holds the connections made before the first session. A client that
	// has seen the port open cannot know that the routes are still being loaded.
	early   []net.Conn
	started bool

	// The rest belongs to the session that Start began.
	mu       sync.Mutex
	own      *Session
	requests []Request
}

// Serve accepts connections from l. Those that come before the first session
// wait for it, and those that come between two sessions are closed.
func Serve(l net.Listener) *Server {
	s := &Server{url: "http://" + l.Addr().String(), authority: sync.OnceValues(NewAuthority)}
	s.listener = newListener(l, s.admit, s.acceptFailed)
	return s
}

// Start serves cfg on a free loopback port until Close. Handlers run under sh in
// the current folder, and an upstream is really called.
func Start(cfg Config) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := Serve(l)
	vars := func(name string) (*Value, bool) {
		if variable, ok := strings.CutPrefix(name, "env."); ok {
			value, set := os.LookupEnv(variable)
			return codec.NewString(value), set
		}
		return codec.NewString(s.url), name == "stub"
	}
	if s.own, err = s.Begin(&cfg, Options{Vars: vars, Store: new(observe.Store), Forward: true}); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL returns the address, such as "http://127.0.0.1:41523".
func (s *Server) URL() string { return s.url }

// Authority returns the issuer of the certificates in every session that brings
// none of its own.
func (s *Server) Authority() (*Authority, error) { return s.authority() }

// Requests returns all that a server made by Start has been asked, in order.
// Large bodies can be read until Close. The error is as for Session.Take.
func (s *Server) Requests() ([]Request, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.own == nil {
		return nil, errors.New("stub: Requests is for a server made by Start; use Session.Take")
	}
	fresh, err := s.own.Take()
	s.requests = append(s.requests, fresh...)
	return slices.Clone(s.requests), err
}

// Begin starts a session with fresh state. A nil cfg has no routes. Connections
// that were made for an earlier session never reach it.
func (s *Server) Begin(cfg *Config, o Options) (session *Session, err error) {
	s.listener.exclusively(func() {
		if s.session != nil {
			err = errors.New("stub: the previous session has not ended")
			return
		}
		session = newSession(s, cfg, o)
		s.session = session
		s.release()
	})
	return session, err
}

// Close ends the current session and gives up the port.
func (s *Server) Close() error {
	var current *Session
	s.listener.exclusively(func() {
		current = s.session
		s.release()
	})
	if current != nil {
		current.End()
	}
	err := s.listener.close()
	if s.own != nil {
		err = errors.Join(err, s.own.options.Store.Close())
	}
	return err
}

func (s *Server) admit(conn net.Conn) {
	switch {
	case !s.started:
		s.early = append(s.early, conn)
	case s.session == nil:
		conn.Close()
	default:
		s.session.admit(conn)
	}
}

// release admits the connections that were made before the first session.
func (s *Server) release() {
	s.started = true
	for _, conn := range s.early {
		s.admit(conn)
	}
	s.early = nil
}

func (s *Server) acceptFailed(err error) {
	if s.session != nil {
		s.session.fail(fmt.Errorf("accepting a connection: %w", err))
	}
}

// A listener accepts only while it holds acceptMu. A caller that takes the lock and empties
// the backlog has therefore seen every connection made so far. None is left in the kernel, or
// inside Accept, to reach a later session.
type listener struct {
	inner  net.Listener
	admit  func(net.Conn)
	failed func(error)

	acceptMu sync.Mutex
	// watch is a second descriptor for the socket, because a net.Listener cannot
	// wait for a connection without taking it. It is nil for a listener that is
	// not a socket, whose backlog cannot be seen.
	watch *os.File
	raw   syscall.RawConn
	done  chan struct{}
}

type deadlineListener interface {
	syscall.Conn
	SetDeadline(time.Time) error
}

func newListener(inner net.Listener, admit func(net.Conn), failed func(error)) *listener {
	l := &listener{inner: inner, admit: admit, failed: failed, done: make(chan struct{})}
	if socket, ok := inner.(deadlineListener); ok {
		l.watch, l.raw = duplicate(socket)
	}
	if l.watch == nil {
		go l.acceptBlocking()
	} else {
		go l.acceptWhenReady()
	}
	return l
}

func duplicate(socket syscall.Conn) (*os.File, syscall.RawConn) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, nil
	}
	var file *os.File
	err = raw.Control(func(fd uintptr) {
		if copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0); err == nil {
			file = os.NewFile(uintptr(copied), "listener")
		}
	})
	if err != nil || file == nil {
		return nil, nil
	}
	if raw, err = file.SyscallConn(); err != nil {
		file.Close()
		return nil, nil
	}
	return file, raw
}

const acceptRetry = 20 * time.Millisecond

func (l *listener) acceptWhenReady() {
	defer close(l.done)
	for l.raw.Read(readable) == nil {
		l.acceptMu.Lock()
		err := l.drain()
		l.acceptMu.Unlock()
		if errors.Is(err, net.ErrClosed) {
			l.watch.Close()
			return
		} else if err != nil {
			time.Sleep(acceptRetry)
		}
	}
}

func (l *listener) acceptBlocking() {
	defer close(l.done)
	for {
		conn, err := l.inner.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		l.acceptMu.Lock()
		if err == nil {
			l.admit(conn)
		} else {
			l.failed(err)
		}
		l.acceptMu.Unlock()
		if err != nil {
			return
		}
	}
}

// drain admits the connections that are waiting. It stops after more than a
// backlog can hold, so that a client in a loop cannot hold the lock for ever.
func (l *listener) drain() error {
	const maxWaiting = 1 << 13
	for n := 0; n < maxWaiting && l.raw != nil && waiting(l.raw); n++ {
		// A connection that was reset may leave the backlog before it is taken.
		if err := l.inner.(deadlineListener).SetDeadline(time.Now().Add(time.Second)); err != nil {
			return err
		}
		conn, err := l.inner.Accept()
		switch {
		case err == nil:
			l.admit(conn)
		case !errors.Is(err, os.ErrDeadlineExceeded):
			l.failed(err)
			return err
		}
	}
	return nil
}

// exclusively runs fn once every connection made so far has been admitted, and
// before any later one is.
func (l *listener) exclusively(fn func()) {
	l.acceptMu.Lock()
	defer l.acceptMu.Unlock()
	_ = l.drain() // The session has been told.
	fn()
}

func (l *listener) close() error {
	if l.watch != nil {
		l.watch.Close()
	}
	err := l.inner.Close()
	<-l.done
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// readable reports whether a read or accept on fd would return at once.
func readable(fd uintptr) bool {
	fds := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if n, err := unix.Poll(fds[:], 0); err != unix.EINTR {
			return n > 0
		}
	}
}

func waiting(raw syscall.RawConn) (ready bool) {
	err := raw.Control(func(fd uintptr) { ready = readable(fd) })
	return err == nil && ready
}
