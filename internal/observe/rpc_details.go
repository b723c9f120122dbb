package observe

import (
	"slices"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// The trailers that hold the details of an RPC's error.
const (
	// GRPCDetailsField has them as gRPC sends them, and ConnectDetailsField as Connect does.
	GRPCDetailsField    = "grpc-status-details-bin"
	ConnectDetailsField = "connect-error-details"
	// DetailsField has them decoded, as JSON.
	DetailsField = ":details"
)

// SentDetails returns the one field that has an error's details as they were sent, or the zero Field.
func SentDetails(fields []Field) (sent Field) {
	for _, f := range fields {
		if f.Name == GRPCDetailsField || f.Name == ConnectDetailsField {
			if sent.Name != "" {
				return Field{}
			}
			sent = f
		}
	}
	return sent
}

// WithDetails adds DetailsField to the trailers of a status, if they have details that can be decoded.
func WithDetails(fields []Field, status codec.Status, schema *codec.Schema) []Field {
	var details *codec.Value
	switch sent := SentDetails(fields); sent.Name {
	case GRPCDetailsField:
		details = schema.DecodeGRPCDetails(status, sent.Value)
	case ConnectDetailsField:
		if list, err := (*codec.MessageType)(nil).Decode(rpcwire.CodecJSON, []byte(sent.Value), 0); err == nil && len(list.Items) > 0 {
			details = schema.DecodeConnectDetails(list)
		}
	}
	if details == nil {
		return fields
	}
	return append(slices.Clip(fields), Field{DetailsField, details.JSON()})
}

// WithoutDetails returns a copy of o that lacks DetailsField, or o itself if it has none.
func WithoutDetails(o *Observation) *Observation {
	isDetails := func(f Field) bool { return f.Name == DetailsField }
	if !slices.ContainsFunc(o.Steps, func(s Step) bool { return s.Response != nil && slices.ContainsFunc(s.Response.Trailer, isDetails) }) {
		return o
	}
	o = Clone(o)
	for _, step := range o.Steps {
		if step.Response != nil {
			step.Response.Trailer = slices.DeleteFunc(step.Response.Trailer, isDetails)
		}
	}
	return o
}
