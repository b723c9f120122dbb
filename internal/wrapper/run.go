package wrapper

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Watch is told what a program gets. Signal may be nil.
type Watch struct {
	// Stdin gets what the program read from a pipe, or all the rest of a file that it read from.
	Stdin  func(piece []byte)
	Signal func(syscall.Signal)
	// FileBytes bounds that rest: Stdin gets at most one byte more.
	FileBytes int64
}

// Run runs a program with this process's streams, and passes signals on to it.
func Run(path string, argv []string, watch Watch) (status syscall.WaitStatus, err error) {
	cmd := &exec.Cmd{Path: path, Args: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	finishStdin, err := followStdin(cmd, watch.Stdin, watch.FileBytes)
	if err != nil {
		return status, err
	}
	signals := CatchSignals()
	if err := cmd.Start(); err != nil {
		return status, err
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case sig := <-signals:
			// The wrapper's own writes may cause that one.
			if sig == syscall.SIGPIPE {
				continue
			}
			if cmd.Process.Signal(sig); watch.Signal != nil {
				watch.Signal(sig.(syscall.Signal))
			}
		case <-ended:
			finishStdin()
			return cmd.ProcessState.Sys().(syscall.WaitStatus), nil
		}
	}
}

// followStdin arranges to learn what the program reads from stdin, and returns the
// function to call when it has ended.
func followStdin(cmd *exec.Cmd, taken func([]byte), fileBytes int64) (finish func(), err error) {
	info, err := os.Stdin.Stat()
	switch {
	case err == nil && info.Mode().IsRegular():
		// The program may write to the file, so it is read first.
		var rest bytes.Buffer
		start, _ := os.Stdin.Seek(0, io.SeekCurrent)
		rest.ReadFrom(io.NewSectionReader(os.Stdin, start, fileBytes+1))
		return func() {
			if end, _ := os.Stdin.Seek(0, io.SeekCurrent); end != start {
				taken(rest.Bytes())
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
	ended, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		defer writer.Close()
		relay(int(reader.Fd()), writer, ended, taken)
	}()
	return func() {
		close(ended)
		<-done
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
		n, err := Peek(0, buffer)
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
