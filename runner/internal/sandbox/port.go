package sandbox

import (
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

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
