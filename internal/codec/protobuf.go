package codec

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// MessageType converts the messages of one protobuf type. A nil MessageType
// stands for an unknown one: JSON passes as it is, and binary goes by field
// number.
type MessageType struct {
	descriptor protoreflect.MessageDescriptor
	types      typeResolver
}

// Encode writes v, which follows protobuf's JSON mapping, in a codec.
func (t *MessageType) Encode(codec string, v *Value) ([]byte, error) {
	text := v.AppendJSON(nil)
	if t == nil {
		if codec == rpcwire.CodecJSON {
			return text, nil
		}
		return appendNumbered(nil, v)
	}
	m := dynamicpb.NewMessage(t.descriptor)
	if err := (protojson.UnmarshalOptions{Resolver: withBuiltIn{t.types}}).Unmarshal(text, m); err != nil {
		// The library's prefix varies by build, and its position is not the user's.
		problem := strings.TrimLeft(strings.TrimPrefix(err.Error(), "proto:"), " \u00a0")
		if _, cause, ok := strings.Cut(problem, "): "); ok {
			problem = cause
		}
		return nil, fmt.Errorf("not a valid %s: %s", t.descriptor.FullName(), problem)
	}
	if codec == rpcwire.CodecJSON {
		return (&MessageType{t.descriptor, withBuiltIn{t.types}}).message(m, defaultDepth).AppendJSON(nil), nil
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(m)
}

// Decode reads a message into protobuf's canonical JSON mapping, whichever
// codec carried it; an unknown field 5 becomes "#5". A message that does not
// fit the type is read as if there were none.
func (t *MessageType) Decode(codec string, data []byte, depth int) (*Value, error) {
	if len(data) > MaxDecoded {
		return nil, errTooBigForData
	}
	return t.decode(codec, data, depthLimit(depth), new(budget(maxValues)))
}

func (t *MessageType) decode(codec string, data []byte, depth int, left *budget) (*Value, error) {
	if left.spend(t.cost(codec, data, depth)) != nil {
		return nil, errTooBigForData
	}
	if codec == rpcwire.CodecJSON {
		v, err := ParseJSON(data, depth)
		if t == nil || err != nil {
			return v, err
		}
		m := dynamicpb.NewMessage(t.descriptor)
		if (protojson.UnmarshalOptions{Resolver: t.types, AllowPartial: true}).Unmarshal(data, m) != nil {
			return v, nil
		}
		return t.message(m, depth), nil
	}
	if t != nil {
		m := dynamicpb.NewMessage(t.descriptor)
		if t.unmarshal(data, m, depth) == nil {
			return t.message(m, depth), nil
		}
		return (*MessageType)(nil).decode(codec, data, depth, left)
	}
	return decodeNumbered(data, "", min(depth, maxGuessedDepth))
}

func (t *MessageType) unmarshal(data []byte, m proto.Message, depth int) error {
	return proto.UnmarshalOptions{Resolver: t.types, AllowPartial: true, RecursionLimit: depth}.Unmarshal(data, m)
}

// message is written out here because protojson drops unknown fields.
func (t *MessageType) message(m protoreflect.Message, depth int) *Value {
	if v := t.wellKnown(m, depth); v != nil {
		return v
	}
	var fields []protoreflect.FieldDescriptor
	for field := range m.Range {
		fields = append(fields, field)
	}
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	v := NewObject()
	for _, field := range fields {
		v.Add(field.JSONName(), t.field(field, m.Get(field), depth-1))
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		numbered, err := decodeNumbered(unknown, "#", maxGuessedDepth)
		if err != nil {
			numbered = NewObject(Member{"#", base64Value(unknown)})
		}
		v.Members = append(v.Members, numbered.Members...)
	}
	return v
}

func hasOwnMapping(d protoreflect.MessageDescriptor) bool {
	if d.FullName().Parent() != "google.protobuf" {
		return false
	}
	switch d.Name() {
	case "Any", "Timestamp", "Duration", "FieldMask", "Struct", "ListValue", "Value", "BoolValue", "StringValue",
		"BytesValue", "Int32Value", "Int64Value", "UInt32Value", "UInt64Value", "FloatValue", "DoubleValue":
		return true
	}
	return false
}

// wellKnown returns the special form of a well-known type, or nil if m has none
// or would lose something by it.
func (t *MessageType) wellKnown(m protoreflect.Message, depth int) *Value {
	d := m.Descriptor()
	if !hasOwnMapping(d) || hasUnknown(m) || depth <= 0 {
		return nil
	}
	if d.Name() == "Any" {
		return t.unpack(m, depth)
	}
	text, err := protojson.Marshal(m.Interface())
	if err != nil {
		return nil
	}
	v, _ := ParseJSON(text, depth)
	return v
}

func (t *MessageType) unpack(packed protoreflect.Message, depth int) *Value {
	fields := packed.Descriptor().Fields()
	url := packed.Get(fields.ByNumber(1)).String()
	messageType, err := t.types.FindMessageByURL(url)
	if err != nil {
		return nil
	}
	m := messageType.New()
	if t.unmarshal(packed.Get(fields.ByNumber(2)).Bytes(), m.Interface(), depth) != nil {
		return nil
	}
	return anyValue(url, t.message(m, depth-1), hasOwnMapping(m.Descriptor()))
}

// anyValue returns the JSON form of an Any.
func anyValue(url string, content *Value, ownMapping bool) *Value {
	v := NewObject(Member{"@type", NewString(url)})
	if ownMapping {
		return v.Add("value", content)
	}
	v.Members = append(v.Members, content.Members...)
	return v
}

func hasUnknown(m protoreflect.Message) bool {
	found := len(m.GetUnknown()) > 0
	for field, value := range m.Range {
		switch {
		case field.IsMap():
			for _, entry := range value.Map().Range {
				found = found || field.MapValue().Message() != nil && hasUnknown(entry.Message())
			}
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				found = found || hasUnknown(value.List().Get(i).Message())
			}
		default:
			found = found || hasUnknown(value.Message())
		}
	}
	return found
}

func (t *MessageType) field(field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) *Value {
	switch {
	case field.IsMap():
		var entries []Member
		for key, entry := range value.Map().Range {
			entries = append(entries, Member{key.String(), t.single(field.MapValue(), entry, depth)})
		}
		return NewObject(sortedMembers(entries)...)
	case field.IsList():
		items := make([]*Value, value.List().Len())
		for i := range items {
			items[i] = t.single(field, value.List().Get(i), depth)
		}
		return NewArray(items...)
	}
	return t.single(field, value, depth)
}

func (t *MessageType) single(field protoreflect.FieldDescriptor, value protoreflect.Value, depth int) *Value {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return t.message(value.Message(), depth)
	case protoreflect.BoolKind:
		return NewBool(value.Bool())
	case protoreflect.BytesKind:
		return base64Value(value.Bytes())
	case protoreflect.EnumKind:
		if field.Enum().FullName() == "google.protobuf.NullValue" && value.Enum() == 0 {
			return &Value{}
		}
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return NewString(string(known.Name()))
		}
		return NewInt(int64(value.Enum()))
	case protoreflect.FloatKind:
		return floatValue(value.Float(), 32)
	case protoreflect.DoubleKind:
		return floatValue(value.Float(), 64)
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind, protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return &Value{Kind: Number, Text: value.String()}
	}
	// The mapping writes 64-bit integers as strings.
	return NewString(value.String())
}

func base64Value(data []byte) *Value { return NewString(base64.StdEncoding.EncodeToString(data)) }

func floatValue(f float64, bits int) *Value {
	switch {
	case math.IsNaN(f):
		return NewString("NaN")
	case math.IsInf(f, 1):
		return NewString("Infinity")
	case math.IsInf(f, -1):
		return NewString("-Infinity")
	}
	format := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	return &Value{Kind: Number, Text: strconv.FormatFloat(f, format, -1, bits)}
}

// Bytes nested deeper than this are not tried as a message.
const maxGuessedDepth = 32

type rawField struct {
	number protowire.Number
	kind   protowire.Type
	scalar uint64
	data   []byte
}

// splitFields also reports whether data is the only way to write these fields:
// in rising order, with the shortest varints.
func splitFields(data []byte) (fields []rawField, canonical bool, err error) {
	canonical = true
	for len(data) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return nil, false, errors.New("malformed protobuf tag")
		}
		f, rest := rawField{number: number, kind: kind}, data[tagSize:]
		size, shortest := -1, 0
		switch kind {
		case protowire.VarintType:
			f.scalar, size = protowire.ConsumeVarint(rest)
			shortest = protowire.SizeVarint(f.scalar)
		case protowire.Fixed32Type:
			var n uint32
			n, size = protowire.ConsumeFixed32(rest)
			f.scalar, shortest = uint64(n), size
		case protowire.Fixed64Type:
			f.scalar, size = protowire.ConsumeFixed64(rest)
			shortest = size
		case protowire.BytesType:
			f.data, size = protowire.ConsumeBytes(rest)
			shortest = protowire.SizeBytes(len(f.data))
		case protowire.StartGroupType:
			f.data, size = protowire.ConsumeGroup(number, rest)
			shortest = protowire.SizeGroup(number, len(f.data))
		}
		if size < 0 {
			return nil, false, fmt.Errorf("malformed protobuf field %d", number)
		}
		if tagSize != protowire.SizeTag(number) || size != shortest || len(fields) > 0 && number < fields[len(fields)-1].number {
			canonical = false
		}
		fields, data = append(fields, f), rest[size:]
	}
	return fields, canonical, nil
}

// decodeNumbered reads a message of unknown type into an object by field number.
func decodeNumbered(data []byte, prefix string, depth int) (*Value, error) {
	fields, _, err := splitFields(data)
	if err != nil {
		return nil, err
	}
	return numberedValue(fields, prefix, depth), nil
}

func numberedValue(fields []rawField, prefix string, depth int) *Value {
	var g grouping
	for _, f := range fields {
		v := &Value{Kind: Number, Text: strconv.FormatUint(f.scalar, 10)}
		switch f.kind {
		case protowire.Fixed32Type:
			v = NewObject(Member{"fixed32", v})
		case protowire.Fixed64Type:
			v = NewObject(Member{"fixed64", v})
		case protowire.BytesType:
			v = guessContent(f.data, depth-1)
		case protowire.StartGroupType:
			v = NewObject(Member{"group", guessContent(f.data, depth-1)})
		}
		g.add(prefix+strconv.Itoa(int(f.number)), v)
	}
	return NewObject(g.members...)
}

// guessContent shows bytes as text or as a message. They may be neither, say a
// packed list, so it guesses only if the guess encodes to the same bytes.
func guessContent(data []byte, depth int) *Value {
	if depth > 0 && mayBeMessage(data) {
		if fields, canonical, _ := splitFields(data); canonical {
			return numberedValue(fields, "", depth)
		}
	}
	if utf8.Valid(data) {
		return NewString(string(data))
	}
	return NewObject(Member{"base64", base64Value(data)})
}

func mayBeMessage(data []byte) bool {
	return bytes.ContainsFunc(data, func(r rune) bool { return r < ' ' }) || !utf8.Valid(data)
}

// appendNumbered is the inverse of decodeNumbered, but for groups.
func appendNumbered(out []byte, message *Value) ([]byte, error) {
	if message == nil || message.Kind != Object {
		return nil, errors.New("a binary message must be an object")
	}
	for _, m := range message.Members {
		number, err := strconv.ParseInt(m.Key, 10, 32)
		if err != nil || !protowire.Number(number).IsValid() {
			return nil, fmt.Errorf("the field %q cannot be sent in binary without its type; list the method's file under protos, or use field numbers as keys", m.Key)
		}
		values := []*Value{m.Value}
		if m.Value.Kind == Array {
			values = m.Value.Items
		}
		for _, v := range values {
			if out, err = appendNumberedField(out, protowire.Number(number), v); err != nil {
				return nil, fmt.Errorf("field %d: %w", number, err)
			}
		}
	}
	return out, nil
}

func appendNumberedField(out []byte, number protowire.Number, v *Value) ([]byte, error) {
	var data []byte
	var err error
	form := ""
	if len(v.Members) == 1 {
		form = v.Members[0].Key
	}
	switch {
	case v.Kind == Bool:
		return protowire.AppendVarint(protowire.AppendTag(out, number, protowire.VarintType), protowire.EncodeBool(v.Text == "true")), nil
	case v.Kind == Number:
		n, err := wholeNumber(v, math.MaxUint64)
		return protowire.AppendVarint(protowire.AppendTag(out, number, protowire.VarintType), n), err
	case form == "fixed32":
		n, err := wholeNumber(v.Get(form), math.MaxUint32)
		return protowire.AppendFixed32(protowire.AppendTag(out, number, protowire.Fixed32Type), uint32(n)), err
	case form == "fixed64":
		n, err := wholeNumber(v.Get(form), math.MaxUint64)
		return protowire.AppendFixed64(protowire.AppendTag(out, number, protowire.Fixed64Type), n), err
	case form == "base64":
		data, err = base64.StdEncoding.DecodeString(v.Get(form).Text)
	case v.Kind == String:
		data = []byte(v.Text)
	default:
		data, err = appendNumbered(nil, v)
	}
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), data), err
}

func wholeNumber(v *Value, largest uint64) (uint64, error) {
	if n, err := strconv.ParseUint(v.Text, 10, 64); err == nil && n <= largest {
		return n, nil
	}
	if n, err := strconv.ParseInt(v.Text, 10, 64); err == nil && uint64(n) <= largest {
		return uint64(n), nil
	}
	return 0, fmt.Errorf("%s cannot be sent in binary without its type; list the method's file under protos", v.JSON())
}
