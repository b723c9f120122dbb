package endpoint

import (
	"bytes"
	"context"
	"io"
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
	store   *observe.Store
	vars    placeholder.Vars
	limits  observe.Limits
	session session

	stdin    io.WriteCloser
	outgoing chan outgoing
	chunks   chan []byte
	// closing is closed when no more will be written, and done when no more will
	// be read.
	closing, done   chan struct{}
	hangUp, release sync.Once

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

func (s *Stdio) closeInput() {
	s.hangUp.Do(func() {
		close(s.closing)
		s.stdin.Close()
	})
}

// Close closes the process's input and discards its further output.
func (s *Stdio) Close() {
	s.closeInput()
	s.release.Do(func() { close(s.done) })
}
