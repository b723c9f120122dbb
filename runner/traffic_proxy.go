package runner

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/stub"
)

// trustProxy writes the files by which a side trusts the stub, and returns the variables that make it a proxy.
func (l *trafficLog) trustProxy(authority *stub.Authority) ([]string, error) {
	env, files := authority.Setup(l.workspace.stubURL, l.workspace.box.Bin)
	for path, content := range files {
		if err := replaceEntry(path, func() error { return os.WriteFile(path, content, 0o644) }); err != nil {
			return nil, err
		}
	}
	return env, nil
}

// noteBypass tells of a confined side that has tried to connect by itself. The stub saw no such
// request, so the sides may agree without it. An unconfined side shares the machine's network,
// where its connections cannot be told from others.
func (l *trafficLog) noteBypass() {
	if l.refused == nil || !l.refused() {
		return
	}
	l.refused = nil
	l.notifyOfCase("proxy-bypassed", fmt.Sprintf("the %s tried to connect, or to look up a host, without the proxy. --confine refused that, "+
		"so the request was not compared; make its client use the proxy variables", l.side.role))
}

// noteProxyUse remembers whether a side asked the proxy for a host. Two clients that go
// around it agree on traffic that nobody saw.
func (j *judgement) noteProxyUse() {
	if j.c.Stub == nil || !j.c.Stub.Proxy {
		return
	}
	used := slices.ContainsFunc(slices.Concat(j.oracle, j.candidate), func(o *Observation) bool {
		return slices.ContainsFunc(o.Traffic, func(r observe.Request) bool { return r.Origin != "" })
	})
	s := j.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proxied = s.proxied || used; !used {
		s.unproxied = append(s.unproxied, j.c.ID)
	}
}

// reportUnproxied adds a notice for those cases. If other cases used the proxy, these most likely
// had nothing to ask, so the notice does not fail a strict run.
func (s *Session) reportUnproxied() {
	if len(s.unproxied) == 0 {
		return
	}
	exit := ifStrict
	if s.proxied {
		exit = 0
	}
	s.notify("proxy-not-used", exit, `no request went through the proxy in %s. A client that ignores the proxy variables calls the real host unseen, which --confine stops; `+
		`give a case that calls nothing "stub: {proxy: false}"`, countCases(s.unproxied))
}

// checkTunnels refuses to let two sides agree on requests that nobody could read.
func (j *judgement) checkTunnels() error {
	expects := func(spec *cases.Expect) bool {
		return spec != nil && spec.Traffic != nil && slices.ContainsFunc(spec.Traffic.Contains, func(r expect.Request) bool {
			return strings.HasPrefix(strings.ToUpper(r.Match), http.MethodConnect)
		})
	}
	for i, oracle := range j.oracle {
		n := slices.IndexFunc(oracle.Traffic, observe.IsUnreadTunnel)
		if n < 0 || j.c.ExpectOnly || !slices.ContainsFunc(j.candidate[i].Traffic, observe.IsUnreadTunnel) ||
			expects(j.c.Expect) || slices.ContainsFunc(j.c.Steps, func(step cases.Step) bool { return expects(step.Expect) }) {
			continue
		}
		return fmt.Errorf("on both sides, %w", observe.TunnelError(oracle.Traffic[n]))
	}
	return nil
}
