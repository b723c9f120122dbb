package sandbox

import (
	"io"

	"golang.org/x/sys/unix"
)

// A Dialog gives a program its input while it runs.
type Dialog interface {
	// Outputs returns who gets a copy of the two pipes, and who gets the terminal's output.
	Outputs() (stdout, stderr, terminal io.Writer)
	// Talk is called once. The launch goes on after it, until the program ends.
	Talk(*Conversation)
}

// Doing says what the processes of a launch are doing.
type Doing uint8

const (
	// Running means that one is using the processor, or waits for it.
	Running Doing = iota
	// Sleeping means that none reads the input, and one waits for a timer.
	Sleeping
	// Blocked means that all wait for something, which may be input. It is also the
	// answer of a system that does not tell.
	Blocked
	// Listening means that one reads the input, while others wait for something else.
	Listening
	// Reading means that nothing can happen before there is input.
	Reading
)

// Look is the state of a launch. All that the program wrote before it has been delivered.
type Look struct {
	Doing Doing
	// Unread is set while there is input that the program could read.
	Unread bool
	// Raw is set when the program takes single keys from the terminal, and not lines.
	Raw bool
}

// Conversation is a running launch with a dialog. Output is delivered only during its calls.
type Conversation struct {
	follower
	// Left says how the program left the terminal's driver, once it has exited.
	Left []string
}

// inputKind says what a frameInput asks for, besides a look.
type inputKind uint8

const (
	inputKeys inputKind = iota
	inputReply
	inputClose
	inputInterrupt
)

func (x *exchange) converse(d Dialog, stdout, stderr io.Writer) (ending, error) {
	outCopy, errCopy, terminal := d.Outputs()
	c := &Conversation{follower: follower{exchange: x, stdout: io.MultiWriter(stdout, outCopy), stderr: io.MultiWriter(stderr, errCopy), terminal: terminal}}
	for d.Talk(c); !c.ended; {
		c.next()
	}
	return c.end, c.err
}

// Ended reports whether the launch is over.
func (c *Conversation) Ended() bool { return c.ended }

// Look returns the state of the launch. It says nothing once that has ended.
func (c *Conversation) Look() Look { return c.send(inputKeys, nil) }

// Type gives the program input. It does not wait for it to be read.
func (c *Conversation) Type(keys []byte) {
	// A part fits the socket, so that both ends cannot be stuck in a write.
	const most = 16 << 10
	for ; len(keys) > 0; keys = keys[min(len(keys), most):] {
		c.send(inputKeys, keys[:min(len(keys), most)])
	}
}

// Reply answers queries to the terminal, which need not be stdin.
func (c *Conversation) Reply(text []byte) {
	c.send(inputReply, text[:min(len(text), 4<<10)])
}

// CloseInput closes the pipe to stdin after what has been typed.
func (c *Conversation) CloseInput() { c.send(inputClose, nil) }

// Interrupt sends SIGINT to the program's process group.
func (c *Conversation) Interrupt() { c.send(inputInterrupt, nil) }

// Abort kills all that the launch started.
func (c *Conversation) Abort() {
	if !c.ended {
		c.abort()
	}
}

func (c *Conversation) send(kind inputKind, data []byte) (look Look) {
	if c.ended {
		return look
	}
	c.socket.payload.int(int64(kind))
	c.socket.payload.string(string(data))
	// If this fails, the frames that follow say why.
	c.socket.conn.Write(appendFrame(nil, frameInput, c.socket.payload))
	c.socket.payload = c.socket.payload[:0]
	for !c.ended {
		if kind, payload := c.next(); kind == frameLook {
			look.Doing = Doing(payload.int())
			payload.bools(&look.Unread, &look.Raw)
			break
		}
	}
	return look
}

func (c *Conversation) next() (frameKind, decoder) {
	kind, payload := c.follower.next()
	if kind == frameModes {
		local, output := payload.int(), payload.int()
		for _, mode := range [...]struct {
			on   bool
			name string
		}{
			{local&unix.ECHO != 0, "echo"}, {local&unix.ICANON != 0, "line editing"},
			{local&unix.ISIG != 0, "Ctrl-C"}, {output&unix.OPOST != 0, "the translation of line ends"},
		} {
			if !mode.on {
				c.Left = append(c.Left, mode.name+" off")
			}
		}
	}
	return kind, payload
}
