package runner

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// watchContact begins to watch whether a script reaches an endpoint, and returns the
// function that ends the watch. A script connects by itself, so only the system can
// tell. Where it cannot, the side counts as reached.
func (c *connection) watchContact(step *cases.Step) (end func()) {
	if c.called || c.target == nil || step.Kind() != cases.KindShell {
		return func() {}
	}
	proc := "/proc/self"
	if c.workspace.server != nil {
		// A confined sandbox has a network of its own.
		proc = c.workspace.box.Proc()
	}
	port := loopbackPort(c.target)
	if port == 0 {
		// A script that is the same for both sides cannot know the address of each.
		config := &c.side.config
		c.called = len(config.Env)+len(config.Vars)+len(loginSteps(config)) > 0 || config.Setup != "" || caseUsesSide(c.c) || c.session.mode.oracle == "" ||
			strings.Contains(step.Shell, c.target.Host)
		return func() {}
	}
	before, ok := readSockets(proc, port)
	return func() {
		after, stillOK := readSockets(proc, port)
		isNew := func(client string) bool { return !slices.Contains(before.clients, client) }
		c.called = c.called || !ok || !stillOK || after.resets != before.resets || slices.ContainsFunc(after.clients, isNew)
	}
}

// loopbackPort returns 0 for an address on another machine.
func loopbackPort(target *url.URL) int {
	if host := target.Hostname(); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return 0
	}
	port, _ := strconv.Atoi(cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme]))
	return port
}

// sockets is what Linux knows of the connections to one port.
type sockets struct {
	// clients has the other port of each connection. A closed one is listed for a minute.
	clients []string
	// resets counts the connections, to any port, that ended in a reset. They are not listed.
	resets int64
}

func readSockets(proc string, port int) (found sockets, ok bool) {
	found.resets, ok = sandbox.NetworkCounters(proc)["TcpEstabResets"]
	v4, err := os.ReadFile(proc + "/net/tcp")
	if !ok || err != nil {
		return found, false
	}
	v6, _ := os.ReadFile(proc + "/net/tcp6") // The system may have no IPv6.
	own := fmt.Sprintf("%04X", port)
	for line := range strings.Lines(string(v4) + string(v6)) {
		if columns := strings.Fields(line); len(columns) > 2 {
			_, local, _ := strings.Cut(columns[1], ":")
			_, remote, _ := strings.Cut(columns[2], ":")
			if local == own {
				found.clients = append(found.clients, remote)
			} else if remote == own {
				found.clients = append(found.clients, local)
			}
		}
	}
	return found, true
}
