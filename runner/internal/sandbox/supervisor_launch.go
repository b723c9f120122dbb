package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/observe"
)

const (
	// outputGrace is how long a descendant may go on writing after the program
	// itself has exited.
	outputGrace = 200 * time.Millisecond
	// unreadFor leaves early output in its pipe. A short program then wakes the
	// supervisor once, by exiting, and not for each write and close as well.
	unreadFor = 2 * time.Millisecond
)

// launch is a program that the supervisor has started and not yet reported on.
type launch struct {
	launchRequest
	socket  *servedSocket
	pid     int
	exitFD  int
	outputs []output
	// terminals stay open while the program runs. Otherwise one that closed its
	// stdout would end the terminal's output, and be hung up on.
	terminals []int
	started   time.Time
	// wantedPID is 0 where the system chooses.
	wantedPID int

	// A zero time is an event that is not due.
	deadline, signalAt, graceEnd, unreadUntil time.Time

	exited, stopping, overLimit bool
	status                      unix.WaitStatus
	elapsed, cpu                time.Duration
	peakMemory                  int64
	keyboard                    *keyboard
	dialog                      *dialogInput
}

// output is the reading end of a pipe or terminal; fd is -1 after its end.
type output struct {
	fd       int
	kind     frameKind
	terminal bool
	size     int64
	// tail is the end of what was read, where signalOn may have begun.
	tail []byte
}

func (s *supervisor) launch(socket *servedSocket, payload decoder) {
	l := &launch{socket: socket, exitFD: -1}
	l.decode(payload)
	l.wantedPID = s.numbering.next()
	passed := socket.passed
	socket.passed = nil
	streams, err := l.openStreams(s.null, passed)
	if err != nil {
		socket.done(fmt.Errorf("opening the program's streams: %w", err))
	} else if err = l.exec(streams); err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		var e encoder
		e.int(int64(errno))
		socket.queue(frameNotStarted, e)
	}
	closeAll(streams.owned)
	if err != nil {
		l.release()
		for _, out := range l.outputs {
			unix.Close(out.fd)
		}
		return
	}
	s.tracker.add(l.pid, s.noDescendants)
	s.noDescendants, s.launches, socket.launch = false, append(s.launches, l), l
	if l.timeout > 0 {
		l.deadline = l.started.Add(l.timeout)
	}
	if l.signal == 0 {
		l.unreadUntil = time.Now().Add(unreadFor)
	} else if l.signalOn == "" {
		l.signalAt = time.Now().Add(l.signalAfter)
	}
	if l.announce {
		var e encoder
		e.int(int64(l.pid))
		socket.queue(frameStarted, e)
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// streams are the descriptors that a program starts with.
type streams struct {
	fds [3]int
	// owned are closed once the program has its copies.
	owned []int
	// controlling is the stream that is the controlling terminal, or -1.
	controlling int
}

func (l *launch) openStreams(null int, passed []int) (streams, error) {
	s := streams{fds: [3]int{null, -1, -1}, owned: passed, controlling: -1}
	for i, given := range [...]bool{l.hasStdin, l.hasStdout} {
		if !given {
			continue
		}
		// The kernel drops passed descriptors for which there is no room.
		if len(passed) == 0 {
			return s, unix.EMFILE
		}
		s.fds[i], passed = passed[0], passed[1:]
	}
	open := func(stream int, kind frameKind, terminal bool) error {
		pair := pipe
		if terminal {
			pair = openTerminal
		}
		r, w, err := pair()
		if err != nil {
			return err
		}
		if s.fds[stream] = w; terminal {
			l.terminals = append(l.terminals, w)
		} else {
			s.owned = append(s.owned, w)
		}
		if terminal && s.controlling < 0 {
			s.controlling = stream
		}
		if stream == 1 && l.closeStdout {
			return unix.Close(r)
		}
		l.outputs = append(l.outputs, output{fd: r, kind: kind, terminal: terminal})
		return nil
	}

	if l.isDialog {
		err := l.openDialog(&s, open)
		return s, err
	}
	stdoutTerminal := l.tty.Stdout && !l.closeStdout
	if l.tty.Stdin {
		// As at a real terminal, stdin and stdout are one device if both are one.
		source, kind := s.fds[0], frameTerminal
		if stdoutTerminal && !l.hasStdout {
			kind = frameStdout
		}
		err := open(0, kind, true)
		if err != nil {
			return s, err
		}
		if kind == frameStdout {
			s.fds[1] = s.fds[0]
		}
		if l.keyboard, err = startKeyboard(source, l.outputs[0].fd, s.fds[0]); err != nil {
			return s, err
		}
	}
	if s.fds[1] < 0 {
		if err := open(1, frameStdout, stdoutTerminal); err != nil {
			return s, err
		}
	}
	err := open(2, frameStderr, l.tty.Stderr)
	return s, err
}

func (l *launch) exec(s streams) (err error) {
	attr := &syscall.ProcAttr{
		Dir:   l.dir,
		Env:   l.env,
		Files: []uintptr{uintptr(s.fds[0]), uintptr(s.fds[1]), uintptr(s.fds[2])},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: s.controlling >= 0, Ctty: max(s.controlling, 0)},
	}
	watchExit(attr.Sys, &l.exitFD)
	if l.unlinkDir {
		defer unix.Chdir("/")
		if err := errors.Join(unix.Chdir(l.dir), unix.Rmdir(l.dir)); err != nil {
			return err
		}
		attr.Dir = ""
	}
	// A file that lockstep has just written is busy for as long as a child that
	// another goroutine forked meanwhile has not reached its own exec.
	for wait := time.Millisecond; ; wait *= 2 {
		if l.wantedPID != 0 {
			if err := setNextPID(counterFD, l.wantedPID); err != nil {
				return err
			}
		}
		l.started = time.Now()
		l.pid, err = syscall.ForkExec(l.path, l.args, attr)
		if err != syscall.ETXTBSY || wait > time.Second {
			return err
		}
		time.Sleep(wait)
	}
}

func (l *launch) noteExit(status unix.WaitStatus) {
	now := time.Now()
	l.exited, l.status, l.elapsed = true, status, now.Sub(l.started)
	l.signalAt = time.Time{}
	// A wrapper script dies of SIGTERM at once, while the server that it started still
	// needs its time to shut down.
	if !l.stopping {
		l.deadline, l.graceEnd = time.Time{}, now.Add(max(outputGrace, l.late.Wait))
	}
	l.release()
}

// release gives up what is only needed while the program runs.
func (l *launch) release() {
	if l.exitFD >= 0 {
		unix.Close(l.exitFD)
	}
	l.keyboard.stop()
	l.releaseDialog()
	closeAll(l.terminals)
	l.exitFD, l.keyboard, l.terminals = -1, nil, nil
}

func (l *launch) stop(grace time.Duration) {
	l.stopping, l.deadline = true, time.Now().Add(grace)
	if !l.exited {
		unix.Kill(-l.pid, unix.SIGTERM)
	}
}

// relay passes on one read's worth of an output that poll found ready.
func (s *supervisor) relay(l *launch, out *output, events int16) {
	hungUp := pipesReportHangUp && !out.terminal && events&unix.POLLHUP != 0
	var n int
	if !hungUp || events&unix.POLLIN != 0 {
		var err error
		if n, err = unix.Read(out.fd, s.buffer); err == unix.EINTR || err == unix.EAGAIN {
			return
		}
	}
	if n > 0 {
		l.forward(out, s.buffer[:n])
	}
	// A terminal ends in EIO. A short read has emptied a pipe with no writer.
	if n <= 0 || hungUp && n < len(s.buffer) {
		unix.Close(out.fd)
		out.fd = -1
	}
}

func (l *launch) forward(out *output, data []byte) {
	if room := l.outputLimit - out.size; l.outputLimit > 0 && int64(len(data)) > room {
		data, l.overLimit = data[:room], true
	}
	out.size += int64(len(data))
	l.socket.queue(out.kind, data)
	if l.signalOn == "" || l.exited {
		return
	}
	out.tail = append(out.tail, data...)
	if bytes.Contains(out.tail, []byte(l.signalOn)) {
		l.signalOn, l.signalAt = "", time.Now().Add(l.signalAfter)
	}
	out.tail = append(out.tail[:0], out.tail[max(0, len(out.tail)-len(l.signalOn)):]...)
}

// drain relays what the outputs hold now, and reports whether all have ended.
// It gives up on a descendant that writes as fast as it reads.
func (s *supervisor) drain(l *launch) (ended bool) {
	var polled [3]unix.PollFd
	for range 64 {
		ended = true
		for i, out := range l.outputs {
			polled[i] = unix.PollFd{Fd: int32(out.fd), Events: unix.POLLIN}
			ended = ended && out.fd < 0
		}
		if ended {
			return true
		}
		progress := poll(polled[:len(l.outputs)], 0) == unix.EINTR
		for i := range l.outputs {
			if polled[i].Revents != 0 {
				s.relay(l, &l.outputs[i], polled[i].Revents)
				progress = true
			}
		}
		if !progress {
			break
		}
	}
	return false
}

// advance does what is due for l, and reports whether that ended it.
func (s *supervisor) advance(l *launch, now time.Time) bool {
	due := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	if due(l.signalAt) {
		// To the group, as a terminal does, so that it passes a wrapping shell.
		unix.Kill(-l.pid, l.signal)
		l.signalAt = time.Time{}
	}
	if due(l.graceEnd) && l.late.WaitIfSilent > 0 && !slices.ContainsFunc(l.outputs, func(out output) bool { return out.size > 0 }) {
		l.graceEnd, l.late.WaitIfSilent = now.Add(l.late.WaitIfSilent), 0
	}
	finished := l.exited && (s.drain(l) || due(l.graceEnd))
	cut := l.overLimit || l.socket.hungUp || due(l.deadline)
	if !finished && !cut {
		return false
	}
	timedOut := due(l.deadline) && !l.stopping
	if cut || l.stopping {
		s.killLaunch(l)
		s.drain(l)
	}
	end := ending{exit: exitOf(l.status), elapsed: l.elapsed, cpu: l.cpu, peakMemory: l.peakMemory, pid: l.pid, lastPID: s.numbering.spanEnd(s.tracker.lastPID()), noDescendants: s.noDescendants}
	switch {
	case l.overLimit:
		end.exit = observe.Exit{Ending: observe.OverLimit, Detail: "output_bytes"}
	case timedOut || !l.exited:
		end.exit = observe.Exit{Ending: observe.TimedOut}
	}
	l.release()
	for _, out := range l.outputs {
		if out.fd >= 0 {
			s.leftovers, end.outputOpen = append(s.leftovers, leftover{out.fd, l.late.Watch}), true
		}
	}
	e := make(encoder, 0, 64)
	end.encode(&e)
	l.socket.queue(frameEnded, e)
	l.socket.launch = nil
	return true
}

func exitOf(status unix.WaitStatus) observe.Exit {
	if !status.Signaled() {
		return observe.Exit{Code: status.ExitStatus()}
	}
	name := unix.SignalName(status.Signal())
	if name == "" {
		name = "SIG" + strconv.Itoa(int(status.Signal()))
	}
	return observe.Exit{Ending: observe.Signaled, Detail: name}
}
