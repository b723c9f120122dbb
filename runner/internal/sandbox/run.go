package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/shell"
)

// Spec describes one launch, in the box's working directory.
type Spec struct {
	// Path is the executable. A bare name is looked up in the PATH of Env.
	Path string
	// Args starts with argv[0]. If it is empty, that is Path.
	Args, Env []string
	// Stdin reaches the program through a pipe, and must not block. If it is nil
	// the program reads the null device.
	Stdin io.Reader
	// Dialog takes the place of Stdin. The streams that TTY names are then one terminal,
	// which echoes, and whose output only the dialog gets.
	Dialog      Dialog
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
	Late       Late
}

// Late is about the output of a descendant that outlives the program.
type Late struct {
	// Wait is how long it is read, if that is longer than usual. WaitIfSilent is added
	// when the program has printed nothing.
	Wait, WaitIfSilent time.Duration
	// Watch has DroppedOutput report what comes after that.
	Watch bool
}

// DroppedOutput reports whether a watched launch has had output since it ended. It
// reports each such output once.
func (b *Box) DroppedOutput() bool {
	k, err := b.supervisor(false)
	return err != nil || k.ask(frameLate, nil) != nil
}

// Result is what one launch did.
type Result struct {
	Exit           observe.Exit
	Stdout, Stderr observe.Blob
	Elapsed        time.Duration
	// CPU, PeakMemory, PIDs and PIDSpan are as in observe.Facts.
	CPU        time.Duration
	PeakMemory int64
	PIDs       []int
	PIDSpan    [2]int
	// OutputOpen is set when a descendant still holds stdout or stderr.
	OutputOpen bool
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
	var end ending
	if spec.Dialog != nil {
		end, err = x.converse(spec.Dialog, stdout, stderr)
	} else {
		end, err = x.follow(stdout, stderr, terminal)
	}
	x.finish(stop() && err == nil && !x.aborted.Load())
	err = cmp.Or(err, context.Cause(ctx), x.feedErr)
	// Prompts written to /dev/tty are compared too, in a place that does not
	// depend on timing.
	if err == nil && terminal.Len() > 0 {
		var prompts observe.Blob
		if prompts, err = terminal.Blob(); err == nil {
			_, err = io.Copy(stderr, prompts.Reader())
		}
	}
	result := Result{Exit: end.exit, Elapsed: end.elapsed, CPU: end.cpu, PeakMemory: end.peakMemory, PIDs: []int{end.pid}, OutputOpen: end.outputOpen}
	if end.lastPID >= end.pid {
		result.PIDSpan = [2]int{end.pid, end.lastPID}
	}
	var stdoutErr, stderrErr error
	result.Stdout, stdoutErr = stdout.Blob()
	result.Stderr, stderrErr = stderr.Blob()
	if err != nil {
		return result, err
	}
	return result, errors.Join(stdoutErr, stderrErr, b.checkShortage(spec.Args, result))
}

// exchange is lockstep's side of one launch.
type exchange struct {
	socket  *requestSocket
	path    string
	ticket  int
	aborted atomic.Bool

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
		deadline = time.Now().Add(spec.Timeout).Add(spec.Late.Wait + replyTimeout)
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
	o := launchRequest{args: spec.Args, env: spec.Env, closeStdout: spec.CloseStdout, tty: spec.TTY, timeout: spec.Timeout, outputLimit: spec.OutputLimit, late: spec.Late, isDialog: spec.Dialog != nil}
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
func (x *exchange) follow(stdout, stderr, terminal io.Writer) (ending, error) {
	f := follower{exchange: x, stdout: stdout, stderr: stderr, terminal: terminal}
	for !f.ended {
		f.next()
	}
	return f.end, f.err
}

// follower takes the frames of a launch.
type follower struct {
	*exchange
	stdout, stderr, terminal io.Writer

	ended bool
	end   ending
	err   error
}

// next handles one frame, and returns it in case it is for a dialog.
func (f *follower) next() (kind frameKind, payload decoder) {
	kind, payload, err := f.socket.receive()
	if err != nil {
		f.ended, f.err = true, err
		return frameEnded, nil
	}
	switch kind {
	case frameStdout:
		_, err = f.stdout.Write(payload)
	case frameStderr:
		_, err = f.stderr.Write(payload)
	case frameTerminal:
		_, err = f.terminal.Write(payload)
	case frameLook, frameModes:
	case frameEnded:
		f.ended = true
		if f.end.decode(payload); f.end.noDescendants {
			f.socket.client.settle(f.ticket)
		}
	default:
		f.ended, f.err = true, f.launchError(kind, payload)
	}
	if err != nil && f.err == nil {
		f.err = err
		f.abort()
	}
	return kind, payload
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
	x.aborted.Store(true)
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

// StartError says that a program could not be started.
type StartError struct {
	Path string
	// Reason is the cause in words, with the remedy where one is known.
	Reason string
	Err    error
}

func (e *StartError) Error() string { return "cannot start " + e.Path + ": " + e.Reason }

func (e *StartError) Unwrap() error { return e.Err }

// newStartError looks at the file, because exec gives the same errno for a
// fault of the program and a fault of its interpreter.
func newStartError(path string, errno syscall.Errno) *StartError {
	e := &StartError{Path: path, Reason: errno.Error(), Err: errno}
	info, err := os.Stat(path)
	switch {
	case errno == syscall.EINVAL:
		e.Reason = "an argument or a variable holds a NUL byte, which no program can be given"
	case errno == syscall.E2BIG:
		e.Reason = "its arguments and environment are too long for this system"
	case err != nil:
	case info.IsDir():
		e.Reason = "it is a directory"
	case errno == syscall.EACCES && info.Mode()&0o111 == 0:
		e.Reason = "it is not executable; run chmod +x on it"
	case errno == syscall.ENOEXEC:
		e.Reason = "it is not a program for this machine; a script needs a first line such as #!/bin/sh"
	case errno == syscall.ENOENT:
		line, _ := shell.FileShebang(path)
		switch name, _ := shell.Interpreter(line); {
		case strings.HasSuffix(name, "\r"):
			e.Reason = "its #! line ends in CRLF; save it with LF line endings"
		case name != "":
			e.Reason = "its interpreter " + strconv.Quote(name) + " does not exist"
		default:
			e.Reason = "the dynamic loader that it was linked for does not exist"
		}
	}
	return e
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var dirs string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}
	for _, dir := range filepath.SplitList(dirs) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &StartError{Path: name, Reason: "it is not in any folder of PATH", Err: exec.ErrNotFound}
}

const (
	// With less free space than this, writes have probably begun to fail.
	leastSpace = 64 << 10
	// Below these, a program's message about a full disk or too many files is a fault of
	// the machine. Above them, it is behaviour under test.
	plentyOfSpace, plentyOfInodes, plentyOfFiles = 1 << 30, 10_000, 256
)

// checkShortage fails when the machine has run out of something, since two sides would
// agree on failing. A program often frees what it took before it exits, and then only
// its error message shows the problem.
func (b *Box) checkShortage(args []string, result Result) error {
	const readBytes = 4096
	r, stderr := b.root, result.Stderr
	said, _ := stderr.Slice(max(0, stderr.Len()-readBytes), stderr.Len()).Bytes()
	said = bytes.ToLower(said)
	complains := func(errno unix.Errno) bool { return bytes.Contains(said, []byte(errno.Error())) }

	var disk unix.Statfs_t
	if unix.Fstatfs(r.fd, &disk) == nil {
		space, inodes := uint64(leastSpace), uint64(1)
		if complains(unix.ENOSPC) && !slices.ContainsFunc(append([]string{string(said)}, args...), namesFullDevice) {
			space, inodes = plentyOfSpace, plentyOfInodes
		}
		if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < space || disk.Files > 0 && disk.Ffree < inodes {
			return fmt.Errorf("the disk that holds %s ran full; free some of it or set TMPDIR: %w", filepath.Dir(r.dir), unix.ENOSPC)
		}
	}
	var files unix.Rlimit
	if complains(unix.EMFILE) && unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil && files.Cur < plentyOfFiles {
		return fmt.Errorf("the program had %w; raise \"ulimit -n\", which is %d", unix.EMFILE, files.Max)
	}
	return b.checkLimits(result, said)
}

func namesFullDevice(text string) bool { return strings.Contains(text, "/dev/full") }
