// Package rpcwire reads and writes the layers around a message: content
// encodings, the frames of Connect, gRPC and gRPC-Web, and their status codes.
// It never looks inside a message; package codec does.
package rpcwire

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/remedy"
)

// The RPC protocols, and the codecs of their messages.
const (
	Connect = "connect"
	GRPC    = "grpc"
	GRPCWeb = "grpc-web"

	CodecJSON  = "json"
	CodecProto = "proto"
)

// MediaType returns a content type in lower case and without its parameters.
func MediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// Framing says how an RPC body carries its messages.
type Framing struct {
	Protocol, Codec string
	// Enveloped is false only for unary Connect, whose body is the bare message.
	Enveloped bool
	// Text is gRPC-Web in base64.
	Text bool
}

// ParseFraming reads an RPC's content type. Plain application/json counts as
// unary Connect.
func ParseFraming(contentType string) (Framing, bool) {
	base, codec, named := strings.Cut(MediaType(contentType), "+")
	if !named {
		codec = CodecProto
	}
	f := Framing{Codec: codec, Enveloped: true}
	switch base {
	case "application/json":
		return Framing{Protocol: Connect, Codec: CodecJSON}, !named
	case "application/proto", "application/protobuf", "application/x-protobuf":
		return Framing{Protocol: Connect, Codec: CodecProto}, !named
	case "application/connect":
		f.Protocol = Connect
	case "application/grpc":
		f.Protocol = GRPC
	case "application/grpc-web":
		f.Protocol = GRPCWeb
	case "application/grpc-web-text":
		f.Protocol, f.Text = GRPCWeb, true
	default:
		return Framing{}, false
	}
	return f, codec == CodecJSON || codec == CodecProto
}

// ContentType is the inverse of ParseFraming.
func (f Framing) ContentType() string {
	switch {
	case !f.Enveloped:
		return "application/" + f.Codec
	case f.Text:
		return "application/grpc-web-text+" + f.Codec
	case f.Protocol == GRPC && f.Codec == CodecProto:
		// Some servers know no other spelling.
		return "application/grpc"
	}
	return "application/" + f.Protocol + "+" + f.Codec
}

// EncodingHeader names the header that says how messages are compressed.
func (f Framing) EncodingHeader() string {
	switch {
	case !f.Enveloped:
		return "content-encoding"
	case f.Protocol == Connect:
		return "connect-content-encoding"
	}
	return "grpc-encoding"
}

// AcceptHeader names the header that lists the values which an encoding header may have.
func AcceptHeader(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, "encoding"), "content-") + "accept-encoding"
}

// EndFlag is the flag of the frame that ends a reply, or 0 if there is none.
func (f Framing) EndFlag() byte {
	switch f.Protocol {
	case Connect:
		return FlagEndStream
	case GRPCWeb:
		return FlagTrailers
	}
	return 0
}

// The flags of a frame.
const (
	FlagCompressed byte = 0x01
	FlagEndStream  byte = 0x02
	FlagTrailers   byte = 0x80
)

// Frame is one envelope.
type Frame struct {
	Flags byte
	Data  []byte
}

// AppendFrame appends data in an envelope.
func AppendFrame(out []byte, flags byte, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(append(out, flags), uint32(len(data))), data...)
}

// ReadFrame reads one envelope, and nothing past it. It returns io.EOF between
// frames, io.ErrUnexpectedEOF inside one, and a *TooLargeError for a length
// above limit.
func ReadFrame(r io.Reader, limit int64) (Frame, error) {
	var prefix [5]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return Frame{}, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	if size > limit {
		return Frame{}, &TooLargeError{Limit: limit}
	}
	if size <= 64<<10 {
		data := make([]byte, size)
		_, err := io.ReadFull(r, data)
		return Frame{Flags: prefix[0], Data: data}, UnexpectedEOF(err)
	}
	// The peer may state a false length, so the buffer grows as the bytes arrive.
	var data bytes.Buffer
	_, err := io.CopyN(&data, r, size)
	return Frame{Flags: prefix[0], Data: data.Bytes()}, UnexpectedEOF(err)
}

// Payload returns the frame's data, decompressed if it is flagged so.
func (f Frame) Payload(encoding string, limit int64) ([]byte, error) {
	if f.Flags&FlagCompressed == 0 {
		return f.Data, nil
	}
	if !IsCompressed(encoding) {
		return nil, errors.New("a message is compressed, but no header names its encoding")
	}
	if len(f.Data) == 0 {
		return nil, nil
	}
	return Inflate(encoding, f.Data, limit)
}

// NewTextReader decodes the base64 of gRPC-Web's text mode, in which every
// flush may end in padding.
func NewTextReader(r io.Reader) io.Reader { return &textReader{source: bufio.NewReader(r)} }

type textReader struct {
	source  *bufio.Reader
	group   [4]byte
	decoded [3]byte
	pending []byte
	err     error
}

func (t *textReader) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if len(t.pending) == 0 {
			// Return what is decoded, since waiting for more would block a stream.
			if t.err != nil || n > 0 && t.source.Buffered() < len(t.group) {
				break
			}
			t.err = t.fill()
		}
		copied := copy(p[n:], t.pending)
		n, t.pending = n+copied, t.pending[copied:]
	}
	if n > 0 {
		return n, nil
	}
	return 0, t.err
}

func (t *textReader) fill() error {
	if _, err := io.ReadFull(t.source, t.group[:]); err != nil {
		return err
	}
	n, err := base64.StdEncoding.Decode(t.decoded[:], t.group[:])
	if err == nil {
		t.pending = t.decoded[:n]
	}
	return err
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

// DecodeBinary reads the base64 of binary metadata, whose padding is optional.
func DecodeBinary(text string) ([]byte, error) {
	if len(text)%4 == 0 {
		return base64.StdEncoding.DecodeString(text)
	}
	return base64.RawStdEncoding.DecodeString(text)
}

// Code is an RPC's status code.
type Code uint32

// The codes that lockstep itself gives or looks for, by their gRPC numbers.
const (
	CodeOK                Code = 0
	CodeCanceled          Code = 1
	CodeUnknown           Code = 2
	CodeInvalidArgument   Code = 3
	CodeNotFound          Code = 5
	CodePermissionDenied  Code = 7
	CodeResourceExhausted Code = 8
	CodeUnimplemented     Code = 12
	CodeInternal          Code = 13
	CodeUnavailable       Code = 14
	CodeUnauthenticated   Code = 16
)

// codes lists all that gRPC and Connect share, by number.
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
	return 0, remedy.Add(fmt.Errorf("unknown RPC code %q", text), "the codes are %s", strings.Join(names, ", "))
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
