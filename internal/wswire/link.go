package wswire

import (
	"bufio"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/lockstep/lockstep/internal/observe"
)

// The parts of a frame's first two bytes (RFC 6455, 5.2).
const (
	finalBit, maskBit = 0x80, 0x80
	opcodeBits        = 0x0F
	lengthBits        = 0x7F
	opcodeClose       = 8
)

// errDropped is the end of a connection between two frames.
var errDropped = errors.New("the connection ended without a close frame")

// A link stands between the library and the socket. It follows the frames' heads, for
// what the library cannot do or forgives:
//
//   - It takes the end of the input for the end of a message, and a server's masked frame for a plain one.
//   - It panics on a close frame within a compressed message.
//   - It drops the messages that come after it has sent a close frame, so the link sends that.
//   - It answers a close frame at once, which would race with the script's next message.
type link struct {
	net.Conn
	in       *bufio.Reader
	isClient bool
	maxFrame int64
	// atEnd is called before a close frame or an error is passed on.
	atEnd func()

	// head and left are what has not been passed on of the current frame.
	head []byte
	left int64
	err  error
	// fragmented is set while a message lacks its last frame.
	fragmented bool

	writing sync.Mutex
	muted   bool
}

func (l *link) Read(p []byte) (n int, err error) {
	if l.err == nil && len(l.head) == 0 && l.left == 0 {
		if l.err = l.readHead(); l.err == nil && l.head[0]&opcodeBits == opcodeClose {
			l.atEnd()
		}
	}
	switch {
	case l.err != nil:
		l.atEnd()
		return 0, l.err
	case len(l.head) > 0:
		n = copy(p, l.head)
		l.head = l.head[n:]
		return n, nil
	}
	n, err = l.in.Read(p[:min(int64(len(p)), l.left)])
	if l.left -= int64(n); err != nil && l.left > 0 {
		l.err = ErrCutShort
	}
	return n, nil
}

func (l *link) readHead() error {
	head := make([]byte, 2, 14)
	if n, _ := io.ReadFull(l.in, head); n == 0 {
		return errDropped
	} else if n < len(head) {
		return ErrCutShort
	}
	length, masked := uint64(head[1]&lengthBits), head[1]&maskBit != 0
	switch opcode := head[0] & opcodeBits; {
	case masked == l.isClient:
		return ErrBrokenFrame
	case opcode < opcodeClose:
		l.fragmented = head[0]&finalBit == 0
	case opcode == opcodeClose && l.fragmented:
		return ErrCutShort
	}
	// A length must have its shortest form.
	lengthBytes, least := 0, uint64(0)
	switch length {
	case 126:
		lengthBytes, least = 2, 126
	case 127:
		lengthBytes, least = 8, 1<<16
	}
	if head = head[:2+lengthBytes]; masked {
		head = head[:len(head)+4]
	}
	if _, err := io.ReadFull(l.in, head[2:]); err != nil {
		return ErrCutShort
	}
	if lengthBytes > 0 {
		var wide [8]byte
		copy(wide[8-lengthBytes:], head[2:])
		length = binary.BigEndian.Uint64(wide[:])
	}
	switch {
	case length < least || length >= 1<<63:
		return ErrBrokenFrame
	case int64(length) > l.maxFrame:
		return &observe.LimitError{Key: limitBytes, Max: l.maxFrame}
	}
	l.head, l.left = head, int64(length)
	return nil
}

// Write ignores failure. Timing decides whether a write notices that the peer has
// left, and the reading side always does.
func (l *link) Write(p []byte) (int, error) {
	l.send(p, false)
	return len(p), nil
}

// Close leaves the socket to its owner.
func (l *link) Close() error { return nil }

func (l *link) send(p []byte, last bool) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if !l.muted && len(p) > 0 {
		_, _ = l.Conn.Write(p)
	}
	l.muted = l.muted || last
}

// sendClose sends the last frame. Its payload has at most 125 bytes.
func (l *link) sendClose(payload []byte) {
	frame := []byte{finalBit | opcodeClose, byte(len(payload))}
	var key [4]byte
	if l.isClient {
		rand.Read(key[:])
		frame[1] |= maskBit
		frame = append(frame, key[:]...)
	}
	for i, c := range payload {
		frame = append(frame, c^key[i%4])
	}
	l.send(frame, true)
}
