package sandbox

import (
	"slices"

	"golang.org/x/sys/unix"
)

// family tracks the supervisor's descendants by process group. macOS has no
// subreaper, so a process that leaves its group is out of reach.
type family struct {
	groups []int
}

func (f *family) found() error { return nil }

func (f *family) add(pid int, _ bool) { f.groups = append(f.groups, pid) }

// extinct reports whether nothing is left, given that no child is.
func (f *family) extinct() bool {
	f.groups = slices.DeleteFunc(f.groups, func(group int) bool { return unix.Kill(-group, 0) != nil })
	return len(f.groups) == 0
}

// kill signals what only started, or with nil everything, and lists what it found.
func (f *family) kill(only *launch) (found []int) {
	for _, group := range f.groups {
		if (only == nil || only.pid == group) && unix.Kill(-group, unix.SIGKILL) == nil {
			found = append(found, group)
		}
	}
	return found
}

func (f *family) lastPID() int { return 0 }

func killStrays(string) {}
