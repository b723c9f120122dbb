package selftest_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/rpcwire"
	"github.com/lockstep/lockstep/runner"
)

func TestURL(t *testing.T) {
	t.Parallel()
	body, err := rpcwire.Compress("gzip", []byte(`{"title":"milk","done":true}`))
	if err != nil {
		t.Fatal(err)
	}
	service := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/base/empty":
			return
		case "/base/moved":
			w.Header().Set("Location", "https://"+r.Host+"/base/note")
			w.WriteHeader(http.StatusFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Etag", "abc")
		w.Write(body)
	}))
	defer service.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: service.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	outcome := runSelftest(t, runner.Options{}, "", `
oracle: {url: "`+service.URL+`/base", tls: {ca: `+ca+`}}
cases:
  - {id: c, request: GET /note, normalize: [{mask: $.done, reason: r}, {ignore_headers: [etag], reason: r}]}
  - {id: moved, request: GET /moved}
  - {id: head, request: HEAD /note}
  - {id: empty, request: GET /empty}
`)
	check(t, outcome, 0, "response-status response-header response-body",
		"c response-body blind_spot {mask: $.done}", "c response-header blind_spot {ignore_headers: [etag]}")
	if len(outcome.Vacuous) != 1 || outcome.Vacuous[0] != "empty" {
		t.Errorf("vacuous: %q", outcome.Vacuous)
	}
}

func TestServed(t *testing.T) {
	t.Parallel()
	outcome := runSelftest(t, runner.Options{}, "", `
oracle: {serve: SELF server}
cases: [{id: c, request: POST /notes, env: {API: "${{ stub }}"}}]
`)
	check(t, outcome, 0, "response-status response-header response-body file-content file-mode file-missing request-body request-drop request-repeat")
}

// The reply waits for an answer to a ping, which only the session's GET stream carries.
func TestMCPWithAStandingStream(t *testing.T) {
	t.Parallel()
	pong := make(chan string, 1)
	var sessions atomic.Int64
	var streams sync.Map
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		m, _ := codec.ParseJSON(data, 0)
		w.Header().Set("Content-Type", "application/json")
		switch session := r.Header.Get("Mcp-Session-Id"); {
		case m.Get("method").Plain() == "initialize":
			session = fmt.Sprint(sessions.Add(1))
			streams.Store(session, make(chan string, 1))
			w.Header().Set("Mcp-Session-Id", session)
			fmt.Fprint(w, `{"id":1,"result":{"protocolVersion":"2025-06-18"}}`)
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Type", "text/event-stream")
			stream, _ := streams.Load(session)
			for {
				w.(http.Flusher).Flush()
				select {
				case event := <-stream.(chan string):
					fmt.Fprintf(w, "data: %s\n\n", event)
				case <-r.Context().Done():
					return
				}
			}
		case m.Get("method").Plain() == "work":
			stream, _ := streams.Load(session)
			stream.(chan string) <- `{"id":9,"method":"ping"}`
			select {
			case <-pong:
				fmt.Fprint(w, `{"id":2,"result":"milk"}`)
			case <-r.Context().Done():
			}
		case m.Get("result") != nil:
			pong <- ""
		}
	}))
	defer service.Close()
	outcome := runSelftest(t, runner.Options{AllowLive: true}, "", `
oracle: {url: "`+service.URL+`/mcp", mcp: true}
cases: [{id: c, send: {method: work}, timeout: 10s}]
`)
	check(t, outcome, 0, "response-body")
}

func TestRPC(t *testing.T) {
	t.Parallel()
	type message = wrapperspb.StringValue
	mux := http.NewServeMux()
	mux.Handle("/t.Notes/Get", connect.NewUnaryHandler("/t.Notes/Get", func(context.Context, *connect.Request[message]) (*connect.Response[message], error) {
		return connect.NewResponse(wrapperspb.String("milk")), nil
	}))
	service := httptest.NewUnstartedServer(mux)
	service.Config.Protocols = new(http.Protocols)
	service.Config.Protocols.SetHTTP1(true)
	service.Config.Protocols.SetUnencryptedHTTP2(true)
	service.Start()
	t.Cleanup(service.Close)
	proto := filepath.Join(t.TempDir(), "t.proto")
	schema := `syntax = "proto3"; package t; message M { string value = 1; } service Notes { rpc Get(M) returns (M); }`
	if err := os.WriteFile(proto, []byte(schema), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, protocol := range []string{"connect", "grpc", "grpc-web"} {
		t.Run(protocol, func(t *testing.T) {
			outcome := runSelftest(t, runner.Options{AllowLive: true}, "", `
oracle: `+service.URL+`
cases: [{id: c, rpc: {method: t.Notes/Get, protocol: `+protocol+`, protos: [`+proto+`], message: {}}}]
`)
			check(t, outcome, 0, "response-status response-header response-body")
		})
	}
}
