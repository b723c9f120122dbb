package codec

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

func notes(t *testing.T) (*Schema, *MessageType) {
	t.Helper()
	// tag.proto is both listed, and imported under a longer name.
	schema, err := LoadSchema([]string{"testdata/notes/v1/notes.proto", "testdata/notes/v1/tag.proto"})
	if err != nil {
		t.Fatal(err)
	}
	method, err := schema.Method("/api/notes.v1.Notes/Put")
	if err != nil {
		t.Fatal(err)
	}
	return schema, method.Input
}

func TestEveryCodecAndProtocolGivesTheCanonicalMapping(t *testing.T) {
	schema, note := notes(t)
	const loose = `{"note_id":"n1","size":9007199254740993,"kind":1,"tags":[{"name":"a"},{"name":""}],"weights":{"2":0.1,"1":"NaN"},
		"blob":"_w","done":false,"at":"2020-01-01T01:00:00+01:00","extra":{"@type":"x/notes.v1.Tag","name":"b"},"free":{"k":[null,1]},"counts":["1",2]}`
	binary, err := note.Encode(rpcwire.CodecProto, parse(t, loose))
	if err != nil {
		t.Fatal(err)
	}
	m := dynamicpb.NewMessage(note.descriptor)
	if err := proto.Unmarshal(binary, m); err != nil {
		t.Fatal(err)
	}
	want, err := protojson.MarshalOptions{Resolver: note.types}.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	packed, _ := rpcwire.Compress("gzip", binary)
	for contentType, body := range map[string]string{
		"application/json":          loose,
		"application/proto":         string(binary),
		"application/grpc":          frame(rpcwire.FlagCompressed, string(packed)),
		"application/grpc-web+json": frame(0, loose),
	} {
		got, err := Decode(contentType, []byte(body), DecodeOptions{Schema: schema, Method: "notes.v1.Notes/Put", MessageEncoding: "gzip"})
		if !Equal(got.Data, parse(t, string(want))) {
			t.Errorf("%s:\n got %s (%v)\nwant %s", contentType, got.Data.JSON(), err, want)
		}
	}
}

func TestTypedMessagesLoseNothing(t *testing.T) {
	_, note := notes(t)
	for _, row := range []struct{ reason, codec, data, want string }{
		{"an unknown field", rpcwire.CodecProto, "\x0a\x01a\x78\x05", `{"noteId":"a","#15":5}`},
		{"one in a nested message", rpcwire.CodecProto, "\x22\x02\x78\x05", `{"tags":[{"#15":5}]}`},
		{"one in a well-known type", rpcwire.CodecProto, "\x42\x04\x08\x01\x78\x05", `{"at":{"seconds":"1","#15":5}}`},
		{"one inside an Any", rpcwire.CodecProto, "\x4a\x12\x0a\x0cnotes.v1.Tag\x12\x02\x78\x05", `{"extra":{"@type":"notes.v1.Tag","#15":5}}`},
		{"an Any of an unknown type", rpcwire.CodecProto, "\x4a\x06\x0a\x01x\x12\x01\xff", `{"extra":{"typeUrl":"x","value":"/w=="}}`},
		{"an unknown enum value", rpcwire.CodecProto, "\x18\x09", `{"kind":9}`},
		{"a string that is not UTF-8", rpcwire.CodecProto, "\x0a\x01\xff", `{"1":{"base64":"/w=="}}`},
		{"an unknown JSON field", rpcwire.CodecJSON, `{"noteId":"a","typo":1}`, `{"noteId":"a","typo":1}`},
	} {
		if got, err := note.Decode(row.codec, []byte(row.data), 0); got.JSON() != row.want {
			t.Errorf("%s: got %s (%v), want %s", row.reason, got.JSON(), err, row.want)
		}
	}
}

func TestEncode(t *testing.T) {
	var untyped *MessageType
	const text = `{"1":"x","2":[1,2],"3":{"1":{"fixed64":7}},"4":{"base64":"/w=="}}`
	data, err := untyped.Encode(rpcwire.CodecProto, parse(t, text))
	if got, _ := untyped.Decode(rpcwire.CodecProto, data, 0); got.JSON() != text {
		t.Errorf("got %s, %v", got.JSON(), err)
	}
	if _, err := untyped.Encode(rpcwire.CodecProto, parse(t, `{"id":1}`)); err == nil || !strings.Contains(err.Error(), "protos") {
		t.Errorf("a named field without a type: %v", err)
	}
	_, note := notes(t)
	if _, err := note.Encode(rpcwire.CodecJSON, parse(t, `{"typo":1}`)); err == nil || err.Error() != `not a valid notes.v1.Note: unknown field "typo"` {
		t.Errorf("a misspelt field: %v", err)
	}
}

func writeFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestDescriptorSetWithoutWellKnownImports(t *testing.T) {
	_, note := notes(t)
	file := note.descriptor.ParentFile()
	set, _ := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(file), protodesc.ToFileDescriptorProto(file.Imports().Get(3)),
	}})
	schema, err := LoadSchema([]string{writeFile(t, "api.binpb", set)})
	if err != nil {
		t.Fatal(err)
	}
	if m, err := schema.Method("notes.v1.Notes/Watch"); err != nil || !m.ServerStream || m.ClientStream {
		t.Errorf("got %+v, %v", m, err)
	}
	if _, err := schema.Method("Notes/watch"); err == nil || !strings.Contains(err.Error(), "did you mean notes.v1.Notes/Watch?") {
		t.Errorf("got %v", err)
	}
}

func TestSchemaErrorsHaveAPlace(t *testing.T) {
	for _, row := range []struct{ name, text, want string }{
		{"a.proto", "syntax = \"proto3\";\nmessage A { strin a = 1; }", ":2:13: "},
		{"a.proto", "syntax = \"proto3\";\nimport \"gone/gone.proto\";", ":2:8: the import \"gone/gone.proto\" was not found in "},
		{"a.txt", "hello", ": neither named .proto"},
	} {
		path := writeFile(t, row.name, []byte(row.text))
		if _, err := LoadSchema([]string{path}); err == nil || !strings.HasPrefix(err.Error(), path+row.want) {
			t.Errorf("got %v, want %s", err, row.want)
		}
	}
}

func TestStatusSurvivesEachProtocol(t *testing.T) {
	want := Status{Code: rpcwire.CodeNotFound, Message: " 100% gone\né "}
	trailer := http.Header{"X-A": {"1", "2"}}
	got, gotTrailer, err := ParseEndStream(want.EndStream(trailer))
	if err != nil || got != want || !cmp.Equal(gotTrailer, trailer) {
		t.Errorf("Connect: %+v %v %v", got, gotTrailer, err)
	}
	gotTrailer, err = rpcwire.ParseWebTrailer(rpcwire.WebTrailer(want.GRPCTrailer(trailer)))
	if got, _ = TakeGRPCStatus(gotTrailer); err != nil || got != want || !cmp.Equal(gotTrailer, trailer) {
		t.Errorf("gRPC-Web: %+v %v %v", got, gotTrailer, err)
	}
	if got := string(Status{}.EndStream(nil)); got != "{}" {
		t.Errorf("a good end is %s", got)
	}
	if _, ok := ParseConnectError(parse(t, `{"code":"internal","extra":1}`)); ok {
		t.Error("a field of an error was dropped")
	}
}
