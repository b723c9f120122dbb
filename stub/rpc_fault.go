package stub

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// streamFault returns the fault of a stream that has ended badly, or "".
func (c *call) streamFault() string {
	if c.record.body.open() || c.record.header["Content-Encoding"] != nil {
		return ""
	}
	_, fault := c.record.body.state()
	raw, err := c.record.body.snapshot(&c.scratch)
	if err != nil || fault != "" {
		return fault
	}
	header := observe.Fields(c.record.header)
	if slices.ContainsFunc(header, namesEncoding) {
		c.session.inflating.Lock()
		defer c.session.inflating.Unlock()
	}
	return c.session.envelopeFault(header, raw)
}

// compressionFault returns what is wrong with the encoding that a call names, or with the
// compression of a unary one. Only a route asks, since an upstream may know more encodings.
func (c *call) compressionFault(framing rpcwire.Framing) string {
	encoding := c.record.header.Get(framing.EncodingHeader())
	if get, ok := parseConnectGet(c.record); ok {
		encoding = observe.Lookup(get.header, "content-encoding")
	}
	switch {
	case !rpcwire.IsMessageEncoding(encoding):
		return faultEncoding
	case !framing.Enveloped && rpcwire.IsCompressed(encoding) && c.request().Body.Format == "encoded":
		return faultCompressed
	}
	return ""
}

// faultStatus returns the status for a fault. For compression, it is that of grpc-go in gRPC,
// and that of connect-go in the other protocols.
func faultStatus(fault string, framing rpcwire.Framing) codec.Status {
	code := rpcwire.CodeInvalidArgument
	switch {
	case strings.HasPrefix(fault, faultLimit):
		code = rpcwire.CodeResourceExhausted
	case fault == faultEncoding:
		code = rpcwire.CodeUnimplemented
	case fault == faultCompressed && framing.Protocol == rpcwire.GRPC:
		code = rpcwire.CodeInternal
	}
	return codec.Status{Code: code, Message: fault}
}

// refuseStream answers a whole request whose envelopes are broken.
func (c *call) refuseStream() bool {
	fault := c.streamFault()
	if fault != "" {
		c.refuseCall(fault)
	}
	return fault != ""
}

// refuseCall answers with the status for a fault, and records the fault.
func (c *call) refuseCall(fault string) {
	framing, _ := c.framing()
	status, header := faultStatus(fault, framing), c.w.Header()
	if fault == faultEncoding {
		header.Set(rpcwire.AcceptHeader(framing.EncodingHeader()), rpcwire.MessageEncodings)
	}
	if !framing.Enveloped {
		reply := &rendering{status: status.Code.HTTPStatus(), header: http.Header{"Content-Type": {"application/json"}}, body: status.ConnectJSON()}
		c.record.setReplyInfo(replyInfo{status: reply.status, fault: fault})
		_ = c.send(reply, "") // It fails only if the client has left.
		return
	}
	// The recorded body must not depend on how much of a stream had come.
	c.awaitRequest(c.session.quietTimeout)
	c.record.setReplyInfo(replyInfo{status: http.StatusOK, fault: fault})
	header.Set("Content-Type", c.record.header.Get("Content-Type"))
	c.endStream(framing, status, nil, true)
}

// envelopeFault says what is wrong with the framing or compression of a request's body,
// without holding any of its messages.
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
	encoding := observe.Lookup(header, framing.EncodingHeader())
	if rpcwire.IsCompressed(encoding) {
		allowed = rpcwire.FlagCompressed
	}
	// room is how much more may be decompressed. Past it, only the framing is checked.
	room := s.options.Limits.OutputBytes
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
		message := &io.LimitedReader{R: in, N: size}
		var broken bool
		if prefix[0] == rpcwire.FlagCompressed && size > 0 && room > 0 && rpcwire.IsMessageEncoding(encoding) {
			inflated, err := rpcwire.InflatedSize(encoding, message, room)
			_, tooLarge := errors.AsType[*rpcwire.TooLargeError](err)
			room, broken = room-inflated, err != nil && !tooLarge
		}
		if _, err := in.Discard(int(message.N)); err != nil {
			return faultEnvelope
		}
		if broken {
			return faultCompressed
		}
	}
}
