package mutation

import (
	"encoding/gob"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// marker is the first argument of a process that is to be a wrapper. The wrapper
// is the running executable, whichever that is, so it needs no file of its own.
const marker = "--be-a-lockstep-mutant"

// FailedToWrap starts what a wrapper prints when it could not run the oracle.
const FailedToWrap = "lockstep: the mutant could not start:"

func init() {
	if len(os.Args) < 5 || os.Args[1] != marker {
		return
	}
	code, err := wrap(os.Args[2], os.Args[3], os.Args[4:])
	if err != nil {
		fmt.Fprintln(os.Stderr, FailedToWrap, err)
		code = 126
	}
	// Not os.Exit, whose hooks would write coverage data into the sandbox.
	syscall.Exit(code)
}

// wrap asks the controller at socket what to do, and runs the oracle accordingly.
func wrap(socket, path string, argv []string) (code int, err error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return 0, err
	}
	in, out := gob.NewDecoder(conn), gob.NewEncoder(conn)
	var hello greeting
	if err := in.Decode(&hello); err != nil {
		return 0, err
	}
	order := hello.Order
	switch {
	case !hello.Armed:
		return 0, syscall.Exec(path, argv, os.Environ())
	case order.Op == Idle:
		return 0, nil
	}
	files := []uintptr{0, 1, 2}
	taps, err := openTaps(order, files)
	if err != nil {
		return 0, err
	}
	signals := catchSignals()
	pid, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: os.Environ(), Files: files})
	if err != nil {
		return 0, err
	}
	// A controller that has hung up has no use for the id.
	out.Encode(started{pid})
	alterFile := sync.OnceFunc(order.alterFile)
	go serveCalls(in, out, order, alterFile)
	go func() {
		for caught := range signals {
			if number := caught.(syscall.Signal); number != syscall.SIGPIPE && unix.SignalName(number) != order.GroupSignal {
				syscall.Kill(pid, number)
			}
		}
	}()
	var copying sync.WaitGroup
	for _, t := range taps {
		copying.Go(t.copy)
	}

	var status syscall.WaitStatus
	for err = syscall.EINTR; err == syscall.EINTR; {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	if err != nil {
		return 0, err
	}
	for _, t := range taps {
		t.ended.Store(true)
	}
	copying.Wait()
	alterFile()
	switch {
	case order.Op == ExitCode && status.Signaled():
		return 128 + int(status.Signal()), nil
	case order.Op == ExitCode:
		return OtherCode(status.ExitStatus()), nil
	case status.Signaled():
		return 0, dieBy(status.Signal())
	}
	return status.ExitStatus(), nil
}

// catchSignals keeps the wrapper alive for as long as the oracle is. A signal
// that is ignored stays so, for the oracle to inherit.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []syscall.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGPIPE, syscall.SIGALRM, syscall.SIGTERM, syscall.SIGWINCH, syscall.SIGSEGV,
	} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// dieBy ends the process as the oracle ended. Go's runtime keeps its handlers
// for several signals whatever it is told, and only an exec sheds them.
func dieBy(s syscall.Signal) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}); err != nil {
		return err
	}
	return syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("kill -%d $$", s)}, nil)
}

// serveCalls answers the controller until it hangs up.
func serveCalls(in *gob.Decoder, out *gob.Encoder, order Order, alterFile func()) {
	for {
		var c call
		if in.Decode(&c) != nil {
			return
		}
		var r reply
		if c.Request != nil {
			r.Requests = order.alterRequest(*c.Request)
		} else {
			alterFile()
		}
		if out.Encode(r) != nil {
			return
		}
	}
}

// alterFile makes the change to a file, if the order has one. A failure needs no
// report: the change is then not in the observation, and counts for nothing.
func (o Order) alterFile() {
	if !o.Op.OnFiles() {
		return
	}
	root, err := os.OpenRoot(o.Root)
	if err != nil {
		return
	}
	defer root.Close()
	if o.Op == FileExtra {
		root.WriteFile(o.File, []byte(AddedValue), 0o644)
		return
	}
	if o.Glob {
		matches, _ := fs.Glob(root.FS(), o.File)
		i := slices.IndexFunc(matches, func(name string) bool {
			info, err := root.Lstat(name)
			return err == nil && info.Mode().IsRegular() && !slices.Contains(o.Except, name)
		})
		if i < 0 {
			return
		}
		o.File = matches[i]
	}
	info, err := root.Lstat(o.File)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	switch o.Op {
	case FileMissing:
		root.Remove(o.File)
	case FileName:
		root.Rename(o.File, path.Join(path.Dir(o.File), o.Swap.New))
	case FileMode:
		root.Chmod(o.File, info.Mode()&^os.ModePerm|os.FileMode(OtherMode(uint32(info.Mode().Perm()))))
	case FileToken:
		root.Chmod(o.File, info.Mode()|0o600)
		if data, err := root.ReadFile(o.File); err == nil {
			root.WriteFile(o.File, []byte(o.Swap.Apply(string(data))), 0)
		}
		root.Chmod(o.File, info.Mode())
	}
}
