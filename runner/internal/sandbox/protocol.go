package sandbox

import (
	"encoding/binary"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// A frame is a kind, a four-byte length and a payload. Both ends are built from the
// same source, so frames are not validated.
type frameKind byte

const frameHeader = 5

const (
	// Requests. Closing a socket for writing aborts its launch.
	frameLaunch   frameKind = iota
	frameRenumber           // not answered
	frameStop
	frameKill
	frameConfine
	frameCover
	frameSocket
	frameLate  // answered by a frameDone that is not empty if watched output was dropped
	frameInput // of a dialog; answered by a frameLook

	// Replies.
	frameStarted
	frameStdout
	frameStderr
	frameTerminal // written to a terminal that is neither stdout nor stderr
	frameLook
	frameModes // of a dialog's terminal, when the program has exited
	frameEnded
	frameNotStarted
	frameDone // empty, or the text of an error
)

func appendFrame(buf []byte, kind frameKind, payload []byte) []byte {
	buf = binary.LittleEndian.AppendUint32(append(buf, byte(kind)), uint32(len(payload)))
	return append(buf, payload...)
}

// cutFrame splits off the first frame of buf, if all of it is there.
func cutFrame(buf []byte) (kind frameKind, payload, rest []byte, ok bool) {
	if len(buf) < frameHeader {
		return 0, nil, buf, false
	}
	end := frameHeader + int(binary.LittleEndian.Uint32(buf[1:]))
	if len(buf) < end {
		return 0, nil, buf, false
	}
	return frameKind(buf[0]), buf[frameHeader:end], buf[end:], true
}

type encoder []byte

func (e *encoder) int(n int64) { *e = binary.AppendVarint(*e, n) }

func (e *encoder) string(s string) {
	e.int(int64(len(s)))
	*e = append(*e, s...)
}

func (e *encoder) strings(list []string) {
	e.int(int64(len(list)))
	for _, s := range list {
		e.string(s)
	}
}

func (e *encoder) bools(list ...bool) {
	for _, set := range list {
		if set {
			e.int(1)
		} else {
			e.int(0)
		}
	}
}

type decoder []byte

func (d *decoder) int() int64 {
	n, size := binary.Varint(*d)
	*d = (*d)[size:]
	return n
}

func (d *decoder) string() string {
	n := d.int()
	s := string((*d)[:n])
	*d = (*d)[n:]
	return s
}

func (d *decoder) strings() []string {
	list := make([]string, d.int())
	for i := range list {
		list[i] = d.string()
	}
	return list
}

func (d *decoder) bools(list ...*bool) {
	for _, b := range list {
		*b = d.int() != 0
	}
}

// launchRequest is the payload of frameLaunch.
type launchRequest struct {
	path, dir string
	args, env []string
	// With hasStdin and hasStdout, descriptors come with the frame, in that order.
	hasStdin, hasStdout bool
	closeStdout         bool
	isDialog            bool
	// announce asks for frameStarted.
	announce bool
	// unlinkDir removes dir, which is empty, just before the program starts in it.
	unlinkDir   bool
	tty         cases.TTY
	timeout     time.Duration
	outputLimit int64
	signal      syscall.Signal
	signalAfter time.Duration
	signalOn    string
	late        Late
}

func (o *launchRequest) encode(e *encoder) {
	e.string(o.path)
	e.string(o.dir)
	e.strings(o.args)
	e.strings(o.env)
	e.bools(o.hasStdin, o.hasStdout, o.closeStdout, o.announce, o.unlinkDir, o.tty.Stdin, o.tty.Stdout, o.tty.Stderr)
	e.int(int64(o.timeout))
	e.int(o.outputLimit)
	e.int(int64(o.signal))
	e.int(int64(o.signalAfter))
	e.string(o.signalOn)
	e.bools(o.late.Watch, o.isDialog)
	e.int(int64(o.late.Wait))
	e.int(int64(o.late.WaitIfSilent))
}

func (o *launchRequest) decode(d decoder) {
	o.path, o.dir, o.args, o.env = d.string(), d.string(), d.strings(), d.strings()
	d.bools(&o.hasStdin, &o.hasStdout, &o.closeStdout, &o.announce, &o.unlinkDir, &o.tty.Stdin, &o.tty.Stdout, &o.tty.Stderr)
	o.timeout, o.outputLimit = time.Duration(d.int()), d.int()
	o.signal, o.signalAfter, o.signalOn = syscall.Signal(d.int()), time.Duration(d.int()), d.string()
	d.bools(&o.late.Watch, &o.isDialog)
	o.late.Wait, o.late.WaitIfSilent = time.Duration(d.int()), time.Duration(d.int())
}

// ending is the payload of frameEnded.
type ending struct {
	exit         observe.Exit
	elapsed, cpu time.Duration
	peakMemory   int64
	pid, lastPID int
	// noDescendants says that the supervisor has no descendant left.
	noDescendants bool
	outputOpen    bool
}

func (n *ending) encode(e *encoder) {
	e.int(int64(n.exit.Ending))
	e.int(int64(n.exit.Code))
	e.string(n.exit.Detail)
	e.int(int64(n.elapsed))
	e.int(int64(n.pid))
	e.int(int64(n.lastPID))
	e.int(n.peakMemory)
	e.int(int64(n.cpu))
	e.bools(n.noDescendants, n.outputOpen)
}

func (n *ending) decode(d decoder) {
	n.exit = observe.Exit{Ending: observe.Ending(d.int()), Code: int(d.int()), Detail: d.string()}
	n.elapsed, n.pid, n.lastPID = time.Duration(d.int()), int(d.int()), int(d.int())
	n.peakMemory, n.cpu = d.int(), time.Duration(d.int())
	d.bools(&n.noDescendants, &n.outputOpen)
}
