package sandbox

import (
	"bytes"
	"time"

	"golang.org/x/sys/unix"
)

const (
	endOfInput = 0x04
	// A terminal silently drops what a line has beyond its limit, which is 1024
	// bytes on macOS. Ctrl-D in mid-line hands over what there is so far.
	longestLine = 1000
	// pacedLines is how many lines wait their turn. More are data, not answers.
	pacedLines = 30
	// A program also sleeps for moments on a child or a lock, so it takes several
	// looks in a row to know that it rests, and more if it is not clear on what.
	sureLooks, unsureLooks, lookPause = 3, 30, 3 * time.Millisecond
	// typingPatience bounds a line's wait, for a program that never rests or reads.
	typingPatience = 3 * time.Second
	// rawPause keeps Ctrl-D from a full-screen program that is about to quit.
	rawPause = 100 * time.Millisecond
)

// keyboard types a program's input at its terminal, each line when the program
// waits for it, as a person does: a password prompt discards what was typed ahead.
type keyboard struct {
	source, master, slave int
	unplugged             chan struct{}
	// turns is how many more lines are paced.
	turns int
}

func plugKeyboard(source, master, slave int) (*keyboard, error) {
	fds, err := duplicate(source, master, slave)
	if err != nil {
		return nil, err
	}
	k := &keyboard{source: fds[0], master: fds[1], slave: fds[2], unplugged: make(chan struct{}), turns: pacedLines}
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
			if column == 0 && k.turns > 0 {
				if !k.press(keys.Bytes()...) || !k.awaitTurn() {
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
		for !k.drained() || !lines && !k.readsLines() {
			if !k.wait(10 * time.Millisecond) {
				return
			}
		}
		if k.turns == 0 && !k.wait(10*time.Millisecond) {
			return
		}
	}
}

// awaitTurn waits until all that was typed has been read, and the program rests.
func (k *keyboard) awaitTurn() (plugged bool) {
	deadline := time.Now().Add(typingPatience)
	for looks, sure := 0, 0; k.turns > 0; {
		rests, certain := false, false
		if k.drained() {
			rests, certain = launchedRest()
		}
		if looks++; !rests {
			looks, sure = 0, 0
		} else if certain {
			sure++
		}
		if sure == sureLooks || looks == unsureLooks {
			k.turns--
			break
		}
		if time.Now().After(deadline) {
			k.turns = 0
		}
		if !k.wait(lookPause) {
			return false
		}
	}
	return true
}

func (k *keyboard) drained() bool {
	unread := []unix.PollFd{{Fd: int32(k.slave), Events: unix.POLLIN}}
	return poll(unread, 0) == nil && unread[0].Revents == 0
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
