package runner

import (
	"context"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
	"github.com/lockstep/lockstep/runner/internal/sandbox"
)

// sendDriver sends one JSON-RPC message, over HTTP or over standard streams.
type sendDriver struct{}

func (sendDriver) usesSandbox(*cases.Side) bool { return false }

func (sendDriver) mayWrite(*cases.Step, *cases.Side) bool { return true }

func (sendDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	in.Request, in.Body = w.text(step.Send.Method), w.value(step.Send.Params)
}

func (sendDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	if err := s.startSession(ctx, step); err != nil {
		return observe.Step{}, err
	}
	s.noteMembers("", step.Send.Answers)
	c, follow := s.conn, s.follows(step)
	return c.exchange(ctx, step, func(ctx context.Context) (result observe.Step, err error) {
		if c.stdio != nil {
			if result, err = c.stdio.Send(ctx, step.Send, follow); err == nil && !c.answered && result.Exit.Ending == observe.Broken {
				err = c.checkStart(ctx)
			}
		} else {
			result, err = c.http.Send(ctx, step.Send, c.headers(), follow)
		}
		if err == nil && c.handshakeDone {
			s.checkAgainstOldReference(step, result)
			err = s.gather(ctx, &result)
		}
		return result, err
	})
}

func (sendDriver) omit(step *cases.Step, isUnknown func(string) bool) {
	call := *step.Send
	call.Params = withoutMembers(call.Params.Clone(), isUnknown)
	step.Send = &call
}

// startSession starts a command that is spoken to over its standard streams, and does
// the MCP handshake, before the first message.
func (s *stepRunner) startSession(ctx context.Context, step *cases.Step) (err error) {
	if !s.side.isEndpoint() && s.conn.stdio == nil {
		spec, err := s.launcher.sideSpec(nil, false, step.Env)
		if err != nil {
			return err
		}
		process, err := s.workspace.box.Start(ctx, spec, true)
		if err != nil {
			return err
		}
		s.notePIDs([]int{process.PID()}, [2]int{})
		s.conn.process = process
		s.conn.stdio = endpoint.NewStdio(process.Stdin, process.Stdout, s.trial.store, s.lookup, s.session.suite.Limits)
	}
	if !s.side.config.MCP || s.conn.handshakeDone {
		return nil
	}
	return s.shakeHands(ctx)
}

// checkStart returns an error if the command could not start at all, rather than
// crashed on its first message.
func (c *connection) checkStart(ctx context.Context) error {
	process := c.process
	select {
	case <-process.Done():
		return c.checkLaunch(nil, observe.Step{Exit: process.Exit(), Stderr: observe.Text(process.Log())})
	case <-ctx.Done():
	case <-time.After(stopGrace):
	}
	return nil
}

// endSession adds to the steps what the side has sent apart from their replies.
func (s *stepRunner) endSession(ctx context.Context) error {
	s.addHandshakes()
	if s.conn.stdio != nil {
		return s.settleStdio(ctx, &s.o.Steps[len(s.o.Steps)-1])
	}
	for _, login := range s.trial.logins() {
		who := s.identities[login]
		if who == nil || who.http == nil {
			continue
		}
		who.http.AddAfterReplies(s.o.Steps)
		for i := len(s.o.Steps) - 1; i >= 0 && who.handshakeDone; i-- {
			if step := &s.c.Steps[i]; step.Send != nil && s.trial.loginOf(step) == login {
				if err := who.http.Gather(&s.o.Steps[i]); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

// settleStdio ends a conversation over standard streams. If the process fails before
// lockstep closes its stdin, the step fails. After that, its exit code is ignored.
func (s *stepRunner) settleStdio(ctx context.Context, last *observe.Step) error {
	process := s.conn.process
	s.idle.await(ctx)
	// In an empty sandbox the process is gone, even if its exit is not reported yet.
	died := ended(process) || s.workspace.box.Activity() == sandbox.Empty && endsSoon(process)
	if s.c.Steps[len(s.o.Steps)-1].Send != nil {
		closing, cancel := context.WithTimeout(ctx, stopGrace)
		defer cancel()
		if err := s.conn.stdio.Finish(closing, last); err != nil {
			return err
		}
	}
	if err := lost(process); err != nil {
		return err
	}
	s.conn.hangUp()
	s.o.Facts.Log = process.Log()
	if died && last.Exit == (observe.Exit{}) && process.Exit() != last.Exit {
		last.Exit, last.Succeeded = process.Exit(), false
	}
	return nil
}
