package sandbox

import (
	"bytes"
	"os"
	"slices"
	"strconv"
)

func activityOf(supervisors []int) Activity {
	children := map[int][]int{}
	for _, p := range processes() {
		children[p.parent] = append(children[p.parent], p.pid)
	}
	activity := Vacant
	// A supervisor at work may be about to tell that a process has ended.
	for pids := slices.Clone(supervisors); len(pids) > 0; pids = pids[1:] {
		if works(pids[0]) {
			return Working
		}
		if below := children[pids[0]]; below != nil {
			activity, pids = Waiting, append(pids, below...)
			delete(children, pids[0])
		}
	}
	return activity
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
