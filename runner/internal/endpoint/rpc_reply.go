package endpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// callReply is the reply to an RPC, in the same form for every protocol.
type callReply struct {
	// status is nil if none came.
	status          *codec.Status
	header, trailer http.Header
	body            observe.Content
	// flaws are the reasons why a real client would refuse the reply.
	flaws []string
}

func (r *callReply) note(flaws ...string) {
	for _, flaw := range flaws {
		if flaw != "" && !slices.Contains(r.flaws, flaw) {
			r.flaws = append(r.flaws, flaw)
		}
	}
}

// readCall gives step the response that an RPC's reply amounts to.
func (v *Conversation) readCall(step *observe.Step, c *call, sent http.Header, response *http.Response, raw observe.Blob) (err error) {
	reply := callReply{header: response.Header, trailer: http.Header{}}
	if body, ok := response.Body.(*replyBody); ok {
		reply.note(body.flaw)
	}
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
	contentTypes := response.Header["Content-Type"]
	if sameProtocol {
		reply.note(contentTypeFlaw(contentTypes, c.framing), encodingFlaw(sent, reply.header, c.framing))
	}
	switch {
	case c.framing.Protocol != rpcwire.Connect && raw.Len() == 0 && reply.takeTrailersOnly():
		reply.note(contentTypeFlaw(contentTypes, c.framing))
		if response.StatusCode != http.StatusOK {
			reply.note(fmt.Sprintf("the HTTP status is %d, not 200", response.StatusCode))
		}
		// net/http knows the length only if the headers have ended the stream.
		if c.framing.Protocol == rpcwire.GRPC && response.ContentLength < 0 {
			reply.note("grpc-status is in headers that do not end the stream")
		}
		reply.checkCount(c, 0)
	case sameProtocol && framing.Enveloped:
		err = v.readStream(step, &reply, c, framing, raw)
	default:
		// Its content type is dropped below, and with no body nothing else shows it.
		if !sameProtocol && known && framing.Enveloped && raw.Len() == 0 {
			reply.note(fmt.Sprintf("an empty reply of the content type %q has no status", contentType))
		}
		options := observe.BodyOptions{}
		if sameProtocol {
			options.Schema, options.Method = c.schema, c.method.Name
		}
		reply.body, err = v.decodeBody(step, observe.Fields(reply.header), raw, options)
		if reply.readUnary(c, response.StatusCode, sameProtocol) {
			errorFraming := rpcwire.Framing{Protocol: rpcwire.Connect, Codec: rpcwire.CodecJSON}
			reply.note(contentTypeFlaw(contentTypes, errorFraming), encodingFlaw(sent, reply.header, errorFraming))
		}
		if sameProtocol && reply.body.Data == nil && !v.passesLimit(c, reply.body) {
			breakOnce(step, "a message is malformed")
		}
	}
	reply.note(binaryFlaw(reply.header, c.framing.Protocol), binaryFlaw(reply.trailer, c.framing.Protocol))
	if reply.flaws != nil {
		reply.header.Set(observe.MalformedField, strings.Join(reply.flaws, "; "))
	}
	step.Response = &observe.Response{Body: reply.body}
	if reply.status == nil {
		breakOnce(step, "the reply has no status")
	} else {
		step.Response.Code, step.Response.Message = reply.status.Code.String(), reply.status.Message
		step.Succeeded = step.Exit.Complete() && reply.status.Code == rpcwire.CodeOK
		if reply.status.Details != nil {
			reply.trailer.Set(observe.ConnectDetailsField, codec.Canonical(reply.status.Details))
		}
	}
	if known {
		reply.header.Del("Content-Type")
	}
	step.Response.Header, step.Response.Trailer = metadata(reply.header), metadata(reply.trailer)
	if reply.status != nil {
		step.Response.Trailer = observe.WithDetails(step.Response.Trailer, *reply.status, c.schema)
	}
	return err
}

// passesLimit reports whether a bare message stayed bytes only because it is too large or too deep for data.
func (v *Conversation) passesLimit(c *call, body observe.Content) bool {
	if body.Bytes.Len() > codec.MaxDecoded {
		return true
	}
	data, err := body.Bytes.Bytes()
	if err == nil {
		_, err = c.method.Output.Decode(c.framing.Codec, data, v.client.limits.Depth)
	}
	return codec.IsLimit(err)
}

// checkCount notes a success with no message or with several, if the protos promise one.
func (r *callReply) checkCount(c *call, messages int) {
	if c.method.Output != nil && !c.method.ServerStream && messages != 1 && r.status != nil && r.status.Code == rpcwire.CodeOK {
		r.note(fmt.Sprintf("the method returns one message, and %d came", messages))
	}
}

// takeStatus moves a gRPC status out of fields, if they have one.
func (r *callReply) takeStatus(fields http.Header) bool {
	flaw := statusFlaw(fields)
	status, ok := codec.TakeGRPCStatus(fields)
	if ok {
		r.status = &status
		r.note(flaw)
	}
	return ok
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
	if !r.takeStatus(r.header) {
		return false
	}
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
// Connect, or of something that speaks no RPC, such as a proxy. It reports
// whether the body was a Connect error.
func (r *callReply) readUnary(c *call, httpStatus int, sameProtocol bool) (isError bool) {
	r.status = &codec.Status{}
	if !sameProtocol {
		r.status = &codec.Status{Code: rpcwire.CodeForHTTP(httpStatus), Message: fmt.Sprintf("HTTP %d", httpStatus)}
	}
	if c.framing.Enveloped {
		return false
	}
	if status, ok := codec.ParseConnectError(r.body.Data); ok && httpStatus != http.StatusOK {
		r.status, r.body, isError = &status, observe.Content{}, true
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
	return isError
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
		reply.takeStatus(reply.trailer)
	}
	if messages != nil && err == nil {
		reply.checkCount(c, len(messages.Items))
	}
	if _, failedIO := errors.AsType[*fs.PathError](err); failedIO {
		return err
	}
	switch {
	case isTooLarge(err):
		step.Exit = overLimit
	case err == errLongHead:
		breakOnce(step, err.Error())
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
		case flags != 0 && len(data) > maxHead:
			err = errLongHead
		case flags != 0:
			ended, err = true, reply.readEnd(framing, data)
		case cost > codec.MaxDecoded || messages == nil:
			messages = nil
		default:
			var message *codec.Value
			if message, err = output.Decode(framing.Codec, data, limits.Depth); err == nil {
				messages.Items = append(messages.Items, message)
			} else if codec.IsLimit(err) {
				messages, err = nil, nil
			}
		}
		if err != nil {
			return messages, err
		}
	}
}

func (r *callReply) readEnd(framing rpcwire.Framing, data []byte) error {
	if framing.Protocol == rpcwire.GRPCWeb {
		r.note(webTrailerFlaw(string(data)))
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
