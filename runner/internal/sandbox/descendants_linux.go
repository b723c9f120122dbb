package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// /proc counts time in hundredths of a second on every architecture.
const clockTick = 10 * time.Millisecond

// processTracker finds the supervisor's descendants. Being a subreaper keeps them all
// below it, and /proc is read only when there is something to kill.
type processTracker struct {
	self, loadavg int
	// sessions are those of the launches since there last was no descendant.
	sessions []int
}

func (f *processTracker) init() (err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming a subreaper: %w", err)
	}
	// The name is only for ps, so an error does not matter.
	_ = os.WriteFile("/proc/self/comm", []byte(supervisorName), 0)
	f.self = os.Getpid()
	if f.loadavg, err = unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		f.loadavg = -1
	}
	return nil
}

func (f *processTracker) add(pid int, first bool) {
	if first {
		f.sessions = f.sessions[:0]
	}
	f.sessions = append(f.sessions, pid)
}

// allGone reports whether nothing is left, given that no child is.
func (f *processTracker) allGone() bool { return true }

// lastPID returns the process id that was handed out last, or 0.
func (f *processTracker) lastPID() int {
	var buffer [128]byte
	n, _ := unix.Pread(f.loadavg, buffer[:], 0)
	line := bytes.TrimSpace(buffer[:max(n, 0)])
	pid, _ := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	return pid
}

// kill signals what only started, or with nil everything, and lists what it found.
func (f *processTracker) kill(only *launch) (found []int) {
	if only == nil || len(f.sessions) == 1 {
		f.killNewest()
	}
	children := readTree()
	targets := children.below(children[f.self])
	if only != nil {
		spared := f.otherSessions(only, targets)
		targets = children.below(slices.DeleteFunc(children[f.self], func(p process) bool { return spared[p.session] }))
	}
	for _, p := range targets {
		// Signalling a group is atomic with fork, which ends a fork loop. Every launch has a
		// session of its own, so no unrelated process is in these groups.
		if p.group > 1 && p.group != f.self {
			unix.Kill(-p.group, unix.SIGKILL)
		}
		unix.Kill(p.pid, unix.SIGKILL)
		found = append(found, p.pid)
	}
	return found
}

// killNewest catches a process that forks, exits and changes session faster
// than /proc can be read. Only for a child of ours does waitid succeed.
func (f *processTracker) killNewest() {
	for range 8 {
		last := f.lastPID()
		for pid := last; pid > max(last-8, 1); pid-- {
			var info unix.Siginfo
			if unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil {
				unix.Kill(-pid, unix.SIGKILL)
				unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}

// otherSessions returns the sessions that l did not start: those of other launches, and
// those with a member that is older than l.
func (f *processTracker) otherSessions(l *launch, descendants []process) map[int]bool {
	others := map[int]bool{}
	for _, session := range f.sessions {
		others[session] = true
	}
	var uptime unix.Timespec
	unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime)
	launched := int64((time.Duration(uptime.Nano()) - time.Since(l.started)) / clockTick)
	for _, p := range descendants {
		// Ticks are coarse, so the order of ids decides between near neighbours.
		earlier := p.pid < l.pid || l.wantedPID != 0 && p.pid >= l.pid+idsPerLaunch
		if p.started < launched-1 || p.started <= launched+1 && earlier {
			others[p.session] = true
		}
	}
	delete(others, l.pid)
	return others
}

type process struct {
	pid, parent, group, session int
	started                     int64
}

// tree holds the children of each process.
type tree map[int][]process

func readTree() tree {
	children := tree{}
	for _, p := range processes() {
		children[p.parent] = append(children[p.parent], p)
	}
	return children
}

// below returns the parents and all their descendants. /proc is not read in one
// moment, so a reused id could make a process its own ancestor.
func (t tree) below(parents []process) []process {
	all, visited := slices.Clone(parents), map[int]bool{}
	for i := 0; i < len(all); i++ {
		if pid := all[i].pid; !visited[pid] {
			visited[pid], all = true, append(all, t[pid]...)
		}
	}
	return all
}

func processes() (list []process) {
	dir, err := unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(dir)
	names, _ := readNames(dir, unlimited)
	buffer := make([]byte, 1024)
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		fd, err := unix.Openat(dir, name+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		n, _ := unix.Read(fd, buffer)
		unix.Close(fd)
		// The command's name, in parentheses, may hold anything.
		line := buffer[:max(n, 0)]
		fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
		if len(fields) < 20 {
			continue
		}
		number := func(i int) int {
			n, _ := strconv.Atoi(string(fields[i]))
			return n
		}
		list = append(list, process{pid: pid, parent: number(1), group: number(2), session: number(3), started: int64(number(19))})
	}
	return list
}

// killOrphans kills what a dead supervisor left behind. Ancestry no longer tells
// which processes those are, but their HOME or TMPDIR lies under dir.
func killOrphans(dir string) {
	home, tmp := []byte("\x00HOME="+dir+"/"), []byte("\x00TMPDIR="+dir+"/")
	own, _ := unix.Getsid(0)
	sessions := map[int]bool{}
	for round := range 50 {
		list, killed := processes(), false
		for _, p := range list {
			environment, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/environ")
			environment = append([]byte{0}, environment...)
			if p.session > 1 && p.session != own && (bytes.Contains(environment, home) || bytes.Contains(environment, tmp)) {
				sessions[p.session], killed = true, true
			}
		}
		for _, p := range list {
			if sessions[p.session] {
				unix.Kill(p.pid, unix.SIGKILL)
			}
		}
		// A process in the middle of exec shows no environment, so look twice.
		if !killed && round > 0 {
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func activityOf(supervisors []int) Activity {
	launched := launchedBy(supervisors...)
	switch {
	// A supervisor at work may be about to tell that a process has ended.
	case slices.ContainsFunc(slices.Concat(supervisors, launched), works):
		return Working
	case len(launched) == 0:
		return Empty
	}
	return Waiting
}

// launchedInputState looks at what this supervisor has launched. Where the kernel does
// not tell a thread's system call, a reader only seems blocked.
func launchedInputState() inputState {
	launched := launchedBy(os.Getpid())
	found := blocked
	if len(launched) == 0 {
		found = busy
	}
	for _, pid := range launched {
		for call := range systemCalls(pid) {
			if call.readsTerminal() {
				return reading
			}
			if call.sleeps {
				found = busy
			}
		}
		if works(pid) {
			found = busy
		}
	}
	return found
}

// listsChildren reports whether the kernel lists each thread's children, which saves reading all of /proc.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

func childrenOf(pid int) (children []int) {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir)
	for _, thread := range threads {
		list, _ := os.ReadFile(dir + thread.Name() + "/children")
		for word := range bytes.FieldsSeq(list) {
			if child, err := strconv.Atoi(string(word)); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

func launchedBy(supervisors ...int) (pids []int) {
	if listsChildren() {
		all := slices.Clone(supervisors)
		for i := 0; i < len(all); i++ {
			all = append(all, slices.DeleteFunc(childrenOf(all[i]), func(pid int) bool { return slices.Contains(all, pid) })...)
		}
		// Such a list can miss a process while another ends, so only the whole of /proc may say that none is left.
		if len(all) > len(supervisors) {
			return all[len(supervisors):]
		}
	}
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
