package sandbox

import (
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getTermios = unix.TCGETS
	setTermios = unix.TCSETS

	pipesReportHangUp = true
)

// ownExecutable stays valid when the file is rebuilt or removed in mid-run.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

func pipe() (r, w int, err error) {
	var fds [2]int
	err = unix.Pipe2(fds[:], unix.O_CLOEXEC)
	return fds[0], fds[1], err
}

func poll(fds []unix.PollFd, wait time.Duration) error {
	var timeout *unix.Timespec
	if wait >= 0 {
		timeout = new(unix.NsecToTimespec(int64(wait)))
	}
	_, err := unix.Ppoll(fds, timeout, nil)
	return err
}

// resetSignals unblocks every signal on this thread, and stops ignoring those
// that the Go runtime leaves to the C library.
func resetSignals() error {
	var defaultAction [8]uint64
	for sig := uintptr(32); sig <= 34; sig++ {
		var current [8]uint64
		unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, 0, uintptr(unsafe.Pointer(&current)), 8, 0, 0)
		if ignored := current[0] == 1; ignored {
			unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
		}
	}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
}

var canWatchExit = sync.OnceValue(func() bool {
	fd, err := unix.PidfdOpen(unix.Getpid(), 0)
	if err == nil {
		unix.Close(fd)
	}
	return err == nil
})

// watchExit has the launch store in fd a descriptor that is readable once the
// program has exited, and ties the program's life to the supervisor's.
func watchExit(attr *syscall.SysProcAttr, fd *int) {
	attr.Pdeathsig = unix.SIGKILL
	if canWatchExit() {
		attr.PidFD = fd
	}
}

// isMountPoint knows a bind mount from the same file system too.
func isMountPoint(_, dir int) bool {
	var st unix.Statx_t
	return unix.Statx(dir, "", unix.AT_EMPTY_PATH, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
