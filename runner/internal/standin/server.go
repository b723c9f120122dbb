package standin

import (
	"context"
	"encoding/gob"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/internal/wrapper"
)

// Serve gives each call that reaches the socket to handle, in a goroutine of its own. stop
// ends the calls' context, and returns when handle has.
func Serve(socket string, handle func(context.Context, *Call)) (stop func(), err error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		// Closed after an error too, so that no stand-in waits for an answer.
		defer listener.Close()
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			running.Go(func() { serveCall(ctx, conn, handle) })
		}
	})
	return func() {
		listener.Close()
		cancel()
		running.Wait()
	}, nil
}

// Call is a stand-in that waits for its answer.
type Call struct {
	Request
	stdin int
	in    *gob.Decoder
	out   *gob.Encoder
}

// serveCall drops a stand-in that was killed before it had said what it is.
func serveCall(ctx context.Context, conn *net.UnixConn, handle func(context.Context, *Call)) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, _ := conn.ReadMsgUnix(make([]byte, 1), control)
	messages, _ := syscall.ParseSocketControlMessage(control[:max(n, 0)])
	if len(messages) == 0 {
		return
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return
	}
	c := &Call{stdin: fds[0], in: gob.NewDecoder(conn), out: gob.NewEncoder(conn)}
	defer c.closeStdin()
	if c.in.Decode(&c.Request) == nil {
		handle(ctx, c)
	}
}

func (c *Call) closeStdin() {
	if c.stdin >= 0 {
		unix.Close(c.stdin)
	}
	c.stdin = -1
}

// Reply lets the stand-in go on. One that was killed meanwhile needs no answer.
func (c *Call) Reply(answer Answer) { c.out.Encode(answer) }

// Run has the stand-in run a program, and copies what that reads from stdin to w.
func (c *Call) Run(program Answer, w io.Writer) error {
	// A writer must see the pipe break when the program closes it.
	c.closeStdin()
	c.Reply(program)
	for {
		var piece []byte
		if c.in.Decode(&piece) != nil {
			return nil
		}
		if _, err := w.Write(piece); err != nil {
			return err
		}
		c.out.Encode(true)
	}
}

// Reading says how a faked program treats its input.
type Reading struct {
	// Take reads to the end. Without it a file, or a pipe that the caller shares, is left as it was.
	Take bool
	// Patience is how long an open pipe may be silent before the call is answered. Some callers never close it.
	Patience time.Duration
}

// ReadStdin copies the call's input to w, and calls ready once, when the call can be answered. It
// tells ready whether the input had ended by then. What comes later is still copied, but a caller
// may drop it when the program has gone. A terminal is never read.
func (c *Call) ReadStdin(ctx context.Context, w io.Writer, how Reading, ready func(ended bool)) error {
	var once sync.Once
	giveUp := func() { once.Do(func() { ready(false) }) }
	defer once.Do(func() { ready(true) })
	var st unix.Stat_t
	if err := unix.Fstat(c.stdin, &st); err != nil {
		return err
	}
	switch kind := st.Mode & unix.S_IFMT; {
	case kind == unix.S_IFREG:
		file := os.NewFile(uintptr(c.stdin), "stdin")
		c.stdin = -1
		defer file.Close()
		start, _ := file.Seek(0, io.SeekCurrent)
		if how.Take {
			file.Seek(0, io.SeekEnd)
		}
		_, err := io.Copy(w, io.NewSectionReader(file, start, st.Size))
		return err
	case kind != unix.S_IFIFO && kind != unix.S_IFSOCK:
		return nil
	case c.SharedStdin && !how.Take:
		if !c.awaitEnd(ctx, how.Patience) {
			giveUp()
			return nil
		}
		return c.peek(w)
	}
	buffer := make([]byte, 64<<10)
	// After the run, a writer that lives on must not keep this loop going.
	for last, late := time.Now(), 0; late < 16; {
		ended := ctx.Err() != nil
		if c.poll(unix.POLLIN) == 0 {
			if ended || time.Since(last) > how.Patience && !how.Take {
				giveUp()
			}
			if ended {
				return nil
			}
			continue
		}
		n, err := unix.Read(c.stdin, buffer)
		if err == unix.EINTR || err == unix.EAGAIN {
			continue
		} else if n <= 0 {
			return nil
		}
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		if last = time.Now(); ended {
			late++
		}
	}
	giveUp()
	return nil
}

// poll waits a moment for the events, and returns those that came.
func (c *Call) poll(events int16) int16 {
	fds := []unix.PollFd{{Fd: int32(c.stdin), Events: events}}
	for _, err := unix.Poll(fds, 5); err == unix.EINTR; _, err = unix.Poll(fds, 5) {
	}
	return fds[0].Revents
}

// awaitEnd reports whether the input's writer has finished, and reads nothing.
func (c *Call) awaitEnd(ctx context.Context, patience time.Duration) bool {
	// This is POLLRDHUP, for a socket. Only Linux tells that an input is shared.
	const shutDown = 0x2000
	for deadline := time.Now().Add(patience); c.poll(shutDown)&(shutDown|unix.POLLHUP) == 0; {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (c *Call) peek(w io.Writer) error {
	// No pipe holds more.
	buffer := make([]byte, 1<<20)
	n, err := wrapper.Peek(c.stdin, buffer)
	if err == nil {
		_, err = w.Write(buffer[:n])
	}
	return err
}
