package endpoint

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// session is the part of a JSON-RPC conversation that no transport changes.
type session struct {
	store  *observe.Store
	limits observe.Limits

	lastID, subscriptions int64
	// version is the MCP revision that was agreed, if any.
	version string
	// client is set once an MCP handshake has begun, and agreed when it has succeeded.
	client *MCPClient
	agreed *Handshake
	// answers are those of the latest step. A stream's goroutine reads them too.
	answers atomic.Pointer[codec.Value]
	// uncalled is set from the end of the handshake to the first call.
	uncalled atomic.Bool
}

// begin expands the placeholders of a step, and makes its answers the current ones.
func (s *session) begin(spec *cases.Send, vars placeholder.Vars) (cases.Send, error) {
	method, err := placeholder.Text(spec.Method, vars)
	if err != nil {
		return cases.Send{}, fmt.Errorf("send: %w", err)
	}
	params, err := placeholder.JSON(spec.Params, vars)
	if err != nil {
		return cases.Send{}, fmt.Errorf("send %s: %w", method, err)
	}
	own, err := placeholder.JSON(spec.Answers, vars)
	if err != nil {
		return cases.Send{}, fmt.Errorf("send %s: answers: %w", method, err)
	}
	answers := codec.NewObject()
	if s.client != nil && s.client.Answers != nil {
		answers.Members = slices.Clone(s.client.Answers.Members)
	}
	if own != nil {
		// Get takes the last member of a name.
		answers.Members = append(answers.Members, own.Members...)
	}
	s.answers.Store(answers)
	s.uncalled.Store(false)
	return cases.Send{Method: method, Params: params, Notify: spec.Notify}, nil
}

func newMessage() *codec.Value { return codec.NewObject().Add("jsonrpc", codec.NewString("2.0")) }

// message gives a call the next id.
func (s *session) message(call cases.Send) *codec.Value {
	m := newMessage()
	switch {
	case call.Notify:
	case s.subscribes(call):
		// Its notifications repeat this id, so it must be the same for both sides.
		s.subscriptions++
		m.Add("id", codec.NewString(fmt.Sprint(subscriptionPrefix, s.subscriptions)))
	default:
		s.lastID++
		m.Add("id", codec.NewInt(s.lastID))
	}
	if s.stateless() && !call.Notify {
		call.Params = s.withMeta(call.Params)
	}
	m.Add("method", codec.NewString(call.Method))
	if call.Params != nil {
		m.Add("params", call.Params)
	}
	return m
}

// resultFor returns the result for a request of the server, or nil if lockstep has none.
func (s *session) resultFor(method string) *codec.Value {
	switch given := s.answers.Load().Get(method); {
	case given != nil:
		return given
	case method == "ping":
		return codec.NewObject()
	case method == "roots/list":
		return codec.NewObject().Add("roots", codec.NewArray())
	}
	return nil
}

// answerTo replies to any request, so that the side goes on.
func (s *session) answerTo(method string, id *codec.Value) *codec.Value {
	answer := newMessage().Add("id", id)
	if result := s.resultFor(method); result != nil {
		return answer.Add("result", result)
	}
	return answer.Add("error", codec.NewObject().Add("code", codec.NewInt(-32601)).Add("message", codec.NewString("Method not found")))
}

// inbox sorts what arrives during one step.
type inbox struct {
	session *session
	// id is that of the awaited reply, or nil if none is awaited.
	id    *codec.Value
	reply *codec.Value
	// unsolicited is a JSON array that lacks its end, and stray is text that is not
	// JSON-RPC. Both are spooled, since a side may send them without end.
	unsolicited, stray *observe.Writer
	// kept counts the unsolicited messages, and requests those that got an answer.
	kept, requests int
	// fields become the header of the response.
	fields []observe.Field
	// remote is set for HTTP, and hungUp once lockstep has closed a command's input.
	remote, hungUp bool
}

func (s *session) newInbox() *inbox {
	return &inbox{session: s, unsolicited: s.store.Writer(), stray: s.store.Writer()}
}

// await makes the inbox wait for the reply to a message, if that gets one.
func (in *inbox) await(message *codec.Value) { in.id = message.Get("id") }

// receive takes one line or event, and returns the answers that the side awaits.
func (in *inbox) receive(data []byte) (answers []*codec.Value) {
	m, err := codec.ParseJSON(data, in.session.limits.Depth)
	batch := []*codec.Value{m}
	if err == nil && m.Kind == codec.Array {
		batch = m.Items
	}
	if err != nil || len(batch) == 0 || slices.ContainsFunc(batch, func(m *codec.Value) bool { return m.Get("method") == nil && !isReply(m) }) {
		in.stray.Write(data)
		return nil
	}
	if m.Kind == codec.Array {
		in.flaw("messages come as a batch")
	}
	for _, item := range batch {
		if answer := in.sort(item); answer != nil {
			answers = append(answers, answer)
		}
	}
	return answers
}

// sort takes one message, and returns its answer if it is a request.
func (in *inbox) sort(m *codec.Value) (answer *codec.Value) {
	id, method := m.Get("id"), m.Get("method")
	awaiting := in.id != nil && in.reply == nil
	if method != nil {
		in.checkCall(m)
	}
	switch {
	case method != nil && id != nil:
		// Pings depend on timing, and each side chooses its own request ids, so neither is
		// compared.
		if method.Text != "ping" {
			in.keep(codec.Without(m, "id"))
			in.requests++
		}
		return in.session.answerTo(method.Text, id)
	case awaiting && acknowledges(m, in.id):
		in.reply = m
	case in.session.uncalled.Load() && observe.IsListChanged(m):
		if in.note(observe.MCPAnnouncedField, fieldText(m)); !in.remote {
			in.keep(m)
		}
	case in.hungUp && isSubscription(id):
		// lockstep ended it.
	case method != nil || !awaiting:
		in.keep(m)
	case codec.Equal(id, in.id):
		// Ids count the handshake and every retry, so they differ between sides.
		in.reply = codec.Without(m, "id")
	case m.Get("error") != nil && (id == nil || id.Kind == codec.Null):
		in.reply = m
		if id == nil {
			in.flaw("an error has no id")
		}
	default:
		in.keep(m)
	}
	return nil
}

// checkCall notes the flaws of a request or a notification that its kept form does not show.
func (in *inbox) checkCall(m *codec.Value) {
	id, method := m.Get("id"), m.Get("method").Text
	_, answerable := clientCapabilities[method]
	switch isRequest := answerable || method == "ping" || strings.HasPrefix(method, "tasks/"); {
	case id == nil && isRequest:
		in.mcpFlaw("a request has no id")
	case id == nil:
	case !isRequest:
		in.mcpFlaw("a message has an id, and is no request that a client knows")
	case id.Kind != codec.String && id.Kind != codec.Number:
		in.mcpFlaw("the id of a request is neither text nor a number")
	case method == "ping" && !isVersion2(m):
		in.mcpFlaw("a ping is not JSON-RPC 2.0")
	}
}

func isVersion2(m *codec.Value) bool { return codec.Equal(m.Get("jsonrpc"), codec.NewString("2.0")) }

func isReply(m *codec.Value) bool {
	return m.Get("result") != nil || m.Get("error") != nil && (m.Get("jsonrpc") != nil || m.Get("id") != nil) ||
		m.Get("jsonrpc") != nil && m.Get("id") != nil
}

func (in *inbox) note(name, value string) {
	in.fields = append(in.fields, observe.Field{Name: name, Value: value})
}

// flaw notes, once, something that clients do not accept.
func (in *inbox) flaw(text string) {
	if !slices.Contains(in.fields, observe.Field{Name: observe.JSONRPCMalformedField, Value: text}) {
		in.note(observe.JSONRPCMalformedField, text)
	}
}

// mcpFlaw is flaw for what plain JSON-RPC allows.
func (in *inbox) mcpFlaw(text string) {
	if in.session.client != nil {
		in.flaw(text)
	}
}

func (in *inbox) keep(m *codec.Value) {
	in.unsolicited.Write(m.AppendJSON(in.separator()))
	in.kept++
}

func (in *inbox) separator() []byte {
	if in.unsolicited.Len() == 0 {
		return []byte("[")
	}
	return []byte(",")
}

// step ends the inbox, and returns its content as a step that ended with exit.
func (in *inbox) step(exit observe.Exit) (step observe.Step, err error) {
	step = observe.Step{Exit: exit, Response: &observe.Response{Header: in.fields}}
	if step.Stdout.Bytes, err = in.stray.Blob(); err != nil {
		return step, err
	}
	if step.Response.Notifications, err = in.notifications(); err != nil {
		return step, err
	}
	if in.reply != nil {
		step.Response.Body = observe.DataContent(in.reply, "json")
	}
	step.Succeeded = exit.Complete() && (in.id == nil && in.reply == nil || succeeded(in.reply) || acknowledges(in.reply, in.id))
	return step, nil
}

// take adds all that came with a step's reply, but not the reply.
func (in *inbox) take(step observe.Step) error {
	if r := step.Response; r != nil {
		for _, f := range r.Header {
			if f.Name == observe.JSONRPCMalformedField {
				in.flaw(f.Value)
			} else {
				in.note(f.Name, f.Value)
			}
		}
		if list := r.Notifications.Bytes; list.Len() > 0 {
			in.unsolicited.Write(in.separator())
			if _, err := io.Copy(in.unsolicited, list.Slice(1, list.Len()-1).Reader()); err != nil {
				return err
			}
		}
	}
	_, err := io.Copy(in.stray, step.Stdout.Bytes.Reader())
	return err
}

// moveTo ends the inbox. Its content replaces all that came with a step's reply.
func (in *inbox) moveTo(step *observe.Step) error {
	all, err := in.step(step.Exit)
	if step.Stdout = all.Stdout; step.Response != nil {
		step.Response.Header, step.Response.Notifications = all.Response.Header, all.Response.Notifications
	}
	return err
}

// appendTo ends the inbox, and adds its content to that of an earlier step.
func (in *inbox) appendTo(step *observe.Step) error {
	if in.unsolicited.Len() == 0 && in.stray.Len() == 0 && in.fields == nil {
		return nil
	}
	later, err := in.step(step.Exit)
	if err != nil {
		return err
	}
	return in.session.join(step, *step, later)
}

// join gives a step all that came with the replies of the parts.
func (s *session) join(step *observe.Step, parts ...observe.Step) error {
	all := s.newInbox()
	for _, part := range parts {
		if err := all.take(part); err != nil {
			return err
		}
	}
	return all.moveTo(step)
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
	decoded, _ := codec.Decode("application/json", text, codec.DecodeOptions{Depth: in.session.limits.Depth})
	return observe.Content{Bytes: blob, Data: decoded.Data, Format: decoded.Format}, err
}

// succeeded counts an MCP tool's error as a failure, though it is a result.
func succeeded(reply *codec.Value) bool {
	failure, result := reply.Get("error"), reply.Get("result")
	return result != nil && (failure == nil || failure.Kind == codec.Null) && !codec.Equal(result.Get("isError"), codec.NewBool(true))
}
