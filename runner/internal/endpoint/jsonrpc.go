package endpoint

import (
	"fmt"
	"io"
	"slices"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// session is the part of a JSON-RPC conversation that no transport changes.
type session struct {
	lastID int64
	// version is the MCP revision that was agreed, if any.
	version string
}

func expandSend(spec *cases.Send, vars placeholder.Vars) (cases.Send, error) {
	method, err := placeholder.Text(spec.Method, vars)
	if err != nil {
		return cases.Send{}, fmt.Errorf("send: %w", err)
	}
	params, err := placeholder.JSON(spec.Params, vars)
	if err != nil {
		return cases.Send{}, fmt.Errorf("send %s: %w", method, err)
	}
	return cases.Send{Method: method, Params: params, Notify: spec.Notify}, nil
}

func newMessage() *codec.Value { return codec.NewObject().Add("jsonrpc", codec.NewString("2.0")) }

// message gives a call the next id.
func (s *session) message(call cases.Send) *codec.Value {
	m := newMessage()
	if !call.Notify {
		s.lastID++
		m.Add("id", codec.NewInt(s.lastID))
		if s.stateless() {
			call.Params = withMeta(call.Params, s.version)
		}
	}
	m.Add("method", codec.NewString(call.Method))
	if call.Params != nil {
		m.Add("params", call.Params)
	}
	return m
}

// inbox sorts what arrives during one step.
type inbox struct {
	// id is that of the awaited reply, or nil if none is awaited.
	id    *codec.Value
	reply *codec.Value
	// unsolicited is a JSON array that lacks its end, and stray is text that is not
	// JSON-RPC. Both are spooled, since a side may send them without end.
	unsolicited, stray *observe.Writer
	store              *observe.Store
	depth              int
}

func newInbox(store *observe.Store, depth int) *inbox {
	return &inbox{unsolicited: store.Writer(), stray: store.Writer(), store: store, depth: depth}
}

// receive takes one line or event, and returns the answers that the side awaits.
func (in *inbox) receive(data []byte) (answers []*codec.Value) {
	var batch []*codec.Value
	if m, err := codec.ParseJSON(data, in.depth); err == nil && m.Kind == codec.Array {
		batch = m.Items
	} else if err == nil {
		batch = []*codec.Value{m}
	}
	if len(batch) == 0 || slices.ContainsFunc(batch, func(m *codec.Value) bool { return m.Get("method") == nil && !isReply(m) }) {
		in.stray.Write(data)
		return nil
	}
	for _, m := range batch {
		id, method := m.Get("id"), m.Get("method")
		switch {
		case method != nil && id != nil:
			answers = append(answers, answerTo(method.Text, id))
			// Pings depend on timing, and each side chooses its own request ids, so neither is
			// compared.
			if method.Text != "ping" {
				in.keep(withoutID(m))
			}
		case method != nil || in.id == nil || in.reply != nil:
			in.keep(m)
		case codec.Equal(id, in.id):
			// Ids count the handshake and every retry, so they differ between sides.
			in.reply = withoutID(m)
		case m.Get("error") != nil && (id == nil || id.Kind == codec.Null):
			in.reply = m
		default:
			in.keep(m)
		}
	}
	return answers
}

func isReply(m *codec.Value) bool {
	return m.Get("result") != nil || m.Get("error") != nil && (m.Get("jsonrpc") != nil || m.Get("id") != nil) ||
		m.Get("jsonrpc") != nil && m.Get("id") != nil
}

func withoutID(m *codec.Value) *codec.Value {
	return codec.NewObject(slices.DeleteFunc(slices.Clone(m.Members), func(m codec.Member) bool { return m.Key == "id" })...)
}

func (in *inbox) keep(m *codec.Value) { in.unsolicited.Write(m.AppendJSON(in.separator())) }

func (in *inbox) separator() []byte {
	if in.unsolicited.Len() == 0 {
		return []byte("[")
	}
	return []byte(",")
}

// answerTo replies as a client that offers nothing, so that the side goes on.
func answerTo(method string, id *codec.Value) *codec.Value {
	answer := newMessage().Add("id", id)
	switch method {
	case "ping":
		return answer.Add("result", codec.NewObject())
	case "roots/list":
		return answer.Add("result", codec.NewObject().Add("roots", codec.NewArray()))
	}
	return answer.Add("error", codec.NewObject().Add("code", codec.NewInt(-32601)).Add("message", codec.NewString("Method not found")))
}

// step ends the inbox, and returns its content as a step that ended with exit.
func (in *inbox) step(exit observe.Exit) (step observe.Step, err error) {
	step = observe.Step{Exit: exit, Response: &observe.Response{}}
	if step.Stdout.Bytes, err = in.stray.Blob(); err != nil {
		return step, err
	}
	if step.Response.Notifications, err = in.notifications(); err != nil {
		return step, err
	}
	if in.reply != nil {
		step.Response.Body = observe.DataContent(in.reply, "json")
	}
	step.Succeeded = exit.Complete() && (in.id == nil && in.reply == nil || succeeded(in.reply))
	return step, nil
}

// appendTo ends the inbox, and adds its content to that of an earlier step.
func (in *inbox) appendTo(step *observe.Step) error {
	if in.unsolicited.Len() == 0 && in.stray.Len() == 0 {
		return nil
	}
	later, err := in.step(step.Exit)
	if err != nil {
		return err
	}
	both := newInbox(in.store, in.depth)
	for _, part := range []observe.Step{*step, later} {
		if list := part.Response.Notifications.Bytes; list.Len() > 0 {
			both.unsolicited.Write(both.separator())
			if _, err := io.Copy(both.unsolicited, list.Slice(1, list.Len()-1).Reader()); err != nil {
				return err
			}
		}
		if _, err := io.Copy(both.stray, part.Stdout.Bytes.Reader()); err != nil {
			return err
		}
	}
	joined, err := both.step(step.Exit)
	step.Stdout, step.Response.Notifications = joined.Stdout, joined.Response.Notifications
	return err
}

func (in *inbox) notifications() (observe.Content, error) {
	if in.unsolicited.Len() > 0 {
		in.unsolicited.Write([]byte("]"))
	}
	blob, err := in.unsolicited.Blob()
	if err != nil || blob.Len() == 0 || blob.Len() > codec.MaxDecoded {
		return observe.Content{Bytes: blob}, err
	}
	text, err := blob.Bytes()
	decoded, _ := codec.Decode("application/json", text, codec.DecodeOptions{Depth: in.depth})
	return observe.Content{Bytes: blob, Data: decoded.Data, Format: decoded.Format}, err
}

// succeeded counts an MCP tool's error as a failure, though it is a result.
func succeeded(reply *codec.Value) bool {
	failure, result := reply.Get("error"), reply.Get("result")
	return result != nil && (failure == nil || failure.Kind == codec.Null) && !codec.Equal(result.Get("isError"), codec.NewBool(true))
}
