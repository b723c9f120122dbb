package endpoint

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// No request that a server may have read is repeated, so none should go out on
// a connection that it is about to close.
const (
	// maxIdle is below the keep-alive timeout of any server. It also frees a
	// server that takes one connection at a time.
	maxIdle = 250 * time.Millisecond
	// Some servers close after a reply without saying so, often only after an
	// error. The first reuse after each class of status waits this long to see.
	probation     = 10 * time.Millisecond
	statusClasses = 6
)

// pool holds idle HTTP/1.1 connections. The zero pool is ready to use.
type pool struct {
	mu     sync.Mutex
	idle   []*connection // oldest first
	reaper *time.Timer
	closed bool

	staysOpen, closesSilently [statusClasses]atomic.Bool
}

func (p *pool) put(c *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.closesSilently[c.lastClass].Load() {
		c.raw.Close()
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
		p.idle[0].raw.Close()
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
			time.Sleep(probation - time.Since(c.idleSince))
		}
		switch {
		case time.Since(c.idleSince) > maxIdle:
		case c.quiet():
			p.staysOpen[c.lastClass].Store(true)
			return c
		default:
			p.closesSilently[c.lastClass].Store(true)
		}
		c.raw.Close()
	}
	return nil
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

// bounced reports whether a reset follows the end of the connection. That is how
// TCP refuses bytes that nobody read: a server that read a request and then
// closed sends no reset, and one that aborted sends no end before it.
func (c *connection) bounced() bool {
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
