package endpoint

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/wswire"
)

// upgrading answers with play, and then reads until the client closes.
func upgrading(play func(*websocket.Conn, *http.Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "visit", Value: "2"})
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v1"}, CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1})
		if err != nil {
			return
		}
		defer conn.CloseNow()
		play(conn, r)
		for err == nil {
			_, _, err = conn.Read(context.Background())
		}
	}
}

func say(conn *websocket.Conn, texts ...string) (err error) {
	for _, text := range texts {
		err = conn.Write(context.Background(), websocket.MessageText, []byte(text))
	}
	return err
}

func receiving(count int) []wswire.Action { return []wswire.Action{{Receive: &count}} }

// talk returns the step on one line.
func talk(ctx context.Context, t *testing.T, v *Conversation, spec cases.WebSocket, linger time.Duration) string {
	t.Helper()
	step, why, err := v.WebSocket(ctx, &spec, fields("X-Side", "s"), Linger{Time: linger})
	if err != nil {
		t.Fatal(err)
	}
	if step.Succeeded != (why == "" && step.Exit.Complete()) {
		t.Errorf("succeeded is %t, with the exit %s and the reason %q", step.Succeeded, step.Exit, why)
	}
	words := []string{"exit", step.Exit.String()}
	if r := step.Response; r != nil {
		words = append(words, fmt.Sprint(r.Status), textOf(r.Body))
		for _, name := range []string{"sec-websocket-accept", "sec-websocket-protocol", ":interim", ":close-code", ":close-reason", ":closed-by"} {
			words = append(words, observe.Lookup(r.Header, name))
		}
	}
	why, _, _ = strings.Cut(why, ";")
	return strings.Join(strings.Fields(strings.Join(append(words, why), " ")), " ")
}

func TestWebSocketEndings(t *testing.T) {
	closing := func(code websocket.StatusCode) http.HandlerFunc {
		return upgrading(func(c *websocket.Conn, _ *http.Request) { say(c, "a"); c.Close(code, "bye") })
	}
	silent := upgrading(func(*websocket.Conn, *http.Request) {})
	for _, c := range []struct {
		reason  string
		handler http.HandlerFunc
		spec    cases.WebSocket
		linger  time.Duration
		want    string
	}{
		{
			"messages beyond those asked for", upgrading(func(c *websocket.Conn, _ *http.Request) { say(c, "a", "b", "c") }),
			cases.WebSocket{Messages: receiving(1), Subprotocols: []string{"v2", "v1"}, Close: &wswire.Close{Code: 4000, Reason: "n${{ n }}"}}, 0,
			`exit 0 101 ["a","b","c"] v1 4000 n7 client`,
		},
		{"the server closes during the last wait", closing(1000), cases.WebSocket{Messages: receiving(1)}, time.Hour, `exit 0 101 ["a"] 1000 bye server`},
		{"waiting for the close", closing(1001), cases.WebSocket{Messages: receiving(wswire.All)}, 0, `exit 0 101 ["a"] 1001 bye server`},
		{"a close that blames", closing(1011), cases.WebSocket{Messages: receiving(wswire.All)}, 0, `exit 0 101 ["a"] 1011 bye server closed the connection with 1011`},
		{
			"too few messages", closing(1000), cases.WebSocket{Messages: receiving(2)}, 0,
			`exit 0 101 ["a"] 1000 bye server closed the connection with 1000 before it had sent all that the step waits for`,
		},
		{
			"the server drops the connection", upgrading(func(c *websocket.Conn, _ *http.Request) { c.CloseNow() }), cases.WebSocket{}, time.Hour,
			`exit 0 101 [] 1006 server closed the connection with 1006`,
		},
		{"the client drops it", silent, cases.WebSocket{Messages: receiving(0), Close: &wswire.Close{Code: 1006}}, 0, `exit 0 101 [] 1006 client`},
		{"silence that nothing asked for", silent, cases.WebSocket{}, 0, `exit 0 101 [] 1000 client sent no message`},
		{
			"a page in place of the upgrade", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(103); fmt.Fprint(w, "page") }, cases.WebSocket{}, 0,
			`exit 0 200 page 103 refused the upgrade with status 200`,
		},
		{"a 101 that is no handshake", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(101) }, cases.WebSocket{}, 0, `exit invalid WebSocket handshake 101`},
		{"no reply", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, cases.WebSocket{}, 0, `exit connection closed without a reply`},
		{
			"an oversized message", upgrading(func(c *websocket.Conn, _ *http.Request) { say(c, "a", strings.Repeat("b", 2000)) }),
			cases.WebSocket{Messages: receiving(2)}, 0, `exit limit output_bytes 101 ["a"]`,
		},
		{
			"endless messages", upgrading(func(c *websocket.Conn, _ *http.Request) {
				for say(c, "a") == nil {
				}
			}),
			cases.WebSocket{Messages: receiving(wswire.All)}, 0, `exit limit requests 101 ["a","a","a"]`,
		},
	} {
		v := converse(t, Config{URL: serve(t, c.handler), Limits: observe.Limits{OutputBytes: 1000, Requests: 3}})
		if got := talk(t.Context(), t, v, c.spec, c.linger); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.reason, got, c.want)
		}
	}
}

func TestWebSocketTimesOut(t *testing.T) {
	v := converse(t, Config{URL: serve(t, upgrading(func(*websocket.Conn, *http.Request) {}))})
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if got := talk(ctx, t, v, cases.WebSocket{Messages: receiving(1)}, 0); !strings.HasPrefix(got, "exit timeout") {
		t.Errorf("got %s", got)
	}
}

func TestWebSocketCloseThatIsNotAnswered(t *testing.T) {
	defer func(wait time.Duration) { closeWait = wait }(closeWait)
	mute := serve(t, upgrading(func(*websocket.Conn, *http.Request) { <-t.Context().Done() }))
	spec := cases.WebSocket{Messages: receiving(0)}

	closeWait = time.Millisecond
	if got, want := talk(t.Context(), t, converse(t, Config{URL: mute}), spec, 0), "exit 0 101 [] client"; got != want {
		t.Errorf("after the wait for the close: got %s, want %s", got, want)
	}

	closeWait = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if got := talk(ctx, t, converse(t, Config{URL: mute}), spec, 0); !strings.HasPrefix(got, "exit timeout") {
		t.Errorf("after the step's timeout: got %s", got)
	}
}

func TestWebSocketOverTLSWithCookies(t *testing.T) {
	server := httptest.NewTLSServer(upgrading(func(c *websocket.Conn, r *http.Request) {
		say(c, r.RequestURI, r.Header.Get("X-Side")+r.Header.Get("X-Step"), r.Header.Get("Cookie"))
	}))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	v := converse(t, Config{URL: server.URL + "/api", TLS: cases.TLS{CA: authority}})
	spec := cases.WebSocket{Path: "/feed", Query: fields("n", "${{ n }}"), Headers: fields("X-Step", "t"), Messages: receiving(3)}
	for _, cookie := range []string{"", "visit=2"} {
		if got, want := talk(t.Context(), t, v, spec, 0), `exit 0 101 ["/api/feed?n=7","st","`+cookie+`"] 1000 client`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
