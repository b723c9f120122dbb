package sandbox

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"strings"
)

func activityOf(supervisors []int) Activity {
	launched := below(supervisors...)
	switch {
	// A supervisor at work may be about to tell that a process has ended.
	case slices.ContainsFunc(slices.Concat(supervisors, launched), works):
		return Working
	case len(launched) == 0:
		return Vacant
	}
	return Waiting
}

// launchedRest reports whether nothing that this supervisor has launched is at
// work. One look can miss a new child, so it is sure only if a process sleeps on
// something other than its kin. Not every kernel tells that of every process.
func launchedRest() (rests, sure bool) {
	launched := below(os.Getpid())
	if len(launched) == 0 || slices.ContainsFunc(launched, works) {
		return false, false
	}
	return true, slices.ContainsFunc(launched, func(pid int) bool {
		data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/wchan")
		in := string(data)
		return in != "" && in != "0" && in != "do_wait" && in != "do_exit" && !strings.Contains(in, "pipe")
	})
}

func below(ancestors ...int) []int {
	children := map[int][]int{}
	for _, p := range processes() {
		children[p.parent] = append(children[p.parent], p.pid)
	}
	family := slices.Clone(ancestors)
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i]]...)
		delete(children, family[i])
	}
	return family[len(ancestors):]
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
