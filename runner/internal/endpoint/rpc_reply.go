package endpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// callReply is an RPC's outcome, free of the protocol that carried it.
type callReply struct {
	// status is nil if none came.
	status          *codec.Status
	header, trailer http.Header
	body            observe.Content
}

// readCall gives step the response that an RPC's reply amounts to.
func (v *Conversation) readCall(step *observe.Step, c *call, response *http.Response, raw observe.Blob) (err error) {
	reply := callReply{header: response.Header, trailer: http.Header{}}
	maps.Copy(reply.trailer, response.Trailer)
	framing, known := rpcwire.ParseFraming(response.Header.Get("Content-Type"))
	spoken := known && response.StatusCode == http.StatusOK && framing.Protocol == c.framing.Protocol &&
		framing.Enveloped == c.framing.Enveloped && (framing.Codec == c.framing.Codec || raw.Len() == 0)
	switch {
	case c.framing.Protocol != rpcwire.Connect && raw.Len() == 0 && reply.takeTrailersOnly():
	case spoken && framing.Enveloped:
		err = v.readStream(step, &reply, c, framing, raw)
	default:
		options := observe.BodyOptions{}
		if spoken {
			options.Schema, options.Method = c.schema, c.method.Name
		}
		reply.body, err = v.decodeBody(step, observe.Fields(reply.header), raw, options)
		reply.readUnary(c, response.StatusCode, spoken)
		if spoken && reply.body.Data == nil && raw.Len() <= codec.MaxDecoded {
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
func (r *callReply) readUnary(c *call, httpStatus int, spoken bool) {
	r.status = &codec.Status{}
	if !spoken {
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
	var r io.Reader = outer.Bytes.Reader()
	if framing.Text {
		r = rpcwire.NewTextReader(r)
	}
	messages, err := v.readMessages(reply, c.method.Output, framing, r)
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
