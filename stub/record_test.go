package stub

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2/hpack"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

const post = "POST /n HTTP/1.1\r\nHost: @\r\n"

func postOf(contentType, body string) string {
	return fmt.Sprintf("%sContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s", post, contentType, len(body), body)
}

var badInput = []struct {
	reason, send string
	want         []string
}{
	{"a port probe is no request", "", nil},
	{"not HTTP", "hello\r\n", []string{"  hello\r\n [malformed request]"}},
	{"more of another protocol", "SSH-2.0\r\nkeys", []string{"  SSH-2.0\r\n [malformed request]", "  keys [" + faultUnread + "]"}},
	{"bytes after the last request", post + "Connection: close\r\n\r\nmore", []string{"POST /n", "  more [" + faultUnread + "]"}},
	{"a space in the target", "GET /a b HTTP/1.1\r\nHost: @\r\n\r\n", []string{"GET /a b [malformed request]"}},
	{"a bad escape", "GET /%zz HTTP/1.1\r\nHost: @\r\n\r\n", []string{"GET /%zz [malformed request]"}},
	{"raw bytes in the target stay raw", "GET /é HTTP/1.1\r\nHost: @\r\n\r\n", []string{"GET /é"}},
	{"no Host", "GET / HTTP/1.1\r\n\r\n", []string{"GET / [malformed request]"}},
	{"a header without a colon", post + "oops\r\n\r\n", []string{"POST /n oops\r\n [malformed request]"}},
	{"a space before the colon", post + "A : b\r\n\r\n", []string{"POST /n A : b\r\n [malformed request]"}},
	{"a head that stops", post + "A: b\r\n", []string{"POST /n [" + faultHungUp + "]"}},
	{"a body that stops", post + "Content-Length: 9\r\n\r\nabc", []string{"POST /n abc [" + faultHungUp + "]"}},
	{"a length that is too short", post + "Content-Length: 1\r\n\r\nabc\n", []string{"POST /n a", "  bc\n [malformed request]"}},
	{"a bad chunk", post + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n", []string{"POST /n a [malformed chunked body]"}},
	{"a length past the limit", post + "Content-Length: 99999999999\r\n\r\n", []string{"POST /n [limit output_bytes]"}},
	{"JSON that is not", postOf("application/json", "{oops"), []string{"POST /n {oops"}},
	{"an envelope that stops", postOf("application/connect+json", "\x00\x00\x00\x00\x05{}"), []string{"POST /n \x00\x00\x00\x00\x05{} [broken envelope]"}},
	{"compressed without saying how", postOf("application/grpc-web", "\x01\x00\x00\x00\x01x"), []string{"POST /n \x01\x00\x00\x00\x01x [broken envelope]"}},
	{"a prefix past the limit", postOf("application/grpc-web", "\x00\xff\xff\xff\xff"), []string{"POST /n \x00\xff\xff\xff\xff [limit output_bytes]"}},
	{"TLS that is not", "\x16\x03\x01\x00\x04\x01\x00\x00\x00", []string{"CONNECT  [TLS handshake failed]"}},
	{"a tunnel without proxy", "CONNECT api.test:443 HTTP/1.1\r\nHost: api.test:443\r\n\r\n", []string{"CONNECT https://api.test"}},
}

func TestBadInputIsRecordedWhateverItsTiming(t *testing.T) {
	t.Parallel()
	for _, tc := range badInput {
		t.Run(tc.reason, func(t *testing.T) {
			f := serveRoutes(t, Route{Match: "/n"})
			f.raw(tc.send)
			equal(t, f.traffic(), tc.want)

			f.raw(tc.send)
			conn := f.dial()
			for _, b := range []byte(strings.ReplaceAll(tc.send, "@", f.addr)) {
				conn.Write([]byte{b})
				time.Sleep(20 * time.Microsecond)
			}
			conn.Close()
			requests := f.take()
			whole, dripped := requests[:len(tc.want)], requests[len(tc.want):]
			if !observe.Equal(&observe.Observation{Traffic: whole}, &observe.Observation{Traffic: dripped}) {
				t.Errorf("at once: %+v\nbyte by byte: %+v", whole, dripped)
			}
			equal(t, f.ask("GET /n"), "200")
		})
	}
}

func TestATunnelWithoutARequestIsRecordedOnce(t *testing.T) {
	f := begin(t, Config{Proxy: true}, Options{})
	tunnel := func(host string) string { return "CONNECT " + host + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }
	f.raw(tunnel("spare.test:80"))
	f.raw(tunnel("spare.test:80") + "GET / HTTP/1.1\r\nHost: spare.test\r\n\r\n")
	f.raw(tunnel("left.test:443"))
	f.raw(tunnel("left.test:443"))
	equal(t, f.traffic(), []string{"GET http://spare.test/", "CONNECT https://left.test [" + faultUnused + "]"})
}

func TestEndlessHeadIsCut(t *testing.T) {
	f := serveRoutes(t)
	f.raw("GET / HTTP/1.1\r\nA: " + strings.Repeat("a", 2*headLimit))
	equal(t, f.traffic(), []string{"GET / [" + faultHeadSize + "]"})
}

func TestParserAddsNoHeader(t *testing.T) {
	f := serveRoutes(t)
	f.raw("GET / HTTP/1.1\r\nHost: @\r\nPragma: no-cache\r\n\r\n")
	equal(t, f.take()[0].Header, []Field{{Name: "pragma", Value: "no-cache"}})
}

func http2Frame(kind, flags byte, stream int, payload []byte) string {
	n := len(payload)
	return string(append([]byte{byte(n >> 16), byte(n >> 8), byte(n), kind, flags, 0, 0, 0, byte(stream)}, payload...))
}

// http2Opening is a client's preface and one request for each list of extra
// header names, the nth to /n.
func http2Opening(addr string, extras ...string) string {
	const endStream, settings = 0x1, 0x4
	text := "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + http2Frame(settings, 0, 0, nil)
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for i, extra := range extras {
		block.Reset()
		for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", addr}, {":path", fmt.Sprint("/", i)}, {extra, "x"}} {
			encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]})
		}
		half := block.Len() / 2
		text += http2Frame(frameHeaders, endStream, 2*i+1, block.Bytes()[:half])
		text += http2Frame(frameContinuation, flagEndHeaders, 2*i+1, block.Bytes()[half:])
	}
	return text
}

func TestHTTP2StreamsKeepTheirOrderAndMalformedOnesCount(t *testing.T) {
	t.Parallel()
	f := serveRoutes(t)
	conn := f.dial()
	io.WriteString(conn, http2Opening(f.addr, "a", "Upper", "b", "connection", "c", "d"))
	conn.Close()
	equal(t, f.traffic(), []string{"GET /0", "GET /1 [malformed request]", "GET /2", "GET /3 [malformed request]", "GET /4", "GET /5"})

	conn = f.dial()
	io.WriteString(conn, http2Opening(f.addr)+http2Frame(0, 0, 0, []byte("data on stream 0")))
	equal(t, f.traffic(), []string{"  [" + faultFrame + "]"})
}

func TestStreamOfAClientThatLeavesAtOnceIsWhole(t *testing.T) {
	const data, messages = 0x0, 50
	f := serveRoutes(t, Route{RPC: "a.B/Hang", Reply: Reply{Messages: []string{"{}"}, Fault: "hang"}}, Route{RPC: "a.B/End"})
	for round := range 40 {
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		path := []string{"/a.B/Hang", "/a.B/End"}[round%2]
		for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":authority", f.addr}, {":path", path}, {"content-type", "application/grpc+json"}} {
			encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
		}
		conn := f.dial()
		io.WriteString(conn, http2Opening(f.addr)+http2Frame(frameHeaders, flagEndHeaders, 1, block.Bytes())+
			strings.Repeat(http2Frame(data, 0, 1, rpcwire.AppendFrame(nil, 0, []byte("1"))), messages))
		conn.Close()
		equal(t, f.traffic(), []string{"POST " + path + " [" + strings.Repeat("1,", messages-1) + "1] [" + faultHungUp + "]"})
	}
}

func TestManySmallBombsPassALimitTogether(t *testing.T) {
	passed := make(chan string, 1)
	f := begin(t, Config{}, Options{Limits: Limits{FileBytes: 1 << 16}, OnLimit: func(key string) { passed <- key }})
	bomb, err := rpcwire.Compress("gzip", make([]byte, 1<<16+1))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		f.ask("POST / "+string(bomb), "Content-Encoding", "gzip")
	}
	equal(t, f.take()[1].Fault, "limit file_bytes")
	equal(t, <-passed, "file_bytes")
}

func TestBombsThatARouteReadsPassALimitAsTheyCome(t *testing.T) {
	passed := make(chan string, 1)
	f := begin(t, Config{Routes: []Route{{Match: "/", Reply: Reply{Body: "${{ json }}"}}}},
		Options{Limits: Limits{FileBytes: 1 << 16}, OnLimit: func(key string) { passed <- key }})
	bomb, err := rpcwire.Compress("gzip", make([]byte, 1<<15+1))
	if err != nil {
		t.Fatal(err)
	}
	for want := range 2 {
		f.ask("POST / "+string(bomb), "Content-Encoding", "gzip")
		equal(t, len(passed), want)
	}
}

func TestALoopOfBombsEndsEarly(t *testing.T) {
	passed := make(chan string, 1)
	f := begin(t, Config{}, Options{Limits: Limits{OutputBytes: 1 << 16}, OnLimit: func(key string) { passed <- key }})
	bomb, err := rpcwire.Compress("gzip", make([]byte, 1<<17))
	if err != nil {
		t.Fatal(err)
	}
	f.decoded.wasted = observe.DefaultLimits().OutputBytes - 1<<16
	for want := range 2 {
		f.ask("POST / "+string(bomb), "Content-Encoding", "gzip")
		equal(t, f.take()[0].Fault, "limit output_bytes")
		equal(t, len(passed), want)
	}
}

func TestCompressedBodies(t *testing.T) {
	f := begin(t, Config{}, Options{Limits: Limits{OutputBytes: 1 << 16}})
	client, base := f.client("http1")
	send := func(encoding, text string) {
		data, err := rpcwire.Compress(encoding, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		roundTrip(t, client, newRequest(t, base, "POST /n "+string(data), "Content-Encoding", encoding, "Content-Type", "application/json"))
	}
	for _, encoding := range []string{"gzip", "deflate", "br", "zstd"} {
		send(encoding, `{"a": 1}`)
		equal(t, f.traffic(), []string{`POST /n {"a":1}`})
		send(encoding, strings.Repeat(" ", 1<<20))
		equal(t, f.take()[0].Fault, "limit output_bytes")
	}
}

func TestLimits(t *testing.T) {
	for _, tc := range []struct {
		key    string
		limits Limits
		status int
		want   []string
	}{
		{"requests", Limits{Requests: 2}, 429, []string{"POST / abcd", "POST / abcd", "POST / [limit requests]"}},
		{"output_bytes", Limits{OutputBytes: 3, Requests: 1}, 429, []string{"POST / abc [limit output_bytes]", "POST / [limit requests]"}},
		{"file_bytes", Limits{FileBytes: 14}, 413, []string{"POST / abcd", "POST / abcd", "POST / abcd", "POST / [limit file_bytes]"}},
	} {
		t.Run(tc.key, func(t *testing.T) {
			passed := make(chan string, 9)
			f := begin(t, Config{Routes: []Route{{Match: "/"}}}, Options{Limits: tc.limits, OnLimit: func(key string) { passed <- key }})
			client, base := f.client("http1")
			var reply *http.Response
			for range 4 {
				r := newRequest(t, base, "POST / abcd")
				r.ContentLength = -1
				reply, _ = roundTrip(t, client, r)
			}
			equal(t, reply.StatusCode, tc.status)
			equal(t, reply.Close, true)
			equal(t, f.traffic(), tc.want)
			equal(t, len(passed), 1)
			equal(t, <-passed, tc.key)
		})
	}
}

func FuzzConnection(f *testing.F) {
	for _, tc := range badInput {
		f.Add(tc.send)
	}
	f.Add(http2Opening("x", "a"))
	f.Add("GET /a.B/C?encoding=proto&base64=1&message=CgF4 HTTP/1.1\r\nHost: @\r\n\r\n")
	f.Add("CONNECT a:1 HTTP/1.1\r\nHost: a:1\r\n\r\nPATCH /r/1 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}")
	server := listen(f)
	cfg := Config{Proxy: true, Routes: []Route{
		{RPC: "a.B/C"}, {Resource: "/r", Items: []string{`{"id":1}`}}, {Match: "/n", Reply: Reply{JSON: `"${{ json.a }}"`}},
	}}
	f.Fuzz(func(t *testing.T, input string) {
		fixture := beginOn(t, server, cfg, Options{})
		fixture.raw(input)
		// A certificate cannot be made for every name, which is no crash.
		if _, err := fixture.Take(); err != nil && !strings.Contains(err.Error(), "certificate") {
			t.Error(err)
		}
	})
}
