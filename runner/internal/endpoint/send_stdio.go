package endpoint

import (
	"bytes"
	"cmp"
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

// Stdio is a JSON-RPC conversation with a process, one message to a line. A step
// reads up to its reply and no further, so that which step a notification
// belongs to depends on the order of the output, and not on the clock.
type Stdio struct {
	vars    placeholder.Vars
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
	// failure says why no more output will come.
	failure error
	// next holds what came before the next call, if anything did.
	next *inbox
}

type outgoing struct {
	message *codec.Value
	written chan error
}

// NewStdio starts a conversation. It must be closed.
func NewStdio(stdin io.WriteCloser, stdout io.Reader, store *observe.Store, vars placeholder.Vars, limits observe.Limits) *Stdio {
	s := &Stdio{
		vars: vars, stdin: stdin, session: session{store: store, limits: withDefaults(limits)},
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
// step's Stdout. follow says which replies of an MCP server are followed up.
func (s *Stdio) Send(ctx context.Context, spec *cases.Send, follow Follow) (observe.Step, error) {
	call, err := s.session.begin(spec, s.vars)
	if err != nil {
		return observe.Step{}, err
	}
	return s.session.complete(ctx, s.send, call, follow)
}

// Handshake opens an MCP session.
func (s *Stdio) Handshake(ctx context.Context, client MCPClient) error {
	var stray []observe.Blob
	send := func(ctx context.Context, call cases.Send) (observe.Step, error) {
		step, err := s.send(ctx, call)
		stray, step.Stdout = append(stray, step.Stdout.Bytes), observe.Content{}
		return step, err
	}
	err := s.session.handshake(ctx, send, client, observe.MCPStdio, func() {})
	for _, text := range stray {
		io.Copy(s.nextInbox().stray, text.Reader())
	}
	return err
}

// Agreed returns the outcome of the MCP handshake, or nil.
func (s *Stdio) Agreed() *Handshake { return s.session.agreed }

// nextInbox returns the inbox of the next call.
func (s *Stdio) nextInbox() *inbox {
	if s.next == nil {
		s.next = s.session.newInbox()
	}
	return s.next
}

// Hear reads what an MCP server sends between calls, for a moment or for settle, and answers its
// requests. The messages go to the next call as ever, with a note that they came by the end of
// the step with this index. It reports whether it answered, so that more may come.
func (s *Stdio) Hear(ctx context.Context, step int, settle time.Duration) (answered bool) {
	in := s.nextInbox()
	before, requests := in.kept, in.requests
	// Several short waits give the reading goroutine its turn, even on a machine that is too
	// busy to run it within one long one.
	const waits = 5
	for i := range waits {
		wait := deliveryDelay / waits
		if i == 0 {
			wait = max(wait, settle)
		}
		listening, cancel := context.WithTimeout(ctx, wait)
		for s.awaitLine(listening) == nil {
			s.receiveLine(ctx, in)
		}
		cancel()
	}
	if count := in.kept - before; count > 0 {
		in.note(observe.MCPHeardField, fmt.Sprint(step, count))
	}
	return in.requests > requests
}

func (s *Stdio) send(ctx context.Context, call cases.Send) (observe.Step, error) {
	start := time.Now()
	message := s.session.message(call)
	// A notification has no reply up to which to read, so it leaves what was heard to the next call.
	in := s.session.newInbox()
	if s.next != nil && (!call.Notify || s.next.kept == 0) {
		in, s.next = s.next, nil
	}
	in.await(message)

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
	err := s.awaitLine(ctx)
	line := s.pending[:min(s.scanned+1, len(s.pending))]
	s.pending, s.scanned = s.pending[len(line):], 0
	if text := bytes.TrimSpace(line); len(text) > 0 && text[0] != '{' && text[0] != '[' {
		in.stray.Write(line)
	} else if len(text) > 0 {
		stray := in.stray.Len()
		for _, answer := range in.receive(line) {
			s.write(ctx, answer)
		}
		// One official client never reads a line that has no end, and another refuses a space at its end.
		if end := string(line[len(bytes.TrimRight(line, " \t\r\n")):]); in.stray.Len() == stray && end != "\n" && end != "\r\n" {
			in.mcpFlaw("a message is not directly followed by a line break")
		}
	}
	if in.reply != nil && in.id != nil {
		return nil
	}
	return err
}

// awaitLine reads until pending has a line break, at the index scanned, or says why it has none.
func (s *Stdio) awaitLine(ctx context.Context) error {
	for {
		if i := bytes.IndexByte(s.pending[s.scanned:], '\n'); i >= 0 {
			s.scanned += i
			return nil
		}
		if s.scanned = len(s.pending); s.failure != nil || ctx.Err() != nil {
			return cmp.Or(s.failure, ctx.Err())
		}
		select {
		case chunk, open := <-s.chunks:
			if s.total += int64(len(chunk)); s.total > s.session.limits.OutputBytes {
				s.failure = &rpcwire.TooLargeError{Limit: s.session.limits.OutputBytes}
			} else if s.pending = append(s.pending, chunk...); !open {
				s.failure = io.EOF
			}
		case <-ctx.Done():
		}
	}
}

// Finish closes the process's input, and adds to last what it still writes until
// its output or ctx ends: a notification after the final reply counts too.
func (s *Stdio) Finish(ctx context.Context, last *observe.Step) error {
	s.closeInput()
	if last.Response == nil || !last.Exit.Complete() {
		return nil
	}
	in := s.nextInbox()
	in.hungUp = true
	if last.Response.Notifications.Bytes.Len() > 0 {
		// The note is about a step's first notifications, and these came after the last call.
		in.fields = slices.DeleteFunc(in.fields, func(f observe.Field) bool { return f.Name == observe.MCPHeardField })
	}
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
