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
	// lineTimeout is how long the start of a line is held back until its end arrives. A
	// prompt must get through, but a token that is written in two parts should be seen whole.
	lineTimeout = 50 * time.Millisecond
	// heldBytes is more than a pipe holds.
	heldBytes = 1 << 20
)

// streamFilter copies one of the oracle's streams to its real destination, and makes
// the change on the way.
type streamFilter struct {
	readEnd, writeEnd *os.File
	to                int
	op                Op
	swapper           swapper
	// ended is set when the oracle has exited, though its children may not have.
	ended atomic.Bool

	held []byte
	last byte
}

// openFilters replaces each of the spec's streams in files with a filter.
func openFilters(spec Spec, files []uintptr) ([]*streamFilter, error) {
	var filters []*streamFilter
	for _, fd := range spec.Streams {
		if files[fd] != uintptr(fd) {
			continue
		}
		f := &streamFilter{to: fd, op: spec.Op, swapper: swapper{Swap: spec.Swap}}
		if err := f.open(); err != nil {
			return nil, err
		}
		files[fd] = f.writeEnd.Fd()
		if sameFile(1, 2) {
			// After 2>&1 one filter must carry both streams, or their order would change.
			files[1], files[2] = files[fd], files[fd]
		}
		filters = append(filters, f)
	}
	return filters, nil
}

func sameFile(a, b int) bool {
	var x, y unix.Stat_t
	return unix.Fstat(a, &x) == nil && unix.Fstat(b, &y) == nil && x.Dev == y.Dev && x.Ino == y.Ino
}

// open makes a pipe, or a terminal where the oracle would have had one.
func (f *streamFilter) open() (err error) {
	if !term.IsTerminal(f.to) {
		f.readEnd, f.writeEnd, err = os.Pipe()
		return err
	}
	if f.readEnd, f.writeEnd, err = pty.Open(); err != nil {
		return err
	}
	state, err := term.GetState(f.to)
	if err != nil {
		return err
	}
	size, err := unix.IoctlGetWinsize(f.to, unix.TIOCGWINSZ)
	if err != nil {
		return err
	}
	if err := term.Restore(int(f.writeEnd.Fd()), state); err != nil {
		return err
	}
	return unix.IoctlSetWinsize(int(f.writeEnd.Fd()), unix.TIOCSWINSZ, size)
}

// copy returns when the stream ends, or is silent after the oracle's exit. If the
// reader has gone it closes the pipe, so that the oracle's writes fail too.
func (f *streamFilter) copy() {
	f.writeEnd.Close()
	defer f.readEnd.Close()
	fd, buffer := int(f.readEnd.Fd()), make([]byte, 64<<10)
	for late := 0; late < heldBytes; {
		ended := f.ended.Load()
		var ready unix.FdSet
		ready.Set(fd)
		n, err := unix.Select(fd+1, &ready, nil, nil, new(unix.NsecToTimeval(int64(lineTimeout))))
		if err == syscall.EINTR {
			continue
		}
		if err != nil || n == 0 && ended {
			break
		}
		release := len(f.held)
		if n > 0 {
			if n, err = syscall.Read(fd, buffer); err == syscall.EINTR || err == syscall.EAGAIN {
				continue
			} else if n <= 0 {
				break // a terminal ends in EIO
			}
			f.held, f.last = append(f.held, buffer[:n]...), buffer[n-1]
			if release = len(f.held); f.op == StreamToken && release < heldBytes {
				release = bytes.LastIndexByte(f.held, '\n') + 1
			}
			if ended {
				late += n
			}
		}
		if f.op == FinalNewline && f.last == '\n' {
			release = len(f.held) - 1
		}
		if !f.write(f.held[:release]) {
			return
		}
		f.held = f.held[release:]
	}
	switch {
	case f.op == FinalNewline && f.last == '\n':
		f.held = f.held[:len(f.held)-1]
	case f.op == FinalNewline && f.last != 0:
		f.held = append(f.held, '\n')
	}
	f.write(f.held)
}

func (f *streamFilter) write(data []byte) bool {
	for data = []byte(f.swapper.next(string(data))); len(data) > 0; {
		n, err := syscall.Write(f.to, data)
		if err != nil && err != syscall.EINTR && err != syscall.EAGAIN {
			return false
		}
		data = data[max(n, 0):]
	}
	return true
}
