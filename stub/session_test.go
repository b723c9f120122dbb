package stub

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// fire sends a request and leaves without its reply.
func (f *fixture) fire(path string) {
	conn := f.dial()
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, f.addr)
	conn.Close()
}

func TestRequestsStayInTheirSessionAndOrder(t *testing.T) {
	server := listen(t)
	for round := range 200 {
		f := beginOn(t, server, Config{}, Options{})
		var want []string
		for i := range 4 {
			path := fmt.Sprintf("/%d/%d", round, i)
			f.fire(path)
			want = append(want, "GET "+path)
		}
		equal(t, f.traffic(), want)
		f.fire("/late")
		f.End()
		f.fire("/between")
	}
}

func TestEndClosesConnections(t *testing.T) {
	server := listen(t)
	cfg := Config{Routes: []Route{{Match: "/hang", Reply: Reply{Fault: "hang"}}, {Match: "/script", Reply: Reply{Handler: "sleep 600"}}}}
	f := beginOn(t, server, cfg, Options{})
	idle, hung := f.dial(), f.dial()
	fmt.Fprintf(hung, "GET /hang HTTP/1.1\r\nHost: %s\r\n\r\n", f.addr)
	f.fire("/script")
	equal(t, f.traffic(), []string{"GET /hang", "GET /script"})
	_, err := server.Begin(nil, Options{})
	failsWith(t, err, "has not ended")
	f.End()

	next := beginOn(t, server, cfg, Options{})
	fmt.Fprintf(idle, "GET /late HTTP/1.1\r\nHost: %s\r\n\r\n", f.addr)
	for _, conn := range []net.Conn{idle, hung} {
		reply, _ := io.ReadAll(conn)
		equal(t, string(reply), "")
	}
	equal(t, next.traffic(), nil)
}

func TestOpenRequestIsTakenAgainWhenItGrows(t *testing.T) {
	t.Parallel()
	f := serveRoutes(t)
	conn := f.dial()
	fmt.Fprintf(conn, "PUT / HTTP/1.1\r\nHost: %s\r\nContent-Length: 4\r\n\r\nab", f.addr)
	equal(t, f.traffic(), []string{"PUT / ab [" + faultHungUp + "]"})
	equal(t, f.traffic(), nil)
	io.WriteString(conn, "cd")
	equal(t, f.traffic(), []string{"PUT / abcd"})
	equal(t, f.traffic(), nil)
}

func TestConcurrentClientsEachGetOneStepOfASequence(t *testing.T) {
	const clients = 64
	route := Route{Match: "/"}
	for i := range clients {
		route.Sequence = append(route.Sequence, Reply{Body: fmt.Sprint(i)})
	}
	f := serveRoutes(t, route)
	var replies sync.Map
	var group sync.WaitGroup
	for _, kind := range transports {
		client, base := f.client(kind)
		for range clients / len(transports) {
			group.Go(func() {
				reply, err := client.Get(base)
				if err != nil {
					t.Error(err)
					return
				}
				defer reply.Body.Close()
				body, _ := io.ReadAll(reply.Body)
				if _, repeated := replies.LoadOrStore(string(body), true); repeated {
					t.Errorf("two clients got %q", body)
				}
			})
		}
	}
	group.Wait()
	equal(t, len(f.take()), clients)
}

func TestSettleWaitsForRepliesButNotForHangs(t *testing.T) {
	var finished atomic.Bool
	handler := func(context.Context, string, []byte) ([]byte, error) {
		time.Sleep(50 * time.Millisecond)
		finished.Store(true)
		return []byte("{}"), nil
	}
	f := begin(t, Config{Routes: []Route{
		{Match: "/hang", Reply: Reply{Fault: "hang"}}, {Match: "/slow", Reply: Reply{Handler: "slow"}},
	}}, Options{Handler: handler})
	fmt.Fprintf(f.dial(), "GET /hang HTTP/1.1\r\nHost: %s\r\n\r\n", f.addr)
	f.fire("/slow")
	f.Settle(t.Context(), time.Millisecond)
	equal(t, finished.Load(), true)
}

func TestMiddlewareStandsBeforeTheRecording(t *testing.T) {
	f := begin(t, Config{Routes: []Route{{Match: "/**"}}}, Options{Middleware: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/drop":
				return
			case "/panic":
				panic("in the middleware")
			case "/move":
				r.URL.Path = "/moved"
			case "/twice":
				again := r.Clone(r.Context())
				again.Body = io.NopCloser(strings.NewReader("copy"))
				next.ServeHTTP(httptest.NewRecorder(), again)
			}
			next.ServeHTTP(w, r)
		})
	}})
	for _, kind := range []string{"http1", "h2c"} {
		client, base := f.client(kind)
		for _, path := range []string{"/drop", "/move", "/twice"} {
			roundTrip(t, client, newRequest(t, base, "POST "+path+" x"))
		}
		equal(t, f.traffic(), []string{"POST /moved x", "POST /twice copy", "POST /twice x"})
	}
	f.fire("/panic")
	_, err := f.Take()
	failsWith(t, err, "internal error: in the middleware")
}

func TestListenerThatIsNoSocket(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := Serve(struct{ net.Listener }{l})
	defer server.Close()
	f := beginOn(t, server, Config{}, Options{})
	equal(t, f.ask("GET /"), noReply)
	equal(t, f.traffic(), []string{"GET /"})
}
