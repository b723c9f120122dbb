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

// Session is the stub as one run of one program meets it.
type Session struct {
	server  *Server
	config  *Config
	options Options
	start   time.Time
	ctx     context.Context
	cancel  context.CancelFunc
	// front is the middleware around answer, or nil.
	front http.Handler
	// handlers has an element for each script that is running.
	handlers chan struct{}
	// patience is how long a stream's client may be quiet before the stub ends the
	// stream, and pause how long before the stub speaks out of turn.
	patience, pause time.Duration

	// These are prepared by the first request that needs them.
	router   func() (*router, error)
	schema   func() (*codec.Schema, error)
	upstream upstream
	replay   replay

	// tickets numbers the arrivals, and progress counts every sign of work.
	tickets, progress atomic.Int64
	bodyBytes         atomic.Int64
	limitPassed       sync.Once
	work              sync.WaitGroup
	// latest is the newest socket. The listener's gate guards it.
	latest *socket

	// taking orders the calls of Take, and guards decoded.
	taking  sync.Mutex
	decoded decodeBudget
	// inflating guards inflated, which counts what was decompressed in order to answer.
	inflating sync.Mutex
	inflated  decodeBudget

	mu            sync.Mutex
	ended         bool
	err           error
	sockets       map[*socket]struct{}
	announced     []announcement
	announcedSize int
	active        map[*arrival]struct{}
	records       []*record
	count         int
	headBytes     int64
}

// An arrival is a request from when its head has been read until it has been
// answered.
type arrival struct {
	// ctx ends when the client leaves, or the session does.
	ctx      context.Context
	link     link
	ticket   int64
	headSize int
	// http1 is the connection, unless that speaks HTTP/2.
	http1 *http1Conn
	// parsedTarget is the URL before the middleware could change it.
	parsedTarget string
	// reset asks for the connection to be reset.
	reset bool

	// receiving is set while the body is being read, parked once the reply waits
	// for something outside, and idle once it may wait for ever.
	receiving, parked, idle atomic.Bool
}

type arrivalKey struct{}

func newSession(server *Server, cfg *Config, o Options) *Session {
	if cfg == nil {
		cfg = new(Config)
	}
	o.fillDefaults()
	s := &Session{server: server, config: cfg, options: o, start: time.Now()}
	s.handlers, s.patience, s.pause = make(chan struct{}, mostHandlers), 2*time.Second, 250*time.Millisecond
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.router = sync.OnceValues(func() (*router, error) { return newRouter(cfg.Routes) })
	s.schema = sync.OnceValues(cfg.loadSchema)
	if o.Middleware != nil {
		s.front = o.Middleware(http.HandlerFunc(s.answerBehindMiddleware))
	}
	return s
}

func (s *Session) admit(conn net.Conn) {
	// A client that sends a request and connects again, without waiting for the
	// reply, has still made its requests in an order.
	if s.latest != nil {
		s.latest.reserveTicket()
	}
	client := newSocket(s, conn)
	s.latest = client

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sockets == nil {
		s.sockets, s.active = map[*socket]struct{}{}, map[*arrival]struct{}{}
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
		s.serve(link{socket: client}, client)
	})
}

// dispatch answers a request, and reports whether the reply is complete.
func (s *Session) dispatch(w http.ResponseWriter, r *http.Request, a *arrival) (complete bool) {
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
	if s.front == nil {
		s.answer(w, r, a)
	} else {
		a.parsedTarget = r.URL.RequestURI()
		s.front.ServeHTTP(w, r.WithContext(context.WithValue(a.ctx, arrivalKey{}, a)))
	}
	return true
}

func (s *Session) answerBehindMiddleware(w http.ResponseWriter, r *http.Request) {
	a, ok := r.Context().Value(arrivalKey{}).(*arrival)
	if !ok {
		panic("the middleware dropped the request's context")
	}
	if target := r.URL.RequestURI(); target != a.parsedTarget {
		r = r.WithContext(r.Context())
		r.RequestURI = target
	}
	s.answer(w, r, a)
}

func (s *Session) enter(r *http.Request, a *arrival) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return false
	}
	if a.http1 == nil {
		s.claim(r, a)
	}
	if a.ticket == 0 {
		a.ticket = s.tickets.Add(1)
	}
	s.active[a] = struct{}{}
	s.work.Add(1)
	return true
}

// reportPanic makes a panic the error of this session alone.
func (s *Session) reportPanic(cause any) {
	if cause != nil && cause != http.ErrAbortHandler {
		s.fail(fmt.Errorf("internal error: %v", cause))
	}
}

// fail keeps the first fault of the suite, or of the machine, for Take.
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
	horizon := s.catchUp()

	var due []*record
	s.mu.Lock()
	s.records = slices.DeleteFunc(s.records, func(r *record) bool {
		if r.ticket > horizon {
			return false
		}
		due = append(due, r)
		return !r.body.open()
	})
	s.mu.Unlock()
	slices.SortStableFunc(due, func(a, b *record) int { return cmp.Compare(a.ticket, b.ticket) })

	var requests []Request
	for _, r := range due {
		size, _ := r.body.state()
		request, err := s.decode(r, &s.decoded)
		if err != nil {
			s.fail(err)
		}
		if r.needsReport(reported{size, request.Fault}) {
			requests = append(requests, request)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.err
	s.err = nil
	return requests, err
}

// catchUp waits until all that clients have sent so far is recorded, and returns
// the last ticket that this covers.
func (s *Session) catchUp() int64 {
	var sockets []*socket
	s.server.listener.exclusively(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		sockets = slices.Collect(maps.Keys(s.sockets))
	})
	// Only a client that has stopped reading its reply holds this up.
	s.await(2000, 10_000, func() bool {
		sockets = slices.DeleteFunc(sockets, (*socket).quiet)
		return len(sockets) == 0
	})
	horizon := s.tickets.Load()
	// And only an open stream or a malformed one holds this up.
	s.await(400, 1000, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for a := range s.active {
			if a.ticket <= horizon && (a.receiving.Load() || !a.parked.Load()) {
				return false
			}
		}
		return !slices.ContainsFunc(s.announced, func(a announcement) bool { return a.ticket <= horizon })
	})
	s.recordUnclaimed(horizon)
	return horizon
}

// await waits for done. It gives up after mostNaps, or when patience naps in a row
// have brought no progress. It counts naps and not time, so that a machine under
// load gets longer.
func (s *Session) await(patience, mostNaps int, done func() bool) {
	const spins = 20
	seen, stalled := s.progress.Load(), 0
	for n := 0; n < mostNaps && stalled < patience && !done(); n++ {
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
	if idle <= 0 {
		idle = time.Nanosecond
	}
	timer := time.NewTimer(idle)
	defer timer.Stop()
	for {
		seen := s.progress.Load()
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		if !s.inFlight() && s.progress.Load() == seen {
			return
		}
		timer.Reset(max(idle, time.Millisecond))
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
