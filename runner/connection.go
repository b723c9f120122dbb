package runner

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// stopGrace is how long a process has to end by itself once it has been asked.
const stopGrace = time.Second

var errNotAnEndpoint = errors.New("this side is a command, and takes no requests: give it as a URL, or as {serve: COMMAND} for lockstep to start")

// connection is how a run talks to its side: over HTTP with an endpoint, or over
// the standard streams of a command.
type connection struct {
	*runState
	launcher *launcher

	// target is the address of an endpoint.
	target *url.URL
	// http is the conversation of the current login.
	http    *endpoint.Conversation
	stdio   *endpoint.Stdio
	process *sandbox.Process
	// handshakeDone is set after the MCP handshake, and answered after the first reply.
	handshakeDone, answered bool
	// stopProxy ends a variant's proxy.
	stopProxy func()
}

func (c *connection) close() {
	for _, who := range c.identities {
		if who.http != nil {
			who.http.Close()
			who.http = nil
		}
	}
	if c.stopProxy != nil {
		c.stopProxy()
	}
	c.hangUp()
	// The trial keeps the run until its end, but need not keep these.
	*c = connection{}
}

// hangUp ends a stdio conversation as a client does, by closing the side's
// input, so that it can finish writing its files.
func (c *connection) hangUp() {
	if c.stdio == nil {
		return
	}
	c.stdio.Close()
	endsSoon(c.process)
	c.process.Stop(stopGrace)
	c.stdio = nil
}

// connect makes the side ready for the run's first step.
func (c *connection) connect(ctx context.Context) error {
	if err := c.checkNamedFiles(); err != nil {
		return err
	}
	if err := c.choosePIDs(); err != nil {
		return err
	}
	var client *endpoint.Client
	var base string
	var err error
	switch {
	case c.side.config.Serve != nil:
		if err := c.startAndCompareFiles(ctx); err != nil {
			return err
		}
		client, base = c.workspace.server.client, "http://"+c.workspace.servedAddress()
	case c.side.config.URL != "":
		if base, err = placeholder.Text(c.side.config.URL, c.lookup); err != nil {
			return err
		}
		if client, err = c.side.client(base); err != nil {
			return err
		}
	default:
		return nil
	}
	target, err := url.Parse(base)
	if err != nil {
		return err
	}
	c.noteAddress(target)
	c.target = target
	if c.side.variant != nil && c.side.variant.Front != nil {
		if client, err = c.startProxy(target, client); err != nil {
			return err
		}
	}
	c.http = client.Conversation(c.trial.store, c.lookup)
	c.takeAnswer()
	if s, role, id := c.session, c.side.role, c.c.ID; c.side.variant == nil {
		c.http.Notify = func(kind, text string) { s.notifyOnce(kind, role, "case "+id+": the "+role+" "+text) }
	}
	return nil
}

// notifyOnce gives the first notice of its kind about a side, which fails a strict run.
func (s *Session) notifyOnce(kind, role, text string) {
	if _, told := s.lateActivity.LoadOrStore(role+" "+kind, true); !told {
		s.notify(kind, s.strictExit(), "%s", text)
	}
}

// startProxy puts a variant's proxy before an endpoint, and returns a client for it.
func (c *connection) startProxy(target *url.URL, direct *endpoint.Client) (*endpoint.Client, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	origin := &url.URL{Scheme: target.Scheme, Host: target.Host}
	server := &http.Server{Handler: c.side.variant.Front(origin, direct), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(listener)

	// The client still names the endpoint, so that its replies name it too.
	plain := *target
	plain.Scheme = "http"
	client, err := endpoint.NewClient(endpoint.Config{
		URL:    plain.String(),
		Limits: c.session.suite.Limits,
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
		},
	})
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	c.stopProxy = func() {
		client.Close()
		server.Close()
	}
	return client, nil
}

func refused(e observe.Exit) bool {
	return e.Ending == observe.Broken && e.Detail == endpoint.Refused
}

// exchange runs a step that is sent to the side and waits for a reply.
func (c *connection) exchange(ctx context.Context, step *cases.Step, send func(context.Context) (observe.Step, error)) (observe.Step, error) {
	c.called = true
	ctx, cancel := context.WithTimeout(ctx, c.trial.timeout(step))
	defer cancel()
	result, err := send(ctx)
	if c.http != nil && c.loggingIn {
		c.http.EndStep(-1)
	} else if c.http != nil {
		c.http.EndStep(len(c.o.Steps))
	}
	c.answered = c.answered || err == nil && !refused(result.Exit)
	return result, err
}

// serverLog is logTail for the side's server or stdio process, if it has one.
func (c *connection) serverLog() string {
	switch {
	case c.workspace.server != nil:
		return c.logTail(c.workspace.server.process)
	case c.process != nil:
		return c.logTail(c.process)
	}
	return ""
}

// noteAddress masks the side's own address, so that it is equal on both sides.
func (r *runState) noteAddress(base *url.URL) {
	hosts := []string{base.Host}
	// A local server may know itself by either name.
	if other := map[string]string{"localhost": "127.0.0.1", "127.0.0.1": "localhost"}[base.Hostname()]; other != "" && base.Port() != "" {
		hosts = append(hosts, net.JoinHostPort(other, base.Port()))
	}
	facts := &r.o.Facts
	path := strings.TrimSuffix(base.EscapedPath(), "/")
	facts.BasePath = r.session.masker.Text(path)
	for _, host := range hosts {
		origin := base.Scheme + "://" + host
		facts.Places = append(facts.Places, observe.Place{Text: origin + path, Label: "<self>"})
		if path != "" {
			facts.Places = append(facts.Places, observe.Place{Text: origin, Label: "<self-origin>"})
		}
		// A host without a port is only a name, and ordinary data may contain that name.
		if base.Port() != "" {
			facts.Places = append(facts.Places, observe.Place{Text: host, Label: "<self-address>"})
		}
	}
}

// showAddress undoes noteAddress, for an error whose reader needs the address.
func (r *runState) showAddress() {
	r.o.Facts.Places = slices.DeleteFunc(slices.Clone(r.o.Facts.Places), func(p observe.Place) bool { return strings.HasPrefix(p.Label, "<self") })
}
