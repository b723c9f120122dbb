package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// ask delivers an input through the side's own action, and reduces the reply to
// its answer.
func (v *visit) ask(ctx context.Context, step *cases.Step) (observe.Step, error) {
	ask := v.side.config.Ask
	if ask == nil {
		return observe.Step{}, errors.New("the case has an \"input\", but this side has no \"ask\" that says how to deliver it")
	}
	input, err := placeholder.JSON(step.Input, v.lookup)
	if err != nil {
		return observe.Step{}, fmt.Errorf("input: %w", err)
	}
	v.bind("input", input)
	action := v.turn(ask.Step)
	action.Env = slices.Concat(action.Env, step.Env)
	if step.Timeout > 0 {
		action.Timeout = step.Timeout
	}
	reply, err := v.act(ctx, &action)
	reply.ID = step.ID
	if err == nil && reply.Succeeded {
		// A side may name the conversation only in its first reply.
		err = v.capture(&reply, slices.DeleteFunc(slices.Clone(action.Capture), func(c cases.Capture) bool {
			_, err := endpoint.Capture(&reply, c, v.session.suite.Limits.Depth)
			return err != nil && v.captured(c.Name)
		}))
	}
	result := observe.Step{Exit: reply.Exit, Succeeded: reply.Succeeded, Elapsed: reply.Elapsed}
	if err != nil || reply.Exit.Ending != observe.Exited {
		return result, err
	}
	// An exit code means nothing to a side that answers over HTTP.
	result.Exit = observe.Exit{}
	answer, err := endpoint.Answer(&reply, ask.Answer, v.session.suite.Limits.Depth)
	switch {
	case err == nil:
		result.Response = &observe.Response{Body: answer}
	case !reply.Succeeded && v.expectationOf(step) != nil:
		result.Response = &observe.Response{Code: "refused"}
	default:
		breakStep(&result, "the reply holds no answer")
		body := observe.Blob{}
		if reply.Response != nil {
			body = reply.Response.Body.Bytes
		}
		v.trial.hint("%s, step %s: %s%s", v.side.role, step.ID, v.session.masker.For(v.o)(err.Error()), v.tail(body, reply.Stdout.Bytes, reply.Stderr.Bytes))
	}
	return result, nil
}

func (v *visit) captured(name string) bool {
	return slices.ContainsFunc(v.o.Facts.Captures, func(c observe.Capture) bool { return c.Name == name })
}

// turn returns the action for the next input. The first has no conversation to
// continue: a JSON member, parameter or header that would hold nothing but its
// id is left out, as a client would leave it, and in other text the id is empty.
func (v *visit) turn(action cases.Step) cases.Step {
	var unknown []string
	for _, c := range action.Capture {
		if !v.captured(c.Name) {
			unknown = append(unknown, c.Name)
			v.bind(c.Name, codec.NewString(""))
		}
	}
	isUnknown := func(text string) bool {
		name, whole := placeholder.Whole(text)
		return whole && slices.Contains(unknown, name)
	}
	fields := func(list []cases.Field) []cases.Field {
		return slices.DeleteFunc(slices.Clone(list), func(f cases.Field) bool { return isUnknown(f.Value) })
	}
	if action.Request != nil {
		r := *action.Request
		r.Query, r.Headers, r.Form, r.JSON = fields(r.Query), fields(r.Headers), fields(r.Form), withoutMembers(r.JSON.Clone(), isUnknown)
		action.Request = &r
	}
	if action.Send != nil {
		call := *action.Send
		call.Params = withoutMembers(call.Params.Clone(), isUnknown)
		action.Send = &call
	}
	return action
}

// withoutMembers deletes, at any depth, the members whose value is such a string.
func withoutMembers(value *codec.Value, such func(string) bool) *codec.Value {
	if value == nil {
		return nil
	}
	value.Members = slices.DeleteFunc(value.Members, func(m codec.Member) bool {
		return withoutMembers(m.Value, such).Kind == codec.String && such(m.Value.Text)
	})
	for _, item := range value.Items {
		withoutMembers(item, such)
	}
	return value
}
