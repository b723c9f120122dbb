package stub

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The server sends its second event only after the client has read the first.
func TestReverseProxyStreamsOverBothProtocols(t *testing.T) {
	for _, major := range []int{1, 2} {
		protocols := new(http.Protocols)
		protocols.SetHTTP1(major == 1)
		protocols.SetUnencryptedHTTP2(major == 2)
		read := make(chan struct{})
		origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Location", "http://"+r.Host+"/next")
			w.Header().Set("Trailer", "X-Sum")
			fmt.Fprintf(w, "data: %d %s %s\n", r.ProtoMajor, r.URL.RequestURI(), body)
			w.(http.Flusher).Flush()
			<-read
			fmt.Fprint(w, "data: end\n")
			w.Header().Set("X-Sum", "9")
		}))
		origin.Config.Protocols = protocols
		origin.Start()
		defer origin.Close()
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		seen := make(chan *Proxied, 1)
		proxy, err := ReverseProxy{Target: origin.URL, MaxBody: 1 << 10, Seen: func(p *Proxied, _ error) { seen <- p }}.Serve(listener)
		if err != nil {
			t.Fatal(err)
		}
		defer proxy.Close()

		client := &http.Client{Transport: &http.Transport{Protocols: protocols}}
		reply, err := client.Post(proxy.URL()+"/a%2Fb?x=1", "text/plain", strings.NewReader("hi"))
		if err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewReader(reply.Body)
		first, _ := lines.ReadString('\n')
		close(read)
		rest, _ := io.ReadAll(lines)
		reply.Body.Close()
		if want := fmt.Sprintf("data: %d /a%%2Fb?x=1 hi\n", major); first != want || string(rest) != "data: end\n" {
			t.Errorf("HTTP/%d: the client got %q and %q", major, first, rest)
		}
		if reply.Trailer.Get("X-Sum") != "9" || reply.Header.Get("Location") != proxy.URL()+"/next" {
			t.Errorf("HTTP/%d: the client got %v and %v", major, reply.Header, reply.Trailer)
		}
		if p := <-seen; string(p.Body) != "hi" || string(p.Reply) != first+string(rest) || p.Omitted != "" {
			t.Errorf("HTTP/%d: the proxy saw %+v", major, p)
		}
	}
}
