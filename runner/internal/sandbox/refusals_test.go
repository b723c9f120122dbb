package sandbox

import (
	"os"
	"testing"
	"testing/fstest"
)

func TestRefusalsAreReadFromEachProtocol(t *testing.T) {
	proc := t.TempDir()
	err := os.CopyFS(proc, fstest.MapFS{
		"net/snmp": {Data: []byte("Ip: Forwarding OutNoRoutes\nIp: 2 1\nTcp: MaxConn AttemptFails EstabResets\nTcp: -1 10 7\n" +
			"Udp: InDatagrams NoPorts\nUdp: 7 100\nUdpLite: InDatagrams NoPorts\nUdpLite: 7 7\n")},
		"net/snmp6": {Data: []byte("Ip6InNoRoutes \t7\nIp6OutNoRoutes \t1000\nUdp6NoPorts \t10000\n")},
	})
	if got := refusals(proc); err != nil || got != 11111 {
		t.Errorf("got %d, %v", got, err)
	}
}
