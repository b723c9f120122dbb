package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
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
	l, err := newTwinListener(outer.(*net.TCPListener))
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
	b.listeners = append(slices.DeleteFunc(b.listeners, (*twinListener).isClosed), l)
	return l, nil
}

// socket returns a TCP socket of the supervisor's network namespace.
func (k *link) socket(family int) (int, error) {
	l, err := k.takeLane()
	if err != nil {
		return -1, err
	}
	l.payload.int(int64(family))
	l.conn.SetReadDeadline(time.Now().Add(replyPatience))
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
	return dialer.DialContext(ctx, network, target.String())
}

// publishPort lets the suite's unconfined scripts reach a confined server on
// the port from FreePort, until withdraw is called.
func (b *Box) publishPort() (withdraw func()) {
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
