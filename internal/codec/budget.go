package codec

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

const (
	// MaxDecoded is the size of the largest body that becomes data. A tree takes
	// many times the memory of its text.
	MaxDecoded = 32 << 20
	maxValues  = 4 << 20
	// An element, a part or a typed message costs about this many plain values.
	structureCost = 4
)

var errTooBigForData = errors.New("too large to compare as data")

// A budget is the number of values that one body may still become, with all
// of its parts and messages. They are counted before any is made: a few compressed
// kilobytes of "0,0,0" would otherwise become gigabytes of tree.
type budget int

// spend fails, and takes nothing, if too few values are left.
func (a *budget) spend(values int) error {
	if values > int(*a) {
		return errTooBigForData
	}
	*a -= budget(values)
	return nil
}

func countBytes(text []byte, set string) (n int) {
	for i := range len(set) {
		n += bytes.Count(text, []byte{set[i]})
	}
	return n
}

// cost estimates the values in a message.
func (t *MessageType) cost(codec string, data []byte, depth int) int {
	switch {
	case codec == rpcwire.CodecJSON && t == nil:
		return 1 + jsonCost(data)
	case codec == rpcwire.CodecJSON:
		return jsonCost(data) + structureCost*countBytes(data, "{")
	case t == nil:
		return binaryCost(data, nil, maxGuessedDepth)
	}
	return binaryCost(data, t.descriptor, depth)
}

// binaryCost counts the fields of a message, which may be of no known type, as far
// as they can be read.
func binaryCost(data []byte, message protoreflect.MessageDescriptor, depth int) int {
	cost := 1
	if message != nil {
		cost = structureCost
	}
	for len(data) > 0 && depth > 0 && cost <= maxValues {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		var content []byte
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(data[tagSize:])
		} else if kind == protowire.StartGroupType {
			content = data[tagSize:size]
		}
		data = data[size:]

		var field protoreflect.FieldDescriptor
		if message != nil {
			field = message.Fields().ByNumber(number)
		}
		switch cost += 2; {
		case content == nil:
		case field == nil && message != nil && message.ExtensionRanges().Has(number),
			field != nil && field.FullName() == "google.protobuf.Any.value":
			// Its type is found only later.
			cost += len(content)
		case field == nil:
			if mayBeMessage(content) {
				cost += binaryCost(content, nil, min(depth-1, maxGuessedDepth))
			}
		case field.Message() != nil:
			cost += binaryCost(content, field.Message(), depth-1)
		case field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind:
			cost += len(content) / packedSize(field.Kind())
		}
	}
	return cost
}

// packedSize is the least that one item of a packed list takes.
func packedSize(kind protoreflect.Kind) int {
	switch kind {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return 8
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return 4
	}
	return 1
}
