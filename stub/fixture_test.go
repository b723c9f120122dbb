package stub

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A fixture is a server with one session.
type fixture struct {
	*Session
	t    testing.TB
	url  string
	addr string
}

func listen(t testing.TB) *Server {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := Serve(l)
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

func beginOn(t testing.TB, server *Server, cfg Config, o Options) *fixture {
	t.Helper()
	if err := cfg.Validate(); err != nil {
		t.Fatal(err)
	}
	o.Store = new(Store)
	t.Cleanup(func() { o.Store.Close() })
	session, err := server.Begin(&cfg, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.End() })
	// No test may depend on a client being quicker than the stub's quietTimeout.
	session.tune(func() { session.quietTimeout = time.Minute })
	return &fixture{Session: session, t: t, url: server.URL(), addr: strings.TrimPrefix(server.URL(), "http://")}
}

// tune changes a session before its first connection.
func (s *Session) tune(change func()) { s.server.listener.exclusively(change) }

func begin(t testing.TB, cfg Config, o Options) *fixture {
	t.Helper()
	return beginOn(t, listen(t), cfg, o)
}

func serveRoutes(t testing.TB, routes ...Route) *fixture {
	t.Helper()
	return begin(t, Config{Routes: routes}, Options{})
}

func (f *fixture) take() []Request {
	f.t.Helper()
	requests, err := f.Take()
	if err != nil {
		f.t.Fatal(err)
	}
	return requests
}

// traffic describes each request on one line.
func (f *fixture) traffic() []string {
	f.t.Helper()
	var lines []string
	for _, r := range f.take() {
		line := r.Method + " " + r.Origin + r.Path
		if text := bodyText(f.t, r); text != "" {
			line += " " + text
		}
		if r.Fault != "" {
			line += " [" + r.Fault + "]"
		}
		lines = append(lines, line)
	}
	return lines
}

func bodyText(t testing.TB, r Request) string {
	t.Helper()
	if r.Body.Data != nil {
		return r.Body.Data.JSON()
	}
	data, err := r.Body.Bytes.Bytes()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func (f *fixture) trust() *tls.Config {
	f.t.Helper()
	authority, err := f.server.Authority()
	if err != nil {
		f.t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority.PEM())
	return &tls.Config{RootCAs: roots}
}

var transports = []string{"http1", "h2c", "tls-http1", "tls-h2"}

// client returns a client that speaks one of transports, and its base URL.
func (f *fixture) client(kind string) (*http.Client, string) {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(strings.HasSuffix(kind, "http1"))
	transport.Protocols.SetHTTP2(kind == "tls-h2")
	transport.Protocols.SetUnencryptedHTTP2(kind == "h2c")
	f.t.Cleanup(transport.CloseIdleConnections)
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if strings.HasPrefix(kind, "tls") {
		transport.TLSClientConfig = f.trust()
		return client, "https://" + f.addr
	}
	return client, f.url
}

// newRequest reads "METHOD /path body", and headers as name and value in turn.
func newRequest(t testing.TB, base, line string, header ...string) *http.Request {
	t.Helper()
	words := append(strings.SplitN(line, " ", 3), "")
	r, err := http.NewRequest(words[0], base+words[1], strings.NewReader(words[2]))
	if err != nil {
		t.Fatal(err)
	}
	if strings.HasPrefix(words[2], "{") {
		r.Header.Set("Content-Type", "application/json")
	}
	for i := 0; i < len(header); i += 2 {
		if r.Header.Set(header[i], header[i+1]); header[i] == "Host" {
			r.Host = header[i+1]
		}
	}
	return r
}

func roundTrip(t testing.TB, client *http.Client, r *http.Request) (*http.Response, string) {
	t.Helper()
	reply, err := client.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	return reply, string(body)
}

// ask makes one request, and returns the status and body.
func (f *fixture) ask(line string, header ...string) string {
	f.t.Helper()
	client, base := f.client("http1")
	defer client.CloseIdleConnections()
	reply, body := roundTrip(f.t, client, newRequest(f.t, base, line, header...))
	return strings.TrimSpace(reply.Status[:4] + body)
}

func (f *fixture) dial() *net.TCPConn {
	f.t.Helper()
	conn, err := net.Dial("tcp", f.addr)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// raw sends bytes on a new connection, with the stub's address for each "@", and
// returns all that comes back.
func (f *fixture) raw(text string) string {
	f.t.Helper()
	conn := f.dial()
	defer conn.Close()
	if _, err := io.WriteString(conn, strings.ReplaceAll(text, "@", f.addr)); err != nil {
		f.t.Fatal(err)
	}
	conn.CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func failsWith(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}

const noReply = `404 {"message":"the stub has no reply for this request"}`
