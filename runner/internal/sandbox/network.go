package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A confined box has a loopback interface of its own. A socket stays in the
// namespace in which it was made, so the supervisor makes sockets and lockstep
// listens and connects with them.

// Listen listens on a loopback address that every process of the box can
// reach, whether it is confined or not.
func (b *Box) Listen() (net.Listener, error) {
	outer, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil || !b.confined {
		return outer, err
	}
	l, err := newDualListener(outer.(*net.TCPListener))
	if err != nil {
		return nil, err
	}
	k, err := b.supervisor(false)
	if err == nil {
		err = l.extend(k)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(slices.DeleteFunc(b.listeners, (*dualListener).isClosed), l)
	return l, nil
}

// socket returns a TCP socket of the supervisor's network namespace.
func (k *supervisorClient) socket(family int) (int, error) {
	l, err := k.takeSocket()
	if err != nil {
		return -1, err
	}
	l.payload.int(int64(family))
	l.conn.SetReadDeadline(time.Now().Add(replyTimeout))
	if err := l.send(frameSocket); err != nil {
		return -1, err
	}
	rights := make([]byte, unix.CmsgSpace(4))
	n, rightsLen, _, _, err := l.conn.ReadMsgUnix(l.buffer, rights)
	_, text, _, whole := cutFrame(l.buffer[:max(n, 0)])
	if err != nil || !whole {
		return -1, l.fail()
	}
	defer l.release()
	if fds := parseRights(rights[:rightsLen]); len(fds) == 1 {
		return fds[0], nil
	}
	if len(text) == 0 {
		return -1, os.NewSyscallError("socket", unix.EMFILE)
	}
	return -1, fmt.Errorf("making a socket in the confined sandbox: %s", text)
}

// Dial connects to a server that runs in the box.
func (b *Box) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !b.confined {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	target, err := netip.ParseAddrPort(strings.Replace(addr, "localhost:", "127.0.0.1:", 1))
	if err != nil || !strings.HasPrefix(network, "tcp") {
		return nil, fmt.Errorf("a confined sandbox has no %s address %s", network, addr)
	}
	k, err := b.supervisor(false)
	if err != nil {
		return nil, err
	}
	family := unix.AF_INET
	if target.Addr().Is6() {
		family = unix.AF_INET6
	}
	inside, err := k.socket(family)
	if err != nil {
		return nil, err
	}
	defer unix.Close(inside)
	// Swapping the socket under the standard dialer keeps its deadlines and errors.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error {
			syscall.ForkLock.RLock()
			defer syscall.ForkLock.RUnlock()
			defer unix.CloseOnExec(fd)
			return errors.Join(unix.SetNonblock(inside, true), unix.Dup2(inside, fd))
		})
	}}
	// It is counted first, so that the kernel's count is never ahead.
	k.failedDials.Add(1)
	conn, err := dialer.DialContext(ctx, network, target.String())
	if err == nil {
		k.failedDials.Add(-1)
	}
	return conn, err
}

// publishPort lets the suite's unconfined scripts reach a confined server on
// the port from FreePort, until unpublish is called.
func (b *Box) publishPort() (unpublish func()) {
	port := b.newestPort()
	if port == 0 {
		return func() {}
	}
	addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
	l, err := net.Listen("tcp4", addr)
	if err != nil {
		// An earlier process of the box has published it.
		return func() {}
	}
	go func() {
		for {
			outer, err := l.Accept()
			if err != nil {
				return
			}
			go b.forward(outer.(*net.TCPConn), addr)
		}
	}()
	return func() { l.Close() }
}

func (b *Box) forward(outer *net.TCPConn, addr string) {
	defer outer.Close()
	conn, err := b.Dial(context.Background(), "tcp", addr)
	if err != nil {
		return
	}
	defer conn.Close()
	inner := conn.(*net.TCPConn)
	var wg sync.WaitGroup
	for _, way := range [][2]*net.TCPConn{{inner, outer}, {outer, inner}} {
		wg.Go(func() {
			io.Copy(way[0], way[1])
			way[0].CloseWrite()
		})
	}
	wg.Wait()
}

// dualListener listens on one address both outside and inside a namespace.
//
// It accepts only when asked, and like a plain listener it has a descriptor that
// is readable while a connection waits: the stub relies on both to know that
// it has seen every request of a side.
type dualListener struct {
	addr *net.TCPAddr
	// ready is a set of the sockets, which is readable when any of them is.
	ready *os.File
	raw   syscall.RawConn

	mu sync.Mutex
	// sockets are the outer one and the inner one, -1 before extend and after Close.
	sockets [2]int
}

// newDualListener takes over outer's socket, and closes outer.
func newDualListener(outer *net.TCPListener) (*dualListener, error) {
	defer outer.Close()
	set, err := newReadySet()
	if err != nil {
		return nil, err
	}
	l := &dualListener{addr: outer.Addr().(*net.TCPAddr), ready: os.NewFile(uintptr(set), "listener"), sockets: [2]int{-1, -1}}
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
func (l *dualListener) adopt(place, fd int) error {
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
func (l *dualListener) extend(k *supervisorClient) error {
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
		// The listener may have been in this namespace before.
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(fd, &unix.SockaddrInet4{Port: l.addr.Port, Addr: [4]byte{127, 0, 0, 1}}),
		unix.Listen(fd, unix.SOMAXCONN),
	)
	if err != nil {
		return fmt.Errorf("listening in the confined sandbox: %w", err)
	}
	return l.adopt(1, fd)
}

func (l *dualListener) Accept() (net.Conn, error) {
	var fd int
	var acceptErr error
	err := l.raw.Read(func(uintptr) bool {
		fd, acceptErr = l.acceptWaiting()
		return acceptErr != unix.EAGAIN
	})
	if err != nil && l.isClosed() {
		err = net.ErrClosed
	}
	if err = cmp.Or(err, acceptErr); err != nil {
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.addr, Err: err}
	}
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	return net.FileConn(file)
}

func (l *dualListener) acceptWaiting() (int, error) {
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

func (l *dualListener) Addr() net.Addr { return l.addr }

func (l *dualListener) SyscallConn() (syscall.RawConn, error) { return l.raw, nil }

func (l *dualListener) SetDeadline(t time.Time) error {
	if l.isClosed() {
		return net.ErrClosed
	}
	return l.ready.SetReadDeadline(t)
}

func (l *dualListener) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sockets[0] < 0
}

func (l *dualListener) Close() error {
	l.mu.Lock()
	closeAll(l.sockets[:])
	l.sockets = [2]int{-1, -1}
	l.mu.Unlock()
	if err := l.ready.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return net.ErrClosed
}

// A served port lies idle between one server and the next. It is chosen below
// the range that kernels give to clients, and claimed so that no other box takes it.
const firstPort, lastPort = 20000, 32767

// claimedPorts are those of this process.
var claimedPorts sync.Map

type portClaim struct {
	port int
	// token tells other processes, where the system has a way to.
	token io.Closer
}

// FreePort returns a loopback port for the box's servers. It is given to no
// other box until this one is closed.
func (b *Box) FreePort() (int, error) {
	for range 1000 {
		claim, err := claimPort(firstPort + rand.IntN(lastPort-firstPort+1))
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		} else if err != nil {
			return 0, err
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.ports = append(b.ports, claim)
		return claim.port, nil
	}
	return 0, errors.New("no port from 20000 to 32767 is free")
}

// ReleasePort gives up a port from FreePort.
func (b *Box) ReleasePort(port int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.ports, func(c portClaim) bool { return c.port == port }); i >= 0 {
		b.ports[i].release()
		b.ports = slices.Delete(b.ports, i, i+1)
	}
}

func claimPort(port int) (claim portClaim, err error) {
	if _, taken := claimedPorts.LoadOrStore(port, true); taken {
		return claim, syscall.EADDRINUSE
	}
	claim.port = port
	if runtime.GOOS == "linux" {
		// An abstract socket's name is unique, and is freed when its process dies.
		claim.token, err = net.ListenPacket("unixgram", "@lockstep-port-"+strconv.Itoa(port))
	}
	if err == nil {
		err = probePort(port)
	}
	if err != nil {
		claim.release()
	}
	return claim, err
}

func probePort(port int) error {
	// A child forked now would hold the probe open until its exec, in the server's way.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Port: port})
}

func (c portClaim) release() {
	if c.token != nil {
		c.token.Close()
	}
	claimedPorts.Delete(c.port)
}

// newestPort returns what FreePort last did, or 0.
func (b *Box) newestPort() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.ports) == 0 {
		return 0
	}
	return b.ports[len(b.ports)-1].port
}

func (b *Box) releasePorts() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, claim := range b.ports {
		claim.release()
	}
	b.ports = nil
}
