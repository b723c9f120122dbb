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

// wrapperFlag is the first argument that makes this executable a wrapper, so that no
// second program is needed.
const wrapperFlag = "--be-a-lockstep-mutant"

// FailedToWrap starts what a wrapper prints when it could not run the oracle.
const FailedToWrap = "lockstep: the mutant could not start:"

func init() {
	if len(os.Args) < 5 || os.Args[1] != wrapperFlag {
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
	spec := hello.Spec
	switch {
	case !hello.Active:
		return 0, syscall.Exec(path, argv, os.Environ())
	case spec.Op == Idle:
		return 0, nil
	}
	files := []uintptr{0, 1, 2}
	filters, err := openFilters(spec, files)
	if err != nil {
		return 0, err
	}
	signals := catchSignals()
	pid, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: os.Environ(), Files: files})
	if err != nil {
		return 0, err
	}
	// An error means that the controller is closed, and does not need the id.
	out.Encode(started{pid})
	alterFile := sync.OnceFunc(spec.alterFile)
	go serveCalls(in, out, spec, alterFile)
	go func() {
		for caught := range signals {
			if number := caught.(syscall.Signal); number != syscall.SIGPIPE && unix.SignalName(number) != spec.GroupSignal {
				syscall.Kill(pid, number)
			}
		}
	}()
	var copying sync.WaitGroup
	for _, f := range filters {
		copying.Go(f.copy)
	}

	var status syscall.WaitStatus
	for err = syscall.EINTR; err == syscall.EINTR; {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	if err != nil {
		return 0, err
	}
	for _, f := range filters {
		f.ended.Store(true)
	}
	copying.Wait()
	alterFile()
	switch {
	case spec.Op == ExitCode && status.Signaled():
		return 128 + int(status.Signal()), nil
	case spec.Op == ExitCode:
		return OtherCode(status.ExitStatus()), nil
	case status.Signaled():
		return 0, exitBySignal(status.Signal())
	}
	return status.ExitStatus(), nil
}

// catchSignals keeps the wrapper alive as long as the oracle. An ignored signal stays
// ignored, so that the oracle inherits that.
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

// exitBySignal ends the process with the oracle's signal. The Go runtime always keeps
// its handlers for several signals, and only an exec removes them.
func exitBySignal(s syscall.Signal) error {
	if err := syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}); err != nil {
		return err
	}
	return syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("kill -%d $$", s)}, nil)
}

// serveCalls answers the controller until it hangs up.
func serveCalls(in *gob.Decoder, out *gob.Encoder, spec Spec, alterFile func()) {
	for {
		var c call
		if in.Decode(&c) != nil {
			return
		}
		var r reply
		if c.Request != nil {
			r.Requests = spec.alterRequest(*c.Request)
		} else {
			alterFile()
		}
		if out.Encode(r) != nil {
			return
		}
	}
}

// alterFile changes a file, if the spec says so. It ignores errors: the observation
// then lacks the change, and the mutant is inconclusive.
func (s Spec) alterFile() {
	if !s.Op.OnFiles() {
		return
	}
	root, err := os.OpenRoot(s.Root)
	if err != nil {
		return
	}
	defer root.Close()
	if s.Op == FileExtra {
		root.WriteFile(s.File, []byte(AddedValue), 0o644)
		return
	}
	if s.Glob {
		matches, _ := fs.Glob(root.FS(), s.File)
		i := slices.IndexFunc(matches, func(name string) bool {
			info, err := root.Lstat(name)
			return err == nil && info.Mode().IsRegular() && !slices.Contains(s.Except, name)
		})
		if i < 0 {
			return
		}
		s.File = matches[i]
	}
	info, err := root.Lstat(s.File)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	switch s.Op {
	case FileMissing:
		root.Remove(s.File)
	case FileName:
		root.Rename(s.File, path.Join(path.Dir(s.File), s.Swap.New))
	case FileMode:
		root.Chmod(s.File, info.Mode()&^os.ModePerm|os.FileMode(OtherMode(uint32(info.Mode().Perm()))))
	case FileToken:
		root.Chmod(s.File, info.Mode()|0o600)
		if data, err := root.ReadFile(s.File); err == nil {
			root.WriteFile(s.File, []byte(s.Swap.Apply(string(data))), 0)
		}
		root.Chmod(s.File, info.Mode())
	}
}
