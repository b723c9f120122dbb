package stub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
)

// Session holds the state of the stub for one run of one program.
type Session struct {
	server  *Server
	config  *Config
	options Options
	start   time.Time
	ctx     context.Context
	cancel  context.CancelFunc
	// middleware is Options.Middleware wrapped around answer, or nil.
	middleware http.Handler
	// handlers has an element for each script that is running.
	handlers chan struct{}
	// When a stream's client sends nothing, the stub sends its next messages anyway after
	// turnTimeout, and ends the stream after quietTimeout.
	quietTimeout, turnTimeout time.Duration

	// These are prepared by the first request that needs them.
	router   func() (*router, error)
	schema   func() (*codec.Schema, error)
	upstream upstream
	replay   replay

	// lastSeq numbers requests in order of arrival. progress grows whenever work is done.
	lastSeq, progress atomic.Int64
	bodyBytes         atomic.Int64
	limitPassed       sync.Once
	work              sync.WaitGroup
	// latest is the newest socket. The listener's acceptMu guards it.
	latest *socket

	// taking orders the calls of Take, and guards decoded.
	taking  sync.Mutex
	decoded decodeBudget
	// inflating guards inflated, which counts what was decompressed in order to answer.
	inflating sync.Mutex
	inflated  decodeBudget

	mu          sync.Mutex
	ended       bool
	err         error
	sockets     map[*socket]struct{}
	pending     []pendingStream
	pendingSize int
	active      map[*incoming]struct{}
	records     []*record
	count       int
	heldBytes   int64
	// reached has the origins of all requests, and unused those of connections without one.
	reached map[string]bool
	unused  []string
	// interrupted is set by End.
	interrupted string
}

// An incoming is a request whose head has been read and whose reply is not finished.
type incoming struct {
	// ctx ends when the client leaves, or the session does.
	ctx      context.Context
	connInfo connInfo
	seq      int64
	headSize int
	// http1 is the connection, unless that speaks HTTP/2.
	http1 *http1Conn
	// parsedTarget is the URL before the middleware could change it.
	parsedTarget string
	// reset asks for the connection to be reset.
	reset bool
	// bodyUnread is set when the stub stopped reading before the end of the body.
	bodyUnread bool

	// receiving is set while the body is being read, blocked once the reply waits for something
	// outside the stub, and idle once that wait may never end.
	receiving, blocked, idle atomic.Bool
}

type incomingKey struct{}

func newSession(server *Server, cfg *Config, o Options) *Session {
	cfg = cmp.Or(cfg, new(Config))
	o.fillDefaults()
	s := &Session{server: server, config: cfg, options: o, start: time.Now()}
	s.handlers, s.quietTimeout, s.turnTimeout = make(chan struct{}, maxHandlers), 2*time.Second, 250*time.Millisecond
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.router = sync.OnceValues(func() (*router, error) { return newRouter(cfg.Routes) })
	s.schema = sync.OnceValues(cfg.loadSchema)
	if o.proxy != nil {
		s.upstream.tune = o.proxy.tune
	}
	if o.Middleware != nil {
		s.middleware = o.Middleware(http.HandlerFunc(s.answerBehindMiddleware))
	}
	return s
}

func (s *Session) admit(conn net.Conn) {
	// A client may send a request and connect again without waiting for the reply. Number the
	// unread request first, to keep the order.
	if s.latest != nil {
		s.latest.reserveSeq()
	}
	client := newSocket(s, conn)
	s.latest = client

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sockets == nil {
		s.sockets, s.active = map[*socket]struct{}{}, map[*incoming]struct{}{}
	}
	s.sockets[client] = struct{}{}
	s.work.Go(func() {
		defer func() {
			s.reportPanic(recover())
			conn.Close()
			client.closed.Store(true)
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.sockets, client)
		}()
		s.serve(connInfo{socket: client}, client)
		if !client.used.Load() {
			s.recordUnused(client)
		}
	})
}

// dispatch answers a request, and reports whether the reply is complete.
func (s *Session) dispatch(w http.ResponseWriter, r *http.Request, a *incoming) (complete bool) {
	a.connInfo.socket.used.Store(true)
	if !s.enter(r, a) {
		return false
	}
	defer func() {
		s.reportPanic(recover())
		s.mu.Lock()
		delete(s.active, a)
		s.mu.Unlock()
		s.progress.Add(1)
		s.work.Done()
	}()
	if s.middleware == nil {
		s.answer(w, r, a)
	} else {
		a.parsedTarget = r.URL.RequestURI()
		s.middleware.ServeHTTP(w, r.WithContext(context.WithValue(a.ctx, incomingKey{}, a)))
	}
	return true
}

func (s *Session) answerBehindMiddleware(w http.ResponseWriter, r *http.Request) {
	a, ok := r.Context().Value(incomingKey{}).(*incoming)
	if !ok {
		panic("the middleware dropped the request's context")
	}
	if target := r.URL.RequestURI(); target != a.parsedTarget {
		r = r.WithContext(r.Context())
		r.RequestURI = target
	}
	s.answer(w, r, a)
}

func (s *Session) enter(r *http.Request, a *incoming) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false
	}
	if a.http1 == nil {
		s.claim(r, a)
	}
	if a.seq == 0 {
		a.seq = s.lastSeq.Add(1)
	}
	s.active[a] = struct{}{}
	s.work.Add(1)
	return true
}

// reportPanic turns a panic into an error of this session, so that other sessions go on.
func (s *Session) reportPanic(cause any) {
	if cause != nil && cause != http.ErrAbortHandler {
		s.fail(fmt.Errorf("internal error: %v", cause))
	}
}

// fail keeps the first error of the suite or the machine, for Take to return.
func (s *Session) fail(err error) {
	if s.ctx.Err() != nil {
		return
	}
	err = fmt.Errorf("stub: %w", err)
	if s.options.Watch != nil {
		s.options.Watch(Request{}, err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err)
}

func (s *Session) passLimit(key string) {
	if s.options.OnLimit != nil {
		s.limitPassed.Do(func() { s.options.OnLimit(key) })
	}
}

// Take returns the requests since the last Take, decoded and in order of
// arrival. It includes all that clients had sent when it was called, whether or
// not they waited for a reply. A request that is still being sent is returned as
// far as it goes, and again by a later Take if more of it comes.
//
// The error is a fault of the configuration or its surroundings, never of a
// client: a handler or template that failed, an upstream out of reach.
func (s *Session) Take() ([]Request, error) {
	s.taking.Lock()
	defer s.taking.Unlock()
	maxSeq := s.catchUp()

	var due []*record
	s.mu.Lock()
	s.records = slices.DeleteFunc(s.records, func(r *record) bool {
		if r.seq > maxSeq {
			return false
		}
		if r.broken == nil || r.broken.Fault != faultUnused || !s.wasReached(r.broken.Origin) {
			due = append(due, r)
		}
		_, open := r.extent()
		return !open
	})
	s.mu.Unlock()
	slices.SortStableFunc(due, func(a, b *record) int { return cmp.Compare(a.seq, b.seq) })

	var requests []Request
	for _, r := range due {
		size, _ := r.extent()
		request, err := s.decode(s.options.Store, r, &s.decoded)
		if err != nil {
			s.fail(err)
		}
		if now := (reported{size, request.Fault}); r.reported == nil || *r.reported != now {
			r.reported = &now
			requests = append(requests, request)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.err
	s.err = nil
	return requests, err
}

// catchUp waits until all that clients have sent so far is recorded, and returns the last
// sequence number that this covers.
func (s *Session) catchUp() int64 {
	var sockets []*socket
	s.server.listener.exclusively(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		sockets = slices.Collect(maps.Keys(s.sockets))
	})
	// This is slow only if a client has stopped reading its reply.
	s.await(2000, 10_000, func() bool {
		sockets = slices.DeleteFunc(sockets, (*socket).quiet)
		return len(sockets) == 0
	})
	maxSeq := s.lastSeq.Load()
	// This is slow only if a stream is open or malformed.
	s.await(400, 1000, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for a := range s.active {
			if a.seq <= maxSeq && (a.receiving.Load() || !a.blocked.Load()) {
				return false
			}
		}
		return !slices.ContainsFunc(s.pending, func(a pendingStream) bool { return a.seq <= maxSeq })
	})
	s.recordUnclaimed(maxSeq)
	return maxSeq
}

// await polls done. It gives up after maxSleeps, or after maxStalled sleeps in a row without
// progress. It counts sleeps, not time, so that a busy machine gets longer.
func (s *Session) await(maxStalled, maxSleeps int, done func() bool) {
	const spins = 20
	seen, stalled := s.progress.Load(), 0
	for n := 0; n < maxSleeps && stalled < maxStalled && !done(); n++ {
		if n < spins {
			runtime.Gosched()
			continue
		}
		time.Sleep(min(time.Duration(n)*5*time.Microsecond, time.Millisecond))
		if now := s.progress.Load(); now != seen {
			seen, stalled = now, 0
		} else {
			stalled++
		}
	}
}

// Settle returns once no request has been in flight for idle, counted from the
// call at the earliest, or when ctx ends. A request that hangs by design, and a
// stream on which nothing moves, are not in flight.
func (s *Session) Settle(ctx context.Context, idle time.Duration) {
	for wait := idle; ; wait = max(idle, time.Millisecond) {
		seen := s.progress.Load()
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		if !s.inFlight() && s.progress.Load() == seen {
			return
		}
	}
}

func (s *Session) inFlight() (busy bool) {
	s.server.listener.exclusively(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for a := range s.active {
			busy = busy || !a.idle.Load()
		}
		for socket := range s.sockets {
			busy = busy || !socket.quiet()
		}
	})
	return busy
}

// End closes every connection, waits for all that the session started, and
// returns what went upstream, in order of arrival.
func (s *Session) End() []Exchange {
	s.server.listener.exclusively(func() {
		if s.server.session == s {
			s.server.session = nil
		}
	})
	s.upstream.awaitDelivery()
	s.noteInterrupted()
	s.cancel()
	s.mu.Lock()
	s.ended = true
	for socket := range s.sockets {
		socket.Conn.Close()
	}
	s.mu.Unlock()
	s.work.Wait()
	return s.exchanges()
}

func (s *Session) noteInterrupted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.records {
		if _, open := r.extent(); open && !s.ended {
			s.interrupted = r.method + " " + r.path()
			return
		}
	}
}

// Interrupted returns the method and path of a WebSocket, or of a request that was still
// being sent, which End has closed. It returns "" if there was none.
func (s *Session) Interrupted() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.interrupted
}
