package stub

import (
	"bufio"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"
)

func TestOnePortSpeaksEveryTransportAlike(t *testing.T) {
	f := serveRoutes(t,
		Route{Match: "POST /n", Reply: Reply{Status: 201, JSON: `"${{ json.a }}"`, Headers: map[string][]string{"set-cookie": {"a=1", "b=2"}}}},
		Route{Match: "GET /t", Reply: Reply{Body: "<html>", Trailers: map[string][]string{"x-sum": {"9"}}}},
	)
	for _, kind := range transports {
		client, base := f.client(kind)
		reply, body := roundTrip(t, client, newRequest(t, base, `POST /n?q=%20 {"a":[1]}`, "User-Agent", "test"))
		equal(t, reply.ProtoMajor == 2, strings.Contains(kind, "h2"))
		equal(t, body, "[1]")
		equal(t, reply.Header, http.Header{"Content-Length": {"3"}, "Content-Type": {"application/json"}, "Set-Cookie": {"a=1", "b=2"}})
		r := f.take()[0]
		equal(t, r.Status, 201)
		equal(t, r.Query, []Field{{Name: "q", Value: " "}})
		equal(t, r.Header, []Field{{Name: "content-length", Value: "9"}, {Name: "content-type", Value: "application/json"}, {Name: "user-agent", Value: "test"}})

		withTrailer := newRequest(t, base, "GET /t sent")
		withTrailer.ContentLength, withTrailer.Trailer = -1, http.Header{"X-Sum": {"4"}}
		reply, _ = roundTrip(t, client, withTrailer)
		equal(t, reply.Trailer, http.Header{"X-Sum": {"9"}})
		equal(t, f.take()[0].Trailer, []Field{{Name: "x-sum", Value: "4"}})
	}
}

func TestHTTP1Framing(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n"
	for _, tc := range []struct{ reason, send, want string }{
		{"pipelined, with a stray line between", "POST / HTTP/1.1\r\nHost: @\r\nContent-Length: 1\r\n\r\nx\r\nHEAD / HTTP/1.1\r\nHost: @\r\n\r\n", ok + "ok" + ok},
		{"a client that asks first is told to go on", "PUT / HTTP/1.1\r\nHost: @\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\nx", "HTTP/1.1 100 Continue\r\n\r\n" + ok + "ok"},
		{"HTTP/1.0 knows no chunks", "GET /events HTTP/1.0\r\n\r\n", "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n"},
		{"a client that has closed its half still gets a late reply", "GET /slow HTTP/1.1\r\nHost: @\r\n\r\n", ok + "ok"},
	} {
		t.Run(tc.reason, func(t *testing.T) {
			f := serveRoutes(t,
				Route{Match: "/", Reply: Reply{Body: "ok"}},
				Route{Match: "/slow", Reply: Reply{Body: "ok", Delay: time.Millisecond}},
				Route{Match: "/events", Reply: Reply{Events: []Event{{Data: "a"}}}},
			)
			equal(t, f.raw(tc.send), tc.want)
		})
	}
}

func TestEventsComeOneByOne(t *testing.T) {
	f := serveRoutes(t, Route{Match: "GET /", Reply: Reply{Events: []Event{
		{Event: "add", ID: "1", Data: "two\nlines"}, {JSON: `{"q": "${{ query.q }}"}`}, {Data: "never", Delay: time.Hour},
	}}})
	const want = "event: add\nid: 1\ndata: two\ndata: lines\n\ndata: {\"q\":\"x\"}\n\n"
	for _, kind := range transports {
		client, base := f.client(kind)
		reply, err := client.Get(base + "/?q=x")
		if err != nil {
			t.Fatal(err)
		}
		got, _ := bufio.NewReader(reply.Body).Peek(len(want))
		equal(t, string(got), want)
		reply.Body.Close()
	}
}

func TestDelay(t *testing.T) {
	f := serveRoutes(t, Route{Match: "/", Reply: Reply{Delay: 50 * time.Millisecond}})
	start := time.Now()
	equal(t, f.ask("GET /"), "200")
	if took := time.Since(start); took < 50*time.Millisecond {
		t.Errorf("the reply came after %v", took)
	}
}

func TestCompressedReply(t *testing.T) {
	f := serveRoutes(t, Route{Match: "/", Reply: Reply{JSON: "[1]", Headers: map[string][]string{"content-encoding": {"gzip"}}}})
	client, base := f.client("http1")
	_, body := roundTrip(t, client, newRequest(t, base, "GET /"))
	plain, err := gzip.NewReader(strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	text, _ := io.ReadAll(plain)
	equal(t, string(text), "[1]")
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for _, kind := range transports {
		t.Run(kind, func(t *testing.T) {
			f := serveRoutes(t,
				Route{Match: "/reset", Reply: Reply{Fault: "reset"}},
				Route{Match: "/truncate", Reply: Reply{Body: "abcdef", Fault: "truncate"}},
				Route{Match: "/empty", Reply: Reply{Fault: "truncate"}},
				Route{Match: "/events", Reply: Reply{Events: []Event{{Data: "a"}, {Data: "b"}}, Fault: "truncate"}},
				Route{Match: "/hang", Reply: Reply{Fault: "hang"}},
			)
			client, base := f.client(kind)
			_, err := client.Get(base + "/reset")
			if strings.HasSuffix(kind, "http1") {
				failsWith(t, err, "connection reset")
			} else {
				failsWith(t, err, "stream error")
			}

			for path, want := range map[string]string{"/truncate": "abc", "/empty": "", "/events": "data: a\n\ndata"} {
				reply, err := client.Get(base + path)
				if err != nil {
					t.Fatal(err)
				}
				body, err := io.ReadAll(reply.Body)
				reply.Body.Close()
				if string(body) != want || err == nil {
					t.Errorf("%s gave %q and the error %v, want %q and an error", path, body, err, want)
				}
			}
			equal(t, len(f.take()), 4)

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
				WroteRequest: func(httptrace.WroteRequestInfo) { time.AfterFunc(100*time.Millisecond, cancel) },
			})
			_, err = client.Do(newRequest(t, base, "GET /hang").WithContext(ctx))
			failsWith(t, err, "context canceled")
			equal(t, f.traffic(), []string{"GET /hang"})
		})
	}
}
