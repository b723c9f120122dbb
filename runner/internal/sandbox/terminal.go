package sandbox

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/terminal"
)

// openTerminal returns an 80x24 terminal that neither echoes nor translates.
func openTerminal() (master, slave int, err error) {
	return openTerminalWith(func(modes *unix.Termios) {
		modes.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR | unix.IXON | unix.ISTRIP
		modes.Oflag &^= unix.OPOST
		modes.Lflag &^= unix.ECHO | unix.ECHONL
	})
}

func openTerminalWith(change func(*unix.Termios)) (master, slave int, err error) {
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
	change(modes)
	err = errors.Join(
		unix.IoctlSetTermios(fd, setTermios, modes),
		unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: terminal.Columns, Row: terminal.Rows}),
	)
	if err != nil {
		return -1, -1, err
	}
	fds, err := duplicate(int(m.Fd()), fd)
	if err == nil {
		err = unix.SetNonblock(fds[0], true)
	}
	if err != nil {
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

const (
	endOfInput = 0x04
	// A terminal silently drops what a line has beyond its limit, which is 1024
	// bytes on macOS. Ctrl-D in mid-line hands over what there is so far.
	longestLine = 1000
	// pacedLines is how many lines wait until the program asks for input. Longer input is
	// data rather than answers to prompts, and is typed at once.
	pacedLines = 30
	// A program that polls may be waiting for anything. With the terminal in raw mode,
	// editorLooks checks decide that it wants input. Otherwise guessLooks checks do, and
	// that counts as guessCost paced lines.
	editorLooks, guessLooks, guessCost = 3, 100, 10
	lookPause                          = 3 * time.Millisecond
	// interruptPause lets a program take in a line before it is interrupted.
	interruptPause = 50 * time.Millisecond
	// signalKeys are Ctrl-C, Ctrl-Z and Ctrl-\.
	signalKeys = "\x03\x1a\x1c"
	// typingTimeout bounds a line's wait, for a program that never rests or reads.
	typingTimeout = 3 * time.Second
	// rawPause keeps Ctrl-D from a full-screen program that is about to quit.
	rawPause = 100 * time.Millisecond
)

// keyboard types a program's input at its terminal, each line when the program
// waits for it, as a person does: a password prompt discards what was typed ahead.
type keyboard struct {
	source, master, slave int
	stopped               chan struct{}
	// turns is how many more lines are paced.
	turns int
}

func startKeyboard(source, master, slave int) (*keyboard, error) {
	fds, err := duplicate(source, master, slave)
	if err != nil {
		return nil, err
	}
	k := &keyboard{source: fds[0], master: fds[1], slave: fds[2], stopped: make(chan struct{}), turns: pacedLines}
	go func() {
		defer closeAll(fds)
		if k.typeInput() {
			k.holdEndOfInput()
		}
	}()
	return k, nil
}

func (k *keyboard) stop() {
	if k != nil {
		close(k.stopped)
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
			if column == 0 && k.turns > 0 {
				await := k.awaitTurn
				if k.turns < pacedLines && strings.IndexByte(signalKeys, key) >= 0 {
					await = k.awaitReading
				}
				if !k.press(keys.Bytes()...) || !await() {
					return false
				}
				keys.Reset()
			}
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
// pipe's, a terminal's end of input is reported to one reader only. To a line
// editor it is a key like any other, so that gets just one.
func (k *keyboard) holdEndOfInput() {
	for k.awaitTurn() {
		lines := k.readsLines()
		if !lines && !k.wait(rawPause) || !k.press(endOfInput) {
			return
		}
		for taken := false; !taken; taken = k.drained() && (lines || k.readsLines()) {
			if !k.wait(10 * time.Millisecond) {
				return
			}
		}
	}
}

// awaitTurn waits until all that was typed has been read, and the program wants more.
func (k *keyboard) awaitTurn() (running bool) {
	deadline := time.Now().Add(typingTimeout)
	for rests, likely := 0, 0; k.turns > 0; {
		seen, raw := busy, false
		if k.drained() {
			seen, raw = launchedInputState(), !k.readsLines()
		}
		if rests++; seen == busy {
			rests = 0
		}
		if likely++; seen == busy && !raw {
			likely = 0
		}
		switch {
		case seen == reading, raw && rests >= editorLooks:
			k.turns--
			return true
		case likely == guessLooks:
			k.turns = max(k.turns-guessCost, 0)
			return true
		case time.Now().After(deadline):
			k.turns = 0
		}
		if !k.wait(lookPause) {
			return false
		}
	}
	return true
}

// awaitReading waits only until all that was typed has been read: a key such as
// Ctrl-C is meant to interrupt the work that follows.
func (k *keyboard) awaitReading() (running bool) {
	for deadline := time.Now().Add(typingTimeout); !k.drained() && time.Now().Before(deadline); {
		if !k.wait(lookPause) {
			return false
		}
	}
	return k.wait(interruptPause)
}

func (k *keyboard) drained() bool { return drained(k.slave) }

// drained reports whether all that was written to a terminal or pipe has been read from fd.
func drained(fd int) bool {
	unread := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	return poll(unread, 0) == nil && unread[0].Revents&unix.POLLIN == 0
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

func (k *keyboard) wait(d time.Duration) (running bool) {
	select {
	case <-k.stopped:
		return false
	case <-time.After(d):
		return true
	}
}
