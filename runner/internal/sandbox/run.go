package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// Spec describes one launch, in the box's working directory.
type Spec struct {
	// Path is the executable. A bare name is looked up in the PATH of Env.
	Path string
	// Args starts with argv[0]. If it is empty, that is Path.
	Args, Env []string
	// Stdin reaches the program through a pipe, and must not block. If it is nil
	// the program reads the null device.
	Stdin       io.Reader
	TTY         cases.TTY
	CloseStdout bool
	Signal      *cases.Signal
	// Timeout and OutputLimit, which is for each stream, are 0 for none.
	Timeout     time.Duration
	OutputLimit int64
	Store       *observe.Store
	// Unconfined marks the suite's own scripts, which see the real system even
	// in a confined box.
	Unconfined bool
}

// Result is what one launch did.
type Result struct {
	Exit           observe.Exit
	Stdout, Stderr observe.Blob
	Elapsed        time.Duration
	// PIDs and PIDSpan are as in observe.Facts.
	PIDs    []int
	PIDSpan [2]int
}

// Run runs a program to its end. A timeout or a passed limit is a Result, and
// kills all that this launch started. What a program that exits leaves running
// lives until Kill or Reset.
//
// The error is a *StartError, the cause of a cancelled ctx, or a fault of the
// system such as a full disk.
func (b *Box) Run(ctx context.Context, spec Spec) (Result, error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	x, err := b.begin(&spec, false, nil, nil)
	if err != nil {
		return Result{}, err
	}
	store := spec.Store
	if store == nil {
		store = new(observe.Store)
	}
	stdout, stderr, terminal := store.Writer(), store.Writer(), store.Writer()
	stop := context.AfterFunc(ctx, x.abort)
	end, err := x.follow(stdout, stderr, terminal)
	x.finish(stop() && err == nil)
	if err == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		err = x.feedErr
	}
	// Prompts written to /dev/tty are compared too, in a place that does not
	// depend on timing.
	if err == nil && terminal.Len() > 0 {
		var prompts observe.Blob
		if prompts, err = terminal.Blob(); err == nil {
			_, err = io.Copy(stderr, prompts.Reader())
		}
	}
	result := Result{Exit: end.exit, Elapsed: end.elapsed, PIDs: []int{end.pid}}
	if end.lastPID >= end.pid {
		result.PIDSpan = [2]int{end.pid, end.lastPID}
	}
	var stdoutErr, stderrErr error
	result.Stdout, stdoutErr = stdout.Blob()
	result.Stderr, stderrErr = stderr.Blob()
	if err != nil {
		return result, err
	}
	return result, errors.Join(stdoutErr, stderrErr, b.root.checkShortage(spec.Args, result.Stderr))
}

// exchange is lockstep's side of one launch.
type exchange struct {
	socket *requestSocket
	path   string
	ticket int

	// feed is the pipe to stdin while a goroutine, which closes fed, writes to it.
	feed    *os.File
	fed     chan struct{}
	feedErr error
}

// begin sends the launch request. stdin and stdout, if not nil, replace what spec says
// about those streams.
func (b *Box) begin(spec *Spec, announce bool, stdin, stdout *os.File) (*exchange, error) {
	o, err := newLaunchRequest(spec)
	if err != nil {
		return nil, err
	}
	k, err := b.supervisor(spec.Unconfined)
	if err != nil {
		return nil, err
	}
	if o.dir, err = b.startDir(); err != nil {
		return nil, err
	}
	// A side whose working directory is gone finds it gone, as in a shell. The
	// suite's cleanup must work all the same.
	o.unlinkDir = o.dir != b.Cwd && !spec.Unconfined
	x := &exchange{path: o.path}
	if x.socket, err = k.takeSocket(); err != nil {
		return nil, err
	}
	if stdin == nil && spec.Stdin != nil {
		if stdin, err = x.startFeed(spec.Stdin); err != nil {
			x.finish(true)
			return nil, err
		}
		defer stdin.Close()
	}
	var files []*os.File
	if o.hasStdin = stdin != nil; o.hasStdin {
		files = append(files, stdin)
	}
	if o.hasStdout = stdout != nil; o.hasStdout {
		files = append(files, stdout)
	}
	o.announce = announce
	var deadline time.Time
	if spec.Timeout > 0 {
		deadline = time.Now().Add(spec.Timeout).Add(replyTimeout)
	}
	x.socket.conn.SetReadDeadline(deadline)
	o.encode(&x.socket.payload)
	x.ticket = k.beginLaunch()
	if err := x.socket.send(frameLaunch, files...); err != nil {
		x.finish(false)
		return nil, err
	}
	return x, nil
}

func newLaunchRequest(spec *Spec) (launchRequest, error) {
	o := launchRequest{args: spec.Args, env: spec.Env, closeStdout: spec.CloseStdout, tty: spec.TTY, timeout: spec.Timeout, outputLimit: spec.OutputLimit}
	if len(o.args) == 0 {
		o.args = []string{spec.Path}
	}
	if s := spec.Signal; s != nil {
		if o.signal, o.signalAfter, o.signalOn = unix.SignalNum(s.Name), s.After, s.On; o.signal == 0 {
			return o, fmt.Errorf("this system has no signal %s", s.Name)
		}
	}
	var err error
	o.path, err = lookPath(spec.Path, spec.Env)
	return o, err
}

// startFeed returns the reading end of a pipe that delivers input.
func (x *exchange) startFeed(input io.Reader) (*os.File, error) {
	// Any pipe has room for this much, so small input needs no goroutine and is
	// complete before the program looks.
	head := x.socket.buffer[:4096]
	n, err := io.ReadFull(input, head)
	if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
		return nil, fmt.Errorf("reading stdin: %w", err)
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(head[:n]); err != nil {
		return nil, errors.Join(err, r.Close(), w.Close())
	}
	if n < len(head) {
		w.Close()
		return r, nil
	}
	x.feed, x.fed = w, make(chan struct{})
	go func() {
		defer close(x.fed)
		defer w.Close()
		// A program need not read all of its input.
		if _, err := io.Copy(w, input); err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, os.ErrClosed) {
			x.feedErr = fmt.Errorf("reading stdin: %w", err)
		}
	}()
	return r, nil
}

// follow copies the program's output until it has ended.
func (x *exchange) follow(stdout, stderr, terminal io.Writer) (end ending, err error) {
	var writeErr error
	for {
		kind, payload, err := x.socket.receive()
		if err != nil {
			return end, err
		}
		switch kind {
		case frameStdout:
			_, err = stdout.Write(payload)
		case frameStderr:
			_, err = stderr.Write(payload)
		case frameTerminal:
			_, err = terminal.Write(payload)
		case frameEnded:
			if end.decode(payload); end.noDescendants {
				x.socket.client.settle(x.ticket)
			}
			return end, writeErr
		default:
			return end, x.launchError(kind, payload)
		}
		if err != nil && writeErr == nil {
			writeErr = err
			x.abort()
		}
	}
}

// launchError explains a reply that says that nothing was launched.
func (x *exchange) launchError(kind frameKind, payload decoder) error {
	if kind == frameNotStarted {
		return newStartError(x.path, syscall.Errno(payload.int()))
	}
	return errors.New(string(payload))
}

// abort has the supervisor kill the launch. The socket cannot be used again.
func (x *exchange) abort() {
	x.socket.conn.CloseWrite()
	// In case the side has stopped it.
	x.socket.client.cmd.Process.Signal(unix.SIGCONT)
}

func (x *exchange) finish(reuseSocket bool) {
	if x.feed != nil {
		x.feed.Close()
		<-x.fed
	}
	if reuseSocket {
		x.socket.release()
	} else {
		x.socket.conn.Close()
	}
}
