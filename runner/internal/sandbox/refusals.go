package sandbox

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// NetworkCounters returns Linux's counters for the network of a process, by names such as
// TcpEstabResets. proc is the process's folder. The map is empty if they cannot be read.
func NetworkCounters(proc string) map[string]int64 {
	counters := map[string]int64{}
	table, _ := os.ReadFile(proc + "/net/snmp")
	// Each protocol has a row of names, and then a row of values.
	for rows := range slices.Chunk(strings.Split(string(table), "\n"), 2) {
		names, values := strings.Fields(rows[0]), strings.Fields(rows[len(rows)-1])
		for i := 1; i < min(len(names), len(values)); i++ {
			counters[strings.TrimSuffix(names[0], ":")+names[i]], _ = strconv.ParseInt(values[i], 10, 64)
		}
	}
	list, _ := os.ReadFile(proc + "/net/snmp6") // The system may have no IPv6.
	for pair := range slices.Chunk(strings.Fields(string(list)), 2) {
		counters[pair[0]], _ = strconv.ParseInt(pair[len(pair)-1], 10, 64)
	}
	return counters
}

// refusals counts the attempts to reach an address without a route, or a port at which nothing
// listens. Looking up a host's name is one or the other.
func refusals(proc string) int64 {
	c := NetworkCounters(proc)
	return c["IpOutNoRoutes"] + c["Ip6OutNoRoutes"] + c["TcpAttemptFails"] + c["UdpNoPorts"] + c["Udp6NoPorts"]
}

// WatchRefusals returns a function that reports whether, since this call, a confined program has
// tried to reach something that is not in the box. Box.Dial does not count.
func (b *Box) WatchRefusals() (refused func() bool) {
	before := b.refusals()
	return func() bool {
		for k, n := range b.refusals() {
			if n > before[k] {
				return true
			}
		}
		return false
	}
}

// refusals has a count for each network namespace, since a supervisor may be replaced during a run.
func (b *Box) refusals() map[*supervisorClient]int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := map[*supervisorClient]int64{}
	for _, k := range [...]*supervisorClient{b.confinedClient, b.spareClient} {
		if k != nil {
			all := refusals("/proc/" + strconv.Itoa(k.pid))
			counts[k] = all - k.failedDials.Load()
		}
	}
	return counts
}
