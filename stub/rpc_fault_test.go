package stub

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// codeOf returns the code of a reply in any of the protocols.
func codeOf(t *testing.T, response *http.Response, body string) string {
	text := response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status")
	if found := regexp.MustCompile(`grpc-status: (\d+)|"code":"(\w+)"`).FindStringSubmatch(body); found != nil {
		text = found[1] + found[2]
	}
	if text == "" {
		return "ok"
	}
	code, err := rpcwire.ParseCode(text)
	if err != nil {
		t.Fatal(err)
	}
	return code.String()
}

func TestBadCompressionIsAnsweredAsByRealServers(t *testing.T) {
	grpcServer := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return stream.RecvMsg(new(file))
	}))
	unary := connect.NewUnaryHandler(service+"Get", func(context.Context, *connect.Request[file]) (*connect.Response[file], error) {
		return connect.NewResponse(new(file)), nil
	})
	plainReplies := connect.WithCompressMinBytes(1 << 20)
	streaming := connect.NewServerStreamHandler(service+"List", func(context.Context, *connect.Request[file], *connect.ServerStream[file]) error { return nil }, plainReplies)
	const message = "\x0a\x01c"
	zipped, err := rpcwire.Compress("gzip", []byte(message))
	if err != nil {
		t.Fatal(err)
	}
	for _, peer := range []struct {
		contentType, method string
		handler             http.Handler
	}{
		{"application/grpc", "Get", grpcServer},
		{"application/grpc", "Sync", grpcServer},
		{"application/grpc-web", "Get", unary},
		{"application/proto", "Get", unary},
		{"application/connect+proto", "List", streaming},
	} {
		server := httptest.NewUnstartedServer(peer.handler)
		server.EnableHTTP2 = true
		server.StartTLS()
		defer server.Close()
		framing, _ := rpcwire.ParseFraming(peer.contentType)
		for _, row := range []struct {
			encoding, data string
			flags          byte
			fault          string
		}{
			{"gzip", string(zipped), 1, ""},
			{"identity", message, 0, ""},
			{"bogus", message, 0, faultEncoding},
			{"GZIP", string(zipped), 1, faultEncoding},
			{"gzip", message, 1, faultCompressed},
			{"gzip", string(zipped[:len(zipped)-2]), 1, faultCompressed},
		} {
			body := row.data
			if framing.Enveloped {
				body = string(rpcwire.AppendFrame(nil, row.flags, []byte(row.data)))
			}
			ask := func(client *http.Client, base string) string {
				response, text := roundTrip(t, client, newRequest(t, base, "POST "+service+peer.method+" "+body, "Content-Type", peer.contentType, framing.EncodingHeader(), row.encoding))
				return codeOf(t, response, text)
			}
			f := begin(t, Config{Protos: protos, Routes: []Route{{RPC: "test.v1.Files/" + peer.method}}}, Options{})
			got, want := ask(f.client("h2c")), ask(server.Client(), server.URL)
			if fault := f.take()[0].Fault; got != want || fault != row.fault || (want == "ok") != (fault == "") {
				t.Errorf("%s %s in %s, %q: got %s with the fault %q; want %s with %q", peer.contentType, peer.method, row.encoding, row.data, got, fault, want, row.fault)
			}
		}
	}
}
