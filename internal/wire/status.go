package wire

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Code is an RPC's status code.
type Code uint32

// The codes that gRPC and Connect share, by their gRPC numbers.
const (
	CodeOK Code = iota
	CodeCanceled
	CodeUnknown
	CodeInvalidArgument
	CodeDeadlineExceeded
	CodeNotFound
	CodeAlreadyExists
	CodePermissionDenied
	CodeResourceExhausted
	CodeFailedPrecondition
	CodeAborted
	CodeOutOfRange
	CodeUnimplemented
	CodeInternal
	CodeUnavailable
	CodeDataLoss
	CodeUnauthenticated
)

var codes = [...]struct {
	name   string
	status int
}{
	{"ok", 200}, {"canceled", 499}, {"unknown", 500}, {"invalid_argument", 400},
	{"deadline_exceeded", 504}, {"not_found", 404}, {"already_exists", 409}, {"permission_denied", 403},
	{"resource_exhausted", 429}, {"failed_precondition", 400}, {"aborted", 409}, {"out_of_range", 400},
	{"unimplemented", 501}, {"internal", 500}, {"unavailable", 503}, {"data_loss", 500},
	{"unauthenticated", 401},
}

// ParseCode reads a code by its name in any case, or by its number.
func ParseCode(text string) (Code, error) {
	name := strings.Replace(strings.ToLower(text), "cancelled", "canceled", 1)
	var names []string
	for i, c := range codes {
		if name == c.name || name == strconv.Itoa(i) {
			return Code(i), nil
		}
		names = append(names, c.name)
	}
	return 0, fmt.Errorf("unknown RPC code %q; the codes are %s", text, strings.Join(names, ", "))
}

func (c Code) String() string {
	if int(c) < len(codes) {
		return codes[c].name
	}
	return "code_" + strconv.Itoa(int(c))
}

// HTTPStatus is the status of a unary Connect reply with this code.
func (c Code) HTTPStatus() int {
	if int(c) < len(codes) {
		return codes[c].status
	}
	return http.StatusInternalServerError
}

// CodeForHTTP is the code of a reply that has only an HTTP status, such as a
// proxy's. It is not the inverse of HTTPStatus.
func CodeForHTTP(status int) Code {
	switch status {
	case 400:
		return CodeInternal
	case 401:
		return CodeUnauthenticated
	case 403:
		return CodePermissionDenied
	case 404:
		return CodeUnimplemented
	case 429, 502, 503, 504:
		return CodeUnavailable
	}
	return CodeUnknown
}

// Status is how an RPC ended.
type Status struct {
	Code    Code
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
	if s.Code != CodeOK {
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
	return all
}

// WebTrailer returns the data of the frame that ends a gRPC-Web reply.
func WebTrailer(trailer http.Header) []byte {
	var out []byte
	for _, name := range slices.Sorted(maps.Keys(trailer)) {
		for _, value := range trailer[name] {
			out = fmt.Appendf(out, "%s: %s\r\n", strings.ToLower(name), value)
		}
	}
	return out
}

// ParseWebTrailer is the inverse of WebTrailer.
func ParseWebTrailer(data []byte) (http.Header, error) {
	trailer := http.Header{}
	for line := range strings.Lines(string(data)) {
		if line = strings.TrimRight(line, "\r\n"); line == "" {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("a trailer has no colon")
		}
		trailer.Add(name, strings.Trim(value, " \t"))
	}
	return trailer, nil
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
	return Status{Code: Code(number), Message: message}, true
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
		case m.Key == "code" && s.Code == CodeOK:
			if s.Code, _ = ParseCode(m.Value.Text); s.Code.String() != m.Value.Text {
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
	return s, s.Code != CodeOK
}

// ParseEndStream is the inverse of Status.EndStream.
func ParseEndStream(data []byte) (Status, http.Header, error) {
	malformed := errors.New("the end of the stream is malformed")
	end, err := ParseJSON(data, 0)
	if err != nil || end.Kind != Object {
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
			for _, field := range m.Value.Members {
				ok = ok && field.Value.Kind == Array
				for _, value := range field.Value.Items {
					trailer.Add(field.Key, value.Plain())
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
