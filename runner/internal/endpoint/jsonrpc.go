package endpoint

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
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

// Stdio is a JSON-RPC conversation with a process, one message to a line. A step
// reads up to its reply and no further, so that which step a notification
// belongs to depends on the order of the output, and not on the clock.
type Stdio struct {
	store   *observe.Store
	vars    placeholder.Vars
	limits  observe.Limits
	session session

	stdin    io.WriteCloser
	outgoing chan outgoing
	chunks   chan []byte
	// closing is closed when no more will be written, and done when no more will
	// be read.
	closing, done       chan struct{}
	closeInput, release func()

	// pending is output that has not been sorted; its first scanned bytes hold no
	// line break.
	pending []byte
	scanned int
	total   int64
	// early is the stray output of the handshake, which goes to the first step.
	early []byte
}

type outgoing struct {
	message *codec.Value
	written chan error
}

// NewStdio starts a conversation. It must be closed.
func NewStdio(stdin io.WriteCloser, stdout io.Reader, store *observe.Store, vars placeholder.Vars, limits observe.Limits) *Stdio {
	s := &Stdio{
		store: store, vars: vars, limits: withDefaults(limits), stdin: stdin,
		outgoing: make(chan outgoing, 1024), chunks: make(chan []byte, 64),
		closing: make(chan struct{}), done: make(chan struct{}),
	}
	s.closeInput = sync.OnceFunc(func() {
		close(s.closing)
		stdin.Close()
	})
	s.release = sync.OnceFunc(func() { close(s.done) })
	// Either pipe can block for ever, while a step must end at its deadline.
	go s.writeAll()
	go s.readAll(stdout)
	return s
}

func (s *Stdio) writeAll() {
	for {
		select {
		case <-s.closing:
			return
		case out := <-s.outgoing:
			_, err := s.stdin.Write(append(out.message.AppendJSON(nil), '\n'))
			out.written <- err
		}
	}
}

func (s *Stdio) readAll(stdout io.Reader) {
	defer close(s.chunks)
	buffer := make([]byte, 32<<10)
	for {
		n, err := stdout.Read(buffer)
		select {
		case s.chunks <- bytes.Clone(buffer[:n]):
		case <-s.done:
			// Reading on lets the process finish.
		}
		if err != nil {
			return
		}
	}
}

// Send makes a call and waits for its reply. Output that is not JSON-RPC is the
// step's Stdout.
func (s *Stdio) Send(ctx context.Context, spec *cases.Send) (observe.Step, error) {
	call, err := expandSend(spec, s.vars)
	if err != nil {
		return observe.Step{}, err
	}
	return s.send(ctx, call)
}

// Handshake opens an MCP session.
func (s *Stdio) Handshake(ctx context.Context) error {
	return s.session.handshake(ctx, func(ctx context.Context, call cases.Send) (observe.Step, error) {
		step, err := s.send(ctx, call)
		if err == nil {
			s.early, err = step.Stdout.Bytes.Bytes()
		}
		return step, err
	})
}

func (s *Stdio) send(ctx context.Context, call cases.Send) (observe.Step, error) {
	start := time.Now()
	message := s.session.message(call)
	in := newInbox(s.store, s.limits.Depth)
	in.id = message.Get("id")
	in.stray.Write(s.early)
	s.early = nil

	var cause error
	if written := s.write(ctx, message); call.Notify {
		select {
		case cause = <-written:
		case <-ctx.Done():
			cause = ctx.Err()
		}
	}
	for !call.Notify && cause == nil && in.reply == nil {
		cause = s.receiveLine(ctx, in)
	}
	exit, err := ending(ctx, cause, "the process ended without a reply")
	if err != nil {
		return observe.Step{}, err
	}
	step, err := in.step(exit)
	step.Elapsed = time.Since(start)
	s.session.note(call, step)
	return step, err
}

func (s *Stdio) write(ctx context.Context, message *codec.Value) <-chan error {
	out := outgoing{message: message, written: make(chan error, 1)}
	select {
	case s.outgoing <- out:
	case <-ctx.Done():
	case <-s.closing:
		out.written <- io.ErrClosedPipe
	}
	return out.written
}

func (s *Stdio) receiveLine(ctx context.Context, in *inbox) error {
	line, err := s.readLine(ctx)
	if text := bytes.TrimSpace(line); len(text) > 0 && text[0] != '{' && text[0] != '[' {
		in.stray.Write(line)
	} else if len(text) > 0 {
		for _, answer := range in.receive(line) {
			s.write(ctx, answer)
		}
	}
	if in.reply != nil && in.id != nil {
		return nil
	}
	return err
}

// readLine returns an unfinished line along with the reason why it is.
func (s *Stdio) readLine(ctx context.Context) ([]byte, error) {
	var err error
	for err == nil {
		if i := bytes.IndexByte(s.pending[s.scanned:], '\n'); i >= 0 {
			line := s.pending[:s.scanned+i+1]
			s.pending, s.scanned = s.pending[len(line):], 0
			return line, nil
		}
		s.scanned = len(s.pending)
		select {
		case chunk, open := <-s.chunks:
			if s.total += int64(len(chunk)); s.total > s.limits.OutputBytes {
				err = &rpcwire.TooLargeError{Limit: s.limits.OutputBytes}
			} else if s.pending = append(s.pending, chunk...); !open {
				err = io.EOF
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	line := s.pending
	s.pending, s.scanned = nil, 0
	return line, err
}

// Finish closes the process's input, and adds to last what it still writes until
// its output or ctx ends: a notification after the final reply counts too.
func (s *Stdio) Finish(ctx context.Context, last *observe.Step) error {
	s.closeInput()
	if last.Response == nil || !last.Exit.Complete() {
		return nil
	}
	in := newInbox(s.store, s.limits.Depth)
	var cause error
	for cause == nil {
		cause = s.receiveLine(ctx, in)
	}
	if isTooLarge(cause) {
		last.Exit, last.Succeeded = overLimit, false
	}
	return in.appendTo(last)
}

// Close closes the process's input and discards its further output.
func (s *Stdio) Close() {
	s.closeInput()
	s.release()
}
