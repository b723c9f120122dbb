package sandbox

import (
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func discardInput(terminal int) { unix.IoctlSetInt(terminal, unix.TCFLSH, unix.TCIFLUSH) }

// doingOf looks at a process and its descendants. Their input is a terminal, or the pipe stdin.
func doingOf(root, stdin int) Doing {
	pipe, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(stdin))
	var reads, sleeps, other bool
	all := []int{root}
	if !listsChildren() || len(childrenOf(root)) > 0 {
		all = append(all, launchedBy(root)...)
	}
	for _, pid := range all {
		if works(pid) {
			return Running
		}
		for call := range systemCalls(pid) {
			switch {
			case call.readsTerminal(), call.reads != "" && call.reads == pipe:
				reads = true
			case call.sleeps:
				sleeps = true
			// One that waits for another process of the launch does nothing by itself.
			case !strings.HasPrefix(call.reads, "pipe:") && call.number != unix.SYS_WAIT4 && call.number != unix.SYS_WAITID && call.number != unix.SYS_RT_SIGSUSPEND:
				other = true
			}
		}
	}
	switch {
	case reads && !sleeps && !other:
		return Reading
	case reads:
		return Listening
	case sleeps:
		return Sleeping
	}
	return Blocked
}

// systemCall is what a thread waits in. Its number is -1 if the kernel does not tell.
type systemCall struct {
	number int
	// reads is the file of a read.
	reads  string
	sleeps bool
}

func (c systemCall) readsTerminal() bool {
	return c.reads == "/dev/tty" || strings.HasPrefix(c.reads, "/dev/pts/")
}

func systemCalls(pid int) iter.Seq[systemCall] {
	return func(yield func(systemCall) bool) {
		process := "/proc/" + strconv.Itoa(pid)
		threads, _ := os.ReadDir(process + "/task")
		for _, thread := range threads {
			var call systemCall
			var first uint64
			text, _ := os.ReadFile(process + "/task/" + thread.Name() + "/syscall")
			if _, err := fmt.Sscan(string(text), &call.number, &first); err != nil {
				call.number = -1
			}
			switch call.number {
			case unix.SYS_READ, unix.SYS_READV:
				call.reads, _ = os.Readlink(process + "/fd/" + strconv.FormatUint(first, 10))
			case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
				// The background threads of a runtime sleep often, so only the main thread counts.
				call.sleeps = thread.Name() == strconv.Itoa(pid)
			}
			if !yield(call) {
				return
			}
		}
	}
}
