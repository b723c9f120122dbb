package observe

import (
	"errors"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

func decodedBody(t *testing.T, contentType, encoding string, raw []byte, limit int64) (Content, error) {
	store := new(Store)
	t.Cleanup(func() { store.Close() })
	header := []Field{{"content-type", contentType}, {"content-encoding", encoding}, {"grpc-encoding", "gzip"}}
	return DecodeBody(store, header, NewBlob(raw), BodyOptions{Limits: Limits{OutputBytes: limit}})
}

func gzipped(text string) []byte {
	data, _ := rpcwire.Compress("gzip", []byte(text))
	return data
}

func TestDecodeBodyKeepsApartWhatDiffers(t *testing.T) {
	type body struct {
		contentType, encoding string
		raw                   []byte
	}
	const json = "application/json"
	whole := gzipped("text")
	for _, row := range []struct {
		reason string
		a, b   body
		equal  bool
	}{
		{"compression and layout", body{json, "gzip", gzipped(`{"a":1,"b":2}`)}, body{json, "", []byte(`{"b":2, "a":1}`)}, true},
		{"the empty body of a HEAD", body{json, "gzip", nil}, body{json, "", nil}, true},
		{"what fails to decode is still compared", body{json, "", []byte(`{a`)}, body{json, "", []byte(`{b`)}, false},
		{"an encoding that is a lie", body{"", "gzip", []byte("text")}, body{"", "", []byte("text")}, false},
		{"a stream without its checksum", body{"", "gzip", whole[:len(whole)-4]}, body{"", "gzip", whole}, false},
		{"other junk after a stream", body{"", "gzip", append(gzipped("x"), 'a')}, body{"", "gzip", append(gzipped("x"), 'b')}, false},
	} {
		a, errA := decodedBody(t, row.a.contentType, row.a.encoding, row.a.raw, 0)
		b, errB := decodedBody(t, row.b.contentType, row.b.encoding, row.b.raw, 0)
		if errA != nil || errB != nil || a.Equal(b) != row.equal {
			t.Errorf("%s: want equal = %v (%v, %v)", row.reason, row.equal, errA, errB)
		}
	}
}

func TestDecodeBodyStopsBombs(t *testing.T) {
	bomb := gzipped(strings.Repeat("\x00", 100_000))
	for _, row := range []struct {
		reason, contentType, encoding string
		raw                           []byte
	}{
		{"a body", "", "gzip", bomb},
		{"a message", "application/grpc", "", rpcwire.AppendFrame(nil, rpcwire.FlagCompressed, bomb)},
		{"a length prefix", "application/grpc", "", []byte("\x00\xff\xff\xff\xff")},
	} {
		_, err := decodedBody(t, row.contentType, row.encoding, row.raw, 10_000)
		if limit, ok := errors.AsType[*LimitError](err); !ok || limit.Key != "output_bytes" {
			t.Errorf("%s: got %v", row.reason, err)
		}
	}
}

func TestUndecodedUploadIgnoresItsBoundary(t *testing.T) {
	upload := func(boundary, content string) Content {
		raw := "--" + boundary + "\r\nContent-Disposition: form-data; name=f\n\n" + content + "\r\n--" + boundary + "--"
		body, err := decodedBody(t, "multipart/form-data; boundary="+boundary, "", []byte(raw), 0)
		if err != nil || body.Data != nil {
			t.Fatalf("decoded: %t, error: %v", body.Data != nil, err)
		}
		return body
	}
	huge := strings.Repeat("-", codec.MaxDecoded)
	for _, row := range []struct {
		reason, a, b string
		equal        bool
	}{
		{"too large to decode", huge, huge, true},
		{"small, with bare line feeds", "x", "x", true},
		{"the content counts", "xx", "xy", false},
		{"a boundary within a line is content", "x--one", "x--one", true},
		{"and differs from the other boundary", "x--one", "x--two", false},
		{"content cannot pose as a boundary", "x\r\n--one\r\n", "x\r\n--<boundary>\r\n", false},
	} {
		if upload("one", row.a).Equal(upload("two", row.b)) != row.equal {
			t.Errorf("%s: want equal = %v", row.reason, row.equal)
		}
	}
}

func TestQueryFields(t *testing.T) {
	for _, row := range []struct {
		reason, a, b string
		equal        bool
	}{
		{"the order of names, and two ways to write a space", "a=1&b=x+y", "b=x%20y&a=1", true},
		{"the order of one name's values", "a=1&a=2", "a=2&a=1", false},
		{"raw non-ASCII", "a=é", "a=%C3%A9", false},
		{"a bad escape", "a=%zz", "a=%25zz", false},
		{"no value", "a", "a=", false},
		{"an escaped separator", "a=1%26b%3D2", "a=1&b=2", false},
	} {
		if EqualFields(QueryFields(row.a), QueryFields(row.b)) != row.equal {
			t.Errorf("%s: want equal = %v", row.reason, row.equal)
		}
	}
}
