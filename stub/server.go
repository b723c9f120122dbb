package stub

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Server owns a port, and hands its connections to one Session at a time.
type Server struct {
	listener  *listener
	url       string
	authority func() (*Authority, error)

	// session changes only under the listener's gate, with an empty backlog.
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

// release ends the wait of the early connections.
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
