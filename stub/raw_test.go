package stub

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"syscall"
	"testing"
	"time"
)

const get = "GET /a?q=1 HTTP/1.1\r\nHost: a\r\n\r\n"

func rawRoute(fault string, parts ...RawPart) Route {
	return Route{Match: "GET /a", Reply: Reply{Raw: append([]RawPart{}, parts...), Fault: fault}}
}

func TestRawSendsExactlyItsParts(t *testing.T) {
	f := serveRoutes(t, rawRoute("", RawPart{Text: "HTTP/1.1 2${{ query.q }} OK\n"}, RawPart{Pause: time.Millisecond}, RawPart{Bytes: []byte{0, 255}}))
	conn := f.dial()
	io.WriteString(conn, get)
	reply, err := io.ReadAll(conn)
	if string(reply) != "HTTP/1.1 21 OK\n\x00\xff" || err != nil {
		t.Errorf("got %q and the error %v", reply, err)
	}
	equal(t, f.traffic(), []string{"GET /a"})
	equal(t, serveRoutes(t, rawRoute("")).raw(get), "")
}

func TestRawSendsWhatPrecedesAPause(t *testing.T) {
	for _, route := range []Route{
		rawRoute("", RawPart{Text: "one\n"}, RawPart{Pause: time.Hour}, RawPart{Text: "two\n"}),
		rawRoute(hang, RawPart{Text: "one\n"}),
	} {
		f := serveRoutes(t, route)
		conn := f.dial()
		io.WriteString(conn, get)
		in := bufio.NewReader(conn)
		line, _ := in.ReadString('\n')
		equal(t, line, "one\n")
		equal(t, f.traffic(), []string{"GET /a"})
		conn.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
		_, err := in.ReadByte()
		failsWith(t, err, "timeout")
	}
}

func TestRawEndsWithAReset(t *testing.T) {
	conn := serveRoutes(t, rawRoute(reset, RawPart{Text: "one"})).dial()
	io.WriteString(conn, get)
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got the error %v", err)
	}
}

func TestRawInASequenceAndFromAHandler(t *testing.T) {
	f := serveRoutes(t, Route{Match: "GET /a", Reply: Reply{Status: 201, Body: "fine", Headers: map[string][]string{"A": {"b"}}}, Sequence: []Reply{
		{Raw: []RawPart{{Text: "junk"}}},
		{Handler: `echo '{"raw": ["a", {"pause": "1ms"}, {"base64": "Yg=="}]}'`},
		{},
	}})
	equal(t, []string{f.raw(get), f.raw(get), f.ask("GET /a")}, []string{"junk", "ab", "201 fine"})
}

func TestRawNeedsHTTP1(t *testing.T) {
	f := serveRoutes(t, rawRoute("", RawPart{Text: "HTTP/1.1 200 OK\r\n\r\nraw"}))
	either := &http.Transport{TLSClientConfig: f.trust(), ForceAttemptHTTP2: true}
	_, body := roundTrip(t, &http.Client{Transport: either}, newRequest(t, "https://"+f.addr, "GET /a"))
	equal(t, body, "raw")

	client, base := f.client("h2c")
	roundTrip(t, client, newRequest(t, base, "GET /a"))
	_, err := f.Take()
	failsWith(t, err, "a raw reply needs HTTP/1")
}
