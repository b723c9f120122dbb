package sandbox

import (
	"bytes"
	"context"
	"os"
	"sync"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
)

// Process is a program that runs alongside a case, such as a server.
type Process struct {
	// Stdin and Stdout are set for an interactive process. Stop closes both.
	Stdin, Stdout *os.File

	exchange *exchange
	pid      int
	log      tail
	done     chan struct{}
	exit     observe.Exit
	err      error
	// unpublish waits for Stop, since a daemon may serve on after the program.
	unpublish func()
}

// Start starts a program that lives until Stop, Kill or Reset; ctx bounds only
// the start. Of its output the tail is kept, so spec's Store and OutputLimit do
// not apply, and neither does Timeout.
func (b *Box) Start(ctx context.Context, spec Spec, interactive bool) (_ *Process, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	spec.Timeout, spec.OutputLimit = 0, 0
	p := &Process{done: make(chan struct{}), unpublish: func() {}}
	defer func() {
		if err != nil {
			p.closePipes()
		}
	}()
	var stdin, stdout *os.File
	if interactive {
		if stdin, p.Stdin, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer stdin.Close()
		if p.Stdout, stdout, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer stdout.Close()
	}
	x, err := b.begin(&spec, true, stdin, stdout)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, x.abort)
	kind, payload, err := x.socket.receive()
	if !stop() {
		err = context.Cause(ctx)
	} else if err == nil && kind != frameStarted {
		err = x.launchError(kind, payload)
	}
	if err != nil {
		x.finish(false)
		return nil, err
	}
	p.exchange, p.pid = x, int((*decoder)(&payload).int())
	if b.confined && !spec.Unconfined {
		p.unpublish = b.publishPort()
	}
	go func() {
		defer close(p.done)
		end, err := x.follow(&p.log, &p.log, &p.log)
		x.finish(false)
		if p.exit, p.err = end.exit, err; err != nil {
			p.exit = observe.Exit{Ending: observe.Broken, Detail: "supervisor lost"}
		}
	}()
	return p, nil
}

// Done is closed when the program has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit waits for the program to end, and says how it did.
func (p *Process) Exit() observe.Exit {
	<-p.done
	return p.exit
}

// Err waits for the program to end, and returns the fault, if any, for which
// its Exit is not known.
func (p *Process) Err() error {
	<-p.done
	return p.err
}

// PID returns the program's process id, as the program sees it.
func (p *Process) PID() int { return p.pid }

// Log returns the tail of what the program has written so far: stderr, and
// stdout unless it is interactive.
func (p *Process) Log() string { return p.log.String() }

// ForgetLog drops the whole lines of the log.
func (p *Process) ForgetLog() {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.log.data = p.log.data[bytes.LastIndexByte(p.log.data, '\n')+1:]
}

// Stop sends SIGTERM to the program's process group, waits at most grace for it
// to end, and kills what is left of it. It may be called more than once.
func (p *Process) Stop(grace time.Duration) {
	defer p.closePipes()
	defer p.unpublish()
	var payload encoder
	payload.int(int64(grace))
	// These fail only if the program has ended and its socket is closed.
	conn := p.exchange.socket.conn
	conn.SetReadDeadline(time.Now().Add(grace + replyTimeout))
	conn.Write(appendFrame(nil, frameStop, payload))
	<-p.done
}

// closePipes may find nil files, which Close accepts.
func (p *Process) closePipes() {
	p.Stdin.Close()
	p.Stdout.Close()
}

const tailSize = 16 << 10

// tail keeps the last lines written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.data = append(t.data, p...); len(t.data) > 2*tailSize {
		// Cut at a line's start where there is one: half a secret would not be masked.
		kept := t.data[len(t.data)-tailSize:]
		if _, rest, ok := bytes.Cut(kept, []byte("\n")); ok {
			kept = rest
		}
		t.data = append(t.data[:0], kept...)
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}
