package stub

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/lockstep/lockstep/internal/observe"
)

func feed(actions ...WebSocketAction) Route {
	return Route{Match: "GET /feed/{room}", Reply: Reply{WebSocket: append([]WebSocketAction{}, actions...)}}
}

func (f *fixture) openWebSocket(kind string, subprotocols ...string) *websocket.Conn {
	f.t.Helper()
	client, base := f.client(kind)
	conn, _, err := websocket.Dial(f.t.Context(), base+"/feed/a", &websocket.DialOptions{HTTPClient: client, Subprotocols: subprotocols})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.CloseNow() })
	return conn
}

// readAll lists the messages, and then how the connection ended.
func readAll(t *testing.T, conn *websocket.Conn) (log []string) {
	for {
		kind, data, err := conn.Read(t.Context())
		if closed, ok := errors.AsType[websocket.CloseError](err); ok {
			return append(log, closed.Code.String()+" "+closed.Reason)
		} else if err != nil {
			return append(log, "dropped")
		}
		log = append(log, kind.String()+" "+string(data))
	}
}

func TestWebSocketScript(t *testing.T) {
	route := feed(
		WebSocketAction{Send: &WebSocketMessage{Text: "room ${{ path.room }}"}},
		WebSocketAction{Receive: new(2)},
		WebSocketAction{Pause: time.Millisecond},
		WebSocketAction{Send: &WebSocketMessage{JSON: `{"id": "${{ json.id }}"}`}},
		WebSocketAction{Send: &WebSocketMessage{Bytes: []byte("a")}},
		WebSocketAction{Close: &WebSocketClose{Code: 1001, Reason: "bye"}},
	)
	route.Delay = time.Millisecond
	for _, kind := range []string{"http1", "tls-http1"} {
		f := serveRoutes(t, route)
		conn := f.openWebSocket(kind, "v2", "v1")
		for _, text := range []string{"hi", `{"id": 7}`, "extra"} {
			conn.Write(t.Context(), websocket.MessageText, []byte(text))
		}
		equal(t, conn.Subprotocol(), "v2")
		equal(t, readAll(t, conn), []string{"MessageText room a", `MessageText {"id":7}`, "MessageBinary a", "StatusGoingAway bye"})
		r := f.take()[0]
		equal(t, []string{bodyText(t, r), r.Fault, observe.Lookup(r.Header, ":close-code")}, []string{`["hi",{"id":7},"extra"]`, "", "1001"})
	}
}

func TestWebSocketChoosesTheRoutesSubprotocol(t *testing.T) {
	for _, name := range []string{"v1", ""} {
		route := feed()
		route.Headers = map[string][]string{"sec-websocket-protocol": {name}}
		equal(t, serveRoutes(t, route).openWebSocket("http1", "v2", "v1").Subprotocol(), name)
	}
}

func TestOpenWebSocketIsTakenAsFarAsItGoes(t *testing.T) {
	f := serveRoutes(t, feed(WebSocketAction{Receive: new(5)}))
	conn := f.openWebSocket("http1")
	conn.Write(t.Context(), websocket.MessageText, []byte("a"))
	f.Settle(t.Context(), time.Millisecond)
	equal(t, f.traffic(), []string{`GET /feed/a ["a"]`})
	equal(t, f.traffic(), nil)
	conn.CloseNow()
	equal(t, observe.Lookup(f.take()[0].Header, ":close-code"), "1006")
	equal(t, f.traffic(), nil)
}

func TestWebSocketDropsTheConnection(t *testing.T) {
	f := serveRoutes(t, feed(WebSocketAction{Send: &WebSocketMessage{Text: "a"}}, WebSocketAction{Close: &WebSocketClose{Code: 1006}}))
	equal(t, readAll(t, f.openWebSocket("http1")), []string{"MessageText a", "dropped"})
}

func TestWebSocketFaults(t *testing.T) {
	const handshake = "GET /feed/a HTTP/1.1\r\nHost: @\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
	const message = "\x81\x81\x00\x00\x00\x00a"
	for _, c := range []struct{ input, status, want, limit string }{
		{"GET /feed/a HTTP/1.1\r\nHost: @\r\n\r\n", "426", "[invalid WebSocket handshake]", ""},
		{strings.Replace(handshake, "13", "8", 1), "400", "[invalid WebSocket handshake]", ""},
		{handshake + message + "\x81\x01a", "101", `["a"] [broken WebSocket frame]`, ""},
		{handshake + message[:6], "101", "[] [WebSocket message cut short]", ""},
		{handshake + "\x81\xfe\x10\x00\x00\x00\x00\x00", "101", "[] [limit output_bytes]", "output_bytes"},
		{handshake + strings.Repeat(message, 3), "101", `["a","a"] [limit requests]`, "requests"},
	} {
		passed := ""
		f := begin(t, Config{Routes: []Route{feed()}}, Options{Limits: Limits{OutputBytes: 100, Requests: 2}, OnLimit: func(key string) { passed = key }})
		equal(t, f.raw(c.input)[9:12], c.status)
		equal(t, f.traffic(), []string{"GET /feed/a " + c.want})
		f.End()
		equal(t, passed, c.limit)
	}
}

func TestWebSocketAfterARefusal(t *testing.T) {
	route := feed(WebSocketAction{Close: &WebSocketClose{Code: 1000}})
	route.Sequence = []Reply{{Status: 503}, {}}
	f := serveRoutes(t, route)
	_, reply, _ := websocket.Dial(t.Context(), f.url+"/feed/a", nil)
	equal(t, reply.StatusCode, http.StatusServiceUnavailable)
	equal(t, readAll(t, f.openWebSocket("http1")), []string{"StatusNormalClosure "})
}

func TestWebSocketPlaceholderWithoutAValue(t *testing.T) {
	f := serveRoutes(t, feed(WebSocketAction{Send: &WebSocketMessage{Text: "${{ token }}"}}))
	equal(t, readAll(t, f.openWebSocket("http1")), []string{"dropped"})
	_, err := f.Take()
	failsWith(t, err, `route "GET /feed/{room}": websocket: item 1: ${{ token }} has no value`)
}

func TestWebSocketIsNotSentUpstream(t *testing.T) {
	upstream := serveRoutes(t, feed())
	for _, forward := range []bool{true, false} {
		f := begin(t, Config{Upstream: upstream.url}, Options{Forward: forward})
		websocket.Dial(t.Context(), f.url+"/feed/a", nil)
		_, err := f.Take()
		failsWith(t, err, "GET /feed/a: a WebSocket cannot be forwarded")
	}
	equal(t, upstream.traffic(), nil)
}

func TestRepliesThatCannotBePlayed(t *testing.T) {
	end := WebSocketAction{Close: &WebSocketClose{Code: 1000}}
	for want, reply := range map[string]Reply{
		"item 1: the connection ends here":  {WebSocket: []WebSocketAction{end, end}},
		"does not name one thing":           {WebSocket: []WebSocketAction{{}}},
		"999 is not a WebSocket close code": {WebSocket: []WebSocketAction{{Close: &WebSocketClose{Code: 999}}}},
		"has no status or trailers":         {WebSocket: []WebSocketAction{}, Status: 200},
		"websocket and fault":               {WebSocket: []WebSocketAction{}, Fault: "hang"},
		"has only one of":                   {Raw: []RawPart{}, Body: "a"},
		"a raw reply has no status":         {Raw: []RawPart{}, Headers: map[string][]string{"A": {"b"}}},
		"${{ path.id }} has no value":       {Raw: []RawPart{{Text: "${{ path.id }}"}}},
	} {
		failsWith(t, Route{Match: "GET /a", Reply: reply}.Validate(), want)
	}
}
