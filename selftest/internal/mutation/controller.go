package mutation

import (
	"encoding/gob"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// The messages between a controller and its wrappers. A greeting comes first,
// then the wrapper says what it started, and then it gives a reply to each call.
type (
	greeting struct {
		Active bool
		Spec   Spec
	}
	started struct{ PID int }
	// call is a request to alter, or without one the moment to alter the files.
	call  struct{ Request *request }
	reply struct{ Requests []request }
)

// Controller tells the wrappers and proxies of one run what to change. They change
// nothing until SetSpec is called.
type Controller struct {
	listener net.Listener
	command  []string

	mu   sync.Mutex
	spec *Spec
	// requests is how many requests have matched the selector of the spec.
	requests int
	peers    []*peer
}

// peer is a wrapper that was given a spec.
type peer struct {
	mu   sync.Mutex
	conn net.Conn
	in   *gob.Decoder
	out  *gob.Encoder
	// child waits for the id of the oracle's process, which is 0 if there is none.
	child func() int
}

// replyTimeout bounds the wait for a wrapper, since one that was stopped by a
// signal would never answer.
const replyTimeout = 30 * time.Second

func newPeer(conn net.Conn) *peer {
	p := &peer{conn: conn, in: gob.NewDecoder(conn), out: gob.NewEncoder(conn)}
	p.child = sync.OnceValue(func() int {
		var s started
		if conn.SetDeadline(time.Now().Add(replyTimeout)) != nil || p.in.Decode(&s) != nil {
			return 0
		}
		return s.PID
	})
	return p
}

// Listen starts a controller on a Unix socket, which a confined side can reach too.
func Listen(socket string) (*Controller, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	c := &Controller{listener: listener, command: []string{self, wrapperFlag, socket}}
	go c.accept()
	return c, nil
}

// Wrapper returns the command to launch with the oracle's executable, argv[0]
// and arguments after it.
func (c *Controller) Wrapper() []string { return c.command }

// SetSpec sets the change for wrappers that start and requests that arrive after the
// call. With nil they change nothing.
func (c *Controller) SetSpec(spec *Spec) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spec = spec
}

func (c *Controller) activeSpec() *Spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spec
}

func (c *Controller) accept() {
	for {
		conn, err := c.listener.Accept()
		if err != nil {
			c.listener.Close() // so that no wrapper waits for a greeting
			return
		}
		p := newPeer(conn)
		c.mu.Lock()
		if c.spec == nil {
			p.out.Encode(greeting{})
			conn.Close()
		} else {
			p.out.Encode(greeting{true, *c.spec})
			c.peers = append(c.peers, p)
		}
		c.mu.Unlock()
	}
}

func (c *Controller) wrappers() []*peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.peers)
}

// Children returns the ids of the processes that the wrappers started. Without
// a wrapper they would have been the side's own.
func (c *Controller) Children() (pids []int) {
	for _, p := range c.wrappers() {
		if pid := p.child(); pid != 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// ask calls the latest wrapper that is still running.
func (c *Controller) ask(question call) (reply, bool) {
	for _, p := range slices.Backward(c.wrappers()) {
		if r, err := p.ask(question); err == nil {
			return r, true
		}
	}
	return reply{}, false
}

func (p *peer) ask(question call) (r reply, err error) {
	if p.child() == 0 {
		return r, errors.New("the wrapper started nothing")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := errors.Join(p.conn.SetDeadline(time.Now().Add(replyTimeout)), p.out.Encode(question)); err != nil {
		return r, err
	}
	err = p.in.Decode(&r)
	return r, err
}

// AlterFiles tells a running wrapper, such as a server's, to change the files. Any
// other wrapper changes them before it exits.
func (c *Controller) AlterFiles() { c.ask(call{}) }

// Close removes the socket.
func (c *Controller) Close() {
	c.listener.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.peers {
		p.conn.Close()
	}
}
