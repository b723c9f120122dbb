package stub

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
)

type file = sourcecontextpb.SourceContext

var protos = []string{"testdata/files.proto"}

const service = "/test.v1.Files/"

// fileRoutes answers every method, with the name of its one field given as key.
func fileRoutes(key string) []Route {
	message := func(text string) string { return fmt.Sprintf(`{%q: %q}`, key, text) }
	echo := message("re ${{ json." + key + " }}")
	metadata := Reply{Headers: map[string][]string{"x-head": {"h"}, "grpc-encoding": {"gzip"}}, Trailers: map[string][]string{"x-tail": {"t"}}}
	failure := &RPCError{Code: "not_found", Message: "100% ünknown"}
	return []Route{
		{RPC: "test.v1.Files/Get", When: When{JSON: map[string]string{"$['" + key + "']": `"absent"`}}, Reply: Reply{Error: failure}},
		{RPC: "test.v1.Files/Get", Reply: overlay(metadata, Reply{JSON: echo})},
		{RPC: "test.v1.Files/List", Reply: Reply{Messages: []string{message("one"), echo}, Error: failure}},
		{RPC: "test.v1.Files/Upload", Reply: Reply{Messages: []string{message("stored")}}},
		{RPC: "test.v1.Files/Sync", Reply: Reply{Messages: []string{echo, echo, message("bye")}}},
	}
}

// wantCalls is what connectCalls and grpcCalls see of fileRoutes.
var wantCalls = []string{
	"Get: re a h t", "Get: not_found: 100% ünknown", "List: one", "List: re b", "List: not_found: 100% ünknown",
	"Upload: stored", "Sync: re e", "Sync: re f", "Sync: bye", "Sync: EOF",
}

func wantTraffic(key string, typed bool) []string {
	one := func(text string) string {
		message := fmt.Sprintf(`{%q:%q}`, key, text)
		if typed {
			return message
		}
		return "[" + message + "]"
	}
	two := func(a, b string) string { return fmt.Sprintf(`[{%q:%q},{%[1]q:%[3]q}]`, key, a, b) }
	return []string{
		"POST " + service + "Get " + one("a"), "POST " + service + "Get " + one("absent"), "POST " + service + "List " + one("b"),
		"POST " + service + "Upload " + two("c", "d"), "POST " + service + "Sync " + two("e", "f"),
	}
}

// connectCalls makes a call of each kind, and tells what came back.
func connectCalls(t *testing.T, client *http.Client, base string, duplex bool, options ...connect.ClientOption) (log []string) {
	t.Helper()
	method := func(name string) *connect.Client[file, file] {
		return connect.NewClient[file, file](client, base+service+name, options...)
	}
	note := func(name string, message *file, err error) {
		switch {
		case errors.Is(err, io.EOF):
			log = append(log, name+": EOF")
		case err != nil:
			log = append(log, name+": "+err.Error())
		default:
			log = append(log, name+": "+message.FileName)
		}
	}
	for _, name := range []string{"a", "absent"} {
		if reply, err := method("Get").CallUnary(t.Context(), connect.NewRequest(&file{FileName: name})); err != nil {
			note("Get", nil, err)
		} else {
			log = append(log, "Get: "+reply.Msg.FileName+" "+reply.Header().Get("x-head")+" "+reply.Trailer().Get("x-tail"))
		}
	}

	list, err := method("List").CallServerStream(t.Context(), connect.NewRequest(&file{FileName: "b"}))
	if err != nil {
		t.Fatal(err)
	}
	for list.Receive() {
		note("List", list.Msg(), nil)
	}
	note("List", &file{}, list.Err())
	list.Close()

	upload := method("Upload").CallClientStream(t.Context())
	upload.Send(&file{FileName: "c"})
	upload.Send(&file{FileName: "d"})
	stored, err := upload.CloseAndReceive()
	if err != nil {
		t.Fatal(err)
	}
	note("Upload", stored.Msg, nil)
	if !duplex {
		return log
	}

	stream := method("Sync").CallBidiStream(t.Context())
	defer stream.CloseResponse()
	for _, name := range []string{"e", "f", "", ""} {
		if name != "" {
			stream.Send(&file{FileName: name})
		} else {
			stream.CloseRequest()
		}
		message, err := stream.Receive()
		note("Sync", message, err)
	}
	return log
}

var protocols = map[string]connect.ClientOption{"connect": connect.WithClientOptions(), "grpc": connect.WithGRPC(), "grpc-web": connect.WithGRPCWeb()}

func TestConnectGo(t *testing.T) {
	for protocol, speak := range protocols {
		for _, kind := range transports {
			for _, codec := range []string{"proto", "json", "proto+gzip", "json+untyped"} {
				t.Run(protocol+"/"+kind+"/"+codec, func(t *testing.T) {
					options, cfg := []connect.ClientOption{speak}, Config{Routes: fileRoutes("fileName"), Protos: protos}
					if strings.HasPrefix(codec, "json") {
						options = append(options, connect.WithProtoJSON())
					}
					if strings.HasSuffix(codec, "gzip") {
						options = append(options, connect.WithSendGzip())
					}
					if strings.HasSuffix(codec, "untyped") {
						cfg.Protos = nil
					}
					f := begin(t, cfg, Options{})
					client, base := f.client(kind)
					calls, traffic := wantCalls, wantTraffic("fileName", cfg.Protos != nil)
					if protocol == "connect" {
						copy(traffic, wantTraffic("fileName", true)[:2])
					}
					duplex := strings.Contains(kind, "h2")
					if !duplex {
						calls, traffic = calls[:6], traffic[:4]
					}
					equal(t, connectCalls(t, client, base, duplex, options...), calls)
					equal(t, f.traffic(), traffic)
				})
			}
		}
	}
}

func TestConnectGetRecordsItsMessageAsTheBody(t *testing.T) {
	f := begin(t, Config{Routes: fileRoutes("fileName"), Protos: protos}, Options{})
	client, base := f.client("http1")
	for _, codec := range []connect.ClientOption{connect.WithProtoJSON(), connect.WithClientOptions(), connect.WithSendGzip()} {
		get := connect.NewClient[file, file](client, base+"/api"+service+"Get",
			codec, connect.WithHTTPGet(), connect.WithIdempotency(connect.IdempotencyNoSideEffects))
		reply, err := get.CallUnary(t.Context(), connect.NewRequest(&file{FileName: "a"}))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, reply.Msg.FileName, "re a")
		r := f.take()[0]
		equal(t, r.Method+" "+bodyText(t, r), `GET {"fileName":"a"}`)
		equal(t, len(r.Query), 1)
	}
}

func (f *fixture) grpcClient(options ...grpc.DialOption) *grpc.ClientConn {
	f.t.Helper()
	options = append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}, options...)
	conn, err := grpc.NewClient("passthrough:///"+f.addr, options...)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.Close() })
	return conn
}

func openStream(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string, names ...string) grpc.ClientStream {
	t.Helper()
	desc := &grpc.StreamDesc{ClientStreams: method != "List", ServerStreams: method != "Upload"}
	stream, err := conn.NewStream(ctx, desc, service+method)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		stream.SendMsg(&file{FileName: name})
	}
	return stream
}

func receive(stream grpc.ClientStream) string {
	var message file
	if err := stream.RecvMsg(&message); err != nil {
		return describeStatus(err)
	}
	return message.FileName
}

func describeStatus(err error) string {
	if s, ok := status.FromError(err); ok {
		return connect.Code(s.Code()).String() + ": " + s.Message()
	}
	return err.Error()
}

// grpcCalls is connectCalls with grpc-go.
func grpcCalls(t *testing.T, conn *grpc.ClientConn) (log []string) {
	t.Helper()
	for _, name := range []string{"a", "absent"} {
		var reply file
		var header, trailer metadata.MD
		if err := conn.Invoke(t.Context(), service+"Get", &file{FileName: name}, &reply, grpc.Header(&header), grpc.Trailer(&trailer)); err != nil {
			log = append(log, "Get: "+describeStatus(err))
		} else {
			log = append(log, "Get: "+reply.FileName+" "+strings.Join(append(header["x-head"], trailer["x-tail"]...), " "))
		}
	}
	list := openStream(t.Context(), t, conn, "List", "b")
	for range 3 {
		log = append(log, "List: "+receive(list))
	}
	upload := openStream(t.Context(), t, conn, "Upload", "c", "d")
	upload.CloseSend()
	log = append(log, "Upload: "+receive(upload))

	stream := openStream(t.Context(), t, conn, "Sync", "e")
	log = append(log, "Sync: "+receive(stream))
	stream.SendMsg(&file{FileName: "f"})
	log = append(log, "Sync: "+receive(stream))
	stream.CloseSend()
	return append(log, "Sync: "+receive(stream), "Sync: "+receive(stream))
}

func TestGRPCGo(t *testing.T) {
	for _, variant := range []string{"clear", "tls", "gzip", "by field number"} {
		t.Run(variant, func(t *testing.T) {
			key, cfg := "fileName", Config{Protos: protos}
			if variant == "by field number" {
				key, cfg = "1", Config{}
			}
			cfg.Routes = fileRoutes(key)
			f := begin(t, cfg, Options{})
			var options []grpc.DialOption
			switch variant {
			case "tls":
				options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(f.trust())))
			case "gzip":
				options = append(options, grpc.WithDefaultCallOptions(grpc.UseCompressor(grpcgzip.Name)))
			}
			equal(t, grpcCalls(t, f.grpcClient(options...)), wantCalls)
			equal(t, f.traffic(), wantTraffic(key, cfg.Protos != nil))
		})
	}
}

func TestGRPCClientRetriesABareError(t *testing.T) {
	f := serveRoutes(t, Route{RPC: "test.v1.Files/Get", Sequence: []Reply{{Error: &RPCError{Code: "unavailable"}}, {JSON: `{"1":"up"}`}}})
	conn := f.grpcClient(grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2,
		"initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`))
	var reply file
	if err := conn.Invoke(t.Context(), service+"Get", &file{}, &reply); err != nil {
		t.Fatal(err)
	}
	equal(t, reply.FileName, "up")
	equal(t, len(f.take()), 2)
}

func TestNoOrderOfTurnsDeadlocks(t *testing.T) {
	t.Parallel()
	cfg := Config{Protos: protos, Routes: []Route{{RPC: "test.v1.Files/Sync", Reply: Reply{Messages: []string{`{"fileName":"1"}`, `{"fileName":"2"}`}}}}}
	const sync = "POST " + service + "Sync "
	t.Run("the server speaks first, and the client goes on long after it", func(t *testing.T) {
		f := begin(t, cfg, Options{})
		stream := openStream(t.Context(), t, f.grpcClient(), "Sync")
		equal(t, receive(stream)+receive(stream), "12")
		time.Sleep(50 * time.Millisecond)
		stream.SendMsg(&file{FileName: "late"})
		stream.CloseSend()
		equal(t, receive(stream), "EOF")
		equal(t, f.traffic(), []string{sync + `[{"fileName":"late"}]`})
	})
	t.Run("the client waits for the server to end", func(t *testing.T) {
		f := begin(t, cfg, Options{})
		f.tune(func() { f.quietTimeout = 10 * time.Millisecond })
		stream := openStream(t.Context(), t, f.grpcClient(), "Sync")
		equal(t, receive(stream)+receive(stream)+receive(stream), "12EOF")
		equal(t, f.traffic(), []string{sync + "[] [" + faultHungUp + "]"})
	})
	t.Run("cancelling is not closing", func(t *testing.T) {
		f := begin(t, cfg, Options{})
		conn := f.grpcClient()
		stream := openStream(t.Context(), t, conn, "Sync", "a", "b")
		equal(t, receive(stream)+receive(stream), "12")
		conn.Close()
		equal(t, f.traffic(), []string{sync + `[{"fileName":"a"},{"fileName":"b"}] [` + faultHungUp + "]"})
	})
}

func TestRPCTrouble(t *testing.T) {
	two := []string{`{"1":"a"}`, `{"1":"b"}`}
	for _, tc := range []struct {
		reason string
		route  Route
		want   []string
	}{
		{"no route", Route{RPC: "other.Service/List"}, []string{"unimplemented"}},
		{"a gateway's status", Route{Reply: Reply{Status: 503}}, []string{"unavailable"}},
		{"a reset at once", Route{Reply: Reply{Fault: "reset"}}, []string{"internal"}},
		{"a reset after the messages", Route{Reply: Reply{Messages: two, Fault: "reset"}}, []string{"a", "b", "internal"}},
		{"half of the last message", Route{Reply: Reply{Messages: two, Fault: "truncate"}}, []string{"a", "internal"}},
		{"a handler's messages", Route{Reply: Reply{Handler: `sed 's/.*\("messages":.*\]\),"body.*/{\1}/'`}}, []string{"x", "EOF"}},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			if tc.route.RPC == "" {
				tc.route.RPC = "test.v1.Files/List"
			}
			f := serveRoutes(t, tc.route)
			stream := openStream(t.Context(), t, f.grpcClient(), "List", "x")
			for _, want := range tc.want {
				got, _, _ := strings.Cut(receive(stream), ":")
				equal(t, got, want)
			}
			equal(t, f.traffic(), []string{"POST " + service + `List [{"1":"x"}]`})
		})
	}
}

func TestGRPCWebText(t *testing.T) {
	f := begin(t, Config{Protos: protos, Routes: fileRoutes("fileName")}, Options{})
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	// The request is padded in the middle.
	body := encode("\x00\x00\x00\x00\x03") + encode("\x0a\x01c")
	equal(t, f.ask("POST "+service+"Upload "+body, "Content-Type", "application/grpc-web-text"),
		"200 "+encode("\x00\x00\x00\x00\x08\x0a\x06stored")+encode("\x80\x00\x00\x00\x10grpc-status: 0\r\n"))
	equal(t, f.traffic(), []string{"POST " + service + `Upload [{"fileName":"c"}]`})
}

func TestBrokenEnvelopeGetsAnError(t *testing.T) {
	f := serveRoutes(t, Route{RPC: "a.B/C"})
	for _, kind := range []string{"http1", "h2c"} {
		client, base := f.client(kind)
		_, body := roundTrip(t, client, newRequest(t, base, "POST /a.B/C \x00\x00\x00", "Content-Type", "application/connect+json"))
		equal(t, body[5:], `{"error":{"code":"invalid_argument","message":"broken envelope"}}`)
	}
}
