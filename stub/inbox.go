package stub

import (
	"bufio"
	"encoding/binary"
	"io"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// An inbox reads the messages of a stream as they come. It keeps only the first
// and the latest.
type inbox struct {
	call    *call
	framing rpcwire.Framing
	follow  *bodyReader
	source  io.Reader

	count        int
	first, last  rpcwire.Frame
	firstMessage *Value
	ended        bool
	// awaited counts the messages that get has waited for.
	awaited int
}

func (c *call) messages() *inbox {
	if c.inbox == nil {
		framing, _ := c.framing()
		follow := &bodyReader{ctx: c.session.ctx, body: &c.record.body}
		if c.inbox = (&inbox{call: c, framing: framing, follow: follow, source: follow}); framing.Text {
			c.inbox.source = rpcwire.NewTextReader(follow)
		}
	}
	return c.inbox
}

// await reads up to the message with this index, and reports whether it came
// before the stream ended or the client had been quiet for patience.
func (in *inbox) await(index int, patience time.Duration) bool {
	c := in.call
	for in.count <= index && !in.ended {
		if c.duplex && c.record.body.await(c.session.ctx, in.follow.offset, patience) == errQuiet {
			return false
		}
		frame, err := rpcwire.ReadFrame(in.source, min(c.session.options.Limits.OutputBytes, codec.MaxDecoded))
		if in.ended = err != nil; in.ended {
			break
		}
		if in.count++; in.count == 1 {
			in.first = frame
		}
		in.last = frame
	}
	return in.count > index
}

func (in *inbox) get(index int) *Value {
	// Asking again must not mean waiting again.
	if index >= in.awaited {
		in.awaited = index + 1
		in.await(index, in.call.session.patience)
	}
	switch {
	case in.count == 0:
		return nil
	case index > 0:
		return in.decode(in.last)
	case in.firstMessage == nil:
		in.firstMessage = in.decode(in.first)
	}
	return in.firstMessage
}

func (in *inbox) decode(frame rpcwire.Frame) *Value {
	c := in.call
	data, err := frame.Payload(c.record.header.Get(in.framing.EncodingHeader()), codec.MaxDecoded)
	if err != nil {
		return nil
	}
	message, _ := c.method().Input.Decode(in.framing.Codec, data, c.session.options.Limits.Depth)
	return message
}

// envelopeFault says what is wrong with the framing of a request's body, without
// holding any of its messages.
func (s *Session) envelopeFault(header []Field, body observe.Blob) string {
	framing, ok := rpcwire.ParseFraming(observe.Lookup(header, "content-type"))
	if !ok || !framing.Enveloped {
		return ""
	}
	var source io.Reader = body.Reader()
	if framing.Text {
		source = rpcwire.NewTextReader(source)
	}
	in := bufio.NewReaderSize(source, int(min(body.Len(), 32<<10)))
	var allowed byte
	if rpcwire.IsCompressed(observe.Lookup(header, framing.EncodingHeader())) {
		allowed = rpcwire.FlagCompressed
	}
	for {
		var prefix [5]byte
		if _, err := io.ReadFull(in, prefix[:]); err == io.EOF {
			return ""
		} else if err != nil || prefix[0]&^allowed != 0 {
			return faultEnvelope
		}
		size := int64(binary.BigEndian.Uint32(prefix[1:]))
		if size > s.options.Limits.OutputBytes {
			return faultLimit + limitOutputBytes
		}
		if _, err := in.Discard(int(size)); err != nil {
			return faultEnvelope
		}
	}
}
