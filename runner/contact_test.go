package runner

import (
	"fmt"
	"net"
	"slices"
	"testing"
)

func TestAConnectionIsSeenAfterItWasClosed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	before, ok := readSockets("/proc/self", port)
	if !ok {
		t.Skip("only Linux lists its sockets in /proc")
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	server.Close()
	client.Close()
	after, _ := readSockets("/proc/self", port)
	if want := fmt.Sprintf("%04X", client.LocalAddr().(*net.TCPAddr).Port); slices.Contains(before.clients, want) || !slices.Contains(after.clients, want) {
		t.Errorf("the client's port is %s; before %v, after %v", want, before.clients, after.clients)
	}
}
