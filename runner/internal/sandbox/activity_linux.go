package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func activityOf(supervisors []int) Activity {
	launched := launchedBy(supervisors...)
	switch {
	// A supervisor at work may be about to tell that a process has ended.
	case slices.ContainsFunc(slices.Concat(supervisors, launched), works):
		return Working
	case len(launched) == 0:
		return Vacant
	}
	return Waiting
}

// launchedPosture looks at what this supervisor has launched. Where the kernel
// does not tell a thread's system call, a reader seems only to rest.
func launchedPosture() posture {
	launched := launchedBy(os.Getpid())
	found := resting
	if len(launched) == 0 {
		found = occupied
	}
	for _, pid := range launched {
		process := "/proc/" + strconv.Itoa(pid)
		threads, _ := os.ReadDir(process + "/task")
		for _, thread := range threads {
			var call, fd int
			text, _ := os.ReadFile(process + "/task/" + thread.Name() + "/syscall")
			if _, err := fmt.Sscan(string(text), &call, &fd); err != nil {
				continue
			}
			switch call {
			case unix.SYS_READ, unix.SYS_READV:
				if file, _ := os.Readlink(process + "/fd/" + strconv.Itoa(fd)); file == "/dev/tty" || strings.HasPrefix(file, "/dev/pts/") {
					return reading
				}
			case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
				// A runtime's own threads doze all the time.
				if thread.Name() == strconv.Itoa(pid) {
					found = occupied
				}
			}
		}
		if works(pid) {
			found = occupied
		}
	}
	return found
}

func launchedBy(supervisors ...int) (pids []int) {
	children := readTree()
	for _, supervisor := range supervisors {
		for _, p := range children.below(children[supervisor]) {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

func works(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		stat, _ := os.ReadFile(dir + thread.Name() + "/stat")
		state := stat[bytes.LastIndexByte(stat, ')')+1:]
		return bytes.HasPrefix(state, []byte(" R")) || bytes.HasPrefix(state, []byte(" D"))
	})
}
