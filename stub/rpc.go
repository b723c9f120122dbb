package stub

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// framing returns the RPC protocol that the request could be in.
func (c *call) framing() (rpcwire.Framing, bool) {
	if c.record.method == http.MethodPost {
		return rpcwire.ParseFraming(c.record.header.Get("Content-Type"))
	}
	get, ok := parseConnectGet(c.record)
	return rpcwire.Framing{Protocol: rpcwire.Connect, Codec: get.codec}, ok
}

func (c *call) isEnveloped() bool {
	if c.record.method != http.MethodPost {
		return false
	}
	framing, ok := c.framing()
	return ok && framing.Enveloped
}

// unknownMethod is used for a method that no proto describes. It may stream both ways.
var unknownMethod = codec.Method{ClientStream: true, ServerStream: true}

func (c *call) method() *codec.Method {
	if c.rpc == nil {
		c.rpc = &unknownMethod
		if schema, err := c.session.schema(); err != nil {
			c.session.fail(err)
		} else if schema != nil {
			known, _ := schema.Method(c.record.path())
			c.rpc = cmp.Or(known, c.rpc)
		}
	}
	return c.rpc
}

// mayBeDuplex reports whether the client may want replies before it has finished.
func (c *call) mayBeDuplex(r *http.Request) bool {
	if r.ProtoMajor < 2 || !c.isEnveloped() {
		return false
	}
	framing, _ := c.framing()
	return !framing.Text && c.method().ClientStream && c.method().ServerStream
}

// checkMessages checks an RPC route's replies against the protos.
func (r *route) checkMessages(schema *codec.Schema) error {
	if r.RPC == "" || placeholder.Has(r.RPC) || strings.ContainsAny(r.RPC, "*{") {
		return nil
	}
	method, err := schema.Method(r.RPC)
	if err != nil {
		return err
	}
	for _, reply := range r.replies {
		if reply.isHTTP() {
			continue
		}
		if len(reply.messages) > 1 && !method.ServerStream {
			return fmt.Errorf("it has %d messages, but %s returns one", len(reply.messages), method.Name)
		}
		for i, message := range reply.messages {
			if slices.ContainsFunc(appendStrings(nil, message), placeholder.Has) {
				continue
			}
			if _, err := method.Output.Encode(rpcwire.CodecProto, message); err != nil {
				return fmt.Errorf("message %d: %w", i+1, err)
			}
		}
	}
	return nil
}

// checkDetails checks the details of a route's errors. Without protos, schema is nil.
func (r *route) checkDetails(schema *codec.Schema) error {
	for _, reply := range r.replies {
		if reply.details != nil && !slices.ContainsFunc(appendStrings(nil, reply.details), placeholder.Has) {
			if _, err := schema.EncodeDetails(reply.details); err != nil {
				return err
			}
		}
	}
	return nil
}

// An rpcReply is a template being sent in the protocol that the client chose.
type rpcReply struct {
	*call
	template *template
	expand   *expander
	framing  rpcwire.Framing
	messages []*Value
	header   http.Header
	// encoding compresses each message.
	encoding string
}

func (c *call) replyRPC(t *template) error {
	r := &rpcReply{call: c, template: t, expand: c.expander(t), messages: t.messages}
	r.framing, _ = c.framing()
	if fault := c.compressionFault(r.framing); fault != "" {
		c.refuseCall(fault)
		return nil
	}
	if len(r.messages) == 0 && t.Error == nil && t.Fault == "" && (!r.framing.Enveloped || !c.method().ServerStream) {
		r.messages = []*Value{codec.NewObject()}
	}
	if r.header = r.expand.fields(t.Headers); r.expand.err != nil {
		return r.expand.err
	}
	// One route serves every protocol, and each has its own name for this header.
	for _, name := range []string{"Content-Encoding", "Connect-Content-Encoding", "Grpc-Encoding"} {
		r.encoding = cmp.Or(r.encoding, r.header.Get(name))
		delete(r.header, name)
	}
	if r.framing.Enveloped {
		return r.sendStream()
	}
	return r.sendUnary()
}

func (r *rpcReply) encode(index int) ([]byte, error) {
	r.replyIndex = index
	message := r.expand.value(r.messages[index])
	if r.expand.err != nil {
		return nil, r.expand.err
	}
	data, err := r.method().Output.Encode(r.framing.Codec, message)
	if err != nil {
		return nil, fmt.Errorf("message %d: %w", index+1, err)
	}
	if rpcwire.IsCompressed(r.encoding) {
		return rpcwire.Compress(r.encoding, data)
	}
	return data, nil
}

func (r *rpcReply) ending() (status codec.Status, trailer http.Header, err error) {
	if failure := r.template.Error; failure != nil {
		status.Code, _ = rpcwire.ParseCode(failure.Code)
		status.Message = r.expand.text(failure.Message)
	}
	if details := r.template.details; details != nil && len(details.Items) > 0 {
		schema, _ := r.session.schema() // The session has been told of an error.
		status.Details, err = schema.EncodeDetails(r.expand.value(details))
	}
	trailer = r.expand.fields(r.template.Trailers)
	return status, trailer, cmp.Or(r.expand.err, err)
}

func (r *rpcReply) sendUnary() error {
	status, trailer, err := r.ending()
	if err != nil {
		return err
	}
	reply := &rendering{status: status.Code.HTTPStatus(), header: r.header}
	for name, values := range trailer {
		reply.header["Trailer-"+name] = values
	}
	contentType := r.framing.ContentType()
	switch {
	case len(r.messages) > 1 || r.method() != &unknownMethod && (r.method().ClientStream || r.method().ServerStream):
		r.refuse(http.StatusUnsupportedMediaType, "this method streams, and the request is unary")
		return nil
	case status.Code != rpcwire.CodeOK:
		reply.body, contentType = status.ConnectJSON(), "application/json"
	case len(r.messages) == 1:
		if reply.body, err = r.encode(0); err != nil {
			return err
		}
		if r.encoding != "" {
			reply.header.Set("Content-Encoding", r.encoding)
		}
	}
	if reply.header["Content-Type"] == nil {
		reply.header.Set("Content-Type", contentType)
	}
	return r.deliver(reply, r.template)
}

func (r *rpcReply) sendStream() error {
	fault := r.template.Fault
	if len(r.messages) == 0 && (fault == reset || fault == hang) {
		return r.deliver(&rendering{}, r.template)
	}
	r.record.setReplyInfo(replyInfo{status: http.StatusOK})
	r.sleep(r.template.Delay)
	header := r.w.Header()
	header.Set("Content-Type", r.record.header.Get("Content-Type"))
	if maps.Copy(header, r.header); r.encoding != "" {
		header.Set(r.framing.EncodingHeader(), r.encoding)
	}
	if len(r.header) > 0 {
		r.flush()
	}
	var flags byte
	if rpcwire.IsCompressed(r.encoding) {
		flags = rpcwire.FlagCompressed
	}

	// Send one message for each of the client's. If the client sends nothing for turnTimeout, it
	// is waiting for more replies, so send all the rest.
	inTurn := r.duplex
	for i := range r.messages {
		if inTurn {
			inTurn = r.call.messages().await(i, r.session.turnTimeout)
		}
		data, err := r.encode(i)
		if err != nil {
			return err
		}
		frame := rpcwire.AppendFrame(nil, flags, data)
		if fault == truncate && i == len(r.messages)-1 {
			frame = frame[:len(frame)/2]
		}
		r.writeFrame(r.framing, frame)
		r.flush()
	}
	status, trailer, err := r.ending()
	if err != nil {
		return err
	}
	if fault != hang && r.duplex && r.awaitRequest(r.session.quietTimeout) {
		if broken := r.streamFault(); broken != "" {
			status = faultStatus(broken, r.framing)
		}
	}
	if fault != "" {
		r.playFault(fault, true)
	}
	r.endStream(r.framing, status, trailer, !r.started)
	return nil
}

func (c *call) writeFrame(framing rpcwire.Framing, frame []byte) {
	if framing.Text {
		frame = base64.StdEncoding.AppendEncode(nil, frame)
	}
	c.write(frame)
}

// endStream sends the status. A gRPC reply with only a status has it in the headers, because
// clients retry only that form.
func (c *call) endStream(framing rpcwire.Framing, status codec.Status, trailer http.Header, alone bool) {
	switch {
	case framing.Protocol == rpcwire.Connect:
		c.writeFrame(framing, rpcwire.AppendFrame(nil, rpcwire.FlagEndStream, status.EndStream(trailer)))
	case framing.Protocol == rpcwire.GRPCWeb:
		c.writeFrame(framing, rpcwire.AppendFrame(nil, rpcwire.FlagTrailers, rpcwire.WebTrailer(status.GRPCTrailer(trailer))))
	case alone:
		maps.Copy(c.w.Header(), status.GRPCTrailer(trailer))
		c.writeHeader(http.StatusOK)
	default:
		c.setTrailers(status.GRPCTrailer(trailer))
	}
}

// A messageReader reads the messages of a stream as they arrive. It keeps only the first and
// the latest.
type messageReader struct {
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

func (c *call) messages() *messageReader {
	if c.messageReader == nil {
		framing, _ := c.framing()
		follow := &bodyReader{ctx: c.session.ctx, body: &c.record.body}
		c.messageReader = &messageReader{call: c, framing: framing, follow: follow, source: follow}
		if framing.Text {
			c.messageReader.source = rpcwire.NewTextReader(follow)
		}
	}
	return c.messageReader
}

// await reads up to the message with this index, and reports whether it came
// before the stream ended or the client had been quiet for quietTimeout.
func (in *messageReader) await(index int, quietTimeout time.Duration) bool {
	c := in.call
	for in.count <= index && !in.ended {
		if c.duplex && c.record.body.await(c.session.ctx, in.follow.offset, quietTimeout) == errQuiet {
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

func (in *messageReader) get(index int) *Value {
	// Wait only once for each message.
	if index >= in.awaited {
		in.awaited = index + 1
		in.await(index, in.call.session.quietTimeout)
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

func (in *messageReader) decode(frame rpcwire.Frame) *Value {
	c := in.call
	data, err := frame.Payload(c.record.header.Get(in.framing.EncodingHeader()), codec.MaxDecoded)
	if err != nil {
		return nil
	}
	message, _ := c.method().Input.Decode(in.framing.Codec, data, c.session.options.Limits.Depth)
	return message
}
