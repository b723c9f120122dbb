package wswire

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/lockstep/lockstep/internal/observe"
)

// sink is a socket that keeps what is written to it.
type sink struct {
	net.Conn
	bytes.Buffer
}

func (s *sink) Read([]byte) (int, error)    { return 0, io.EOF }
func (s *sink) Write(p []byte) (int, error) { return s.Buffer.Write(p) }

func socketOf(input string, out *sink) Socket {
	return Socket{Conn: out, In: strings.NewReader(input), Limits: observe.Limits{OutputBytes: 300, Requests: 5}}
}

func acceptance(request http.Header) *http.Response {
	proof := sha1.Sum([]byte(request.Get("Sec-WebSocket-Key") + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return &http.Response{StatusCode: 101, Header: http.Header{
		"Upgrade": {"websocket"}, "Connection": {"Upgrade"}, "Sec-Websocket-Extensions": {"permessage-deflate"},
		"Sec-Websocket-Accept": {base64.StdEncoding.EncodeToString(proof[:])},
	}}
}

func client(t testing.TB, input string, out *sink) *Conn {
	header := http.Header{}
	c, err := Dial(header, socketOf(input, out), func() (*http.Response, error) { return acceptance(header), nil })
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func server(t testing.TB, input string, out *sink) *Conn {
	const head = "GET / HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head)))
	if err != nil {
		t.Fatal(err)
	}
	c, _, _ := Accept(r, socketOf(input, out))
	return c
}

// play returns the transcript on one line.
func play(t testing.TB, c *Conn, actions ...Action) string {
	if _, err := c.Play(t.Context(), Script{Actions: actions}); err != nil {
		t.Fatal(err)
	}
	<-c.Done()
	seen := c.Transcript()
	if (seen.Close == nil) == (seen.Fault == nil) {
		t.Errorf("it ended with the close %v and the fault %v", seen.Close, seen.Fault)
	}
	end := fmt.Sprint(seen.Fault)
	if limit, ok := seen.Fault.(*observe.LimitError); ok {
		end = "limit " + limit.Key
	} else if seen.Close != nil {
		end = strings.TrimSpace(fmt.Sprint(seen.Close.Code, " ", seen.Close.Reason))
	}
	return seen.Body(0).Data.JSON() + " " + end
}

const closed = "\x88\x02\x03\xe8"

// The frames with "Hello" are the examples of RFC 6455 (5.7) and RFC 7692 (7.2.3).
var fromServer = []struct{ reason, input, want string }{
	{"one frame", "\x81\x05Hello" + closed, `["Hello"] 1000`},
	{"fragments around a ping", "\x01\x03Hel\x89\x01p\x80\x02lo" + closed, `["Hello"] 1000`},
	{"compressed, twice with one window", "\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00" + closed, `["Hello","Hello"] 1000`},
	{"a character in two fragments", "\x01\x01\xc3\x80\x01\xa9" + closed, `["é"] 1000`},
	{"only containers are data", "\x81\x07{\"a\":1}\x81\x03\"a\"\x81\x011\x81\x00" + closed, `[{"a":1},"\"a\"","1",""] 1000`},
	{"binary", "\x82\x02[]\x82\x01a\x82\x01\xff" + closed, `[{"(binary)":[]},{"(binary)":"a"},{"(base64)":"/w=="}] 1000`},
	{"a text that spells a binary message", "\x81\x10{\"(binary)\":\"a\"}" + closed, `["{\"(binary)\":\"a\"}"] 1000`},
	{"a reason", "\x88\x05\x0f\xa0bye", `[] 4000 bye`},
	{"no code", "\x88\x00", `[] 1005`},
	{"no close frame", "\x81\x01a", `["a"] 1006`},
	{"the end within a head", "\x81", `[] WebSocket message cut short`},
	{"the end before a payload", "\x81\x05", `[] WebSocket message cut short`},
	{"the end within a payload", "\x81\x05He", `[] WebSocket message cut short`},
	{"the end within a compressed payload", "\xc1\x08\xf2\x48\xcd\xc9\xc9\x07\x00", `[] WebSocket message cut short`},
	{"the end between fragments", "\x01\x05Hello", `[] WebSocket message cut short`},
	{"a close between fragments", "\x01\x05Hello" + closed, `[] WebSocket message cut short`},
	{"a close between compressed fragments", "\x41\x03\xf2\x48\xcd" + closed, `[] WebSocket message cut short`},
	{"a mask from a server", "\x81\x81\x00\x00\x00\x00a" + closed, `[] broken WebSocket frame`},
	{"a length in a long form", "\x81\x7e\x00\x01a" + closed, `[] broken WebSocket frame`},
	{"a negative length", "\x81\x7f\x80\x00\x00\x00\x00\x00\x00\x00", `[] broken WebSocket frame`},
	{"an unknown opcode", "\x81\x01a\x83\x00" + closed, `["a"] broken WebSocket frame`},
	{"a reserved bit", "\xa1\x01a" + closed, `[] broken WebSocket frame`},
	{"a continuation of nothing", "\x80\x01a" + closed, `[] broken WebSocket frame`},
	{"a close code that is never sent", "\x88\x02\x03\xee", `[] broken WebSocket frame`},
	{"bad compression", "\xc1\x02\xff\xff" + closed, `[] broken WebSocket frame`},
	{"a text that is not UTF-8", "\x81\x01\xff" + closed, `[] WebSocket text is not UTF-8`},
	{"a reason that is not UTF-8", "\x88\x03\x03\xe8\xff", `[] WebSocket text is not UTF-8`},
	{"a huge length, with no payload yet", "\x82\x7f\x40\x00\x00\x00\x00\x00\x00\x00", `[] limit output_bytes`},
	{"endless fragments", "\x01\x00" + strings.Repeat("\x00\x01a", 400), `[] limit output_bytes`},
	{"endless messages", strings.Repeat("\x81\x00", 400), `["","","","",""] limit requests`},
	{"a small frame that unpacks to 1000 bytes", "\xc1\x0b\x4a\x4c\x1c\x05\xa3\x60\x14\x0c\x77\x00\x00", `[] limit output_bytes`},
}

func TestWhatAServerSends(t *testing.T) {
	for _, c := range fromServer {
		if got := play(t, client(t, c.input, new(sink))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.reason, got, c.want)
		}
	}
}

func TestWhatAClientSends(t *testing.T) {
	for input, want := range map[string]string{
		"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58": `["Hello"] 1006`,
		"\x81\x05Hello":                `[] broken WebSocket frame`,
		"\xc1\x81\x00\x00\x00\x00\x00": `[] broken WebSocket frame`,
	} {
		if got := play(t, server(t, input, new(sink))); got != want {
			t.Errorf("%q: got %s, want %s", input, got, want)
		}
	}
}

// The client's message and its close are both there before the script starts.
func TestACloseDoesNotOvertakeTheScript(t *testing.T) {
	const input = "\x81\x87\x00\x00\x00\x00{\"a\":7}\x88\x82\x00\x00\x00\x00\x0f\xa0"
	receive, answer := Action{Receive: new(1)}, Action{Send: &Message{Text: "re ${{ json.a }}"}}
	for want, actions := range map[string][]Action{
		"\x81\x04re 7\x88\x02\x0f\xa0":   {receive, answer, receive, answer},
		"\x81\x04re 7\x88\x04\x03\xe9no": {receive, answer, {Close: &Close{Code: 1001, Reason: "no"}}},
		"\x88\x00":                       {{Close: &Close{Code: CodeNone}}},
	} {
		var out sink
		if got := play(t, server(t, input, &out), actions...); got != `[{"a":7}] 4000` || out.String() != want {
			t.Errorf("read %s and wrote %q, want %q", got, out.String(), want)
		}
	}
}

func TestMessagesAfterOurCloseAreKept(t *testing.T) {
	var out sink
	got := play(t, client(t, "\x81\x01a\x81\x01b"+closed, &out), Action{Close: &Close{Code: 4000, Reason: "done"}})
	if got != `["a","b"] 1000` {
		t.Errorf("got %s", got)
	}
	if got := play(t, server(t, out.String(), new(sink))); got != "[] 4000 done" || out.Len() != 12 {
		t.Errorf("the server reads the %d bytes as %s", out.Len(), got)
	}
}

func TestWhichHandshakesAClientTakes(t *testing.T) {
	const accept, deflate = "Sec-Websocket-Accept", "permessage-deflate"
	// In a header's lines, "right" stands for the line of a good handshake.
	for _, c := range []struct {
		name, lines string
		valid       bool
	}{
		{accept, "AAAA", false},
		{accept, "right\nAAAA", false},
		{accept, "right\nright", false},
		{"Upgrade", "WebSocket", true},
		{"Upgrade", "h2c", false},
		{"Upgrade", "right\nh2c", false},
		{"Upgrade", "websocket, h2c", false},
		{"Connection", "keep-alive, upgrade", true},
		{"Connection", "close", false},
		{ProtocolHeader, "b", true},
		{ProtocolHeader, "other", false},
		{ProtocolHeader, "B", false},
		{ProtocolHeader, "", false},
		{ProtocolHeader, "a\nb", false},
		{extensionsHeader, deflate + "; server_max_window_bits=8;client_no_context_takeover ; server_no_context_takeover", true},
		{extensionsHeader, deflate + `; server_max_window_bits="15"`, true},
		{extensionsHeader, "x-other", false},
		{extensionsHeader, "", false},
		{extensionsHeader, "right\nright", false},
		{extensionsHeader, deflate + "; server_no_context_takeover,", false},
		{extensionsHeader, deflate + "; server_max_window_bits=99", false},
		{extensionsHeader, deflate + "; server_max_window_bits=7", false},
		{extensionsHeader, deflate + "; server_max_window_bits=", false},
		{extensionsHeader, deflate + "; server_max_window_bits=9; server_max_window_bits=10", false},
		{extensionsHeader, deflate + "; server_no_context_takeover; server_no_context_takeover", false},
		{extensionsHeader, deflate + "; server_no_context_takeover=1", false},
	} {
		header := http.Header{ProtocolHeader: {"a, b"}}
		conn, err := Dial(header, socketOf("", new(sink)), func() (*http.Response, error) {
			reply := acceptance(header)
			reply.Header[c.name] = strings.Split(strings.ReplaceAll(c.lines, "right", reply.Header.Get(c.name)), "\n")
			return reply, nil
		})
		if (conn != nil) != c.valid || (err == ErrHandshake) == c.valid {
			t.Errorf("%s: %q gave the error %v", c.name, c.lines, err)
		}
	}
}

// FuzzFrames checks that any input ends with a close or a fault, however it is split.
func FuzzFrames(f *testing.F) {
	for _, c := range fromServer {
		f.Add(c.input)
	}
	f.Add("\x01\x81\x01\x02\x03\x04a\x80\x80\x00\x00\x00\x00")
	f.Fuzz(func(t *testing.T, input string) {
		for _, open := range []func(testing.TB, string, *sink) *Conn{client, server} {
			slow := open(t, "", new(sink))
			slow.link.in = bufio.NewReader(iotest.OneByteReader(strings.NewReader(input)))
			if whole, split := play(t, open(t, input, new(sink))), play(t, slow); whole != split {
				t.Errorf("whole it reads as %s, and byte by byte as %s", whole, split)
			}
		}
	})
}

// Random bytes rarely make valid frames, so this tries every short sequence of them.
func TestEverySequenceOfFramesEnds(t *testing.T) {
	frames := []string{
		"\x81\x01a", "\x01\x01a", "\x00\x01a", "\x80\x00", "\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00", "\x41\x03\xf2\x48\xcd", "\x80\x04\xc9\xc9\x07\x00",
		"\x89\x01p", "\x09\x00", "\x8a\x00", "\x8b\x00", closed, "\x88\x01x", "\x82\x05a",
	}
	for _, a := range frames {
		for _, b := range frames {
			for _, c := range frames {
				if got := play(t, client(t, a+b+c, new(sink))); strings.HasSuffix(got, " 1000") && !slices.Contains([]string{a, b, c}, closed) {
					t.Errorf("%q has no close frame, and reads as %s", a+b+c, got)
				}
			}
		}
	}
}
