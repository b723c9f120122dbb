package sandbox

import (
	"errors"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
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
