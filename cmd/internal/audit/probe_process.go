package audit

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/wrapper"
)

// probeFlag makes this executable a probe. After it come the socket, the number of
// words in the side's command, the side's executable, and its argv.
const probeFlag = "--be-a-lockstep-probe"

func init() {
	if len(os.Args) > 5 && os.Args[1] == probeFlag {
		own, _ := strconv.Atoi(os.Args[3])
		argv := os.Args[5:]
		own = min(own, len(argv))
		fmt.Fprintln(os.Stderr, "lockstep: the side could not start:", runProbe(os.Args[2], os.Args[4], argv[:own], argv[own:]))
		syscall.Exit(126)
	}
}

// runProbe runs the side as the audit orders, and ends as the side did. It returns only an error.
func runProbe(socket, path string, command, args []string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	p := &probe{out: gob.NewEncoder(conn), told: map[event]bool{}, home: os.Getenv("HOME")}
	if err := errors.Join(p.out.Encode(args), gob.NewDecoder(conn).Decode(&p.order)); err != nil {
		return err
	}
	argv := slices.Concat(command, p.Args)
	if !p.Watch {
		return syscall.Exec(path, argv, os.Environ())
	}
	p.cwd, _ = os.Getwd()
	signals := wrapper.CatchSignals()
	go func() {
		for caught := range signals {
			if pid := int(p.pid.Load()); pid > 0 && caught != syscall.SIGPIPE {
				syscall.Kill(pid, caught.(syscall.Signal))
			}
		}
	}()
	newCommand := func() *exec.Cmd {
		return &exec.Cmd{Path: path, Args: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	}
	result, err := trace.Run(context.Background(), newCommand(), p.executed)
	if errors.Is(err, trace.ErrUnavailable) {
		p.tell(notTraced, err.Error())
		cmd := newCommand()
		if err = cmd.Start(); err == nil {
			p.pid.Store(int64(cmd.Process.Pid))
			cmd.Wait()
			result.Status = cmd.ProcessState.Sys().(syscall.WaitStatus)
		}
	}
	if err != nil {
		return err
	}
	if result.Status.ExitStatus() != 0 {
		p.tell(failed, "")
	}
	return wrapper.ExitAs(result.Status)
}

// A probe watches one launch of a side. It is a trace.Watcher.
type probe struct {
	order
	out       *gob.Encoder
	told      map[event]bool
	pid       atomic.Int64
	home, cwd string
}

// tell sends an event at once, since a server's probe may be killed at any time.
func (p *probe) tell(kind eventKind, text string) {
	if e := (event{kind, text}); !p.told[e] {
		p.told[e] = true
		p.out.Encode(e) // An error means that the audit has ended.
	}
}

func (p *probe) executed(e *trace.Exec) trace.Watcher {
	// The loaded file also shows a copy that has no name, as one in memory.
	if p.Oracle != nil {
		p.checkUse(e.Path, trace.Execute)
		if _, err := os.Stat(e.Path); err != nil {
			p.checkUse(e.Loaded(), trace.Execute)
		}
	}
	if p.pid.CompareAndSwap(0, int64(e.PID)) {
		return p
	}
	return nil
}

func (p *probe) Access(access trace.Access) {
	if p.Oracle != nil {
		p.checkUse(access.Path, access.Use)
	} else {
		p.checkSettings(access)
	}
}

func (p *probe) checkUse(path string, use trace.Use) {
	// A case may give the oracle's file as an input.
	if use&trace.Execute == 0 && (use&trace.Read == 0 || slices.Contains(p.Args, path)) {
		return
	}
	if original, how := p.Oracle.match(path, use&trace.Execute != 0); original != "" {
		p.tell(usedOracle, original+"\x00"+how)
	}
}

func (p *probe) checkSettings(access trace.Access) {
	name := settingsName(filepath.Clean(access.Path), p.home, p.cwd)
	base := filepath.Base(access.Path)
	if name == "" || p.told[event{hadFile, name}] {
		return
	}
	mentions := func(word string) bool { return strings.Contains(word, base) }
	if _, err := os.Lstat(access.Path); err == nil || access.Use&trace.Write != 0 {
		p.tell(hadFile, name)
	} else if access.Use&trace.Execute == 0 && !slices.ContainsFunc(p.Args, mentions) && p.isOwn(access.PID, mentions) {
		p.tell(missedFile, name)
	}
}

// isOwn reports whether a process is the side itself, or a tool that it told to use a
// file. What another tool looks for by itself is that tool's own matter.
func (p *probe) isOwn(pid int, namesFile func(string) bool) bool {
	process, side := &trace.Exec{PID: pid}, &trace.Exec{PID: int(p.pid.Load())}
	mine, errMine := os.Stat(process.Loaded())
	theirs, errTheirs := os.Stat(side.Loaded())
	return errMine == nil && errTheirs == nil && os.SameFile(mine, theirs) || slices.ContainsFunc(process.Args(), namesFile)
}

func (p *probe) Connect(network, address string) {
	if p.Oracle != nil && network == "ip" && p.Oracle.hasAddress(address) {
		p.tell(usedOracle, p.Oracle.Host+"\x00connects to it")
	}
}

func (*probe) Reading(string) func([]byte) { return nil }
func (*probe) Signal(syscall.Signal)       {}
func (*probe) End(syscall.WaitStatus)      {}
