package sandbox

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The name leaves out "lockstep" so that whoever kills lockstep by name
	// spares the process that cleans up after it.
	supervisorName = "box-supervisor"
	initName       = "box-init"
	// supervisorVariable holds the role of the process.
	supervisorVariable = "LOCKSTEP_SUPERVISOR"
	// roleInit starts a supervisor with roleNumbering, whose counterFD sets the next id
	// of their PID namespace. It ends with exitRefused if the system does not allow that.
	rolePlain, roleInit, roleNumbering = "1", "init", "numbering"
	controlFD, counterFD               = 3, 4
	exitRefused                        = 3

	// reapEvery bounds how long an orphan stays a zombie, which to a script that
	// waits with kill -0 looks alive.
	reapEvery = 50 * time.Millisecond
	// killTimeout is how long a process may survive SIGKILL.
	killTimeout = 10 * time.Second
)

func init() {
	if len(os.Args) != 1 {
		return
	}
	// Not os.Exit: its hooks would write coverage data and wait for the race detector.
	switch name, role := os.Args[0], os.Getenv(supervisorVariable); {
	case name == initName && role == roleInit:
		syscall.Exit(runInit())
	case name == supervisorName && role != "":
		syscall.Exit(supervise(role == roleNumbering))
	}
}

func supervisorEnv(role string) []string {
	if role == roleInit {
		// It only waits, so it needs few threads.
		return []string{supervisorVariable + "=" + role, "GOMAXPROCS=1", "GOGC=off"}
	}
	// With a second, idle processor the runtime does not take the first from
	// a thread that waits in poll.
	return []string{supervisorVariable + "=" + role, "GOMAXPROCS=2"}
}

// supervisor is the state of the process that launches a box's programs.
type supervisor struct {
	sockets  []*servedSocket
	launches []*launch
	// leftovers are outputs of finished launches that some descendant still
	// holds. They are drained so that a daemon which logs meets no SIGPIPE.
	leftovers []leftover
	// droppedOutput is set when a watched leftover has delivered bytes.
	droppedOutput bool
	tracker       processTracker
	covers        coverMounts
	// numbering is nil without a PID namespace.
	numbering *numbering
	// noDescendants is set while there is known to be no descendant.
	noDescendants bool

	null int
	// childDied, where the system has no descriptor for a child's exit, becomes
	// readable on SIGCHLD.
	childDied int

	buffer, rights []byte
	polled         []unix.PollFd
	watches        []watch
}

type leftover struct {
	fd      int
	watched bool
}

type servedSocket struct {
	fd      int
	in, out []byte
	passed  []int
	launch  *launch
	hungUp  bool
}

// watch says what a polled descriptor belongs to: a socket, a launch's output,
// its exit, or with no field set a leftover.
type watch struct {
	socket *servedSocket
	launch *launch
	output *output
}

func supervise(numbers bool) int {
	// Signal masks, capabilities and the parent-death signal belong to a thread.
	runtime.LockOSThread()
	s := &supervisor{noDescendants: true, childDied: -1, buffer: make([]byte, 64<<10), rights: make([]byte, unix.CmsgSpace(16))}
	if err := s.prepare(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	if numbers {
		s.numbering = new(numbering)
		startSpareThreads(8)
	}
	// Deferred, so that even a panic leaves nothing running.
	defer s.killAll()
	for s.turn() {
	}
	return 0
}

// prepare puts this process in the state that every launch is to inherit.
func (s *supervisor) prepare() (err error) {
	unix.Umask(0o022)
	liftLimits()
	inherited, _ := os.ReadDir("/dev/fd")
	for _, entry := range inherited {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	unix.CloseOnExec(controlFD)
	// exec keeps an ignored signal ignored, and resets a handled one. Handling
	// these also makes the supervisor outlast a side that signals its parent.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM,
		unix.SIGABRT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT)
	if err := resetSignals(); err != nil {
		return fmt.Errorf("resetting signals: %w", err)
	}
	if s.null, err = unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return fmt.Errorf("opening %s: %w", os.DevNull, err)
	}
	if err := s.tracker.init(); err != nil {
		return err
	}
	if !canWatchExit() {
		return s.watchSIGCHLD()
	}
	return nil
}

func (s *supervisor) watchSIGCHLD() error {
	r, w, err := pipe()
	if err != nil {
		return err
	}
	s.childDied = r
	died := make(chan os.Signal, 1)
	signal.Notify(died, unix.SIGCHLD)
	go func() {
		for range died {
			unix.Write(w, []byte{0})
		}
	}()
	return nil
}

// turn waits for one round of events and handles them. It reports whether
// lockstep is still there.
func (s *supervisor) turn() bool {
	wait := s.gather(time.Now())
	// An interrupted poll reports no events, and the turn goes on to reap.
	if err := poll(s.polled, wait); err != nil && err != unix.EINTR {
		return false
	}
	if s.polled[0].Revents != 0 && !s.acceptSocket() {
		return false
	}
	s.reap()
	for i := 1; i < len(s.polled); i++ {
		fd, events, w := int(s.polled[i].Fd), s.polled[i].Revents, s.watches[i]
		switch {
		case events == 0:
		case w.output != nil:
			s.relay(w.launch, w.output, events)
		case w.socket == nil && w.launch == nil:
			s.discard(fd)
		}
	}
	// Requests come last, because they open and close descriptors.
	for i, w := range s.watches {
		if w.socket != nil && s.polled[i].Revents != 0 {
			s.receive(w.socket)
		}
	}
	now := time.Now()
	s.launches = slices.DeleteFunc(s.launches, func(l *launch) bool { return s.advance(l, now) })
	s.sockets = slices.DeleteFunc(s.sockets, func(socket *servedSocket) bool {
		socket.flush()
		if socket.hungUp && socket.launch == nil {
			unix.Close(socket.fd)
			return true
		}
		return false
	})
	return true
}

// gather lists what to poll, and returns for how long: negative for ever.
func (s *supervisor) gather(now time.Time) time.Duration {
	s.polled, s.watches = s.polled[:0], s.watches[:0]
	add := func(fd int, w watch) {
		if fd >= 0 {
			s.polled = append(s.polled, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
			s.watches = append(s.watches, w)
		}
	}
	add(controlFD, watch{})
	add(s.childDied, watch{})
	for _, left := range s.leftovers {
		add(left.fd, watch{})
	}
	for _, socket := range s.sockets {
		if !socket.hungUp {
			add(socket.fd, watch{socket: socket})
		}
	}
	if s.noDescendants && len(s.launches) == 0 {
		return -1
	}
	wait := reapEvery
	for _, l := range s.launches {
		add(l.exitFD, watch{launch: l})
		for _, at := range [...]time.Time{l.deadline, l.signalAt, l.graceEnd} {
			if !at.IsZero() {
				wait = min(wait, at.Sub(now))
			}
		}
		if unread := l.unreadUntil.Sub(now); !l.exited && unread > 0 {
			wait = min(wait, unread)
			continue
		}
		for i := range l.outputs {
			add(l.outputs[i].fd, watch{launch: l, output: &l.outputs[i]})
		}
	}
	return max(wait, 0)
}

func (s *supervisor) discard(fd int) {
	at := slices.IndexFunc(s.leftovers, func(left leftover) bool { return left.fd == fd })
	n, err := unix.Read(fd, s.buffer)
	switch {
	case at < 0:
	case n > 0:
		s.droppedOutput = s.droppedOutput || s.leftovers[at].watched
	case err != unix.EINTR && err != unix.EAGAIN:
		unix.Close(fd)
		s.leftovers = slices.Delete(s.leftovers, at, at+1)
	}
}

// reap collects every child that has died.
func (s *supervisor) reap() {
	for !s.noDescendants {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, &used)
		if err == unix.EINTR {
			continue
		}
		if pid <= 0 {
			s.noDescendants = err == unix.ECHILD && s.tracker.allGone()
			return
		}
		for _, l := range s.launches {
			if l != nil && l.pid == pid && !l.exited && !status.Stopped() {
				l.noteExit(status)
				l.peakMemory = int64(used.Maxrss) * maxrssUnit
				l.cpu = time.Duration(used.Utime.Nano() + used.Stime.Nano())
			}
		}
	}
}

// killAll returns when no descendant is left.
func (s *supervisor) killAll() error {
	// What is killed belongs to a run that is over.
	s.droppedOutput = false
	for i := range s.leftovers {
		s.leftovers[i].watched = false
	}
	began := time.Now()
	for round := 0; ; round++ {
		if s.reap(); s.noDescendants {
			return nil
		}
		left := s.tracker.kill(nil)
		if time.Since(began) > killTimeout {
			return fmt.Errorf("processes %v survive SIGKILL: they belong to another user, or are stuck in the kernel", left)
		}
		pause(round)
	}
}

// killLaunch kills what l started, and spares the rest.
func (s *supervisor) killLaunch(l *launch) {
	if !l.exited {
		unix.Kill(-l.pid, unix.SIGKILL)
	}
	began := time.Now()
	for round := 0; time.Since(began) < killTimeout; round++ {
		if s.reap(); s.noDescendants || len(s.tracker.kill(l)) == 0 && l.exited {
			return
		}
		pause(round)
	}
}

// pause gives killed processes time to die, and longer to those that did not.
func pause(round int) {
	time.Sleep(100 * time.Microsecond << min(round/4, 6))
}

func (s *supervisor) acceptSocket() bool {
	_, fds, open := s.readMessage(controlFD)
	for _, fd := range fds {
		s.sockets = append(s.sockets, &servedSocket{fd: fd})
	}
	return open
}

// readMessage reads what is waiting on a socket, and reports whether it is still open.
func (s *supervisor) readMessage(fd int) (data []byte, fds []int, open bool) {
	n, rightsLen, _, _, err := unix.Recvmsg(fd, s.buffer, s.rights, 0)
	if err != nil {
		return nil, nil, err == unix.EINTR
	}
	return s.buffer[:n], parseRights(s.rights[:rightsLen]), n > 0
}

func parseRights(control []byte) (fds []int) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for i := range messages {
		passed, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range passed {
			unix.CloseOnExec(fd)
		}
		fds = append(fds, passed...)
	}
	return fds
}

func (s *supervisor) receive(socket *servedSocket) {
	data, fds, open := s.readMessage(socket.fd)
	if !open {
		socket.hungUp = true
		return
	}
	socket.in, socket.passed = append(socket.in, data...), append(socket.passed, fds...)
	for {
		kind, payload, rest, ok := cutFrame(socket.in)
		if !ok {
			return
		}
		s.serve(socket, kind, payload)
		socket.in = append(socket.in[:0], rest...)
	}
}

func (s *supervisor) serve(socket *servedSocket, kind frameKind, payload decoder) {
	switch kind {
	case frameLaunch:
		s.launch(socket, payload)
	case frameRenumber:
		if s.numbering != nil {
			*s.numbering = numbering{}
		}
	case frameStop:
		if socket.launch != nil {
			socket.launch.stop(time.Duration(payload.int()))
		}
	case frameInput:
		s.serveInput(socket.launch, payload)
	case frameKill:
		socket.done(s.killAll())
	case frameLate:
		var answer encoder
		if s.droppedOutput {
			answer.string("dropped")
		}
		s.droppedOutput = false
		socket.queue(frameDone, answer)
	case frameConfine:
		socket.done(confine(payload.string(), payload.strings()))
	case frameCover:
		socket.done(s.covers.replace(payload))
	case frameSocket:
		fd, err := unix.Socket(int(payload.int()), unix.SOCK_STREAM, 0)
		if err == nil {
			err = unix.Sendmsg(socket.fd, appendFrame(nil, frameDone, nil), unix.UnixRights(fd), nil, 0)
			unix.Close(fd)
		}
		if err != nil {
			socket.done(err)
		}
	}
}

func (socket *servedSocket) queue(kind frameKind, payload []byte) {
	socket.out = appendFrame(socket.out, kind, payload)
}

func (socket *servedSocket) done(err error) {
	var text []byte
	if err != nil {
		text = []byte(err.Error())
	}
	socket.queue(frameDone, text)
}

func (socket *servedSocket) flush() {
	for rest := socket.out; len(rest) > 0; {
		n, err := unix.Write(socket.fd, rest)
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			socket.hungUp = true
			break
		}
		rest = rest[n:]
	}
	socket.out = socket.out[:0]
}
