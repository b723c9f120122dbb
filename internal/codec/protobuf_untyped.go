package codec

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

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
