package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/wswire"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// webSocketDriver opens one WebSocket, plays the step's messages on it, and closes it.
type webSocketDriver struct{}

func (webSocketDriver) usesSandbox(*cases.Side) bool { return false }

func (webSocketDriver) mayWrite(step *cases.Step, _ *cases.Side) bool {
	return slices.ContainsFunc(step.WebSocket.Messages, func(a wswire.Action) bool { return a.Send != nil })
}

func (webSocketDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	requestDriver{}.describe(w, &cases.Step{Request: step.WebSocket.Handshake()}, in)
	var lines []string
	for _, a := range step.WebSocket.Messages {
		send := "send "
		if m := a.Send; m != nil && (m.Binary || m.Bytes != nil) {
			send = "send binary "
		}
		switch m := a.Send; {
		case m != nil && m.JSON != "":
			lines = append(lines, send+w.value(m.Data()))
		case m != nil:
			lines = append(lines, send+w.data(cases.Data{Text: m.Text, File: m.File, Bytes: m.Bytes}))
		case a.Receive == nil:
			lines = append(lines, "pause "+a.Pause.String())
		case *a.Receive == wswire.All:
			lines = append(lines, "receive all")
		default:
			lines = append(lines, "receive "+strconv.Itoa(*a.Receive))
		}
	}
	if how := step.WebSocket.Close; how != nil {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("close %d %s", how.Code, w.text(how.Reason))))
	}
	in.Body = strings.Join(lines, "\n")
}

func (webSocketDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	if s.conn.http == nil {
		return observe.Step{}, errNotAnEndpoint
	}
	// As in a request, the vars in a path are sent as typed.
	spec := *step.WebSocket
	spec.Path = placeholder.Fill(spec.Path, varsOf(&s.side.config, s.lookup), nil)
	return s.conn.exchange(ctx, step, func(ctx context.Context) (observe.Step, error) {
		linger := endpoint.Linger{Time: cmp.Or(s.c.Settle, freshSettle), Idle: func() { s.idle.await(ctx) }}
		result, why, err := s.conn.http.WebSocket(ctx, &spec, s.conn.headers(), linger)
		if why != "" && err == nil && !s.expectsEnding(step, result) {
			s.trial.hint("%s, step %s: the server %s", s.side.role, step.ID, why)
		}
		return result, err
	})
}

// expectsEnding reports whether the step's expectations name the way in which it failed.
func (s *stepRunner) expectsEnding(step *cases.Step, result observe.Step) bool {
	i := len(s.o.Steps)
	return i < len(s.c.Steps) && step == &s.c.Steps[i] && s.trial.failsAsNamed(&Observation{Steps: append(slices.Clip(s.o.Steps), result), Facts: s.o.Facts}, i)
}

func (webSocketDriver) omit(step *cases.Step, isUnknown func(string) bool) {
	w := *step.WebSocket
	handshake := cases.Step{Request: &cases.Request{Query: w.Query, Headers: w.Headers}}
	requestDriver{}.omit(&handshake, isUnknown)
	w.Query, w.Headers, w.Messages = handshake.Request.Query, handshake.Request.Headers, slices.Clone(w.Messages)
	for i, a := range w.Messages {
		if data := a.Send.Data(); data != nil {
			w.Messages[i].Send = &wswire.Message{JSON: withoutMembers(data, isUnknown).JSON(), Binary: a.Send.Binary}
		}
	}
	step.WebSocket = &w
}
