package record

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/lockstep/lockstep/cmd/internal/project"
	"github.com/lockstep/lockstep/internal/operand"
	"github.com/lockstep/lockstep/internal/shell"
	"github.com/lockstep/lockstep/internal/trace"
	"github.com/lockstep/lockstep/internal/wrapper"
)

const (
	// shimFlag makes this executable act as the program. The shim's folder follows it.
	shimFlag = "--record-shim"

	shimMisses = "recorded through a shim on PATH, which misses calls by path or with PATH reset, files that no argument names, " +
		"what is typed at a terminal, and use of the network or of other folders"
)

// shimSettings is what a shim reads from its folder.
type shimSettings struct {
	Surroundings *surroundings
	Program      *program
}

func init() {
	if len(os.Args) > 2 && os.Args[1] == shimFlag {
		if err := actAsProgram(os.Args[2], os.Args[3:]); err != nil {
			fmt.Fprintln(os.Stderr, "lockstep:", err)
		}
		os.Exit(126)
	}
}

// runWithShims runs the tests with a script on PATH for each program.
func (r *recorder) runWithShims(ctx context.Context) (status syscall.WaitStatus, err error) {
	self, err := os.Executable()
	if err != nil {
		return status, err
	}
	spool, err := os.MkdirTemp("", "lockstep-record-")
	if err != nil {
		return status, err
	}
	defer os.RemoveAll(spool)
	path := os.Getenv("PATH")
	for i, p := range r.programs {
		dir := filepath.Join(spool, strconv.Itoa(i))
		script := "#!/bin/sh\nexec " + shell.Join([]string{self, shimFlag, dir}, shell.SingleQuote) + ` "$@"` + "\n"
		if err := errors.Join(os.MkdirAll(dir+"/bin", 0o700), os.WriteFile(dir+"/bin/"+p.Name, []byte(script), 0o700),
			writeGob(dir+"/settings", shimSettings{r.surroundings, p})); err != nil {
			return status, err
		}
		path = dir + "/bin:" + path
	}
	restore := setVariables(map[string]string{"PATH": path})
	cmd := r.command()
	err = cmd.Start()
	if restore(); err != nil {
		return status, err
	}
	// Ctrl-C reaches the command by itself, but a signal to this process alone does not.
	defer context.AfterFunc(ctx, func() {
		time.Sleep(500 * time.Millisecond)
		cmd.Process.Signal(syscall.SIGTERM)
	})()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return status, err
	}
	for i, p := range r.programs {
		dir := filepath.Join(spool, strconv.Itoa(i))
		files, err := os.ReadDir(dir)
		if err != nil {
			return status, err
		}
		for _, file := range files {
			if filepath.Ext(file.Name()) != ".call" {
				continue
			}
			var saved call
			if err := readGob(filepath.Join(dir, file.Name()), &saved); err != nil {
				return status, err
			}
			p.calls = append(p.calls, r.restore(p, &saved))
		}
	}
	return cmd.ProcessState.Sys().(syscall.WaitStatus), nil
}

// restore fills in what a call that a shim saved does not carry.
func (r *recorder) restore(p *program, c *call) *call {
	c.surroundings, c.program, c.byPath = r.surroundings, p, map[string]*entry{}
	c.Stdin = r.intern([]byte(c.Stdin))
	c.findNamed()
	for _, e := range c.Entries {
		c.byPath[e.Path], e.Content = e, r.intern([]byte(e.Content))
	}
	return c
}

func writeGob[T any](path string, value T) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(gob.NewEncoder(file).Encode(value), file.Close(), os.Rename(file.Name(), path))
}

func readGob[T any](path string, into *T) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return gob.NewDecoder(file).Decode(into)
}

// actAsProgram runs the real program, saves the call in dir, and ends as the program
// did. It returns only an error.
func actAsProgram(dir string, args []string) error {
	var settings shimSettings
	if err := readGob(dir+"/settings", &settings); err != nil {
		return err
	}
	// The program must find itself on PATH, and not the shim.
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(entry string) bool { return entry == dir+"/bin" })
	os.Setenv("PATH", strings.Join(path, ":"))
	cwd, _ := os.Getwd()
	p := settings.Program
	c := settings.Surroundings.newCall(p, args, os.Environ(), project.RealPath(cwd), func(fd int) string { return "/dev/fd/" + strconv.Itoa(fd) })
	c.TTY.Stdin, c.TTY.Stdout, c.TTY.Stderr, c.streams = term.IsTerminal(0), term.IsTerminal(1), term.IsTerminal(2), nil
	c.useNamed()

	cmd := &exec.Cmd{Path: p.Path, Args: append([]string{p.Name}, args...), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	finishStdin, err := c.followStdin(cmd)
	if err != nil {
		return err
	}
	signals := wrapper.CatchSignals()
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for running := true; running; {
		select {
		case sig := <-signals:
			// The shim's own writes may cause that one.
			if sig != syscall.SIGPIPE {
				c.Signal(sig.(syscall.Signal))
				cmd.Process.Signal(sig)
			}
		case <-ended:
			running = false
		}
	}
	finishStdin()
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	c.onEnd = func() {
		err = writeGob(fmt.Sprintf("%s/%d-%d.call", dir, c.Started.UnixNano(), os.Getpid()), c)
	}
	if c.End(status); err != nil && !errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintln(os.Stderr, "lockstep: a call was not recorded:", err)
	}
	return wrapper.ExitAs(status)
}

// useNamed takes the files and folders that the arguments name for the call's inputs.
func (c *call) useNamed() {
	for _, arg := range c.Args {
		for _, word := range operand.Words(arg) {
			named := resolve(c.Dir, word)
			if descriptorPath.MatchString(named) {
				c.Incomplete = "the shim cannot record " + named
			}
			operand.Walk(c.Dir, word, func(path, spelled string) bool {
				c.Access(trace.Access{Path: path, Spelled: spelled, Use: trace.Read})
				return c.Incomplete == "" && !c.isSystem(named)
			})
		}
	}
	if len(c.streams) > 0 {
		c.Incomplete = "the shim cannot record the FIFO " + c.streams[0].name
	}
}

// followStdin arranges to learn what the program reads from stdin, and returns the
// function to call when it has ended.
func (c *call) followStdin(cmd *exec.Cmd) (finish func(), err error) {
	info, err := os.Stdin.Stat()
	switch {
	case err == nil && info.Mode().IsRegular():
		start, _ := os.Stdin.Seek(0, io.SeekCurrent)
		rest := make([]byte, min(max(info.Size()-start, 0), c.MaxFile+1))
		n, _ := os.Stdin.ReadAt(rest, start)
		return func() {
			if end, _ := os.Stdin.Seek(0, io.SeekCurrent); end != start && c.fits("stdin", int64(n), int64(n)) {
				c.Stdin = string(rest[:n])
			}
		}, nil
	case err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0:
		return func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.Stdin = reader
	input := &stream{name: "stdin", into: &c.Stdin}
	ended, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		defer writer.Close()
		relay(int(reader.Fd()), writer, ended, func(data []byte) { c.received(input, data) })
	}()
	return func() {
		close(ended)
		<-done
		c.streams = append(c.streams, input)
	}, nil
}

// relay offers what waits on stdin to the program's pipe, and takes from stdin only
// as much as the program has read. It ends at the end of the input, or of the program.
func relay(reader int, writer io.Writer, ended <-chan struct{}, taken func([]byte)) {
	pause := func(d time.Duration) (over bool) {
		select {
		case <-ended:
			return true
		case <-time.After(d):
			return false
		}
	}
	// An empty pipe takes this much without blocking.
	buffer := make([]byte, 16<<10)
	for first := true; ; first = false {
		for ready, _ := unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, 1); ready <= 0; ready, _ = unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, 1) {
			if pause(0) {
				return
			}
		}
		n, err := peek(buffer)
		peeked := err == nil
		if !peeked {
			// Reading cannot be undone, so first let a program that reads nothing end.
			if first && pause(100*time.Millisecond) {
				return
			}
			n, _ = unix.Read(0, buffer)
		}
		if n <= 0 {
			return
		}
		writer.Write(buffer[:n])
		left, over := n, false
		for wait := 20 * time.Microsecond; left > 0 && !over; wait = min(2*wait, 5*time.Millisecond) {
			over = pause(wait)
			left, _ = unix.IoctlGetInt(reader, unreadBytes)
		}
		if left < n && peeked {
			io.ReadFull(os.Stdin, buffer[:n-left])
		}
		if taken(buffer[:n-left]); over {
			return
		}
	}
}
