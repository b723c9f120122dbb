package sandbox

import (
	"errors"
	"os"
	"slices"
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

func activityOf([]int) Activity { return Waiting }

func launchedInputState() inputState { return reading }

var errNoNamespaces = errors.New("that takes Linux namespaces, which macOS does not have")

func isolate(*syscall.SysProcAttr, isolation) error { return errNoNamespaces }

func runInit() int { return exitRefused }

func setNextPID(_, _ int) error { return errNoNamespaces }

func startSpareThreads(int) {}

func supervisorBelow(first int) int { return first }

func explainIsolation(err error) error { return err }

func hostSockets(string) []string { return nil }

func confine(string, []string) error { return errNoNamespaces }

type coverMounts struct{}

func (*coverMounts) replace(decoder) error { return errNoNamespaces }

func newReadySet() (int, error) { return -1, errNoNamespaces }

func addToReadySet(_, _ int) error { return errNoNamespaces }

// processTracker tracks the supervisor's descendants by process group. macOS has no
// subreaper, so a process that leaves its group is out of reach.
type processTracker struct {
	groups []int
}

func (f *processTracker) init() error { return nil }

func (f *processTracker) add(pid int, _ bool) { f.groups = append(f.groups, pid) }

// allGone reports whether nothing is left, given that no child is.
func (f *processTracker) allGone() bool {
	f.groups = slices.DeleteFunc(f.groups, func(group int) bool { return unix.Kill(-group, 0) != nil })
	return len(f.groups) == 0
}

// kill signals what only started, or with nil everything, and lists what it found.
func (f *processTracker) kill(only *launch) (found []int) {
	for _, group := range f.groups {
		if (only == nil || only.pid == group) && unix.Kill(-group, unix.SIGKILL) == nil {
			found = append(found, group)
		}
	}
	return found
}

func (f *processTracker) lastPID() int { return 0 }

func killOrphans(string) {}

// maxrssUnit is how many bytes the system counts as one in a resident size.
const maxrssUnit = 1

// tracksChanges is false, since no file system here has been tested for it.
func tracksChanges(int) bool { return false }
