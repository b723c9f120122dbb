package endpoint

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

func talkTo(t *testing.T, script string) *Stdio {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s := NewStdio(stdin, stdout, newStore(t), testVars, observe.Limits{OutputBytes: 100_000})
	t.Cleanup(func() {
		s.Close()
		cmd.Wait()
	})
	return s
}

func TestStdioPairsByIDAndKeepsTheRest(t *testing.T) {
	s := talkTo(t, `read call
		echo 'starting up'
		echo '{"method":"progress"}'
		echo '{"id":"1","result":"the id is of another type"}'
		echo '{"id":1,"method":"ping"}'; read pong
		echo '{"id":"r","method":"roots/list"}'; read roots
		echo "{\"id\":1,\"result\":[$call,$pong,$roots]}"
		read end; echo '{"method":"bye"}'`)
	step, err := s.Send(t.Context(), &cases.Send{Method: "add", Params: parse(`["${{ n }}"]`)}, Follow{})
	if err == nil {
		err = s.Finish(t.Context(), &step)
	}
	if err != nil || !step.Succeeded {
		t.Fatal(step.Exit, err)
	}
	for got, want := range map[string]string{
		textOf(step.Stdout): "starting up\n",
		textOf(step.Response.Body): `{"result":[{"jsonrpc":"2.0","id":1,"method":"add","params":[7]},` +
			`{"jsonrpc":"2.0","id":1,"result":{}},{"jsonrpc":"2.0","id":"r","result":{"roots":[]}}]}`,
		step.Response.Notifications.Data.JSON(): `[{"method":"progress"},{"id":"1","result":"the id is of another type"},{"method":"roots/list"},{"method":"bye"}]`,
	} {
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestStdioFailures(t *testing.T) {
	for _, row := range []struct{ reason, script, exit string }{
		{"an error", `read x; echo '{"id":1,"error":{"code":1}}'`, "0"},
		{"an error without an id", `read x; echo '{"id":null,"error":{"code":-32700}}'`, "0"},
		{"a tool's error, with no final newline", `read x; printf '{"id":1,"result":{"isError":true}}'`, "0"},
		{"an exit", `read x`, "the process ended without a reply"},
		{"silence", `read x; read y`, "timeout"},
		{"output without end", `exec yes`, "limit output_bytes"},
	} {
		timeout := time.Minute
		if row.exit == "timeout" {
			timeout = 50 * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		step, err := talkTo(t, row.script).Send(ctx, &cases.Send{Method: "m"}, Follow{})
		cancel()
		if err != nil || step.Succeeded || step.Exit.String() != row.exit {
			t.Errorf("%s: got %+v, %v", row.reason, step, err)
		}
	}
}

func TestStdioHandshake(t *testing.T) {
	const refuse = `read x; echo '{"id":1,"error":{"code":-32601}}'; read x; `
	for _, row := range []struct{ reason, script, want string }{
		{"an older revision", `read x; echo '{"id":1,"result":{"protocolVersion":"2024-11-05"}}'; read done; read x; echo "{\"id\":2,\"result\":$done}"`,
			"notifications/initialized"},
		{"the stateless revision", refuse + `echo '{"id":2,"result":{"supportedVersions":["2026-07-28"]}}'; read call; echo "{\"id\":3,\"result\":$call}"`,
			`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"`},
		{"no revision in common", refuse + `echo '{"id":2,"result":{"supportedVersions":["2099-01-01"]}}'`, "2099-01-01"},
	} {
		s := talkTo(t, row.script)
		var got string
		if err := s.Handshake(t.Context(), MCPClient{}); err != nil {
			got = err.Error()
		} else if step, _ := s.Send(t.Context(), &cases.Send{Method: "tools/list"}, Follow{}); step.Succeeded {
			got = textOf(step.Response.Body)
		}
		if !strings.Contains(got, row.want) {
			t.Errorf("%s: got %s", row.reason, got)
		}
	}
}

func readMessage(r *http.Request) (m *codec.Value, method string) {
	data, _ := io.ReadAll(r.Body)
	m, _ = codec.ParseJSON(data, 0)
	return m, m.Get("method").Plain()
}

func TestStreamableHTTPSession(t *testing.T) {
	var ended atomic.Bool
	pong := make(chan string, 1)
	v := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		m, method := readMessage(r)
		w.Header().Set("Content-Type", "text/event-stream")
		switch {
		case r.URL.Path != "/mcp":
			http.NotFound(w, r)
		case method == "initialize":
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Mcp-Session-Id", "s1")
			fmt.Fprintf(w, `{"id":%s,"result":{"protocolVersion":"2025-06-18"}}`, m.Get("id").JSON())
		case r.Header.Get("Mcp-Session-Id") != "s1" || r.Header.Get("Mcp-Protocol-Version") != "2025-06-18" || r.Header.Get("X-Key") != "7":
			w.WriteHeader(http.StatusBadRequest)
		case r.Method == http.MethodDelete:
			ended.Store(true)
		case method == "slow":
			fmt.Fprintf(w, "data: {\"method\":\"progress\"}\n\ndata: {\"id\":9,\"method\":\"ping\"}\n\nretry: 1\nid: %s\ndata:\n\n", m.Get("id").JSON())
		case r.Method == http.MethodGet && r.Header.Get("Last-Event-Id") == "":
			w.WriteHeader(http.StatusMethodNotAllowed)
		case r.Method == http.MethodGet:
			fmt.Fprintf(w, "data: {\"id\":%s,\"result\":%s}\n\n", r.Header.Get("Last-Event-Id"), <-pong)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case method == "denied":
			http.Error(w, "no", http.StatusForbidden)
		default:
			if m.Get("result") != nil {
				pong <- m.Get("id").JSON()
			}
			w.WriteHeader(http.StatusAccepted)
		}
	})})
	headers := fields("X-Key", "${{ n }}")
	if err := v.Handshake(t.Context(), headers, MCPClient{}); err != nil {
		t.Fatal(err)
	}
	for method, want := range map[string]string{
		"slow":    `0 true 0 {"result":9} [{"method":"progress"}]`,
		"denied":  "0 false 403 no\n ",
		"ignored": "the body holds no reply false 0  ",
	} {
		step, err := v.Send(t.Context(), &cases.Send{Method: method}, headers, Follow{})
		if err != nil {
			t.Fatal(err)
		}
		r := step.Response
		if got := fmt.Sprintf("%v %v %d %s %s", step.Exit, step.Succeeded, r.Status, textOf(r.Body), textOf(r.Notifications)); got != want {
			t.Errorf("%s: got %q", method, got)
		}
	}
	if v.Close(); !ended.Load() {
		t.Error("the session was left open")
	}
}

func TestStandingStream(t *testing.T) {
	for _, row := range []struct {
		reason, events, want string
		offered              bool
	}{
		{"a call waits for the answer to a request on the stream", "data: {\"method\":\"changed\"}\n\ndata: {\"id\":5,\"method\":\"roots/list\"}\n\n",
			`0 [{"method":"progress"},{"method":"changed"},{"method":"roots/list"}]`, true},
		{"the stream is cut, and taken up again", "event: ping\ndata: {\"method\":\"beat\"}\n\nretry: 1\nid: 7\ndata: {\"method\":\"changed\"}\n\n",
			`0 [{"method":"progress"},{"method":"changed"},{"method":"after 7"}]`, true},
		{"the server offers none", "", `0 [{"method":"progress"}]`, false},
	} {
		called, answered := make(chan struct{}), make(chan struct{})
		v := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
			m, method := readMessage(r)
			w.Header().Set("Content-Type", "text/event-stream")
			switch last := r.Header.Get("Last-Event-Id"); {
			case method == "initialize":
				w.Header().Set("Mcp-Session-Id", "s1")
				fmt.Fprint(w, "data: {\"id\":1,\"result\":{}}\n\n")
			case r.Method == http.MethodGet && (!row.offered || r.Header.Get("Mcp-Session-Id") != "s1"):
				w.WriteHeader(http.StatusMethodNotAllowed)
			case r.Method == http.MethodGet && last != "":
				fmt.Fprintf(w, "data: {\"method\":\"after %s\"}\n\ndata: {\"id\":6,\"method\":\"ping\"}\n\n", last)
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			case r.Method == http.MethodGet:
				w.(http.Flusher).Flush()
				<-called
				fmt.Fprint(w, row.events)
			case method == "work":
				if close(called); row.offered {
					<-answered
				}
				fmt.Fprint(w, "data: {\"method\":\"progress\"}\n\ndata: {\"id\":2,\"result\":1}\n\n")
			default:
				if m.Get("result") != nil {
					close(answered)
				}
				w.WriteHeader(http.StatusAccepted)
			}
		})})
		if err := v.Handshake(t.Context(), nil, MCPClient{}); err != nil {
			t.Fatal(err)
		}
		step, err := v.Send(t.Context(), &cases.Send{Method: "work"}, nil, Follow{})
		if err == nil {
			err = v.Gather(&step)
		}
		v.Close()
		if got := fmt.Sprint(step.Exit, " ", step.Response.Notifications.Data.JSON()); err != nil || got != row.want {
			t.Errorf("%s: got %s, %v", row.reason, got, err)
		}
	}
}

func TestAStandingStreamThatCannotBeReadBreaksTheStep(t *testing.T) {
	v := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		if m, _ := readMessage(r); r.Method == http.MethodGet {
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, "data: {\"method\":\"changed\"}\n\n")
		} else if id := m.Get("id"); id != nil {
			fmt.Fprintf(w, "data: {\"id\":%s,\"result\":{}}\n\n", id.JSON())
		}
	})})
	if err := v.Handshake(t.Context(), nil, MCPClient{}); err != nil {
		t.Fatal(err)
	}
	<-v.remote.streams[0].ended
	step, err := v.Send(t.Context(), &cases.Send{Method: "work"}, nil, Follow{})
	if err == nil {
		err = v.Gather(&step)
	}
	if err != nil || step.Succeeded || step.Exit.String() != "the session's stream broke off" {
		t.Errorf("got %v, %v", step.Exit, err)
	}
}

func TestStatelessHTTPMirrorsTheCallInHeaders(t *testing.T) {
	v := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		m, method := readMessage(r)
		result := map[string]string{
			"server/discover": `{"supportedVersions":["2026-07-28"]}`,
			"tools/list":      `{"tools":[{"name":"é","inputSchema":{"properties":{"zone":{"x-mcp-header":"Zone"}}}}]}`,
			"tools/call":      fmt.Sprintf("%q", r.Header.Get("Mcp-Name")+" "+r.Header.Get("Mcp-Param-Zone")),
		}[method]
		if r.Header.Get("Mcp-Method") != method || r.Header.Get("Mcp-Protocol-Version") != "2026-07-28" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"id":%s,"result":%s}`, m.Get("id").JSON(), result)
	})})
	if err := v.Handshake(t.Context(), nil, MCPClient{}); err != nil {
		t.Fatal(err)
	}
	step, err := v.Send(t.Context(), &cases.Send{Method: "tools/call", Params: parse(`{"name":"é","arguments":{"zone":"eu"}}`)}, nil, Follow{})
	if err != nil || textOf(step.Response.Body) != `{"result":"=?base64?w6k=?= eu"}` {
		t.Errorf("got %s, %v", textOf(step.Response.Body), err)
	}
}
