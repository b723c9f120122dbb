package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/runner/internal/endpoint"
)

// inputDriver delivers an input through the side's own action, its "ask", and
// reduces the reply to the answer.
type inputDriver struct{}

func (inputDriver) usesSandbox(side *cases.Side) bool {
	return side.Ask != nil && driverOf(&side.Ask.Step).usesSandbox(side)
}

func (inputDriver) mayWrite(_ *cases.Step, side *cases.Side) bool {
	return side.Ask != nil && driverOf(&side.Ask.Step).mayWrite(&side.Ask.Step, side)
}

func (inputDriver) describe(w inputWriter, step *cases.Step, in *Input) {
	text := w.value(step.Input)
	// A mask inside a number leaves text that is no longer JSON.
	if !json.Valid([]byte(text)) {
		text = codec.NewString(text).JSON()
	}
	in.Input = json.RawMessage(text)
}

func (inputDriver) run(ctx context.Context, s *stepRunner, step *cases.Step) (observe.Step, error) {
	ask := s.side.config.Ask
	if ask == nil {
		return observe.Step{}, errors.New("the case has an \"input\", but this side has no \"ask\" that says how to deliver it")
	}
	input, err := placeholder.JSON(step.Input, s.lookup)
	if err != nil {
		return observe.Step{}, fmt.Errorf("input: %w", err)
	}
	s.bind("input", input)
	if history := codec.NewArray(s.history...); ask.History {
		s.bind("history", history)
		s.bind(placeholder.Spliced("history"), history)
	}
	action := nextAction(s.runState, ask.Step)
	action.Env = slices.Concat(action.Env, step.Env)
	if step.Timeout > 0 {
		action.Timeout = step.Timeout
	}
	reply, err := s.act(ctx, &action)
	reply.ID = step.ID
	if err == nil && reply.Succeeded {
		// A side may name the conversation only in its first reply.
		err = s.capture(&reply, slices.DeleteFunc(slices.Clone(action.Capture), func(c cases.Capture) bool {
			_, err := endpoint.Capture(&reply, c, s.session.suite.Limits.Depth)
			return err != nil && s.captured(c.Name)
		}))
	}
	result := observe.Step{Exit: reply.Exit, Succeeded: reply.Succeeded, Elapsed: reply.Elapsed}
	if err != nil || reply.Exit.Ending != observe.Exited {
		return result, err
	}
	// An exit code means nothing to a side that answers over HTTP.
	result.Exit = observe.Exit{}
	if outage := s.outageOf(&reply); outage != "" {
		result.Succeeded = false
		switch {
		case !s.allows(step, &reply):
			breakStep(&result, observe.NoAnswer+outage)
		case reply.Response == nil:
			result.Exit, result.Response = reply.Exit, &observe.Response{Body: reply.Stdout}
		default:
			result.Response = &observe.Response{Status: reply.Response.Status, Code: reply.Response.Code, Body: reply.Response.Body}
		}
		return result, nil
	}
	if r := reply.Response; r != nil {
		text, err := observe.Readable(r.Header, r.Body)
		if err != nil && s.expectationOf(step) != nil {
			breakStep(&result, "the reply cannot be read: "+err.Error())
			return result, nil
		}
		if err == nil && r.Body.Data == nil {
			r.Body.Bytes = observe.NewBlob(text)
		}
	}
	s.noteMetrics(&reply)
	s.noteUsed(&action, &reply)
	result.Streamed = isStream(&reply, s.session.suite.Limits.Depth)
	answer, err := endpoint.Answer(&reply, ask, s.session.suite.Limits.Depth)
	switch {
	case err == nil:
		result.Response = &observe.Response{Body: answer}
		if answer.Data != nil {
			s.history = append(s.history, turn("user", input), turn("assistant", codec.NewString(answer.Data.Plain())))
		}
	case !reply.Succeeded && s.expectationOf(step) != nil:
		result.Response = &observe.Response{Code: observe.Refused}
	default:
		breakStep(&result, "the reply holds no answer")
		body := observe.Blob{}
		if reply.Response != nil {
			body = reply.Response.Body.Bytes
		}
		s.trial.hint("%s, step %s: %s%s", s.side.role, step.ID, s.mask(err.Error()), s.tail(body, reply.Stdout.Bytes, reply.Stderr.Bytes))
	}
	return result, nil
}

func turn(role string, content *codec.Value) *codec.Value {
	return codec.NewObject().Add("role", codec.NewString(role)).Add("content", content)
}

// outageOf also takes a reply that turns down the side's key, account or address for an
// outage, if the suite says what a refusal looks like and the reply is not that.
func (s *stepRunner) outageOf(reply *observe.Step) string {
	outage, refusal := reply.Outage(), s.session.suite.Refusal
	if outage != "" || refusal == nil || reply.Response == nil || !slices.Contains([]int{401, 402, 404, 405, 407}, reply.Response.Status) {
		return outage
	}
	if _, err := endpoint.Answer(reply, s.side.config.Ask, s.session.suite.Limits.Depth); err == nil && s.side.config.Ask.Answer != nil {
		return ""
	}
	if expect.Allows(refusal, reply, s.lookup) {
		return ""
	}
	return "status " + strconv.Itoa(reply.Response.Status)
}

// isStream reports whether a reply is a list of events, or JSON Lines.
func isStream(reply *observe.Step, depth int) bool {
	content := reply.Stdout
	if reply.Response != nil {
		content = reply.Response.Body
	}
	if content.Data != nil || content.Bytes.Len() > codec.MaxDecoded {
		return content.IsStream()
	}
	text, _ := content.Bytes.Bytes() // Answer reports a failure to read.
	lines, err := codec.ParseJSONLines(text, depth)
	return err == nil && len(lines.Items) > 1
}

// allows reports whether the step, or for the last step the case, expects the reply's outage.
func (r *runState) allows(step *cases.Step, reply *observe.Step) bool {
	return expect.Allows(step.Expect, reply, r.lookup) || step == &r.c.Steps[len(r.c.Steps)-1] && expect.Allows(r.c.Expect, reply, r.lookup)
}

// nextAction returns the action for the next input. The first input has no
// conversation id yet. A JSON member, parameter or header that would hold only
// that id is left out, as a client would do. In other text the id is empty.
func nextAction(r *runState, action cases.Step) cases.Step {
	var unknown []string
	for _, c := range action.Capture {
		if !r.captured(c.Name) {
			unknown = append(unknown, c.Name)
			r.bind(c.Name, codec.NewString(""))
		}
	}
	if d, ok := driverOf(&action).(omitter); ok {
		d.omit(&action, func(text string) bool {
			name, whole := placeholder.Whole(text)
			return whole && slices.Contains(unknown, name)
		})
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
