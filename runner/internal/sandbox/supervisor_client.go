package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// replyTimeout is how late a reply of the supervisor may be.
const replyTimeout = killTimeout + 5*time.Second

// supervisorClient is lockstep's end of one supervisor.
type supervisorClient struct {
	// cmd is the supervisor or, in a PID namespace, its parent. pid is always the
	// supervisor's, as lockstep sees it.
	cmd     *exec.Cmd
	pid     int
	control *net.UnixConn
	stderr  tail
	boxDir  string
	// covers is what the supervisor has of Box.covers, under the same lock.
	covers string
	// renumber puts frameRenumber before the next launch, which saves a round trip.
	renumber atomic.Bool
	// failedDials counts lockstep's own connections in the network namespace that have not succeeded.
	failedDials atomic.Int64

	mu   sync.Mutex
	idle []*requestSocket
	// launched counts launches, and settled is what it was when the supervisor
	// was last known to have no descendant.
	launched, settled int
	closed            bool
	closing           sync.Once
}

// requestSocket carries one exchange at a time.
type requestSocket struct {
	client         *supervisorClient
	conn           *net.UnixConn
	buffer, unread []byte
	payload        encoder
	frame          []byte
}

// isolation says which namespaces a supervisor gets.
type isolation uint8

const (
	notConfined isolation = iota
	confined
	confinedWithPIDs
)

// startSupervisor starts a supervisor, and returns when it answers.
func startSupervisor(executable, boxDir string, how isolation) (_ *supervisorClient, err error) {
	if executable == "" {
		executable, err = ownExecutable()
	} else {
		executable, err = filepath.Abs(executable)
	}
	if err != nil {
		return nil, err
	}
	control, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	k := &supervisorClient{control: control, boxDir: boxDir}
	name, role := supervisorName, rolePlain
	if how == confinedWithPIDs {
		name, role = initName, roleInit
	}
	k.cmd = &exec.Cmd{
		Path:       executable,
		Args:       []string{name},
		Env:        supervisorEnv(role),
		Dir:        "/",
		Stderr:     &k.stderr,
		ExtraFiles: []*os.File{far},
		// Out of the terminal's session, Ctrl-C reaches lockstep alone, which can
		// then stop the sides and run their cleanups in order.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if how != notConfined {
		err = isolate(k.cmd.SysProcAttr, how)
	}
	if err == nil {
		err = k.cmd.Start()
	}
	// While this copy is open, the death of the supervisor does not close the socket.
	far.Close()
	if err != nil {
		control.Close()
		return nil, err
	}
	// There is nothing to kill yet, so this only asks for an answer. Without it, a
	// supervisor that dies at start-up would look as if the first side had killed it.
	if k.ask(frameKill, nil) != nil {
		k.close()
		if how == confinedWithPIDs && k.cmd.ProcessState.ExitCode() == exitRefused {
			return nil, errors.New(strings.TrimSpace(k.stderr.String()))
		}
		return nil, fmt.Errorf("the supervisor ended before it was ready (%s), and no side has run. It is a second copy of a program that imports lockstep, "+
			"so an init function of that program may have failed; set runner.Options.Supervisor to a program without that function\n%s",
			k.cmd.ProcessState, strings.TrimSpace(k.stderr.String()))
	}
	if k.pid = k.cmd.Process.Pid; how == confinedWithPIDs {
		k.pid = supervisorBelow(k.pid)
	}
	return k, nil
}

func socketPair() (near *net.UnixConn, far *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file := os.NewFile(uintptr(fds[0]), "supervisor")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		unix.Close(fds[1])
		return nil, nil, err
	}
	return conn.(*net.UnixConn), os.NewFile(uintptr(fds[1]), "supervisor"), nil
}

func (k *supervisorClient) takeSocket() (*requestSocket, error) {
	k.mu.Lock()
	if n := len(k.idle); n > 0 {
		l := k.idle[n-1]
		k.idle = k.idle[:n-1]
		k.mu.Unlock()
		return l, nil
	}
	k.mu.Unlock()
	conn, far, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("connecting to the sandbox's supervisor: %w", err)
	}
	defer far.Close()
	if _, _, err := k.control.WriteMsgUnix([]byte{0}, unix.UnixRights(int(far.Fd())), nil); err != nil {
		conn.Close()
		return nil, k.lost()
	}
	return &requestSocket{client: k, conn: conn, buffer: make([]byte, 256<<10)}, nil
}

// release makes a socket whose exchange is complete available for another.
func (l *requestSocket) release() {
	k := l.client
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.closed {
		l.conn.Close()
		return
	}
	k.idle = append(k.idle, l)
}

// send sends l.payload, and copies of files.
func (l *requestSocket) send(kind frameKind, files ...*os.File) (err error) {
	if l.frame = l.frame[:0]; kind == frameLaunch && l.client.renumber.Swap(false) {
		l.frame = appendFrame(l.frame, frameRenumber, nil)
	}
	l.frame = appendFrame(l.frame, kind, l.payload)
	l.payload = l.payload[:0]
	var sent int
	if len(files) > 0 {
		var fds []int
		for _, file := range files {
			fds = append(fds, int(file.Fd()))
		}
		sent, _, err = l.conn.WriteMsgUnix(l.frame, unix.UnixRights(fds...), nil)
	}
	if err == nil && sent < len(l.frame) {
		_, err = l.conn.Write(l.frame[sent:])
	}
	if err != nil {
		return l.fail()
	}
	return nil
}

// receive returns the next frame, whose payload is valid until the next call.
func (l *requestSocket) receive() (frameKind, []byte, error) {
	for woken := false; ; {
		kind, payload, rest, ok := cutFrame(l.unread)
		if ok {
			l.unread = rest
			return kind, payload, nil
		}
		held := copy(l.buffer, l.unread)
		n, err := l.conn.Read(l.buffer[held:])
		l.unread = l.buffer[:held+max(n, 0)]
		if errors.Is(err, os.ErrDeadlineExceeded) && !woken {
			// Either lockstep was suspended and the reply is waiting, or a side
			// has stopped the supervisor.
			woken = true
			l.client.cmd.Process.Signal(unix.SIGCONT)
			l.conn.SetReadDeadline(time.Now().Add(replyTimeout))
		} else if err != nil {
			return 0, nil, l.fail()
		}
	}
}

func (l *requestSocket) fail() error {
	l.conn.Close()
	return l.client.lost()
}

// ask sends a request that is answered by frameDone.
func (k *supervisorClient) ask(kind frameKind, payload encoder) error {
	l, err := k.takeSocket()
	if err != nil {
		return err
	}
	l.payload = append(l.payload, payload...)
	l.conn.SetReadDeadline(time.Now().Add(replyTimeout))
	if err := l.send(kind); err != nil {
		return err
	}
	_, text, err := l.receive()
	if err != nil {
		return err
	}
	defer l.release()
	if len(text) > 0 {
		return errors.New(string(text))
	}
	return nil
}

// beginLaunch returns a ticket for settle.
func (k *supervisorClient) beginLaunch() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.launched++
	return k.launched
}

// settle notes that nothing is left of the launches up to ticket.
func (k *supervisorClient) settle(ticket int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.settled = max(k.settled, ticket)
}

// quiet reports whether all that was launched is known to be gone.
func (k *supervisorClient) quiet() bool {
	if k == nil {
		return true
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.closed || k.launched == k.settled
}

func (k *supervisorClient) kill() error {
	if k.quiet() {
		return nil
	}
	k.mu.Lock()
	ticket := k.launched
	k.mu.Unlock()
	if err := k.ask(frameKill, nil); err != nil {
		return err
	}
	k.settle(ticket)
	return nil
}

func (k *supervisorClient) alive() bool {
	if k == nil {
		return false
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.closed
}

// lost gives up a supervisor that no longer answers.
func (k *supervisorClient) lost() error {
	k.close()
	how := k.cmd.ProcessState.String()
	if line, _, _ := strings.Cut(k.stderr.String(), "\n"); line != "" {
		how += ": " + line
	}
	return fmt.Errorf("the sandbox's supervisor ended (%s); a side must not kill its parent process", how)
}

// close returns when the supervisor and its descendants are gone.
func (k *supervisorClient) close() {
	k.closing.Do(func() {
		k.mu.Lock()
		for _, l := range k.idle {
			l.conn.Close()
		}
		k.closed, k.idle = true, nil
		k.mu.Unlock()
		k.control.Close()
		overdue := time.AfterFunc(replyTimeout, func() { k.cmd.Process.Kill() })
		defer overdue.Stop()
		if k.cmd.Wait() != nil {
			killOrphans(k.boxDir)
		}
	})
}
