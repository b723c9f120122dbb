package stub

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/internal/observe"
)

// recordThenReplay runs a client through the upstream and again from the
// recording, and returns the second session.
func recordThenReplay(t *testing.T, cfg Config, client func(*fixture)) *fixture {
	t.Helper()
	server := listen(t)
	first := beginOn(t, server, cfg, Options{Forward: true})
	client(first)
	want := first.traffic()
	second := beginOn(t, server, cfg, Options{Replay: first.End()})
	client(second)
	equal(t, second.traffic(), want)
	return second
}

func newUpstream(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestRequestsGoOutOnce(t *testing.T) {
	var hits atomic.Int64
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%d %s %s %s", hits.Add(1), r.RequestURI, r.Header.Get("X-Key"), body)
	})
	cfg := Config{Upstream: real.URL + "/base/", Routes: []Route{{Match: "/own", Reply: Reply{Body: "own"}}}}
	f := recordThenReplay(t, cfg, func(f *fixture) {
		equal(t, f.ask("GET /a%2Fb?q=1", "X-Key", "k"), "200 1 /base/a%2Fb?q=1 k")
		equal(t, f.ask(`POST /n {"a":1}`), `200 2 /base/n  {"a":1}`)
		equal(t, f.ask("GET /own"), "200 own")
		equal(t, f.ask(`POST /n {"a":1}`), `200 3 /base/n  {"a":1}`)
		equal(t, f.ask("GET /a%2Fb?q=1"), "200 4 /base/a%2Fb?q=1")
	})
	equal(t, f.ask("GET /a%2Fb?q=1"), "200 4 /base/a%2Fb?q=1")
	f.take()
	for request, nearest := range map[string]string{
		`POST /n {"a": 1.0}`: "recorded POST /n (its reply has been used)",
		`POST /n {"a":2}`:    "recorded POST /n (with other content)",
		"GET /a%2Fb?q=2":     "recorded GET /a%2Fb (with other query values)",
		"PUT /n":             "recorded POST /n",
	} {
		equal(t, f.ask(request), noReply)
		r := f.take()[0]
		equal(t, r.Fault+": "+r.Nearest, "no recorded reply: "+nearest)
	}
	equal(t, hits.Load(), 4)
}

func TestKeyDecidesWhatMatches(t *testing.T) {
	recording := []Exchange{{Request: Request{Method: "POST", Path: "/n", Body: observe.Text("at 9:00")}, Status: 201}}
	f := begin(t, Config{Upstream: "http://127.0.0.1:1"}, Options{Replay: recording, Key: targetOf})
	equal(t, f.ask("POST /n at 9:01"), "201")
}

func TestUnreachableUpstreamIsAnError(t *testing.T) {
	gone := newUpstream(t, nil)
	gone.Close()
	f := begin(t, Config{Upstream: gone.URL}, Options{Forward: true})
	f.ask("GET /")
	_, err := f.Take()
	failsWith(t, err, "cannot reach the upstream "+gone.URL)
}

func TestASignedAcceptEncodingGoesOutAsItCame(t *testing.T) {
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Accept-Encoding")) })
	f := begin(t, Config{Upstream: real.URL}, Options{Forward: true})
	for signed, want := range map[string]string{"accept-encoding;host": "gzip", "host": "identity"} {
		client, base := f.client("http1")
		request := newRequest(t, base, "GET /")
		request.Header.Set("Accept-Encoding", "gzip")
		request.Header.Set("Authorization", "AWS4-HMAC-SHA256 SignedHeaders="+signed+", Signature=0")
		_, body := roundTrip(t, client, request)
		equal(t, body, want)
	}
}

func TestLinksLeadToTheStub(t *testing.T) {
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "http://"+r.Host+"/next")
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprintf(packed, `["http://%s/next","http://%[1]s0","http:\/\/%[1]s\/php"]`, r.Host)
		packed.Close()
	})
	recordThenReplay(t, Config{Upstream: real.URL}, func(f *fixture) {
		client, base := f.client("http1")
		reply, body := roundTrip(t, client, newRequest(t, base, "GET /"))
		equal(t, reply.Header.Get("Location"), f.url+"/next")
		equal(t, body, `["`+f.url+`/next","`+real.URL+`0","http:\/\/`+f.addr+`\/php"]`)
	})
}

func TestARedirectGetsTheBasePathOnce(t *testing.T) {
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", r.URL.Query().Get("to"))
	})
	recordThenReplay(t, Config{Upstream: real.URL + "/api"}, func(f *fixture) {
		client, base := f.client("http1")
		for sent, want := range map[string]string{"/api/next": "/next", "/api": "/", "/apis": "/apis", "next": "next"} {
			reply, _ := roundTrip(t, client, newRequest(t, base, "GET /?to="+sent))
			equal(t, reply.Header.Get("Location"), want)
		}
		f.take()
	})
}

func TestRebaserIgnoresHowTextIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{"h", ":", "h:1", "1", "/", "h:"})).Draw(t, "pieces")
		rewrite := func(pieces ...string) string {
			var out bytes.Buffer
			r := &rebaser{out: &out, from: []byte("h:1"), to: []byte("STUB")}
			for _, piece := range pieces {
				r.Write([]byte(piece))
			}
			r.Close()
			return out.String()
		}
		text := strings.Join(pieces, "")
		if split, whole := rewrite(pieces...), rewrite(text); split != whole || strings.ReplaceAll(whole, "STUB", "h:1") != text || strings.Contains(whole, "h:1/") {
			t.Fatalf("%q became %q in pieces and %q whole", text, split, whole)
		}
	})
}

func TestRepliesThatDoNotEndWell(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{}, 1)
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/silent":
			arrived <- struct{}{}
			<-r.Context().Done()
		case "/short":
			w.Header().Set("Content-Length", "9")
			fallthrough
		case "/cut", "/endless":
			io.WriteString(w, "data: 1\n")
			w.(http.Flusher).Flush()
		}
		if r.URL.Path == "/endless" {
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	})
	recordThenReplay(t, Config{Upstream: real.URL}, func(f *fixture) {
		client, base := f.client("http1")
		if _, err := client.Get(base + "/reset"); err == nil {
			t.Error("a connection that the upstream dropped gave a reply")
		}
		for _, path := range []string{"/short", "/cut"} {
			reply, err := client.Get(base + path)
			if err != nil {
				t.Fatal(err)
			}
			body, err := io.ReadAll(reply.Body)
			equal(t, fmt.Sprint(string(body), err), "data: 1\nunexpected EOF")
		}

		// These two stay open for as long as their clients wait.
		reply, err := client.Get(base + "/endless")
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		line, _ := bufio.NewReader(reply.Body).ReadString('\n')
		equal(t, line, "data: 1\n")
		silent := f.dial()
		defer silent.Close()
		fmt.Fprintf(silent, "GET /silent HTTP/1.1\r\nHost: %s\r\n\r\n", f.addr)
		if f.options.Forward {
			<-arrived
			return
		}
		f.catchUp()
		f.mu.Lock()
		defer f.mu.Unlock()
		equal(t, len(f.active), 2)
	})
}

func TestReplyIsRecordedToItsEndWhenTheClientLeavesEarly(t *testing.T) {
	left := make(chan struct{})
	real := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, "data: [DONE]\n\n")
		w.(http.Flusher).Flush()
		<-left
	})
	f := begin(t, Config{Upstream: real.URL}, Options{Forward: true})
	client, base := f.client("http1")
	reply, err := client.Get(base)
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	close(left)
	equal(t, f.End()[0].Cut, false)
}

// filesService behaves as fileRoutes do.
func filesService(t *testing.T) string {
	failure := func() error { return connect.NewError(connect.CodeNotFound, fmt.Errorf("100%% ünknown")) }
	mux := http.NewServeMux()
	mux.Handle(service+"Get", connect.NewUnaryHandler(service+"Get", func(_ context.Context, r *connect.Request[file]) (*connect.Response[file], error) {
		if r.Msg.FileName == "absent" {
			return nil, failure()
		}
		reply := connect.NewResponse(&file{FileName: "re " + r.Msg.FileName})
		reply.Header().Set("x-head", "h")
		reply.Trailer().Set("x-tail", "t")
		return reply, nil
	}))
	mux.Handle(service+"List", connect.NewServerStreamHandler(service+"List", func(_ context.Context, r *connect.Request[file], out *connect.ServerStream[file]) error {
		out.Send(&file{FileName: "one"})
		out.Send(&file{FileName: "re " + r.Msg.FileName})
		return failure()
	}))
	mux.Handle(service+"Upload", connect.NewClientStreamHandler(service+"Upload", func(_ context.Context, in *connect.ClientStream[file]) (*connect.Response[file], error) {
		for in.Receive() {
		}
		return connect.NewResponse(&file{FileName: "stored"}), in.Err()
	}))
	mux.Handle(service+"Sync", connect.NewBidiStreamHandler(service+"Sync", func(_ context.Context, stream *connect.BidiStream[file, file]) error {
		for message, err := stream.Receive(); err == nil; message, err = stream.Receive() {
			stream.Send(&file{FileName: "re " + message.FileName})
		}
		return stream.Send(&file{FileName: "bye"})
	}))
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func TestStreamsAreRelayedAndReplayed(t *testing.T) {
	t.Parallel()
	cfg := Config{Upstream: filesService(t)}
	for protocol, speak := range protocols {
		for codec, encode := range map[string]connect.ClientOption{"gzip": connect.WithSendGzip(), "json": connect.WithProtoJSON()} {
			t.Run(protocol+"/"+codec, func(t *testing.T) {
				recordThenReplay(t, cfg, func(f *fixture) {
					client, base := f.client("h2c")
					equal(t, connectCalls(t, client, base, true, speak, encode), wantCalls)
				})
			})
		}
	}
	t.Run("grpc-go", func(t *testing.T) {
		recordThenReplay(t, cfg, func(f *fixture) { equal(t, grpcCalls(t, f.grpcClient()), wantCalls) })
	})
}

func TestMaskedRecording(t *testing.T) {
	cfg := Config{Upstream: filesService(t)}
	run := func(codec connect.ClientOption) (name string, err error) {
		server := listen(t)
		list := func(f *fixture) string {
			client, base := f.client("http1")
			stream, err := connect.NewClient[file, file](client, base+service+"List", codec, connect.WithSendGzip()).CallServerStream(t.Context(), connect.NewRequest(&file{}))
			if err != nil {
				t.Fatal(err)
			}
			defer stream.Close()
			if !stream.Receive() {
				return ""
			}
			name := stream.Msg().FileName
			for stream.Receive() {
			}
			return name
		}
		first := beginOn(t, server, cfg, Options{Forward: true})
		list(first)
		recording := first.End()
		body, _ := recording[0].Body.Bytes()
		recording[0].Body = observe.NewBlob(bytes.ReplaceAll(body, []byte("one"), []byte("<secret:X>")))
		second := beginOn(t, server, cfg, Options{Replay: recording})
		name = list(second)
		_, err = second.Take()
		return name, err
	}
	name, err := run(connect.WithProtoJSON())
	equal(t, fmt.Sprint(name, " ", err), "<secret:X> <nil>")
	_, err = run(connect.WithClientOptions())
	failsWith(t, err, "a mask changed a recorded binary reply")
}

func TestProxyForwardsToTheHostThatWasNamed(t *testing.T) {
	var hits atomic.Int64
	real := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%d %s%s", hits.Add(1), r.Host, r.URL)
	}))
	defer real.Close()
	recordThenReplay(t, Config{Proxy: true, UpstreamAnyHost: true}, func(f *fixture) {
		f.tune(func() {
			f.upstream.tune = func(transport *http.Transport) {
				equal(t, transport.Proxy == nil, true)
				transport.TLSClientConfig = real.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
				transport.TLSClientConfig.ServerName = "127.0.0.1"
				transport.DialContext = func(_ context.Context, _, addr string) (net.Conn, error) {
					equal(t, addr, "api.test:443")
					return net.Dial("tcp", real.Listener.Addr().String())
				}
			}
		})
		client, _ := f.client("tls-h2")
		client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: f.addr})
		_, body := roundTrip(t, client, newRequest(t, "https://api.test", "POST /n"))
		equal(t, body, "1 api.test/n")
		equal(t, f.ask("GET /names-no-host"), noReply)
	})
	equal(t, hits.Load(), 1)
}
