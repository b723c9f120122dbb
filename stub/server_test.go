package stub

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"
)

func TestARequestBeforeTheFirstSessionWaitsForIt(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := Serve(l)
	defer server.Close()
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	io.WriteString(conn, "GET /early HTTP/1.1\r\nHost: stub\r\n\r\n")

	if _, err := server.Begin(&Config{Routes: []Route{{Match: "GET /early", Reply: Reply{Status: 204}}}}, Options{}); err != nil {
		t.Fatal(err)
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil || response.StatusCode != 204 {
		t.Fatalf("got %v, %v; want status 204", response, err)
	}
}
