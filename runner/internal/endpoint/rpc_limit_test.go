package endpoint

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

func TestRPCEndsByANamedLimit(t *testing.T) {
	bomb, _ := rpcwire.Compress("gzip", make([]byte, 1<<20))
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		w.Header().Set("Grpc-Encoding", "gzip")
		w.Header().Set("Connect-Content-Encoding", "gzip")
		switch r.URL.Path {
		case "/a.S/Endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(rpcwire.AppendFrame(nil, 0, nil))
			}
		case "/a.S/Long":
			io.WriteString(w, "\x00\x7f\xff\xff\xff")
		case "/a.S/Bomb":
			w.Write(rpcwire.AppendFrame(nil, rpcwire.FlagCompressed, bomb))
		}
	})
	v := converse(t, Config{URL: url, Limits: observe.Limits{OutputBytes: 10_000}})
	for _, protocol := range []string{rpcwire.Connect, rpcwire.GRPC, rpcwire.GRPCWeb} {
		for _, method := range []string{"Endless", "Long", "Bomb"} {
			step, err := v.RPC(t.Context(), &cases.RPC{Method: "a.S/" + method, Protocol: protocol, Codec: rpcwire.CodecProto, Stream: true}, nil)
			if err != nil || step.Exit != overLimit || step.Succeeded {
				t.Errorf("%s %s: got %v, %v", protocol, method, step.Exit, err)
			}
		}
	}
}

func TestAMessageTooDeepForDataIsComparedAsBytes(t *testing.T) {
	const deep = `{"a":[[[[1]]]]}`
	stream := string(rpcwire.AppendFrame(rpcwire.AppendFrame(nil, 0, []byte(deep)), rpcwire.FlagEndStream, []byte("{}")))
	for contentType, body := range map[string]string{"json": deep, "connect+json": stream} {
		url := serveRaw(t, "HTTP/1.0 200 OK\r\nContent-Type: application/"+contentType+"\r\n\r\n"+body)
		step, err := converse(t, Config{URL: url, Limits: observe.Limits{Depth: 3}}).RPC(t.Context(), &cases.RPC{Method: "a.S/M", Stream: body == stream}, nil)
		if err != nil || !step.Succeeded || textOf(step.Response.Body) != body {
			t.Errorf("%s: got %v %+v, %v", contentType, step.Exit, step.Response, err)
		}
	}
}

func TestAnRPCHasTheFlawsOfItsHTTPReply(t *testing.T) {
	url := serveRaw(t, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\n{}")
	step, err := converse(t, Config{URL: url}).RPC(t.Context(), &cases.RPC{Method: "a.S/M"}, nil)
	if err != nil || observe.Lookup(step.Response.Header, observe.MalformedField) != "Content-Length is repeated" {
		t.Errorf("got %+v, %v", step.Response, err)
	}
}

func TestBothVersionsOfHTTPKeepThePathAndLimitTheHead(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for r.URL.Path == "/hints" && r.Context().Err() == nil {
			w.Header().Set("Link", strings.Repeat("0", 1<<20))
			w.WriteHeader(http.StatusEarlyHints)
		}
		io.WriteString(w, r.Proto+" "+r.RequestURI)
	})
	for _, version := range []string{"HTTP/1.1", "HTTP/2.0"} {
		v := converse(t, Config{URL: url})
		v.client.onlyHTTP2.Store(version == "HTTP/2.0")
		step, err := v.Request(t.Context(), &cases.Request{Path: "//a/../b"}, nil)
		if err != nil || !step.Succeeded || textOf(step.Response.Body) != version+" //a/../b" {
			t.Errorf("%s: got %v %+v, %v", version, step.Exit, step.Response, err)
		}
		if step, err = v.Request(t.Context(), &cases.Request{Path: "/hints"}, nil); err != nil || step.Exit != broken(errLongHead.Error()) {
			t.Errorf("%s: endless hints gave %v, %v", version, step.Exit, err)
		}
	}
}
