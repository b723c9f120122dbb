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

// poll does not tell the runtime of a short wait. It would take the thread's
// processor away, and its monitor would then wake every 20 µs for a while.
func poll(fds []unix.PollFd, wait time.Duration) error {
	const short = 5 * time.Millisecond
	first := short
	if wait >= 0 {
		first = min(wait, short)
	}
	ready, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)),
		uintptr(unsafe.Pointer(new(unix.NsecToTimespec(int64(first))))), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	if ready > 0 || wait == first {
		return nil
	}
	var timeout *unix.Timespec
	if wait >= 0 {
		timeout = new(unix.NsecToTimespec(int64(wait - first)))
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

// maxrssUnit is how many bytes the system counts as one in a resident size.
const maxrssUnit = 1 << 10

// tracksChanges reports whether the file system of a folder is known to move a file's
// ctime, or at least its time of access, with every change.
func tracksChanges(dir int) bool {
	var info unix.Statfs_t
	if unix.Fstatfs(dir, &info) != nil {
		return false
	}
	switch uint32(info.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC:
		return true
	case unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		return info.Flags&unix.ST_NOATIME == 0
	}
	return false
}
