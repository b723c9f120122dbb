package stub

import (
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A listener accepts only while it holds its gate. Whoever takes the gate and
// empties the backlog therefore knows of every connection made so far: none is
// left in the kernel, or half way through Accept, to turn up in a later session.
type listener struct {
	inner  net.Listener
	admit  func(net.Conn)
	failed func(error)

	gate sync.Mutex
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
		go l.acceptBlindly()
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
		l.gate.Lock()
		err := l.drain()
		l.gate.Unlock()
		if errors.Is(err, net.ErrClosed) {
			l.watch.Close()
			return
		} else if err != nil {
			time.Sleep(acceptRetry)
		}
	}
}

func (l *listener) acceptBlindly() {
	defer close(l.done)
	for {
		conn, err := l.inner.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		l.gate.Lock()
		if err == nil {
			l.admit(conn)
		} else {
			l.failed(err)
		}
		l.gate.Unlock()
		if err != nil {
			return
		}
	}
}

// drain admits the connections that are waiting. It stops after more than a
// backlog can hold, so that a client in a loop cannot keep the gate shut.
func (l *listener) drain() error {
	const mostWaiting = 1 << 13
	for n := 0; n < mostWaiting && l.raw != nil && waiting(l.raw); n++ {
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
	l.gate.Lock()
	defer l.gate.Unlock()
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
