package codec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// An error's details have three forms. Connect sends [{"type": NAME, "value": BASE64}], which
// Status.Details holds. gRPC sends a google.rpc.Status in base64. People write and read
// protobuf's JSON for Any, [{"@type": URL, ...}].

const typeURLPrefix = "type.googleapis.com/"

func (s *Schema) detailTypes() typeResolver {
	if s == nil {
		return withBuiltIn{new(protoregistry.Types)}
	}
	return withBuiltIn{s.types}
}

// EncodeDetails turns a list in protobuf's JSON into Status.Details.
func (s *Schema) EncodeDetails(list *Value) (*Value, error) {
	anyType := &MessageType{descriptor: (*anypb.Any)(nil).ProtoReflect().Descriptor(), types: s.detailTypes()}
	details := NewArray()
	for i, item := range list.Items {
		url := item.Get("@type")
		if url == nil || url.Kind != String {
			return nil, remedy.Add(fmt.Errorf(`detail %d has no "@type"`, i+1), `write {"@type": %sgoogle.rpc.ErrorInfo, reason: NAME}`, typeURLPrefix)
		}
		if _, err := anyType.types.FindMessageByURL(url.Text); err != nil {
			return nil, remedy.Add(fmt.Errorf("detail %d has the unknown type %s", i+1, typeName(url.Text)), "list its file under protos")
		}
		var packed anypb.Any
		data, err := anyType.Encode(rpcwire.CodecProto, item)
		if err == nil {
			err = proto.Unmarshal(data, &packed)
		}
		if err != nil {
			return nil, fmt.Errorf("detail %d: %s", i+1, strings.Replace(err.Error(), "google.protobuf.Any", typeName(url.Text), 1))
		}
		details.Items = append(details.Items, NewObject(
			Member{"type", NewString(typeName(url.Text))}, Member{"value", NewString(base64.RawStdEncoding.EncodeToString(packed.Value))}))
	}
	return details, nil
}

// packedDetails reads Connect's form. Clients must not use its "debug" member.
func packedDetails(details *Value) (list []*anypb.Any, err error) {
	for _, item := range details.Items {
		var name, value *Value
		for _, m := range item.Members {
			switch {
			case m.Key == "type" && name == nil && m.Value.Kind == String && !strings.Contains(m.Value.Text, "/"):
				name = m.Value
			case m.Key == "value" && value == nil && m.Value.Kind == String:
				value = m.Value
			case m.Key != "debug":
				return nil, fmt.Errorf("a detail has a malformed member %q", m.Key)
			}
		}
		if name == nil || value == nil {
			return nil, errors.New("a detail has no type or no value")
		}
		data, err := rpcwire.DecodeBinary(value.Text)
		if err != nil {
			return nil, err
		}
		list = append(list, &anypb.Any{TypeUrl: typeURLPrefix + name.Text, Value: data})
	}
	return list, nil
}

// grpcDetails returns the value of grpc-status-details-bin.
func (s Status) grpcDetails() string {
	// Details that are sent come from EncodeDetails, so they are well formed.
	list, _ := packedDetails(s.Details)
	data, _ := proto.Marshal(&spb.Status{Code: int32(s.Code), Message: strings.ToValidUTF8(s.Message, "\uFFFD"), Details: list})
	return base64.RawStdEncoding.EncodeToString(data)
}

// DecodeConnectDetails turns Status.Details into protobuf's JSON. It returns nil if they are malformed.
func (s *Schema) DecodeConnectDetails(details *Value) *Value {
	list, err := packedDetails(details)
	if err != nil {
		return nil
	}
	return s.unpackDetails(list)
}

// DecodeGRPCDetails turns the value of grpc-status-details-bin into protobuf's JSON, or returns nil.
// That value repeats the status, and clients prefer the copy. If it is not the same, the result is
// an object with the code, the message and the details.
func (s *Schema) DecodeGRPCDetails(status Status, text string) *Value {
	var sent spb.Status
	data, err := rpcwire.DecodeBinary(text)
	if err != nil || binaryCost(data, sent.ProtoReflect().Descriptor(), defaultDepth) > maxValues ||
		proto.Unmarshal(data, &sent) != nil || hasUnknown(sent.ProtoReflect()) {
		return nil
	}
	repeated := Status{Code: rpcwire.Code(sent.Code), Message: sent.Message, Details: s.unpackDetails(sent.Details)}
	if repeated.Details == nil || repeated.Code == status.Code && repeated.Message == status.Message {
		return repeated.Details
	}
	return repeated.connectValue()
}

// unpackDetails reads a detail of an unknown type by field number.
func (s *Schema) unpackDetails(list []*anypb.Any) *Value {
	types, left, details := s.detailTypes(), new(budget(maxValues)), NewArray()
	for _, packed := range list {
		var t *MessageType
		if found, err := types.FindMessageByURL(packed.TypeUrl); err == nil {
			t = &MessageType{descriptor: found.Descriptor(), types: types}
		}
		content, err := t.decode(rpcwire.CodecProto, packed.Value, defaultDepth, left)
		if err != nil {
			return nil
		}
		details.Items = append(details.Items, anyValue(packed.TypeUrl, content, t != nil && hasOwnMapping(t.descriptor)))
	}
	return details
}
