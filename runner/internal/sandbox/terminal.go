package sandbox

import (
	"bytes"
	"errors"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const (
	endOfInput = 0x04
	// A terminal silently drops what a line has beyond its limit, which is 1024
	// bytes on macOS. Ctrl-D in mid-line hands over what there is so far.
	longestLine = 1000
)

// openTerminal returns an 80x24 terminal that neither echoes nor translates.
func openTerminal() (master, slave int, err error) {
	m, s, err := pty.Open()
	if err != nil {
		return -1, -1, err
	}
	defer m.Close()
	defer s.Close()
	fd := int(s.Fd())
	modes, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return -1, -1, err
	}
	modes.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR | unix.IXON | unix.ISTRIP
	modes.Oflag &^= unix.OPOST
	modes.Lflag &^= unix.ECHO | unix.ECHONL
	err = errors.Join(
		unix.IoctlSetTermios(fd, setTermios, modes),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: 80, Row: 24}),
	)
	if err != nil {
		return -1, -1, err
	}
	fds, err := duplicate(int(m.Fd()), fd)
	if err != nil {
		return -1, -1, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		closeAll(fds)
		return -1, -1, err
	}
	return fds[0], fds[1], nil
}

func duplicate(fds ...int) (copies []int, err error) {
	for _, fd := range fds {
		fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			closeAll(copies)
			return nil, err
		}
		copies = append(copies, fd)
	}
	return copies, nil
}

// keyboard types a program's input at its terminal.
type keyboard struct {
	source, master, slave int
	unplugged             chan struct{}
}

func plugKeyboard(source, master, slave int) (*keyboard, error) {
	fds, err := duplicate(source, master, slave)
	if err != nil {
		return nil, err
	}
	k := &keyboard{source: fds[0], master: fds[1], slave: fds[2], unplugged: make(chan struct{})}
	go func() {
		defer closeAll(fds)
		if k.typeInput() {
			k.holdEndOfInput()
		}
	}()
	return k, nil
}

func (k *keyboard) unplug() {
	if k != nil {
		close(k.unplugged)
	}
}

func (k *keyboard) typeInput() bool {
	buffer, column := make([]byte, 4096), 0
	for {
		n, err := unix.Read(k.source, buffer)
		if err == unix.EINTR {
			continue
		}
		if n <= 0 {
			break
		}
		var keys bytes.Buffer
		for _, key := range buffer[:n] {
			if column >= longestLine && k.readsLines() {
				keys.WriteByte(endOfInput)
				column = 0
			}
			keys.WriteByte(key)
			if column++; key == '\n' || key == endOfInput {
				column = 0
			}
		}
		if !k.press(keys.Bytes()...) {
			return false
		}
	}
	return column == 0 || !k.readsLines() || k.press(endOfInput)
}

// holdEndOfInput presses Ctrl-D whenever the last one has been read: unlike a
// pipe's, a terminal's end of input is reported to one reader only.
func (k *keyboard) holdEndOfInput() {
	for k.press(endOfInput) {
		for {
			if !k.wait(10 * time.Millisecond) {
				return
			}
			unread := []unix.PollFd{{Fd: int32(k.slave), Events: unix.POLLIN}}
			if poll(unread, 0) == nil && unread[0].Revents == 0 && k.readsLines() {
				break
			}
		}
	}
}

func (k *keyboard) readsLines() bool {
	modes, err := unix.IoctlGetTermios(k.slave, getTermios)
	return err == nil && modes.Lflag&unix.ICANON != 0
}

func (k *keyboard) press(keys ...byte) bool {
	for len(keys) > 0 {
		n, err := unix.Write(k.master, keys)
		if err == nil {
			keys = keys[n:]
		} else if err != unix.EAGAIN && err != unix.EINTR || !k.wait(time.Millisecond) {
			return false
		}
	}
	return true
}

func (k *keyboard) wait(d time.Duration) (plugged bool) {
	select {
	case <-k.unplugged:
		return false
	case <-time.After(d):
		return true
	}
}
