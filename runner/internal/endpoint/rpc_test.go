package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

type message = structpb.Struct

const gone = "100% gone: é"

var echoProtos = []string{"testdata/echo.proto"}

// echo is the service of testdata/echo.proto, for both servers. It fails on a
// message with "fail". One and Chat repeat each message, Spread repeats it
// twice, and Gather answers with the last.
func echo(method string, receive func() (*message, error), send func(*message) error) (failed bool) {
	var last *message
	for m, err := receive(); err == nil; m, err = receive() {
		if last = m; m.Fields["fail"] != nil {
			return true
		}
		for range map[string]int{"One": 1, "Chat": 1, "Spread": 2}[method] {
			send(m)
		}
		if method == "One" || method == "Spread" {
			break
		}
	}
	if method == "Gather" {
		send(last)
	}
	return false
}

func serveConnect(t *testing.T) string {
	failure := func(failed bool) error {
		if failed {
			return connect.NewError(connect.CodeNotFound, errors.New(gone))
		}
		return nil
	}
	single := func(method string, receive func() (*message, error)) (response *connect.Response[message], err error) {
		err = failure(echo(method, receive, func(m *message) error {
			response = connect.NewResponse(m)
			response.Trailer().Set("X-Sum", "9")
			return nil
		}))
		return response, err
	}
	mux := http.NewServeMux()
	mux.Handle("/echo.v1.Echo/One", connect.NewUnaryHandler("/echo.v1.Echo/One", func(_ context.Context, r *connect.Request[message]) (*connect.Response[message], error) {
		return single("One", func() (*message, error) { return r.Msg, nil })
	}))
	mux.Handle("/echo.v1.Echo/Gather", connect.NewClientStreamHandler("/echo.v1.Echo/Gather", func(_ context.Context, s *connect.ClientStream[message]) (*connect.Response[message], error) {
		return single("Gather", func() (*message, error) {
			if !s.Receive() {
				return nil, io.EOF
			}
			return s.Msg(), nil
		})
	}))
	mux.Handle("/echo.v1.Echo/Spread", connect.NewServerStreamHandler("/echo.v1.Echo/Spread", func(_ context.Context, r *connect.Request[message], s *connect.ServerStream[message]) error {
		s.ResponseTrailer().Set("X-Sum", "9")
		return failure(echo("Spread", func() (*message, error) { return r.Msg, nil }, s.Send))
	}))
	mux.Handle("/echo.v1.Echo/Chat", connect.NewBidiStreamHandler("/echo.v1.Echo/Chat", func(_ context.Context, s *connect.BidiStream[message, message]) error {
		s.ResponseTrailer().Set("X-Sum", "9")
		return failure(echo("Chat", s.Receive, s.Send))
	}))
	return serve(t, mux.ServeHTTP)
}

func serveGRPC(t *testing.T) string {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, s grpc.ServerStream) error {
		name, _ := grpc.MethodFromServerStream(s)
		s.SetTrailer(grpcmetadata.Pairs("x-sum", "9"))
		receive := func() (*message, error) {
			m := new(message)
			return m, s.RecvMsg(m)
		}
		if echo(strings.TrimPrefix(name, "/echo.v1.Echo/"), receive, func(m *message) error { return s.SendMsg(m) }) {
			return status.Error(codes.NotFound, gone)
		}
		return nil
	}))
	listener := listen(t)
	go server.Serve(listener)
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func TestRPCAgainstIndependentServers(t *testing.T) {
	connectURL := serveConnect(t)
	type peer struct{ name, url, protocol, codec string }
	peers := []peer{{"grpc-go", serveGRPC(t), rpcwire.GRPC, ""}}
	for _, protocol := range []string{rpcwire.Connect, rpcwire.GRPC, rpcwire.GRPCWeb} {
		peers = append(peers, peer{"connect-go", connectURL, protocol, ""}, peer{"connect-go", connectURL, protocol, rpcwire.CodecJSON})
	}
	gzip := fields("Grpc-Encoding", "gzip", "Connect-Content-Encoding", "gzip")
	for _, p := range peers {
		v := converse(t, Config{URL: p.url})
		for _, row := range []struct {
			method, sent, code, body string
			headers                  []cases.Field
		}{
			{"One", `[{"n":"${{ n }}"}]`, "ok", `{"n":7}`, nil},
			{"One", `[]`, "ok", `{}`, nil},
			{"One", `[{"fail":1}]`, "not_found", ``, nil},
			{"Spread", `[{"n":1}]`, "ok", `[{"n":1},{"n":1}]`, nil},
			{"Spread", `[{"n":1}]`, "ok", `[{"n":1},{"n":1}]`, gzip},
			{"Spread", `[{"fail":1}]`, "not_found", ``, nil},
			{"Gather", `[{"n":1},{"n":2}]`, "ok", `{"n":2}`, nil},
			{"Chat", `[{"n":1},{"n":2}]`, "ok", `[{"n":1},{"n":2}]`, nil},
			{"Chat", `[{"n":1},{"fail":1}]`, "not_found", `[{"n":1}]`, nil},
		} {
			name := fmt.Sprint(p.name, " ", p.protocol, " ", p.codec, " ", row)
			step, err := v.RPC(t.Context(), &cases.RPC{
				Method: "echo.v1.Echo/" + row.method, Protocol: p.protocol, Codec: p.codec,
				Protos: echoProtos, Messages: parse(row.sent).Items, Headers: row.headers,
			}, nil)
			if err != nil || !step.Exit.Complete() {
				t.Fatalf("%s: %v, %v", name, step.Exit, err)
			}
			r, ok := step.Response, row.code == "ok"
			if r.Code != row.code || textOf(r.Body) != row.body || step.Succeeded != ok ||
				ok && (len(r.Trailer) != 1 || observe.Lookup(r.Trailer, "x-sum") != "9") || !ok && r.Message != gone {
				t.Errorf("%s: got %s %q %s %v", name, r.Code, r.Message, textOf(r.Body), r.Trailer)
			}
		}
	}
}

func TestRPCWithoutProtos(t *testing.T) {
	connectURL := serveConnect(t)
	const numbered = `{"1":{"1":"k","2":{"3":"v"}}}`
	for _, row := range []struct {
		reason, url string
		call        cases.RPC
		want        string
	}{
		{"Connect speaks JSON", connectURL, cases.RPC{Method: "One", Messages: parse(`[{"a":1}]`).Items}, `{"a":1}`},
		{"a bidirectional stream finds HTTP/2", connectURL, cases.RPC{Method: "Chat", Stream: true, Messages: parse(`[{"a":1}]`).Items}, `[{"a":1}]`},
		{"gRPC goes by field number", serveGRPC(t), cases.RPC{Method: "One", Protocol: rpcwire.GRPC, Messages: []*codec.Value{parse(numbered)}}, numbered},
	} {
		row.call.Method = "echo.v1.Echo/" + row.call.Method
		step, err := converse(t, Config{URL: row.url}).RPC(t.Context(), &row.call, nil)
		if err != nil || !step.Succeeded || !codec.Equal(step.Response.Body.Data, parse(row.want)) {
			t.Errorf("%s: got %v %+v, %v", row.reason, step.Exit, step.Response, err)
		}
	}
}

func TestRPCRepliesThatAreNotInOrder(t *testing.T) {
	const head = "HTTP/1.0 200 OK\r\nContent-Type: application/connect+json\r\n\r\n"
	one := string(rpcwire.AppendFrame(nil, 0, []byte("{}")))
	for _, row := range []struct{ reason, reply, exit, code, body string }{
		{"no end of the stream", head + one, "the reply has no status", "", "[{}]"},
		{"half a frame", head + one[:6], "a message is malformed", "", one[:6]},
		{"a length past the limit", head + one + "\x00\xff\xff\xff\xff", "limit output_bytes", "", "[{}]"},
		{"a proxy's page", "HTTP/1.0 503 Busy\r\n\r\nlater", "0", "unavailable", "later"},
	} {
		step, err := converse(t, Config{URL: serveRaw(t, row.reply)}).RPC(t.Context(), &cases.RPC{Method: "a.B/C", Stream: true}, nil)
		if err != nil || step.Succeeded || step.Exit.String() != row.exit || step.Response.Code != row.code || textOf(step.Response.Body) != row.body {
			t.Errorf("%s: got %v %+v, %v", row.reason, step.Exit, step.Response, err)
		}
	}
}

func TestRPCMistakesOfTheSuite(t *testing.T) {
	v := converse(t, Config{URL: serveConnect(t)})
	for want, call := range map[string]cases.RPC{
		"have no method":    {Method: "echo.v1.Echo/Once"},
		"takes one message": {Method: "echo.v1.Echo/One", Messages: parse(`[{},{}]`).Items},
		`protocol "7"`:      {Method: "echo.v1.Echo/One", Protocol: "${{ n }}"},
		"not a valid":       {Method: "echo.v1.Echo/One", Messages: parse(`[1]`).Items},
	} {
		call.Protos = echoProtos
		if _, err := v.RPC(t.Context(), &call, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
