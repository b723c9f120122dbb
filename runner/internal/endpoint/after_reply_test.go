package endpoint

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

// serveInParts keeps its connections. It sends the second part once the client has
// ended its input, which is as late as a server can.
func serveInParts(t *testing.T, reply, late string) string {
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			in := bufio.NewReader(conn)
			for _, err := http.ReadRequest(in); err == nil; _, err = http.ReadRequest(in) {
				io.WriteString(conn, "HTTP/1.1 "+reply)
			}
			io.WriteString(conn, late)
			conn.Close()
		}
	}()
	return "http://" + listener.Addr().String()
}

const okReply = "200 OK\r\nContent-Length: 2\r\n\r\nok"

func TestBytesAfterAReplyAreKept(t *testing.T) {
	for _, row := range []struct{ reason, method, reply, late, want, notice string }{
		{"nothing follows", "GET", okReply, "", "", ""},
		{"an honest HEAD", "HEAD", strings.TrimSuffix(okReply, "ok"), "", "", ""},
		{"a short length", "GET", okReply + "ay", "!", "ay!", ""},
		{"a second reply", "GET", okReply + "HTTP/1.1 " + okReply, "", "HTTP/1.1 " + okReply, ""},
		{"after the last chunk", "GET", "200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nx", "", "x", ""},
		{"a body with HEAD", "HEAD", strings.TrimSuffix(okReply, "ok"), "ok", "ok", ""},
		{"a body with 204", "GET", "204 No Content\r\nContent-Length: 2\r\n\r\n", "ok", "ok", ""},
		{"a body with 304", "GET", "304 Not Modified\r\nConnection: close\r\n\r\n", "ok", "ok", ""},
		{"frames", "GET", "101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n\x81\x02hi", "", "\x81\x02hi", "upgraded"},
		{"a tunnel", "CONNECT", "200 OK\r\n\r\n220 ready", "", "220 ready", "upgraded"},
	} {
		v, notice := converse(t, Config{URL: serveInParts(t, row.reply, row.late)}), ""
		v.Notify = func(kind, _ string) { notice = kind }
		var steps []observe.Step
		for i := range 2 {
			step, err := v.Request(t.Context(), &cases.Request{Method: row.method, Path: "/"}, nil)
			if err != nil || !step.Succeeded {
				t.Fatalf("%s: %v, %v", row.reason, step.Exit, err)
			}
			steps = append(steps, step)
			v.EndStep(i)
			v.replies[i].await(time.Now().Add(time.Minute))
		}
		v.AddAfterReplies(steps)
		for _, step := range steps {
			got := ""
			for _, f := range step.Response.Trailer {
				got += f.Value
			}
			if got != row.want || notice != row.notice {
				t.Errorf("%s: got %q, with the notice %q", row.reason, got, notice)
			}
		}
	}
}

func TestBytesAfterTheCaseAreTold(t *testing.T) {
	v, told := converse(t, Config{URL: serveInParts(t, okReply, "late")}), make(chan string, 1)
	v.Notify = func(_, text string) { told <- text }
	steps := []observe.Step{get(t, v, "/")}
	v.EndStep(0)
	v.AddAfterReplies(steps)
	v.client.Drain()
	if len(steps[0].Response.Trailer) > 0 {
		t.Skip("the connection was idle for so long that it was drained during the case")
	}
	if text := <-told; !strings.Contains(text, "when the case was over") {
		t.Error(text)
	}
}
