package mutation

import (
	"bytes"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const (
	// patience is how long the start of a line waits for its end. A prompt must
	// get through, but a token that is written in two parts should be seen whole.
	patience = 50 * time.Millisecond
	// heldBytes is more than a pipe holds.
	heldBytes = 1 << 20
)

// tap carries one of the oracle's streams to where it was going.
type tap struct {
	from, theirs *os.File
	to           int
	op           Op
	swapper      swapper
	// ended is set when the oracle has exited, though its children may not have.
	ended atomic.Bool

	held []byte
	last byte
}

// openTaps puts a tap in place of each of the order's streams in files.
func openTaps(order Order, files []uintptr) ([]*tap, error) {
	var taps []*tap
	for _, fd := range order.Streams {
		if files[fd] != uintptr(fd) {
			continue
		}
		t := &tap{to: fd, op: order.Op, swapper: swapper{Swap: order.Swap}}
		if err := t.open(); err != nil {
			return nil, err
		}
		files[fd] = t.theirs.Fd()
		if sameFile(1, 2) {
			// After 2>&1 one tap must carry both, or their order would change.
			files[1], files[2] = files[fd], files[fd]
		}
		taps = append(taps, t)
	}
	return taps, nil
}

func sameFile(a, b int) bool {
	var x, y unix.Stat_t
	return unix.Fstat(a, &x) == nil && unix.Fstat(b, &y) == nil && x.Dev == y.Dev && x.Ino == y.Ino
}

// open makes a pipe, or a terminal where the oracle would have had one.
func (t *tap) open() (err error) {
	if !term.IsTerminal(t.to) {
		t.from, t.theirs, err = os.Pipe()
		return err
	}
	if t.from, t.theirs, err = pty.Open(); err != nil {
		return err
	}
	state, err := term.GetState(t.to)
	if err != nil {
		return err
	}
	size, err := unix.IoctlGetWinsize(t.to, unix.TIOCGWINSZ)
	if err != nil {
		return err
	}
	if err := term.Restore(int(t.theirs.Fd()), state); err != nil {
		return err
	}
	return unix.IoctlSetWinsize(int(t.theirs.Fd()), unix.TIOCSWINSZ, size)
}

// copy returns when the stream ends, or has gone quiet after the oracle's exit.
// If the reader has gone it closes the tap, so that the oracle finds that out too.
func (t *tap) copy() {
	t.theirs.Close()
	defer t.from.Close()
	fd, buffer := int(t.from.Fd()), make([]byte, 64<<10)
	for late := 0; late < heldBytes; {
		ended := t.ended.Load()
		var ready unix.FdSet
		ready.Set(fd)
		n, err := unix.Select(fd+1, &ready, nil, nil, new(unix.NsecToTimeval(int64(patience))))
		if err == syscall.EINTR {
			continue
		}
		if err != nil || n == 0 && ended {
			break
		}
		release := len(t.held)
		if n > 0 {
			if n, err = syscall.Read(fd, buffer); err == syscall.EINTR || err == syscall.EAGAIN {
				continue
			} else if n <= 0 {
				break // a terminal ends in EIO
			}
			t.held, t.last = append(t.held, buffer[:n]...), buffer[n-1]
			if release = len(t.held); t.op == StreamToken && release < heldBytes {
				release = bytes.LastIndexByte(t.held, '\n') + 1
			}
			if ended {
				late += n
			}
		}
		if t.op == FinalNewline && t.last == '\n' {
			release = len(t.held) - 1
		}
		if !t.write(t.held[:release]) {
			return
		}
		t.held = t.held[release:]
	}
	switch {
	case t.op == FinalNewline && t.last == '\n':
		t.held = t.held[:len(t.held)-1]
	case t.op == FinalNewline && t.last != 0:
		t.held = append(t.held, '\n')
	}
	t.write(t.held)
}

func (t *tap) write(data []byte) bool {
	for data = []byte(t.swapper.next(string(data))); len(data) > 0; {
		n, err := syscall.Write(t.to, data)
		if err != nil && err != syscall.EINTR && err != syscall.EAGAIN {
			return false
		}
		data = data[max(n, 0):]
	}
	return true
}
