package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

// Follow says which replies of an MCP server lead to further calls within a step.
type Follow struct {
	// Pages makes one list of all pages, and Rounds repeats a call that is answered with input_required.
	Pages, Rounds bool
}

const (
	defaultMaxPages = 1000
	// maxRounds is where the official Go client gives up.
	maxRounds = 10
)

// listKeys has the methods whose results come in pages, with the member that holds the items.
var listKeys = map[string]string{
	"tools/list": "tools", "prompts/list": "prompts", "resources/list": "resources",
	"resources/templates/list": "resourceTemplates", "tasks/list": "tasks",
}

// Unfinished reports whether an MCP client would make another call after this reply to a method.
func Unfinished(method string, step observe.Step) bool {
	cursor := resultOf(step).Get("nextCursor")
	return listKeys[method] != "" && isText(cursor) && cursor.Text != "" || needsInput(method, step)
}

func needsInput(method string, step observe.Step) bool {
	result := resultOf(step)
	// The official Go client goes by the requests, whatever the type says.
	requests := result.Get("inputRequests")
	return subjectKeys[method] != "" && step.Succeeded &&
		(codec.Equal(result.Get("resultType"), codec.NewString("input_required")) || requests != nil && requests.Kind == codec.Object)
}

// A sequence is the calls that make one step.
type sequence struct {
	*session
	send sender
	// all holds what came with the replies, and what the replies before the last have to compare.
	all     *inbox
	elapsed time.Duration
	size    int64
}

// complete makes a call, and those that an MCP client makes to get its whole result.
func (s *session) complete(ctx context.Context, send sender, call cases.Send, follow Follow) (observe.Step, error) {
	var continuation func(*sequence, context.Context, cases.Send) (observe.Step, error)
	switch {
	case s.client == nil || call.Notify || call.Params != nil && call.Params.Kind != codec.Object:
		return send(ctx, call)
	case follow.Pages && listKeys[call.Method] != "" && call.Params.Get("cursor") == nil:
		continuation = (*sequence).pages
	case follow.Rounds && subjectKeys[call.Method] != "":
		continuation = (*sequence).rounds
	default:
		return send(ctx, call)
	}
	q := &sequence{session: s, send: send, all: s.newInbox()}
	step, err := continuation(q, ctx, call)
	if err != nil {
		return step, err
	}
	step.Elapsed = q.elapsed
	return step, q.all.moveTo(&step)
}

func (q *sequence) call(ctx context.Context, call cases.Send) (observe.Step, error) {
	step, err := q.send(ctx, call)
	if err != nil {
		return step, err
	}
	q.elapsed += step.Elapsed
	err = q.all.take(step)
	if step.Response != nil {
		if q.size += step.Response.Body.Bytes.Len(); q.size+q.all.unsolicited.Len()+q.all.stray.Len() > q.limits.OutputBytes {
			step.Exit, step.Succeeded = overLimit, false
		}
	}
	return step, err
}

// pages returns the first page with the items of all. What else a later page has is kept as a
// notification, if the first has something else there.
func (q *sequence) pages(ctx context.Context, call cases.Send) (observe.Step, error) {
	key, limit := listKeys[call.Method], cmp.Or(q.client.MaxPages, defaultMaxPages)
	var first *codec.Value
	items := codec.NewArray()
	without := func(page *codec.Value, keys ...string) *codec.Value {
		return codec.With(page, "result", codec.Without(page.Get("result"), keys...))
	}
	with := func(page *codec.Value, key string, value *codec.Value) *codec.Value {
		return codec.With(page, "result", codec.With(page.Get("result"), key, value))
	}
	for count := 1; ; count++ {
		step, err := q.call(ctx, call)
		if err != nil {
			return step, err
		}
		list, cursor := resultOf(step).Get(key), resultOf(step).Get("nextCursor")
		// Only the stateless revision says that an empty cursor is one.
		more := step.Succeeded && isText(cursor) && (cursor.Text != "" || q.stateless())
		isList := step.Succeeded && list != nil && list.Kind == codec.Array
		if !more && (first == nil || !isList) {
			if first != nil {
				q.all.keep(with(without(first, "nextCursor"), key, items))
			}
			return step, nil
		}
		page := step.Response.Body.Data
		first = cmp.Or(first, page)
		switch {
		case count == 2 && more && cursor.Text == "" && codec.Equal(page, first):
			// The server means the end by an empty cursor, and has started again.
			more, list = false, codec.NewArray()
		case !isList:
			q.all.keep(without(page, "nextCursor"))
		case more && cursor.Text == "":
			// The official Go client would stop here.
			q.all.keep(without(page, key))
		case !codec.Equal(without(page, key, "nextCursor"), without(first, key, "nextCursor")):
			q.all.keep(without(page, key, "nextCursor"))
		}
		if isList {
			items.Items = append(items.Items, list.Items...)
		}
		if !more {
			whole := with(without(first, "nextCursor"), key, items)
			if cursor != nil {
				whole = with(whole, "nextCursor", cursor)
			}
			step.Response.Body = observe.DataContent(whole, "json")
			return step, nil
		}
		if count == limit {
			return unfinished(step, `the list has more than %d pages; raise "mcp.max_pages" if it has an end`, limit), nil
		}
		q.all.note(observe.MCPCursorField, cursor.Text)
		call.Params = codec.With(call.Params, "cursor", cursor)
	}
}

func unfinished(step observe.Step, format string, args ...any) observe.Step {
	step.Exit, step.Succeeded = broken(fmt.Sprintf(format, args...)), false
	return step
}

// rounds returns the reply that needs no more input. Each earlier one is kept as a notification,
// without what the server is free to choose: its state, and the keys and order of its requests.
func (q *sequence) rounds(ctx context.Context, call cases.Send) (observe.Step, error) {
	params := call.Params
	for count := 1; ; count++ {
		step, err := q.call(ctx, call)
		if err != nil || !needsInput(call.Method, step) {
			return step, err
		}
		if count == maxRounds {
			return unfinished(step, "input_required came %d times, which is the limit of rounds", maxRounds), nil
		}
		result, opaque := resultOf(step), codec.NewArray()
		call.Params = codec.Without(cmp.Or(params, codec.NewObject()), "requestState", "inputResponses")
		if state := result.Get("requestState"); isText(state) {
			call.Params.Add("requestState", state)
			result, opaque.Items = codec.Without(result, "requestState"), append(opaque.Items, state)
		}
		if requests := result.Get("inputRequests"); requests != nil && requests.Kind == codec.Object {
			responses, asked := codec.NewObject(), []*codec.Value{}
			for _, request := range requests.Members {
				method := request.Value.Get("method")
				if !isText(method) || clientCapabilities[method.Text] == "" {
					return unfinished(step, "input_required asks for something that no client gives"), nil
				}
				answer := q.resultFor(method.Text)
				if answer == nil {
					return unfinished(step, `input_required asks for %s; give its result under "answers"`, method.Text), nil
				}
				responses = codec.With(responses, request.Key, answer)
				asked, opaque.Items = append(asked, request.Value), append(opaque.Items, codec.NewString(request.Key))
			}
			if len(responses.Members) < len(asked) {
				q.all.mcpFlaw("two input requests have one key")
			}
			call.Params.Add("inputResponses", responses)
			result = codec.With(result, "inputRequests", codec.NewArray(sorted(asked)...))
		}
		q.all.note(observe.MCPStateField, opaque.JSON())
		q.all.keep(codec.With(step.Response.Body.Data, "result", result))
	}
}
