//go:build amd64 || arm64

package trace

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	options = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACESECCOMP
	// waitFlags leave the children of the program's other threads alone.
	waitFlags = unix.WALL | unix.WNOTHREAD
	// lingerTime is how long watched processes may outlive the command.
	lingerTime = 2 * time.Second
	pollTime   = 100 * time.Microsecond
	// A cancelled command gets stopTime to end by itself, since Ctrl-C reaches it
	// too. Then it gets SIGTERM, and after killTime SIGKILL.
	stopTime, killTime = 500 * time.Millisecond, 5 * time.Second
)

// Run runs cmd, whose streams must be files or nil. It calls watch for each program
// that cmd or a descendant executes. A result that is not nil watches that process.
// Processes that no watcher follows stop only when they fork, execute or get a signal.
func Run(ctx context.Context, cmd *exec.Cmd, watch func(*Exec) Watcher) (result Result, err error) {
	t := &tracer{watch: watch, tasks: map[int]*task{}, early: map[int]bool{}}
	onDisposableThread(func() {
		if err = t.start(cmd); err != nil {
			return
		}
		defer cmd.Process.Release()
		done := make(chan struct{})
		defer close(done)
		go t.stopWhenCancelled(ctx, done)
		result, err = t.follow(cmd.Process.Pid)
	})
	return result, err
}

// onDisposableThread runs fn on a thread that ends with it. All ptrace requests must
// come from one thread, and its end releases the processes that are left.
func onDisposableThread(fn func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			fn()
			return
		}
		// The main thread never ends.
		onDisposableThread(fn)
		runtime.UnlockOSThread()
	}()
	<-done
}

type tracer struct {
	watch func(*Exec) Watcher
	// mu guards the keys of tasks against the goroutine that stops the command.
	mu    sync.Mutex
	tasks map[int]*task
	// early holds the tasks that reported before their parent's fork did.
	early map[int]bool
	// arch is the architecture whose system calls are understood.
	arch uint32
	page [4096]byte
}

// A task is a thread.
type task struct {
	id       int
	watchers []Watcher
	// started are the watchers for which this is the first process.
	started []Watcher
	filter  filter
	// onReturn, unless nil, waits for the result of the current system call.
	onReturn func(result int64)
}

func (t *tracer) start(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Ptrace = true
	if err := cmd.Start(); errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return fmt.Errorf("%w: ptrace is not permitted, or another tool traces this process", ErrUnavailable)
	} else if err != nil {
		return err
	}
	pid := cmd.Process.Pid
	if err := t.seize(pid); err != nil {
		unix.Kill(pid, unix.SIGKILL)
		cmd.Wait()
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	t.executed(t.add(pid, nil))
	return unix.Kill(pid, unix.SIGCONT)
}

// seize attaches again to a child that has stopped at its first instruction. Only
// PTRACE_SEIZE lets job control work as usual.
func (t *tracer) seize(pid int) error {
	if _, _, err := wait(pid, 0); err != nil {
		return err
	}
	info, err := syscallAt(pid)
	if err != nil {
		return fmt.Errorf("it needs Linux 5.3 or later: %w", err)
	}
	t.arch = info.arch
	if _, err := os.Stat(procPath(pid, "fd")); err != nil {
		return err
	}
	if err := ptrace(unix.PTRACE_DETACH, pid, uintptr(unix.SIGSTOP)); err != nil {
		return err
	}
	if _, _, err := wait(pid, unix.WUNTRACED); err != nil {
		return err
	}
	return ptrace(unix.PTRACE_SEIZE, pid, options)
}

func (t *tracer) follow(root int) (result Result, err error) {
	for {
		id, status, err := nextReport()
		if err != nil {
			return result, err
		}
		if t.handle(id, status); id == root && !status.Stopped() {
			result.Status = syscall.WaitStatus(status)
			break
		}
	}
	for deadline := time.Now().Add(lingerTime); t.watching() && time.Now().Before(deadline); {
		if id, status, _ := wait(-1, unix.WNOHANG); id > 0 {
			t.handle(id, status)
		} else {
			time.Sleep(time.Millisecond)
		}
	}
	// Without a tracer, each system call that the filter selects would fail.
	for id, task := range t.tasks {
		if task.filter.installed && unix.Tgkill(id, id, unix.SIGKILL) == nil {
			result.Killed++
		}
	}
	return result, nil
}

func (t *tracer) watching() bool {
	for _, task := range t.tasks {
		if task.watchers != nil {
			return true
		}
	}
	return false
}

func (t *tracer) stopWhenCancelled(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
		return
	case <-ctx.Done():
	}
	for delay, signal := stopTime, unix.SIGTERM; ; delay, signal = killTime, unix.SIGKILL {
		select {
		case <-done:
			return
		case <-time.After(delay):
		}
		t.mu.Lock()
		for id := range t.tasks {
			unix.Kill(id, signal)
		}
		t.mu.Unlock()
	}
}

func (t *tracer) add(id int, parent *task) *task {
	added := &task{id: id}
	if parent != nil {
		added.watchers, added.filter = parent.watchers, parent.filter
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tasks[id] = added
	return added
}

func (t *tracer) remove(id int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.tasks, id)
}

// handle deals with one report of wait, and lets the task go on.
func (t *tracer) handle(id int, status unix.WaitStatus) {
	task := t.tasks[id]
	if !status.Stopped() {
		if t.remove(id); task != nil {
			for _, w := range task.started {
				w.End(syscall.WaitStatus(status))
			}
		}
		return
	}
	if task == nil {
		task, t.early[id] = t.add(id, t.tasks[creator(id)]), true
	}
	var deliver unix.Signal
	switch signal, event := status.StopSignal(), int(status>>16); {
	case signal == unix.SIGTRAP|0x80, event == unix.PTRACE_EVENT_SECCOMP:
		t.atSyscall(task)
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		// The process stays stopped until it gets SIGCONT.
		ptrace(unix.PTRACE_LISTEN, id, 0)
		return
	case event == unix.PTRACE_EVENT_FORK, event == unix.PTRACE_EVENT_VFORK, event == unix.PTRACE_EVENT_CLONE:
		if child, err := unix.PtraceGetEventMsg(id); t.early[int(child)] {
			delete(t.early, int(child))
		} else if err == nil {
			t.add(int(child), task)
		}
	case event == unix.PTRACE_EVENT_EXEC:
		// A thread that executes takes the id of its process.
		if former, err := unix.PtraceGetEventMsg(id); err == nil && int(former) != id {
			t.remove(int(former))
		}
		t.executed(task)
	case event == 0:
		deliver = signal
		t.signalled(task, signal)
	}
	request := unix.PTRACE_CONT
	if task.onReturn != nil || task.watchers != nil && !task.filter.installed {
		request = unix.PTRACE_SYSCALL
	}
	// This fails only if the task was killed, which wait reports next.
	ptrace(request, id, uintptr(deliver))
}

// creator returns the process of a new thread, or the parent of a new process.
func creator(id int) int {
	if process := statusField(id, "Tgid"); process != id {
		return process
	}
	return statusField(id, "PPid")
}

func statusField(id int, name string) int {
	status := readProc(procPath(id, "status"))
	_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	number, _ := strconv.Atoi(value)
	return number
}

func (t *tracer) executed(task *task) {
	const executedName = 31 // AT_EXECFN
	task.onReturn = nil
	e := &Exec{PID: task.id, Watchers: task.watchers}
	vector := readProc(procPath(task.id, "auxv"))
	for ; len(vector) >= 16; vector = vector[16:] {
		if binary.NativeEndian.Uint64(vector) == executedName {
			e.spelled = t.text(task.id, binary.NativeEndian.Uint64(vector[8:]))
		}
	}
	if e.Path = absolute(task.id, unix.AT_FDCWD, e.spelled); e.spelled == "" || strings.HasPrefix(e.Path, "/dev/fd/") {
		e.Path, _ = os.Readlink(procPath(task.id, "exe"))
	}
	if w := t.watch(e); w != nil {
		task.watchers, task.started = append(slices.Clip(task.watchers), w), append(task.started, w)
	}
}

// signalled reports a signal to the watchers whose first process gets it.
func (t *tracer) signalled(task *task, signal unix.Signal) {
	if task.watchers == nil || signal == unix.SIGCHLD || signal == unix.SIGCONT || signal == unix.SIGURG {
		return
	}
	var info struct {
		number, errno, code, _, sender int32
		_                              [108]byte
	}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(task.id), 0, uintptr(unsafe.Pointer(&info)), 0, 0); errno != 0 {
		return
	}
	const fromKernel = 0x80
	sent := info.code <= 0 || info.code == fromKernel && (signal == unix.SIGINT || signal == unix.SIGQUIT || signal == unix.SIGHUP)
	process, sender := t.tasks[statusField(task.id, "Tgid")], t.tasks[int(info.sender)]
	if !sent || process == nil {
		return
	}
	for _, w := range process.started {
		if signal == unix.SIGPIPE || sender == nil || !slices.Contains(sender.watchers, w) {
			w.Signal(signal)
		}
	}
}

// nextReport waits for any task. Stops come in quick runs, and waking a sleeping
// thread takes longer than most gaps between them, so it polls for a moment first.
func nextReport() (id int, status unix.WaitStatus, err error) {
	for start := time.Now(); time.Since(start) < pollTime; unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) {
		if id, status, err = wait(-1, unix.WNOHANG); id != 0 {
			return id, status, err
		}
	}
	return wait(-1, 0)
}

func wait(pid, flags int) (id int, status unix.WaitStatus, err error) {
	for {
		if id, err = unix.Wait4(pid, &status, flags|waitFlags, nil); err != unix.EINTR {
			return id, status, err
		}
	}
}

func ptrace(request, id int, data uintptr) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(id), 0, data, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
