package sandbox

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TIOCGETA
	setTermios = unix.TIOCSETA

	pipesReportHangUp = false
)

func ownExecutable() (string, error) { return os.Executable() }

// pipe needs no lock against fork: only the supervisor's one thread calls it.
func pipe() (r, w int, err error) {
	var fds [2]int
	if err := unix.Pipe(fds[:]); err != nil {
		return -1, -1, err
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return fds[0], fds[1], nil
}

// poll uses select, because the system's poll does not support terminals.
func poll(fds []unix.PollFd, wait time.Duration) error {
	var readable unix.FdSet
	highest := 0
	for _, p := range fds {
		if p.Fd >= unix.FD_SETSIZE {
			return unix.EMFILE
		}
		if p.Fd >= 0 {
			readable.Set(int(p.Fd))
			highest = max(highest, int(p.Fd))
		}
	}
	var timeout *unix.Timeval
	if wait >= 0 {
		timeout = new(unix.NsecToTimeval(int64(wait)))
	}
	if _, err := unix.Select(highest+1, &readable, nil, nil, timeout); err != nil {
		return err
	}
	for i, p := range fds {
		if p.Fd >= 0 && readable.IsSet(int(p.Fd)) {
			fds[i].Revents = unix.POLLIN
		}
	}
	return nil
}

// resetSignals unblocks every signal on this thread.
func resetSignals() error {
	const setMask = 3
	var none uint32
	if _, _, errno := syscall.RawSyscall(syscall.SYS___PTHREAD_SIGMASK, setMask, uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return errno
	}
	return nil
}

func canWatchExit() bool { return false }

func watchExit(*syscall.SysProcAttr, *int) {}

func isMountPoint(parent, dir int) bool {
	var above, below unix.Stat_t
	return unix.Fstat(parent, &above) == nil && unix.Fstat(dir, &below) == nil && above.Dev != below.Dev
}
