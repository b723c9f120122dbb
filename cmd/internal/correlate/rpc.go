package correlate

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// rpcFraming reports whether a request needs an rpc step. Unary Connect in JSON does
// not: it is an ordinary request.
func rpcFraming(p *observe.Proxied) (rpcwire.Framing, bool) {
	f, known := rpcwire.ParseFraming(p.Header.Get("Content-Type"))
	return f, known && p.Method == http.MethodPost && strings.Count(p.Target, "/") >= 2 && !strings.Contains(p.Target, "?") &&
		(f.Enveloped || f.Codec == rpcwire.CodecProto && p.Header.Get("Connect-Protocol-Version") != "")
}

// protocolHeaders are those that an rpc step sets by itself, or that a library chose.
var protocolHeaders = []string{
	"content-type", "accept", "x-user-agent", "x-grpc-web", "grpc-timeout", "grpc-accept-encoding",
	"connect-protocol-version", "connect-timeout-ms", "connect-accept-encoding",
}

func (s *session) decodeRPC(x *exchange, f rpcwire.Framing) (omitted string) {
	rpc := &cases.RPC{Method: placeholder.Literal(x.Target[1:]), Protocol: f.Protocol, Codec: f.Codec}
	method, err := s.schema.Method(x.Target)
	typed := err == nil
	if typed {
		rpc.Protos = s.Protos
	} else if method = new(codec.Method); f.Codec == rpcwire.CodecProto {
		s.counts.Add("written with field numbers, among which no password can be recognized (--proto names them)", 1)
	}
	options := observe.BodyOptions{Schema: s.schema, Method: x.Target}
	_, sent := decode(x.Header, x.Body, options)
	if sent == nil {
		return "an RPC whose messages cannot be read"
	}
	for _, message := range messages(sent, f) {
		if _, err := method.Input.Encode(f.Codec, message); err != nil {
			return "an RPC whose messages do not fit its proto"
		}
		rpc.Messages = append(rpc.Messages, mapStrings(message, placeholder.Literal))
	}
	head := cases.Exchange{Proxied: observe.Proxied{Method: http.MethodGet, Origin: x.Origin, Target: "/", Header: x.Header}}
	request, _ := head.Request()
	rpc.Headers = slices.DeleteFunc(request.Headers, func(h cases.Field) bool {
		return slices.Contains(protocolHeaders, strings.ToLower(h.Name)) || strings.EqualFold(h.Name, "origin") && h.Value == x.Origin
	})

	options.Reply = true
	_, data := decode(x.ReplyHeader, x.Reply, options)
	replies, code := x.readEnding(messages(data, f), f)
	rpc.Stream = !typed && (len(replies) > 1 || f.Protocol == rpcwire.Connect && f.Enveloped)
	if x.data = codec.NewArray(replies...); len(replies) == 1 && !rpc.Stream && !method.ServerStream && (typed || len(rpc.Messages) == 1) {
		x.data = replies[0]
	}
	x.text, x.step.RPC, x.step.Recorded = x.data.JSON(), rpc, &cases.Recorded{Status: code.String()}
	return ""
}

func messages(data *codec.Value, f rpcwire.Framing) []*codec.Value {
	if data == nil {
		return nil
	} else if f.Enveloped && data.Kind == codec.Array {
		return data.Items
	}
	return []*codec.Value{data}
}

// readEnding returns the code of a call, and its replies without the frame that ends them.
func (x *exchange) readEnding(replies []*codec.Value, f rpcwire.Framing) ([]*codec.Value, rpcwire.Code) {
	fields := http.Header{}
	maps.Copy(fields, x.ReplyHeader)
	maps.Copy(fields, x.Trailer)
	var failure *codec.Value
	if n := len(replies) - 1; n >= 0 {
		if end := replies[n].Get("(end)"); end != nil {
			replies, failure = replies[:n], end.Get("error")
		} else if trailers := replies[n].Get("(trailers)"); trailers != nil && trailers.Get("grpc-status") != nil {
			replies, fields["Grpc-Status"] = replies[:n], []string{trailers.Get("grpc-status").Plain()}
		} else if !f.Enveloped && x.Status != http.StatusOK {
			replies, failure = nil, replies[n]
		}
	}
	if status, ok := codec.TakeGRPCStatus(fields); ok && f.Protocol != rpcwire.Connect {
		return replies, status.Code
	} else if status, ok := codec.ParseConnectError(failure); ok {
		return replies, status.Code
	} else if x.Status != http.StatusOK {
		return nil, rpcwire.CodeForHTTP(x.Status)
	}
	return replies, rpcwire.CodeOK
}

// mapStrings returns a copy of a document with each string and key passed through fn.
func mapStrings(v *codec.Value, fn func(string) string) *codec.Value {
	out := &codec.Value{Kind: v.Kind, Text: v.Text}
	if v.Kind == codec.String {
		out.Text = fn(v.Text)
	}
	for _, item := range v.Items {
		out.Items = append(out.Items, mapStrings(item, fn))
	}
	for _, m := range v.Members {
		out.Add(fn(m.Key), mapStrings(m.Value, fn))
	}
	return out
}
