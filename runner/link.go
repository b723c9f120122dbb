package runner

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// stopGrace is how long a process has to end by itself once it has been asked.
const stopGrace = time.Second

// link is a visit's conversation with its side: over HTTP with an endpoint, or
// over the standard streams of a command.
type link struct {
	http    *endpoint.Conversation
	stdio   *endpoint.Stdio
	process *sandbox.Process
	// greeted is set after the MCP handshake, and answered after the first reply.
	greeted, answered bool
	loggingIn         bool
	// restless is set when waiting for the side to rest has proved futile.
	restless bool
	// stopFront ends a variant's proxy.
	stopFront func()
}

func (l *link) close() {
	if l.http != nil {
		l.http.Close()
	}
	if l.stopFront != nil {
		l.stopFront()
	}
	l.hangUp()
	*l = link{}
}

// hangUp ends a stdio conversation as a client does, by closing the side's
// input, so that it can finish writing its files.
func (l *link) hangUp() {
	if l.stdio == nil {
		return
	}
	l.stdio.Close()
	select {
	case <-l.process.Done():
	case <-time.After(stopGrace):
	}
	l.process.Stop(stopGrace)
	l.stdio = nil
}

// connect makes an endpoint ready for the visit's first request.
func (v *visit) connect(ctx context.Context) error {
	var client *endpoint.Client
	var base string
	var err error
	switch {
	case v.side.config.Serve != nil:
		if err := v.serve(ctx); err != nil {
			return err
		}
		client, base = v.station.server.client, "http://"+v.station.servedAddress()
	case v.side.config.URL != "":
		if base, err = placeholder.Text(v.side.config.URL, v.lookup); err != nil {
			return err
		}
		if client, err = v.side.client(base); err != nil {
			return err
		}
	default:
		return nil
	}
	target, err := url.Parse(base)
	if err != nil {
		return err
	}
	v.noteAddress(target)
	if v.side.variant != nil && v.side.variant.Front != nil {
		if client, err = v.front(target, client); err != nil {
			return err
		}
	}
	v.link.http = client.Conversation(v.trial.store, v.lookup)
	return nil
}

// front puts a variant's proxy before an endpoint, and returns a client for it.
func (v *visit) front(target *url.URL, direct *endpoint.Client) (*endpoint.Client, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	origin := &url.URL{Scheme: target.Scheme, Host: target.Host}
	server := &http.Server{Handler: v.side.variant.Front(origin, direct.Transport()), Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go server.Serve(listener)

	// The client still names the endpoint, so that its replies name it too.
	plain := *target
	plain.Scheme = "http"
	client, err := endpoint.NewClient(endpoint.Config{
		URL:    plain.String(),
		Limits: v.session.suite.Limits,
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, listener.Addr().String())
		},
	})
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	v.link.stopFront = func() {
		client.Close()
		server.Close()
	}
	return client, nil
}

// exchange runs a request, rpc or send step.
func (v *visit) exchange(ctx context.Context, step *cases.Step) (result observe.Step, err error) {
	v.called = true
	if step.Send != nil {
		if err := v.greet(ctx, step); err != nil {
			return result, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, v.trial.timeout(step))
	defer cancel()
	switch {
	case v.link.stdio != nil && step.Send != nil:
		if result, err = v.link.stdio.Send(ctx, step.Send); err == nil && !v.link.answered && result.Exit.Ending == observe.Broken {
			err = v.checkStart(ctx, step)
		}
	case v.link.http == nil:
		return result, errors.New("this side is a command, and takes no requests: give it as a URL, or as {serve: COMMAND} for lockstep to start")
	case step.Request != nil:
		result, err = v.link.http.Request(ctx, step.Request, v.headers())
	case step.RPC != nil:
		result, err = v.link.http.RPC(ctx, step.RPC, v.headers())
	default:
		if result, err = v.link.http.Send(ctx, step.Send, v.headers()); err == nil && v.link.greeted {
			err = v.gather(ctx, &result)
		}
	}
	v.link.answered = v.link.answered || err == nil && !refused(result.Exit)
	return result, err
}

// gather adds to a call what an MCP server has sent beside it.
func (v *visit) gather(ctx context.Context, result *observe.Step) error {
	switch listening := v.link.http.Listening(); {
	case listening && result.Exit.Ending == observe.TimedOut:
		v.trial.hint("the %s holds an MCP GET stream open; a server that takes one request at a time must answer that GET with 405", v.side.role)
	case listening && v.c.Settle > 0:
		v.awaitQuiet(ctx)
	default:
		v.awaitRest(ctx)
	}
	return v.link.http.Gather(result)
}

// checkStart tells a command that could not start from one that died of its
// first message.
func (v *visit) checkStart(ctx context.Context, step *cases.Step) error {
	process := v.link.process
	select {
	case <-process.Done():
		return v.checkLaunch(step, observe.Step{Exit: process.Exit(), Stderr: observe.Text(process.Log())})
	case <-ctx.Done():
	case <-time.After(stopGrace):
	}
	return nil
}

func refused(e observe.Exit) bool {
	return e.Ending == observe.Broken && e.Detail == endpoint.Refused
}

// headers returns the side's headers, less those that wait for a login's capture.
func (v *visit) headers() []cases.Field {
	if !v.link.loggingIn {
		return v.side.config.Headers
	}
	return slices.DeleteFunc(slices.Clone(v.side.config.Headers), func(header cases.Field) bool {
		_, err := placeholder.Text(header.Value, v.lookup)
		return err != nil
	})
}

// greet starts a command that is spoken to over its standard streams, and does
// the MCP handshake, before the first message.
func (v *visit) greet(ctx context.Context, step *cases.Step) (err error) {
	if !v.side.isEndpoint() && v.link.stdio == nil {
		spec, err := v.sideSpec(nil, false, step.Env)
		if err != nil {
			return err
		}
		process, err := v.station.box.Start(ctx, spec, true)
		if err != nil {
			return err
		}
		v.notePIDs([]int{process.PID()}, [2]int{})
		v.link.process = process
		v.link.stdio = endpoint.NewStdio(process.Stdin, process.Stdout, v.trial.store, v.lookup, v.session.suite.Limits)
	}
	if !v.side.config.MCP || v.link.greeted {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, v.trial.scriptTimeout())
	defer cancel()
	if v.link.stdio != nil {
		err = v.link.stdio.Handshake(ctx)
	} else {
		err = v.link.http.Handshake(ctx, v.headers())
	}
	if err != nil {
		return fmt.Errorf("the MCP handshake failed: %w%s", err, v.serverLog())
	}
	if v.link.stdio == nil {
		v.awaitRest(ctx)
		v.link.http.Listen(ctx)
	}
	v.link.greeted = true
	return nil
}
