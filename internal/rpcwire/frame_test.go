package rpcwire

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
)

func TestParseFraming(t *testing.T) {
	for contentType, want := range map[string]Framing{
		"Application/JSON; charset=utf-8": {Protocol: Connect, Codec: CodecJSON},
		"application/x-protobuf":          {Protocol: Connect, Codec: CodecProto},
		"application/connect+json":        {Protocol: Connect, Codec: CodecJSON, Enveloped: true},
		"application/grpc":                {Protocol: GRPC, Codec: CodecProto, Enveloped: true},
		"application/grpc-web+proto":      {Protocol: GRPCWeb, Codec: CodecProto, Enveloped: true},
		"application/grpc-web-text":       {Protocol: GRPCWeb, Codec: CodecProto, Enveloped: true, Text: true},
	} {
		for _, spelling := range []string{contentType, want.ContentType()} {
			if got, ok := ParseFraming(spelling); !ok || got != want {
				t.Errorf("%s: got %+v, %v, want %+v", spelling, got, ok, want)
			}
		}
	}
	for _, other := range []string{"", "text/plain", "application/grpc+thrift", "application/json+proto"} {
		if got, ok := ParseFraming(other); ok {
			t.Errorf("%q is read as %+v", other, got)
		}
	}
}

func TestReadFrame(t *testing.T) {
	const limit = 100_000
	long := AppendFrame(nil, 0, make([]byte, limit))
	for _, row := range []struct {
		reason, input, data string
		err                 error
	}{
		{"a frame, and nothing past it", "\x00\x00\x00\x00\x02hi\x00", "hi", nil},
		{"the end between frames", "", "", io.EOF},
		{"cut in the prefix", "\x00\x00", "", io.ErrUnexpectedEOF},
		{"cut before the data", "\x00\x00\x00\x00\x02", "", io.ErrUnexpectedEOF},
		{"a frame of the greatest size", string(long), string(long[5:]), nil},
		{"a long frame that is cut", string(long[:limit]), "", io.ErrUnexpectedEOF},
	} {
		r := strings.NewReader(row.input)
		frame, err := ReadFrame(r, limit)
		if err != row.err || err == nil && (string(frame.Data) != row.data || r.Len() != len(row.input)-5-len(row.data)) {
			t.Errorf("%s: got %d bytes and %v, and %d are left", row.reason, len(frame.Data), err, r.Len())
		}
	}
	_, err := ReadFrame(bytes.NewReader(long), limit-1)
	if tooLarge, ok := errors.AsType[*TooLargeError](err); !ok || tooLarge.Limit != limit-1 {
		t.Errorf("over the limit: got %v", err)
	}
}

func TestPayloadNeedsTheEncodingOfACompressedFrame(t *testing.T) {
	packed, err := Compress("gzip", []byte("hello"))
	if err != nil {
		t.Fatal(err)
	}
	frame := Frame{Flags: FlagCompressed, Data: packed}
	if data, err := frame.Payload("gzip", 100); err != nil || string(data) != "hello" {
		t.Errorf("got %q, %v", data, err)
	}
	if _, err := frame.Payload("identity", 100); err == nil {
		t.Error("a compressed frame was read without an encoding")
	}
}

func TestTextReaderTakesPaddingAfterEachFlush(t *testing.T) {
	if data, err := io.ReadAll(NewTextReader(iotest.OneByteReader(strings.NewReader("YQ==YmM=ZGVm")))); err != nil || string(data) != "abcdef" {
		t.Errorf("got %q, %v", data, err)
	}
	if _, err := io.ReadAll(NewTextReader(strings.NewReader("YQ==Ym"))); err != io.ErrUnexpectedEOF {
		t.Errorf("text that is cut: got %v", err)
	}
}

func TestWebTrailerReadsBack(t *testing.T) {
	trailer := http.Header{"Grpc-Status": {"0"}, "A": {"x: y", "2"}}
	data := WebTrailer(trailer)
	if want := "a: x: y\r\na: 2\r\ngrpc-status: 0\r\n"; string(data) != want {
		t.Errorf("got %q, want %q", data, want)
	}
	if again, err := ParseWebTrailer(data); err != nil || !cmp.Equal(trailer, again) {
		t.Errorf("got %v, %v", again, err)
	}
	if _, err := ParseWebTrailer([]byte("no colon\r\n")); err == nil {
		t.Error("a line without a colon was read")
	}
}

func FuzzReadFrame(f *testing.F) {
	f.Add(AppendFrame(AppendFrame(nil, 0, []byte("\x08\x01")), FlagTrailers, []byte("a: b\r\n")))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var again []byte
		for r := bytes.NewReader(data); ; {
			frame, err := ReadFrame(r, 1<<20)
			if err != nil {
				if (err == io.EOF) != bytes.Equal(again, data) {
					t.Fatalf("%v after %q", err, again)
				}
				return
			}
			again = AppendFrame(again, frame.Flags, frame.Data)
		}
	})
}
