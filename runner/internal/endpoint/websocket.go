package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/phrase"
	"github.com/lockstep/lockstep/internal/wswire"
)

// closeWait is how long a server has to answer a close frame.
var closeWait = 5 * time.Second

// Linger is the wait between a step's last item and its close. A server drops what it
// has not sent by then.
type Linger struct {
	Time time.Duration
	// Idle, if set, is called after that time. It waits while the server is at work.
	Idle func()
}

// WebSocket opens a connection, plays the step's messages on it, and closes it. why says
// what the server did that kept the step from succeeding, unless the step's Exit says it.
func (v *Conversation) WebSocket(ctx context.Context, spec *cases.WebSocket, sideHeaders []cases.Field, linger Linger) (step observe.Step, why string, err error) {
	r, err := v.buildRequest(spec.Handshake(), sideHeaders)
	if err != nil {
		return step, "", err
	}
	r = v.signed(ctx, v.withJar(r))
	var interim []observe.Field
	r.interim = noteInterim(&interim)
	start := time.Now()
	conn, err := v.client.open(ctx)
	var socket *wswire.Conn
	var response *http.Response
	if err == nil {
		defer conn.raw.Close()
		defer context.AfterFunc(ctx, func() { conn.raw.Close() })()
		socket, response, err = v.upgrade(conn, r)
	}
	if errors.Is(err, errOnlyHTTP2) {
		return step, "", fmt.Errorf("%w, and a WebSocket needs HTTP/1.1", err)
	} else if response == nil {
		step, err = unanswered(ctx, r, start, err)
		return step, "", err
	}

	if lines := response.Header["Set-Cookie"]; lines != nil {
		v.keepCookies(r, lines)
	}
	step.Response = &observe.Response{Status: response.StatusCode, Header: append(observe.Fields(response.Header), interim...)}
	switch {
	case socket != nil:
		why, err = v.converse(ctx, socket, spec, linger, &step)
		step.Elapsed += time.Since(start)
		return step, why, err
	case err != nil:
		step.Exit = broken(err.Error())
		step.Elapsed = time.Since(start)
		return step, "", nil
	}
	var raw observe.Blob
	if raw, step.Exit, err = v.readBody(ctx, response); err == nil {
		step.Elapsed, step.Response.Trailer = time.Since(start), observe.Fields(response.Trailer)
		step.Response.Body, err = v.decodeBody(&step, step.Response.Header, raw, observe.BodyOptions{})
	}
	return step, fmt.Sprintf("refused the upgrade with status %d", response.StatusCode), err
}

// upgrade makes the handshake. The response is nil if none came, and the socket unless
// the server agreed.
func (v *Conversation) upgrade(conn *connection, r request) (socket *wswire.Conn, response *http.Response, err error) {
	limits := v.client.limits
	limits.Requests = cmp.Or(limits.Requests, observe.DefaultLimits().Requests)
	closeWrite := func() {
		if stream, ok := conn.stream.(interface{ CloseWrite() error }); ok {
			stream.CloseWrite()
		}
	}
	socket, err = wswire.Dial(r.header, wswire.Socket{Conn: conn.stream, In: conn.reader, CloseWrite: closeWrite, Limits: limits}, func() (_ *http.Response, err error) {
		// A failed write shows when the reply is read.
		conn.stream.Write(r.encode(v.client.base.Host))
		response, err = conn.readHead(&r)
		return response, err
	})
	if response == nil {
		return nil, nil, err
	}
	if flaw := flawOf(conn.head[:len(conn.head)-conn.reader.Buffered()], response); flaw != "" {
		response.Header[observe.MalformedField] = []string{flaw}
	}
	if response.StatusCode == http.StatusSwitchingProtocols {
		// It answers a random key, and has been checked.
		response.Header.Del("Sec-Websocket-Accept")
	}
	return socket, response, err
}

// converse fills in the step of an open connection. It sets Elapsed to minus the time
// that was not the server's.
func (v *Conversation) converse(ctx context.Context, socket *wswire.Conn, spec *cases.WebSocket, linger Linger, step *observe.Step) (why string, err error) {
	outcome, err := socket.Play(ctx, wswire.Script{Actions: spec.Messages, Vars: v.vars, Finish: func() *wswire.Action {
		defer func(start time.Time) { step.Elapsed -= time.Since(start) }(time.Now())
		if socket.Pause(ctx, linger.Time) && linger.Idle != nil {
			linger.Idle()
		}
		if !socket.Pause(ctx, 0) {
			return nil
		}
		return &wswire.Action{Close: cmp.Or(spec.Close, &wswire.Close{Code: wswire.CodeNormal})}
	}})
	if err != nil && ctx.Err() == nil {
		return "", fmt.Errorf("websocket: %w", err)
	}
	select {
	case <-socket.Done():
	case <-time.After(closeWait):
	}
	seen, reply := socket.Transcript(), step.Response
	// The end of ctx closes the socket, which must not pass for the server's doing.
	unanswered := err == nil && outcome.Closed
	err = cmp.Or(err, ctx.Err())
	reply.Body = seen.Body(v.client.limits.Depth)
	limit, overLimit := errors.AsType[*observe.LimitError](seen.Fault)
	switch cause := cmp.Or(err, seen.Fault); {
	case overLimit:
		step.Exit = observe.Exit{Ending: observe.OverLimit, Detail: limit.Key}
		return "", nil
	case cause != nil:
		if step.Exit, err = ending(ctx, cause, cause.Error()); step.Exit.Ending == observe.TimedOut {
			why = "had sent " + phrase.Count(len(seen.Messages), "message") + " when the time was up"
			if unanswered {
				why = "had not answered the close when the time was up"
			}
		}
		return why, err
	}

	// A connection that the server has left open has no close code, unlike one that it dropped.
	closer := "server"
	if outcome.Closed {
		closer = "client"
	}
	reply.Header = append(append(reply.Header, seen.Fields()...), observe.Field{Name: observe.ClosedByField, Value: closer})
	receives := slices.ContainsFunc(spec.Messages, func(a wswire.Action) bool { return a.Receive != nil })
	switch code := cmp.Or(seen.Close, &wswire.Close{Code: wswire.CodeDropped}).Code; {
	case outcome.Short:
		why = fmt.Sprintf("closed the connection with %d before it had sent all that the step waits for", code)
	case !outcome.Closed && code != wswire.CodeNormal && code != wswire.CodeGoingAway && code != wswire.CodeNone:
		why = fmt.Sprintf(`closed the connection with %d; if it should, expect headers: {":close-code": %[1]d}`, code)
	case outcome.Closed && len(seen.Messages) == 0 && !receives:
		why = "sent no message; add {receive: 1} to wait for one, or {receive: 0} if none is due"
	}
	step.Succeeded = why == ""
	return why, nil
}
