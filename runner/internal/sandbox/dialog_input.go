package sandbox

import (
	"golang.org/x/sys/unix"
)

// dialogInput is the supervisor's end of a dialog. A descriptor that is not there is -1.
type dialogInput struct {
	master, slave int
	// pipeIn and pipeOut are the ends of stdin, if that is not the terminal.
	pipeIn, pipeOut int
	// pending has been typed, and did not fit yet.
	pending []byte
	closing bool
}

// openDialog opens one terminal for all the streams that are one, as a person has it.
// open makes the pipe of an output.
func (l *launch) openDialog(s *streams, open func(stream int, kind frameKind, terminal bool) error) (err error) {
	d := &dialogInput{master: -1, slave: -1, pipeIn: -1, pipeOut: -1}
	l.dialog = d
	for stream, isTerminal := range [...]bool{l.tty.Stdin, l.tty.Stdout, l.tty.Stderr} {
		switch {
		case isTerminal && d.slave < 0:
			// Ctrl-S must not stop the output for good.
			if d.master, d.slave, err = openTerminalWith(func(m *unix.Termios) { m.Iflag = m.Iflag&^unix.IXON | unix.IUTF8 }); err != nil {
				return err
			}
			l.terminals, l.outputs = append(l.terminals, d.slave), append(l.outputs, output{fd: d.master, kind: frameTerminal, terminal: true})
			s.controlling = stream
			fallthrough
		case isTerminal:
			s.fds[stream] = d.slave
		case stream == 0:
			r, w, err := pipe()
			if err != nil {
				return err
			}
			d.pipeOut, d.pipeIn, s.fds[0] = r, w, r
			if err := unix.SetNonblock(w, true); err != nil {
				return err
			}
		default:
			if err := open(stream, [...]frameKind{1: frameStdout, 2: frameStderr}[stream], false); err != nil {
				return err
			}
		}
	}
	return nil
}

// releaseDialog must come before the terminal is closed.
func (l *launch) releaseDialog() {
	d := l.dialog
	if d == nil {
		return
	}
	if modes, err := unix.IoctlGetTermios(d.slave, getTermios); err == nil && l.exited {
		var e encoder
		e.int(int64(modes.Lflag))
		e.int(int64(modes.Oflag))
		l.socket.queue(frameModes, e)
	}
	closeAll([]int{d.pipeIn, d.pipeOut})
	l.dialog = nil
}

// serveInput passes on input, and answers with a look. A launch that has exited gets no
// answer, since its frameEnded follows.
func (s *supervisor) serveInput(l *launch, payload decoder) {
	if l == nil || l.dialog == nil {
		return
	}
	d := l.dialog
	switch kind, data := inputKind(payload.int()), payload.string(); kind {
	case inputReply:
		unix.Write(d.master, []byte(data))
	case inputClose:
		d.closing = true
	case inputInterrupt:
		unix.Kill(-l.pid, unix.SIGINT)
	default:
		if !l.tty.Stdin || len(data) != 1 || !s.signalKey(l, data[0]) {
			d.pending = append(d.pending, data...)
		}
	}
	to, from := d.pipeIn, d.pipeOut
	if l.tty.Stdin {
		to, from = d.master, d.slave
	}
	if len(d.pending) > 0 {
		n, _ := unix.Write(to, d.pending)
		d.pending = d.pending[max(n, 0):]
	}
	if d.closing && (len(d.pending) == 0 || d.pipeIn < 0) {
		unix.Close(d.pipeIn)
		d.pipeIn, d.pending = -1, nil
	}

	// The order matters: what a program wrote before it came to rest must precede the answer.
	unread := len(d.pending) > 0 || !drained(from)
	doing := doingOf(l.pid, d.pipeOut)
	modes, err := unix.IoctlGetTermios(d.slave, getTermios)
	s.drain(l)
	var e encoder
	e.int(int64(doing))
	e.bools(unread, err == nil && modes.Lflag&unix.ICANON == 0)
	l.socket.queue(frameLook, e)
}

// signalKey does what the terminal would for a key such as Ctrl-C, and reports whether
// key is one. The system sends the signal before it echoes the key, so the echo and the
// program's answer would come in either order.
func (s *supervisor) signalKey(l *launch, key byte) bool {
	d := l.dialog
	modes, err := unix.IoctlGetTermios(d.slave, getTermios)
	if err != nil || modes.Lflag&unix.ISIG == 0 || modes.Lflag&unix.ECHO == 0 || key == 0 {
		return false
	}
	signal := map[byte]unix.Signal{modes.Cc[unix.VINTR]: unix.SIGINT, modes.Cc[unix.VQUIT]: unix.SIGQUIT, modes.Cc[unix.VSUSP]: unix.SIGTSTP}[key]
	group, err := unix.IoctlGetInt(d.master, unix.TIOCGPGRP)
	if signal == 0 || err != nil || group <= 1 {
		return false
	}
	s.drain(l)
	if modes.Lflag&unix.ECHOCTL != 0 {
		l.socket.queue(frameTerminal, []byte{'^', key ^ 0x40})
	}
	if modes.Lflag&unix.NOFLSH == 0 {
		discardInput(d.slave)
	}
	unix.Kill(-group, signal)
	return true
}
