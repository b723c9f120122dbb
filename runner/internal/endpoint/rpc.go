package endpoint

import (
	"cmp"
	"context"
	"fmt"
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
	sent := r.header
	if v.Answered != nil {
		// Another client asked for that reply, and may have accepted other encodings.
		sent = v.Answered.Header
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
	err = v.readCall(&step, c, sent, response, raw)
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
