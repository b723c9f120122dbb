package mutation

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/internal/wrapper"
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
	signals := wrapper.CatchSignals()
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
	}
	return 0, wrapper.ExitAs(status)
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

const (
	// lineTimeout is how long the start of a line is held back until its end arrives. A
	// prompt must get through, but a token that is written in two parts should be seen whole.
	lineTimeout = 50 * time.Millisecond
	// heldBytes is more than a pipe holds.
	heldBytes = 1 << 20
)

// streamFilter copies one of the oracle's streams to its real destination, and makes
// the change on the way.
type streamFilter struct {
	readEnd, writeEnd *os.File
	to                int
	op                Op
	swapper           swapper
	// ended is set when the oracle has exited, though its children may not have.
	ended atomic.Bool

	held []byte
	last byte
}

// openFilters replaces each of the spec's streams in files with a filter.
func openFilters(spec Spec, files []uintptr) ([]*streamFilter, error) {
	var filters []*streamFilter
	for _, fd := range spec.Streams {
		if files[fd] != uintptr(fd) {
			continue
		}
		f := &streamFilter{to: fd, op: spec.Op, swapper: swapper{Swap: spec.Swap}}
		if err := f.open(); err != nil {
			return nil, err
		}
		files[fd] = f.writeEnd.Fd()
		if sameFile(1, 2) {
			// After 2>&1 one filter must carry both streams, or their order would change.
			files[1], files[2] = files[fd], files[fd]
		}
		filters = append(filters, f)
	}
	return filters, nil
}

func sameFile(a, b int) bool {
	var x, y unix.Stat_t
	return unix.Fstat(a, &x) == nil && unix.Fstat(b, &y) == nil && x.Dev == y.Dev && x.Ino == y.Ino
}

// open makes a pipe, or a terminal where the oracle would have had one.
func (f *streamFilter) open() (err error) {
	if !term.IsTerminal(f.to) {
		f.readEnd, f.writeEnd, err = os.Pipe()
		return err
	}
	if f.readEnd, f.writeEnd, err = pty.Open(); err != nil {
		return err
	}
	state, err := term.GetState(f.to)
	if err != nil {
		return err
	}
	size, err := unix.IoctlGetWinsize(f.to, unix.TIOCGWINSZ)
	if err != nil {
		return err
	}
	if err := term.Restore(int(f.writeEnd.Fd()), state); err != nil {
		return err
	}
	return unix.IoctlSetWinsize(int(f.writeEnd.Fd()), unix.TIOCSWINSZ, size)
}

// copy returns when the stream ends, or is silent after the oracle's exit. If the
// reader has gone it closes the pipe, so that the oracle's writes fail too.
func (f *streamFilter) copy() {
	f.writeEnd.Close()
	defer f.readEnd.Close()
	fd, buffer := int(f.readEnd.Fd()), make([]byte, 64<<10)
	for late := 0; late < heldBytes; {
		ended := f.ended.Load()
		var ready unix.FdSet
		ready.Set(fd)
		n, err := unix.Select(fd+1, &ready, nil, nil, new(unix.NsecToTimeval(int64(lineTimeout))))
		if err == syscall.EINTR {
			continue
		}
		if err != nil || n == 0 && ended {
			break
		}
		release := len(f.held)
		if n > 0 {
			if n, err = syscall.Read(fd, buffer); err == syscall.EINTR || err == syscall.EAGAIN {
				continue
			} else if n <= 0 {
				break // a terminal ends in EIO
			}
			f.held, f.last = append(f.held, buffer[:n]...), buffer[n-1]
			if release = len(f.held); f.op == StreamToken && release < heldBytes {
				release = bytes.LastIndexByte(f.held, '\n') + 1
			}
			if ended {
				late += n
			}
		}
		if f.op == FinalNewline && f.last == '\n' {
			release = len(f.held) - 1
		}
		if !f.write(f.held[:release]) {
			return
		}
		f.held = f.held[release:]
	}
	switch {
	case f.op == FinalNewline && f.last == '\n':
		f.held = f.held[:len(f.held)-1]
	case f.op == FinalNewline && f.last != 0:
		f.held = append(f.held, '\n')
	}
	f.write(f.held)
}

func (f *streamFilter) write(data []byte) bool {
	for data = []byte(f.swapper.next(string(data))); len(data) > 0; {
		n, err := syscall.Write(f.to, data)
		if err != nil && err != syscall.EINTR && err != syscall.EAGAIN {
			return false
		}
		data = data[max(n, 0):]
	}
	return true
}
