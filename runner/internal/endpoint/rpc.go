package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// call is an rpc step with its placeholders expanded and its defaults chosen.
type call struct {
	// method has no types when no proto describes it.
	method   codec.Method
	schema   *codec.Schema
	framing  rpcwire.Framing
	messages []*codec.Value
}

// RPC makes a call over Connect, gRPC or gRPC-Web. It sends every message and
// ends its side of the stream without waiting for replies.
func (v *Conversation) RPC(ctx context.Context, spec *cases.RPC, sideHeaders []cases.Field) (step observe.Step, err error) {
	c, err := v.planCall(spec)
	if err != nil {
		return step, fmt.Errorf("rpc: %w", err)
	}
	r, err := v.buildCall(c, sideHeaders, spec.Headers)
	if err != nil {
		return step, fmt.Errorf("rpc %s: %w", c.method.Name, err)
	}
	start := time.Now()
	response, err := v.do(ctx, r)
	if err == nil && response.StatusCode == http.StatusHTTPVersionNotSupported && c.framing.Enveloped && !r.http2 {
		// Only this refusal shows that an untyped stream is bidirectional.
		response.Body.Close()
		r.http2 = true
		response, err = v.do(ctx, r)
	}
	if err != nil {
		return unanswered(ctx, r, start, err)
	}
	raw, exit, err := v.readBody(ctx, response)
	if err != nil {
		return step, err
	}
	step = observe.Step{Exit: exit, Elapsed: time.Since(start)}
	err = v.readCall(&step, c, response, raw)
	return step, err
}

func (v *Conversation) planCall(spec *cases.RPC) (*call, error) {
	texts, err := expandAll(v.vars, spec.Method, cmp.Or(spec.Protocol, rpcwire.Connect), spec.Codec)
	if err != nil {
		return nil, err
	}
	name, protocol, codecName := texts[0], texts[1], texts[2]
	if protocol != rpcwire.Connect && protocol != rpcwire.GRPC && protocol != rpcwire.GRPCWeb {
		return nil, fmt.Errorf("unknown protocol %q; use connect, grpc or grpc-web", protocol)
	}
	if codecName != "" && codecName != rpcwire.CodecJSON && codecName != rpcwire.CodecProto {
		return nil, fmt.Errorf("unknown codec %q; use json or proto", codecName)
	}
	c := &call{method: codec.Method{Name: strings.TrimPrefix(name, "/")}}
	for _, message := range spec.Messages {
		if message, err = placeholder.JSON(message, v.vars); err != nil {
			return nil, err
		}
		c.messages = append(c.messages, message)
	}
	if c.schema, err = codec.LoadSchema(spec.Protos); err != nil {
		return nil, err
	}
	c.framing = rpcwire.Framing{Protocol: protocol, Codec: cmp.Or(codecName, rpcwire.CodecProto)}
	switch typed, err := c.schema.Method(name); {
	case err == nil:
		c.method = *typed
	case codecName == "" && c.schema.HasService(name):
		// Two servers would agree that a misspelt method is unimplemented.
		return nil, fmt.Errorf("%w (to call it all the same, give a codec)", err)
	default:
		c.method.ServerStream = spec.Stream || len(c.messages) > 1
		c.method.ClientStream = len(c.messages) > 1
		if codecName == "" && (c.framing.Protocol == rpcwire.Connect || slices.ContainsFunc(c.messages, hasNamedField)) {
			c.framing.Codec = rpcwire.CodecJSON
		}
	}
	if !c.method.ClientStream && len(c.messages) > 1 {
		return nil, fmt.Errorf("%s takes one message, not %d", c.method.Name, len(c.messages))
	}
	if !c.method.ClientStream && len(c.messages) == 0 {
		c.messages = []*codec.Value{codec.NewObject()}
	}
	c.framing.Enveloped = c.framing.Protocol != rpcwire.Connect || c.method.ClientStream || c.method.ServerStream
	return c, nil
}

func hasNamedField(message *codec.Value) bool {
	return message.Kind != codec.Object || slices.ContainsFunc(message.Members, func(m codec.Member) bool { return !codec.IsNumber(m.Key) })
}

func (v *Conversation) buildCall(c *call, headers ...[]cases.Field) (r request, err error) {
	r.method = http.MethodPost
	r.http2 = c.framing.Protocol == rpcwire.GRPC || c.method.Input != nil && c.method.ClientStream && c.method.ServerStream
	if r.target, err = v.client.target("/"+placeholder.Literal(c.method.Name), nil, nil); err != nil {
		return r, err
	}
	if r.header, err = v.header(headers...); err != nil {
		return r, err
	}
	r.header.Set("Content-Type", c.framing.ContentType())
	switch c.framing.Protocol {
	case rpcwire.Connect:
		setDefault(r.header, "Connect-Protocol-Version", "1")
	case rpcwire.GRPC:
		r.header.Set("Te", "trailers")
	case rpcwire.GRPCWeb:
		setDefault(r.header, "X-Grpc-Web", "1")
	}
	encoding := r.header.Get(c.framing.EncodingHeader())
	var flags byte
	if rpcwire.IsCompressed(encoding) {
		flags = rpcwire.FlagCompressed
	}
	for _, message := range c.messages {
		data, err := c.method.Input.Encode(c.framing.Codec, message)
		if err == nil {
			data, err = rpcwire.Compress(encoding, data)
		}
		if err != nil {
			return r, err
		}
		if c.framing.Enveloped {
			data = rpcwire.AppendFrame(r.body, flags, data)
		}
		r.body = data
	}
	return r, nil
}

// callReply is the reply to an RPC, in the same form for every protocol.
type callReply struct {
	// status is nil if none came.
	status          *codec.Status
	header, trailer http.Header
	body            observe.Content
}

// readCall gives step the response that an RPC's reply amounts to.
func (v *Conversation) readCall(step *observe.Step, c *call, response *http.Response, raw observe.Blob) (err error) {
	reply := callReply{header: response.Header, trailer: http.Header{}}
	for name, values := range response.Trailer {
		// Only a gRPC client reads HTTP trailers, so in another protocol they are no status or metadata.
		if c.framing.Protocol != rpcwire.GRPC {
			name = "Http-Trailer-" + name
		}
		reply.trailer[name] = values
	}
	contentType := response.Header.Get("Content-Type")
	framing, known := rpcwire.ParseFraming(contentType)
	// Clients refuse base64 that they did not ask for, and other names for Connect's content types.
	known = known && !framing.Text && (framing.Enveloped || rpcwire.MediaType(contentType) == framing.ContentType())
	sameProtocol := known && response.StatusCode == http.StatusOK && framing.Protocol == c.framing.Protocol &&
		framing.Enveloped == c.framing.Enveloped && (framing.Codec == c.framing.Codec || raw.Len() == 0)
	switch {
	case c.framing.Protocol != rpcwire.Connect && raw.Len() == 0 && reply.takeTrailersOnly():
	case sameProtocol && framing.Enveloped:
		err = v.readStream(step, &reply, c, framing, raw)
	default:
		options := observe.BodyOptions{}
		if sameProtocol {
			options.Schema, options.Method = c.schema, c.method.Name
		}
		reply.body, err = v.decodeBody(step, observe.Fields(reply.header), raw, options)
		reply.readUnary(c, response.StatusCode, sameProtocol)
		if sameProtocol && reply.body.Data == nil && raw.Len() <= codec.MaxDecoded {
			breakOnce(step, "a message is malformed")
		}
	}
	step.Response = &observe.Response{Body: reply.body}
	if reply.status == nil {
		breakOnce(step, "the reply has no status")
	} else {
		step.Response.Code, step.Response.Message = reply.status.Code.String(), reply.status.Message
		step.Succeeded = step.Exit.Complete() && reply.status.Code == rpcwire.CodeOK
		if reply.status.Details != nil {
			reply.trailer.Set("Connect-Error-Details", codec.Canonical(reply.status.Details))
		}
	}
	if known {
		reply.header.Del("Content-Type")
	}
	step.Response.Header, step.Response.Trailer = metadata(reply.header), metadata(reply.trailer)
	return err
}

// breakOnce keeps an earlier cause, such as the timeout that cut a reply short.
func breakOnce(step *observe.Step, detail string) {
	if step.Exit.Complete() {
		step.Exit = broken(detail)
	}
}

// metadata drops the padding of binary values, which is optional.
func metadata(header http.Header) []observe.Field {
	fields := observe.Fields(header)
	for i, f := range fields {
		if strings.HasSuffix(f.Name, "-bin") {
			fields[i].Value = strings.TrimRight(f.Value, "=")
		}
	}
	return fields
}

// takeTrailersOnly reads gRPC's short form, whose headers are its trailers.
func (r *callReply) takeTrailersOnly() bool {
	status, ok := codec.TakeGRPCStatus(r.header)
	if !ok {
		return false
	}
	r.status = &status
	for name, values := range r.header {
		switch name {
		case "Content-Type", "Content-Length", "Date", "Server", "Vary", "Connection", "Keep-Alive", "Grpc-Encoding", "Grpc-Accept-Encoding":
		default:
			r.trailer[name] = append(r.trailer[name], values...)
			delete(r.header, name)
		}
	}
	return true
}

// readUnary finds the status of a reply without envelopes: that of unary
// Connect, or of something that speaks no RPC, such as a proxy.
func (r *callReply) readUnary(c *call, httpStatus int, sameProtocol bool) {
	r.status = &codec.Status{}
	if !sameProtocol {
		r.status = &codec.Status{Code: rpcwire.CodeForHTTP(httpStatus), Message: fmt.Sprintf("HTTP %d", httpStatus)}
	}
	if c.framing.Enveloped {
		return
	}
	if status, ok := codec.ParseConnectError(r.body.Data); ok && httpStatus != http.StatusOK {
		r.status, r.body = &status, observe.Content{}
		if httpStatus != status.Code.HTTPStatus() {
			r.header.Set(":status", fmt.Sprint(httpStatus))
		}
	}
	for name, values := range r.header {
		if short, ok := strings.CutPrefix(name, "Trailer-"); ok {
			r.trailer[short] = append(r.trailer[short], values...)
			delete(r.header, name)
		}
	}
}

// readStream reads enveloped messages and the status that follows them. The
// body stays bytes when it is malformed, or too large to be data.
func (v *Conversation) readStream(step *observe.Step, reply *callReply, c *call, framing rpcwire.Framing, raw observe.Blob) error {
	// A proxy may have compressed the whole stream.
	outer, err := v.decodeBody(step, []observe.Field{{Name: "content-encoding", Value: reply.header.Get("Content-Encoding")}}, raw, observe.BodyOptions{})
	if err != nil {
		return err
	}
	messages, err := v.readMessages(reply, c.method.Output, framing, outer.Bytes.Reader())
	if framing.Protocol != rpcwire.Connect {
		if status, ok := codec.TakeGRPCStatus(reply.trailer); ok {
			reply.status = &status
		}
	}
	if _, failedIO := errors.AsType[*fs.PathError](err); failedIO {
		return err
	}
	switch {
	case isTooLarge(err):
		step.Exit = overLimit
	case err != nil && step.Exit.Complete():
		step.Exit, messages = broken("a message is malformed"), nil
	}
	switch {
	case messages == nil:
		reply.body = outer
	case len(messages.Items) == 1 && !c.method.ServerStream:
		reply.body = observe.DataContent(messages.Items[0], framing.Protocol)
	case len(messages.Items) > 0:
		reply.body = observe.DataContent(messages, framing.Protocol)
	}
	return nil
}

// readMessages returns the messages before any error, or nil if there are too
// many to hold as data.
func (v *Conversation) readMessages(reply *callReply, output *codec.MessageType, framing rpcwire.Framing, r io.Reader) (*codec.Value, error) {
	// A message costs this much as data even when it is empty.
	const overhead = 32
	limits := v.client.limits
	messages := codec.NewArray()
	var total, cost int64
	for ended := false; ; {
		frame, err := rpcwire.ReadFrame(r, limits.OutputBytes)
		if err == io.EOF {
			return messages, nil
		}
		if err != nil {
			return messages, err
		}
		data, err := frame.Payload(reply.header.Get(framing.EncodingHeader()), limits.OutputBytes-total)
		if err != nil {
			return messages, err
		}
		total += int64(len(data))
		cost += int64(len(data)) + overhead
		switch flags := frame.Flags &^ rpcwire.FlagCompressed; {
		case ended || flags != 0 && flags != framing.EndFlag():
			err = errMalformed
		case flags != 0:
			ended, err = true, reply.readEnd(framing, data)
		case cost > codec.MaxDecoded:
			messages = nil
		default:
			var message *codec.Value
			if message, err = output.Decode(framing.Codec, data, limits.Depth); err == nil {
				messages.Items = append(messages.Items, message)
			}
		}
		if err != nil {
			return messages, err
		}
	}
}

func (r *callReply) readEnd(framing rpcwire.Framing, data []byte) error {
	if framing.Protocol == rpcwire.GRPCWeb {
		trailer, err := rpcwire.ParseWebTrailer(data)
		maps.Copy(r.trailer, trailer)
		return err
	}
	status, trailer, err := codec.ParseEndStream(data)
	if err == nil {
		r.status = &status
		maps.Copy(r.trailer, trailer)
	}
	return err
}
