package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// runInit is process 1 of a PID namespace, and returns when the supervisor has ended.
// The kernel then kills all that is left.
//
// The supervisor is not process 1 itself: that ignores signals, and a program whose
// parent is 1 takes itself for an orphan.
func runInit() int {
	// Without "lockstep", for the same reason as supervisorName.
	_ = os.WriteFile("/proc/self/comm", []byte(initName), 0)
	startSpareThreads(3)
	pid, err := startInNamespace()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return exitRefused
	}
	unix.Close(controlFD)
	// The kernel drops a side's signal to process 1 unless that has a handler.
	var defaultAction [8]uint64
	for sig := uintptr(1); sig <= 64; sig++ {
		unix.RawSyscall6(unix.SYS_RT_SIGACTION, sig, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	}
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(pid, &status, unix.WUNTRACED, nil); {
		case err == unix.EINTR:
		case err != nil:
			return 1
		case status.Stopped():
			// lockstep's own SIGCONT would reach only this process.
			unix.Kill(pid, unix.SIGCONT)
		case status.Signaled():
			fmt.Fprintln(os.Stderr, "signal:", status.Signal())
			return 1
		default:
			return status.ExitStatus()
		}
	}
}

// startInNamespace gives the namespace its /proc, and starts the supervisor.
func startInNamespace() (pid int, err error) {
	const lastPID = "/proc/sys/kernel/ns_last_pid"
	mountProc := func() error {
		if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
			return fmt.Errorf("mounting /proc: %w", err)
		}
		return nil
	}
	if err := mountProc(); err != nil {
		return 0, err
	}
	counter, err := unix.Open(lastPID, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: lastPID, Err: err}
	}
	defer unix.Close(counter)
	// A mount with a file open for writing could not be made read-only.
	if err := unix.Unmount("/proc", unix.MNT_DETACH); err != nil {
		return 0, &fs.PathError{Op: "unmount", Path: "/proc", Err: err}
	}
	if err := mountProc(); err != nil {
		return 0, err
	}
	// The first shows that kernel.pid_max has room for every launch.
	for _, pid := range []int{firstPID + pidRange, supervisorPID} {
		if err := setNextPID(counter, pid); err != nil {
			return 0, &fs.PathError{Op: "write", Path: lastPID, Err: err}
		}
	}
	return syscall.ForkExec("/proc/self/exe", []string{supervisorName}, &syscall.ProcAttr{
		Env:   supervisorEnv(roleNumbering),
		Files: []uintptr{0, 1, 2, controlFD, uintptr(counter)},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}

// setNextPID gives the next process or thread of the namespace this id, or the first free
// one after it. The runtime is not told of the call, or it might start a thread meanwhile.
func setNextPID(counter, pid int) error {
	text := []byte(strconv.Itoa(pid - 1))
	if _, _, errno := unix.RawSyscall6(unix.SYS_PWRITE64, uintptr(counter), uintptr(unsafe.Pointer(&text[0])), uintptr(len(text)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// startSpareThreads leaves the runtime idle threads, which must be more than it ever needs.
// It starts a thread only when none is idle, and one started later would take a side's id.
func startSpareThreads(spare int) {
	var locked, released sync.WaitGroup
	locked.Add(spare)
	for range spare {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
	// The runtime may have asked for one more thread that has not started yet. That thread
	// has been given a processor, so this call, which stops all processors, waits for it.
	runtime.ReadMemStats(new(runtime.MemStats))
}

// supervisorBelow returns the system's id of the only child of a namespace's process 1.
func supervisorBelow(first int) int {
	if pids := launchedBy(first); len(pids) > 0 {
		return pids[0]
	}
	return first
}
