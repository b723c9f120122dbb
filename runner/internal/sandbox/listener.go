package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// twinListener listens on one address both outside and inside a namespace.
//
// It accepts only when asked, and like a plain listener it has a descriptor that
// is readable while a connection waits: the stub relies on both to know that
// it has seen every request of a side.
type twinListener struct {
	addr *net.TCPAddr
	// ready is a set of the sockets, which is readable when any of them is.
	ready *os.File
	raw   syscall.RawConn

	mu sync.Mutex
	// sockets are the outer one and the inner one, -1 before extend and after Close.
	sockets [2]int
}

// newTwinListener takes over outer's socket, and closes outer.
func newTwinListener(outer *net.TCPListener) (*twinListener, error) {
	defer outer.Close()
	set, err := newReadySet()
	if err != nil {
		return nil, err
	}
	l := &twinListener{addr: outer.Addr().(*net.TCPAddr), ready: os.NewFile(uintptr(set), "listener"), sockets: [2]int{-1, -1}}
	var socket syscall.RawConn
	if l.raw, err = l.ready.SyscallConn(); err == nil {
		socket, err = outer.SyscallConn()
	}
	if err == nil {
		err = control(socket, func(fd int) error { return l.adopt(0, fd) })
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func control(conn syscall.RawConn, do func(fd int) error) error {
	var inner error
	err := conn.Control(func(fd uintptr) { inner = do(int(fd)) })
	return errors.Join(err, inner)
}

// adopt puts a copy of a listening socket in the given place.
func (l *twinListener) adopt(place, fd int) error {
	copies, err := duplicate(fd)
	if err != nil {
		return err
	}
	if l.sockets[place] >= 0 {
		unix.Close(l.sockets[place])
	}
	l.sockets[place] = copies[0]
	return control(l.raw, func(set int) error { return addToReadySet(set, copies[0]) })
}

// extend listens in k's namespace, in place of any earlier one.
func (l *twinListener) extend(k *link) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sockets[0] < 0 {
		return nil
	}
	fd, err := k.socket(unix.AF_INET)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	err = errors.Join(
		unix.SetNonblock(fd, true),
		unix.Bind(fd, &unix.SockaddrInet4{Port: l.addr.Port, Addr: [4]byte{127, 0, 0, 1}}),
		unix.Listen(fd, unix.SOMAXCONN),
	)
	if err != nil {
		return fmt.Errorf("listening in the confined sandbox: %w", err)
	}
	return l.adopt(1, fd)
}

func (l *twinListener) Accept() (net.Conn, error) {
	var fd int
	var acceptErr error
	err := l.raw.Read(func(uintptr) bool {
		fd, acceptErr = l.acceptWaiting()
		return acceptErr != unix.EAGAIN
	})
	if err != nil && l.isClosed() {
		err = net.ErrClosed
	}
	if err == nil {
		err = acceptErr
	}
	if err != nil {
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.addr, Err: err}
	}
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	return net.FileConn(file)
}

func (l *twinListener) acceptWaiting() (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	for _, socket := range l.sockets {
		for socket >= 0 {
			fd, _, err := unix.Accept(socket)
			if err == nil {
				unix.CloseOnExec(fd)
				return fd, nil
			} else if err == unix.EAGAIN {
				break
			} else if err != unix.EINTR && err != unix.ECONNABORTED {
				return -1, err
			}
		}
	}
	return -1, unix.EAGAIN
}

func (l *twinListener) Addr() net.Addr { return l.addr }

func (l *twinListener) SyscallConn() (syscall.RawConn, error) { return l.raw, nil }

func (l *twinListener) SetDeadline(t time.Time) error {
	if l.isClosed() {
		return net.ErrClosed
	}
	return l.ready.SetReadDeadline(t)
}

func (l *twinListener) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sockets[0] < 0
}

func (l *twinListener) Close() error {
	l.mu.Lock()
	closeAll(l.sockets[:])
	l.sockets = [2]int{-1, -1}
	l.mu.Unlock()
	if err := l.ready.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return net.ErrClosed
}
