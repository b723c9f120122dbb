package endpoint

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

func fields(pairs ...string) (list []cases.Field) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, cases.Field{Name: pairs[i], Value: pairs[i+1]})
	}
	return list
}

func parse(text string) *codec.Value {
	v, err := codec.ParseJSON([]byte(text), 0)
	if err != nil {
		panic(err)
	}
	return v
}

func textOf(c observe.Content) string {
	data, _ := c.Bytes.Bytes()
	return string(data)
}

func testVars(name string) (*codec.Value, bool) {
	v := parse(`{"odd":"a/b c&?","n":7,"up":"..","link":"/api/notes/1?x=1","lines":"a\r\nX: 1"}`).Get(name)
	return v, v != nil
}

func newStore(t testing.TB) *observe.Store {
	store := new(observe.Store)
	t.Cleanup(func() { store.Close() })
	return store
}

func converse(t testing.TB, config Config) *Conversation {
	t.Helper()
	client, err := NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client.Conversation(newStore(t), testVars)
}

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveRaw answers the first request of each connection with reply, and closes.
func serveRaw(t *testing.T, reply string) string {
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			http.ReadRequest(bufio.NewReader(conn))
			io.WriteString(conn, reply)
			conn.Close()
		}
	}()
	return "http://" + listener.Addr().String()
}

func get(t *testing.T, v *Conversation, path string) observe.Step {
	t.Helper()
	step, err := v.Request(t.Context(), &cases.Request{Method: "GET", Path: path}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return step
}

func TestWhatIsSent(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, true)
		w.Write(dump)
	})
	v := converse(t, Config{URL: url + "/api/"})
	for _, row := range []struct {
		reason  string
		request cases.Request
		want    string
	}{
		{"dots, slashes and escapes stay", cases.Request{Path: "//a/../%2f/é x"}, "GET /api//a/../%2f/é%20x HTTP"},
		{"a value stays one segment", cases.Request{Path: "/${{ odd }}/${{ up }}?q=${{ odd }}"}, " /api/a%2Fb%20c%26%3F/%2E%2E?q=a%2Fb%20c%26%3F "},
		{"a captured link is followed", cases.Request{Path: "${{ link }}", Query: fields("y", "1", "y", "é")}, " /api/notes/1?x=1&y=1&y=%C3%A9 "},
		{"so is the side's own URL", cases.Request{Path: url + "/top/"}, " /top/ "},
		{"any method, with a body", cases.Request{Method: "PURGE", Body: &cases.Data{Text: "n=${{ n }}"}}, "\r\n\r\nn=7"},
		{"a step's header replaces the side's", cases.Request{Headers: fields("x-side", "1", "X-Side", "2")}, "User-Agent: lockstep\r\nX-Side: 1\r\nX-Side: 2\r\n"},
		{"the side's header", cases.Request{}, "X-Side: 7\r\n"},
		{"another host name", cases.Request{Headers: fields("Host", "notes.test")}, "Host: notes.test\r\n"},
		{"chunks on request", cases.Request{Method: "PUT", Headers: fields("Transfer-Encoding", "chunked"), Body: &cases.Data{Text: "ab"}}, "2\r\nab\r\n0\r\n"},
		{"JSON keeps a value's type", cases.Request{Method: "POST", JSON: parse(`{"n":"${{ n }}","f":1.10}`)}, `{"n":7,"f":1.10}`},
		{"a form", cases.Request{Method: "POST", Form: fields("a", "${{ odd }}")}, "a=a%2Fb+c%26%3F"},
		{"a boundary that no part holds", cases.Request{Method: "POST", Multipart: []cases.Part{{Name: "f", Filename: "a.txt", Data: cases.Data{Text: "lockstep-boundary-0"}}}},
			"--lockstep-boundary-1\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.txt\""},
		{"a body larger than any buffer", cases.Request{Method: "POST", Body: &cases.Data{Text: strings.Repeat("x", 8<<20) + "end"}}, "xend"},
	} {
		step, err := v.Request(t.Context(), &row.request, fields("X-Side", "${{ n }}"))
		if err != nil || !step.Succeeded {
			t.Fatalf("%s: %v, %v", row.reason, step.Exit, err)
		}
		if got := textOf(step.Response.Body); !strings.Contains(got, row.want) {
			t.Errorf("%s: %.400q lacks %q", row.reason, got, row.want)
		}
	}
	for want, request := range map[string]cases.Request{
		"is not on this side":  {Path: url + "0/x"},
		"has no value":         {Path: "/${{ missing }}"},
		"holds a line break":   {Headers: fields("X-A", "${{ lines }}")},
		"leave the header out": {Headers: fields("Content-Length", "5")},
		"be an HTTP method":    {Method: "GET /"},
	} {
		if _, err := v.Request(t.Context(), &request, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWhatIsObserved(t *testing.T) {
	step := get(t, converse(t, Config{URL: serveRaw(t, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"+
		"HTTP/1.1 302 Found\r\nLocation: /next\r\nX-A: 2\r\nX-A: 1\r\nPragma: no-cache\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n"+
		"3\r\n[1]\r\n0\r\nX-Sum: 9\r\n\r\n")}), "/")
	want := &observe.Response{
		Status:  302,
		Header:  observe.Fields(http.Header{observe.InterimField: {"103; link: </a.css>"}, "Location": {"/next"}, "X-A": {"2", "1"}, "Pragma": {"no-cache"}, "Content-Type": {"application/json"}}),
		Trailer: []observe.Field{{Name: "x-sum", Value: "9"}},
		Body:    observe.DataContent(parse("[1]"), "json"),
	}
	if !step.Response.Equal(want) || !step.Succeeded {
		t.Errorf("got %+v", step.Response)
	}
}

func TestAnUnusualHeadIsObserved(t *testing.T) {
	for head, want := range map[string]observe.Field{
		"HTTP/1.1 200 Fine\r\nContent-Length: 0\r\n\r\n":                                      {Name: observe.ReasonField, Value: "Fine"},
		"HTTP/1.1 200 OK\nContent-Length: 0\n\n":                                              {Name: observe.MalformedField, Value: "a line ends without CR"},
		"HTTP/1.1 200 OK\r\nX-A: 1\r\n 2\r\nContent-Length: 0\r\n\r\n":                        {Name: observe.MalformedField, Value: "a header is folded"},
		"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": {Name: observe.MalformedField, Value: "both Content-Length and Transfer-Encoding"},
		"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\na\n b":                                   {Name: observe.MalformedField},
	} {
		header := get(t, converse(t, Config{URL: serveRaw(t, head)}), "/").Response.Header
		if got := observe.Lookup(header, want.Name); got != want.Value {
			t.Errorf("%q: %s is %q, want %q", head, want.Name, got, want.Value)
		}
	}
}

func TestCookiesStayInTheirConversation(t *testing.T) {
	v := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.SetCookie(w, &http.Cookie{Name: "id", Value: "1", Secure: true, Path: "/in"})
		io.WriteString(w, r.Header.Get("Cookie"))
	})})
	var got []string
	for _, step := range []observe.Step{get(t, v, "/in"), get(t, v, "/in/x"), get(t, v, "/out"), get(t, v.client.Conversation(v.store, nil), "/in")} {
		got = append(got, textOf(step.Response.Body))
	}
	if want := []string{"", "id=1", "", ""}; !cmp.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestADroppedRequestIsNotRepeated(t *testing.T) {
	var drops atomic.Int32
	v := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/drop" && drops.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
	})})
	get(t, v, "/")
	if step := get(t, v, "/drop"); step.Exit != broken(noReply) || drops.Load() != 1 {
		t.Errorf("got %v after %d requests", step.Exit, drops.Load())
	}
}

func TestAConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	v := converse(t, Config{URL: serveRaw(t, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")})
	get(t, v, "/")
	if conn := v.client.pool.pop(); conn != nil {
		// Wait for the close to arrive, however loaded the machine is.
		conn.raw.Read(make([]byte, 1))
		v.client.pool.put(conn)
	}
	if step := get(t, v, "/"); !step.Succeeded {
		t.Errorf("got %v", step.Exit)
	}
}

func TestARequestThatCrossedTheCloseIsDelivered(t *testing.T) {
	listener := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			http.ReadRequest(bufio.NewReader(conn))
			io.WriteString(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
			// Wait until the next request has come, and leave it unread.
			descriptor, _ := conn.(*net.TCPConn).SyscallConn()
			descriptor.Read(func(fd uintptr) bool {
				_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
				return err != syscall.EAGAIN
			})
			conn.(*net.TCPConn).CloseWrite()
			conn.Close()
		}
	}()
	v := converse(t, Config{URL: "http://" + listener.Addr().String()})
	for range 3 {
		if step := get(t, v, "/"); !step.Succeeded {
			t.Fatalf("got %v", step.Exit)
		}
	}
}

func TestEndings(t *testing.T) {
	endless := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for _, err := io.WriteString(w, "tick"); err == nil && r.URL.Path == "/flood"; {
			_, err = io.WriteString(w, "tick")
		}
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	bomb, _ := rpcwire.Compress("gzip", make([]byte, 1<<20))
	closed := listen(t)
	for _, row := range []struct {
		reason, url, path string
		want              observe.Exit
		body              string
	}{
		{"a body cut short", serveRaw(t, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"), "/", broken(cutShort), "half"},
		{"a stream that stalls", endless, "/", observe.Exit{Ending: observe.TimedOut}, "tick"},
		{"a stream without end", endless, "/flood", overLimit, "ticktick"},
		{"a bomb", serveRaw(t, "HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n"+string(bomb)), "/", overLimit, ""},
		{"not HTTP", serveRaw(t, "220 ready\r\n\r\n"), "/", broken("malformed reply"), ""},
		{"nobody listens", "http://" + closed.Addr().String(), "/", broken(Refused), ""},
	} {
		timeout := time.Minute
		if row.want.Ending == observe.TimedOut {
			timeout = time.Second
		}
		closed.Close()
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		step, err := converse(t, Config{URL: row.url, Limits: observe.Limits{OutputBytes: 10_000}}).Request(ctx, &cases.Request{Path: row.path}, nil)
		cancel()
		if err != nil || step.Exit != row.want || step.Succeeded || row.body != "" && !strings.HasPrefix(textOf(step.Response.Body), row.body) {
			t.Errorf("%s: got %+v, %v", row.reason, step, err)
		}
	}
}

func TestPrivateCAAndClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, len(r.TLS.PeerCertificates))
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	both := filepath.Join(t.TempDir(), "both.pem")
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := os.WriteFile(both, text, 0o600); err != nil {
		t.Fatal(err)
	}
	if step := get(t, converse(t, Config{URL: server.URL, TLS: cases.TLS{CA: both, Cert: both}}), "/"); !step.Succeeded || textOf(step.Response.Body) != "1" {
		t.Errorf("got %+v", step)
	}
	if _, err := converse(t, Config{URL: server.URL}).Request(t.Context(), &cases.Request{}, nil); err == nil || !strings.Contains(err.Error(), "name its CA") {
		t.Errorf("without the CA: %v", err)
	}
	// Two sides that both refuse must not look like two that agree.
	if step, err := converse(t, Config{URL: server.URL, TLS: cases.TLS{CA: both}}).Request(t.Context(), &cases.Request{}, nil); err == nil && step.Exit.Complete() {
		t.Errorf("without the certificate: %+v", step)
	}
}

func TestReady(t *testing.T) {
	client := converse(t, Config{URL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/up" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}).client
	for path, want := range map[string]bool{"": true, "/up": true, "/down": false} {
		if err := client.Ready(t.Context(), path); (err == nil) != want {
			t.Errorf("%q: %v", path, err)
		}
	}
}

func BenchmarkRequest(b *testing.B) {
	url := serve(b, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		io.WriteString(w, `{"id":1,"title":"milk","tags":["a","b"]}`)
	})
	b.Run("net/http", func(b *testing.B) {
		for b.Loop() {
			response, err := http.Get(url)
			if err != nil {
				b.Fatal(err)
			}
			io.ReadAll(response.Body)
			response.Body.Close()
		}
	})
	b.Run("endpoint", func(b *testing.B) {
		client := converse(b, Config{URL: url}).client
		for b.Loop() {
			if step, err := client.Conversation(new(observe.Store), nil).Request(b.Context(), &cases.Request{Path: "/"}, nil); !step.Succeeded {
				b.Fatal(step.Exit, err)
			}
		}
	})
}
