package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Status is how an RPC ended.
type Status struct {
	Code    rpcwire.Code
	Message string
	// Details is Connect's list of error details, or nil.
	Details *Value
}

func (s Status) connectValue() *Value {
	v := NewObject(Member{"code", NewString(s.Code.String())})
	if s.Message != "" {
		v.Add("message", NewString(s.Message))
	}
	if s.Details != nil {
		v.Add("details", s.Details)
	}
	return v
}

// ConnectJSON returns the body of a unary Connect error.
func (s Status) ConnectJSON() []byte { return s.connectValue().AppendJSON(nil) }

// EndStream returns the data of the frame that ends a Connect stream.
func (s Status) EndStream(trailer http.Header) []byte {
	end := NewObject()
	if s.Code != rpcwire.CodeOK {
		end.Add("error", s.connectValue())
	}
	if len(trailer) > 0 {
		metadata := NewObject()
		for _, name := range slices.Sorted(maps.Keys(trailer)) {
			values := NewArray()
			for _, value := range trailer[name] {
				values.Items = append(values.Items, NewString(value))
			}
			metadata.Add(name, values)
		}
		end.Add("metadata", metadata)
	}
	return end.AppendJSON(nil)
}

// GRPCTrailer returns a copy of trailer with the status added.
func (s Status) GRPCTrailer(trailer http.Header) http.Header {
	all := http.Header{}
	maps.Copy(all, trailer)
	all.Set("Grpc-Status", strconv.Itoa(int(s.Code)))
	var message []byte
	for i, c := range []byte(s.Message) {
		// A space at either end would be trimmed from the header.
		if c < ' ' || c > '~' || c == '%' || c == ' ' && (i == 0 || i == len(s.Message)-1) {
			message = fmt.Appendf(message, "%%%02X", c)
		} else {
			message = append(message, c)
		}
	}
	if message != nil {
		all.Set("Grpc-Message", string(message))
	}
	if s.Details != nil {
		all.Set("Grpc-Status-Details-Bin", s.grpcDetails())
	}
	return all
}

// TakeGRPCStatus removes grpc-status and grpc-message from fields and returns
// them. It reports false, and removes nothing, unless there is one valid status.
func TakeGRPCStatus(fields http.Header) (Status, bool) {
	number, err := strconv.ParseUint(strings.Join(fields["Grpc-Status"], ","), 10, 32)
	if err != nil {
		return Status{}, false
	}
	message := strings.Join(fields["Grpc-Message"], ",")
	if unescaped, err := url.PathUnescape(message); err == nil {
		message = unescaped
	}
	delete(fields, "Grpc-Status")
	delete(fields, "Grpc-Message")
	return Status{Code: rpcwire.Code(number), Message: message}, true
}

// ParseConnectError reads a Connect error. It reports false for anything that a
// Status could not hold in full.
func ParseConnectError(v *Value) (Status, bool) {
	var s Status
	if v == nil {
		return s, false
	}
	for _, m := range v.Members {
		switch {
		case m.Key == "code" && s.Code == rpcwire.CodeOK:
			if s.Code, _ = rpcwire.ParseCode(m.Value.Text); s.Code.String() != m.Value.Text {
				return Status{}, false
			}
		case m.Key == "message" && m.Value.Kind == String && s.Message == "":
			s.Message = m.Value.Text
		case m.Key == "details" && m.Value.Kind == Array && s.Details == nil:
			if len(m.Value.Items) > 0 {
				s.Details = m.Value
			}
		case m.Value.Kind != Null:
			return Status{}, false
		}
	}
	return s, s.Code != rpcwire.CodeOK
}

// ParseEndStream is the inverse of Status.EndStream.
func ParseEndStream(data []byte) (Status, http.Header, error) {
	malformed := errors.New("the end of the stream is malformed")
	end, err := (*MessageType)(nil).Decode(rpcwire.CodecJSON, data, 0)
	if err != nil || end.Kind != Object || repeatsKey(end) {
		return Status{}, nil, malformed
	}
	var status Status
	trailer := http.Header{}
	for _, m := range end.Members {
		ok := m.Value.Kind == Object
		switch m.Key {
		case "error":
			status, ok = ParseConnectError(m.Value)
		case "metadata":
			ok = ok && !repeatsKey(m.Value)
			for _, field := range m.Value.Members {
				ok = ok && field.Value.Kind == Array
				for _, value := range field.Value.Items {
					ok = ok && value.Kind == String
					trailer.Add(field.Key, value.Text)
				}
			}
		default:
			ok = false
		}
		if !ok {
			return Status{}, nil, malformed
		}
	}
	return status, trailer, nil
}

// repeatsKey reports whether an object has a key twice. A client keeps only one of the values.
func repeatsKey(object *Value) bool {
	return len(slices.CompactFunc(slices.Clone(sortedMembers(object.Members)), func(a, b Member) bool { return a.Key == b.Key })) < len(object.Members)
}

// IsLimit reports whether a message was not decoded because of its size or depth, and may be well formed.
func IsLimit(err error) bool {
	syntax, ok := errors.AsType[*SyntaxError](err)
	return ok && syntax.Fault == TooDeep || errors.Is(err, errTooBigForData)
}

// decodeFrames lists the messages of an enveloped body, and then the frame that
// ends a reply. The one message of a unary method stands alone, as it would
// over Connect.
func decodeFrames(body []byte, o DecodeOptions) (*Value, error) {
	f, _ := rpcwire.ParseFraming(o.contentType)
	var r io.Reader = bytes.NewReader(body)
	if f.Text {
		r = rpcwire.NewTextReader(r)
	}
	message, unary := o.messageType()
	list := NewArray()
	var total int64
	for ended := false; ; {
		frame, err := rpcwire.ReadFrame(r, o.MaxBytes)
		if err == io.EOF {
			break
		}
		if err != nil {
			return nil, err
		}
		data, err := frame.Payload(o.MessageEncoding, o.MaxBytes)
		if err != nil {
			return nil, err
		}
		if total += int64(len(data)); total > o.MaxBytes {
			return nil, &rpcwire.TooLargeError{Limit: o.MaxBytes}
		}
		if total > MaxDecoded {
			// Only the limit remains to be checked.
			list = NewArray()
			continue
		}
		var item *Value
		switch flags := frame.Flags &^ rpcwire.FlagCompressed; {
		case ended:
			err = errors.New("a frame follows the end of the stream")
		case flags == 0:
			item, err = message.decode(f.Codec, data, o.Depth, o.left)
		case flags == f.EndFlag():
			ended = true
			if err = o.left.spend(jsonLinesCost(data)); err == nil {
				item, err = decodeEnd(f, data, o.Depth)
			}
		default:
			err = errors.New("a frame has unknown flags")
		}
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, item)
	}
	if total > MaxDecoded {
		return nil, errTooBigForData
	}
	if unary && len(list.Items) == 1 && list.Items[0].Kind != Array {
		return list.Items[0], nil
	}
	return list, nil
}

func decodeEnd(f rpcwire.Framing, data []byte, depth int) (*Value, error) {
	if f.Protocol == rpcwire.Connect {
		end, err := ParseJSON(data, depth)
		return NewObject(Member{"(end)", end}), err
	}
	trailer, err := rpcwire.ParseWebTrailer(data)
	return NewObject(Member{"(trailers)", headerValue(trailer)}), err
}
