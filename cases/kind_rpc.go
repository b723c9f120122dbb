package cases

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// RPC is a call over Connect, gRPC or gRPC-Web.
type RPC struct {
	Method string
	// Protocol is "connect", "grpc" or "grpc-web".
	Protocol string
	// Codec is "json" or "proto"; if empty, proto where Protos know the method.
	Codec    string
	Headers  []Field
	Messages []*Value
	// Stream marks a streaming method that no proto describes.
	Stream bool
	// Protos are the call's own, or else those of the suite or the case's stub.
	Protos []string
}

var rpcKeys keyTable[RPC]

func rpcKey() keyEntry[Step] {
	protocol := openChoiceType("protocol", "connect", "grpc", "grpc-web").
		writes(func(e *encoder, protocol string) *Value { return unless(e.string(protocol).Text, "connect") })
	message := typeOf(func(d *decoder, n *node) []*Value { return []*Value{d.value(n)} }, writeMessage, keys.Anything)
	rpcKeys.define("rpc",
		field("method", textType().reads(readRPCMethod), func(r *RPC) *string { return &r.Method }, "Such as notes.v1.Notes/Get.").required("rpc: {method: notes.v1.Notes/Get}"),
		field("protocol", protocol, func(r *RPC) *string { return &r.Protocol }, "The wire protocol."),
		field("codec", openChoiceType("codec", "json", "proto"), func(r *RPC) *string { return &r.Codec }, "How messages are encoded."),
		field("headers", headersType(), func(r *RPC) *[]Field { return &r.Headers }, "Request metadata."),
		field("message", message, func(r *RPC) *[]*Value { return &r.Messages }, "The request.").alternative(),
		field("messages", typeOf(readMessages, writeMessages, keys.ListOf(keys.Anything)), func(r *RPC) *[]*Value { return &r.Messages }, "The requests of a client stream.").alternative(),
		field("stream", switchType(), func(r *RPC) *bool { return &r.Stream }, "Marks a streaming method that no proto describes."),
		field("protos", protosType(), func(r *RPC) *[]string { return &r.Protos }, "The .proto files or descriptor sets that type the messages."),
	)
	rpc := rpcKeys.asPointer().reads(readRPC).as(keys.Text, keys.Ref("rpc"))
	return field("rpc", rpc, func(s *Step) **RPC { return &s.RPC }, "A call over Connect, gRPC or gRPC-Web, in short as its method.")
}

// methodLongForm turns the name of a method into a mapping.
func methodLongForm(n *node) *node {
	if n.Kind != source.Scalar {
		return n
	}
	return mappingAt(n, Field{"method", strings.TrimSpace(n.Text)})
}

func readRPC(d *decoder, n *node) *RPC {
	n = methodLongForm(n)
	r := &RPC{Protocol: "connect"}
	if rpcKeys.decode(d, n, r); r.Messages == nil && n.Get("messages") == nil {
		r.Messages = []*Value{codec.NewObject()}
	}
	if r.Protos == nil {
		r.Protos = d.protos
	}
	return r
}

func readRPCMethod(d *decoder, n *node) string {
	method := strings.TrimPrefix(d.text(n), "/")
	if !strings.Contains(method, "/") && !placeholder.Has(method) {
		fail(d.errorf(n, "%q is not an RPC method", method).Hint("write it as package.Service/Method"))
	}
	return method
}

func readMessages(d *decoder, n *node) []*Value {
	d.want(n, source.List, `list the messages, or give one under "message"`)
	return each(n, d.value)
}

func writeMessage(e *encoder, messages []*Value) *Value {
	if len(messages) != 1 {
		return nil
	}
	return list(messages, e.value).Items[0]
}

func writeMessages(e *encoder, messages []*Value) *Value {
	if len(messages) == 1 {
		return nil
	}
	return cmp.Or(list(messages, e.value), codec.NewArray())
}

// openChoiceType takes one of some words, or a placeholder that gives one.
func openChoiceType(what string, choices ...string) valueType[string] {
	return textType().as(keys.Enum(choices...), keys.Placeholder).reads(func(d *decoder, n *node) string {
		if !placeholder.Has(d.raw(n)) {
			return d.choice(n, what, choices)
		}
		d.whenKnown(d.text(n), func(text string) { d.choice(n.String(text), what, choices) })
		return n.Text
	})
}

func rpcPayloads(s *Step) (all []Payload) {
	for i, message := range s.RPC.Messages {
		all = append(all, Payload{Name: "message", JSON: message, put: func(s *Step, p Payload) {
			r := detach(&s.RPC)
			r.Messages = slices.Clone(r.Messages)
			r.Messages[i] = p.JSON
		}})
	}
	return all
}
