package stub

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Proxied is a request that went through a ReverseProxy, and its reply.
type Proxied = observe.Proxied

// ReverseProxy passes requests to a server and its replies back, as they are. Only
// the headers that name either address are changed.
type ReverseProxy struct {
	// Target is the server's URL. Its path is not used.
	Target string
	// TLS is nil for the system's authorities.
	TLS *tls.Config
	// Dial, unless nil, opens the connections to the server.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// MaxBody is the size above which a body is passed on but not kept.
	MaxBody int64
	// Seen gets each exchange before the client has the end of the reply, so it
	// sees one client's requests in order, and must not wait. The error is why the
	// server gave no reply.
	Seen func(*Proxied, error)
}

// Serve answers the connections of l until the Server is closed.
func (p ReverseProxy) Serve(l net.Listener) (*Server, error) {
	target, err := parseUpstream(p.Target)
	if err != nil {
		return nil, err
	}
	if isAddress(target.Host, l.Addr().String()) {
		return nil, fmt.Errorf("%s is the proxy's own address; listen on another port than the server", target.Host)
	}
	target.Path, target.RawPath, target.RawQuery = "", "", ""
	s := Serve(l)
	// A session that is watched keeps nothing, and has no limit on totals.
	options := Options{Watch: func(Request, error) {}, Limits: Limits{OutputBytes: math.MaxInt64}, proxy: &p}
	if _, err := s.Begin(&Config{Upstream: placeholder.Literal(target.String())}, options); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (p *ReverseProxy) tune(t *http.Transport) {
	// A request fails if the server closes an idle connection just then. Few
	// servers do that this soon.
	t.IdleConnTimeout = 1500 * time.Millisecond
	t.MaxIdleConnsPerHost, t.TLSClientConfig = 256, p.TLS.Clone()
	if p.Dial != nil {
		t.DialContext = p.Dial
	}
}

// A passage is one call on its way through a ReverseProxy.
type passage struct {
	*call
	proxy *ReverseProxy
	seen  *Proxied
	// own is the origin by which the client called the proxy.
	own string
}

func (c *call) pass(r *http.Request) {
	c.notified = true
	p := &passage{call: c, proxy: c.session.options.proxy, own: c.incoming.connInfo.scheme() + "://" + r.Host}
	p.seen = &Proxied{Seq: c.record.seq, Method: r.Method, Target: c.record.target, Started: time.Now()}
	ctx, cancel := context.WithCancel(c.session.ctx)
	defer cancel()
	out, err := p.outgoing(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: p.passInterim}))
	if err != nil {
		p.fail(err)
		return
	}
	clearHTTP2 := out.URL.Scheme == "http" && (c.needsClearHTTP2() || c.incoming.http1 == nil && !c.incoming.connInfo.secure)
	var reply *http.Response
	send := func() { reply, err = c.session.upstream.transport(clearHTTP2).RoundTrip(out) }

	c.session.upstream.unfinished.Add(1)
	defer c.session.upstream.unfinished.Add(-1)
	// A client may leave after the last event of a stream, just before the server ends it.
	defer c.afterLeaving(endGrace, cancel)()
	if out.Header["Upgrade"] != nil {
		// Watching for the client to leave would read what it sends next.
		send()
	} else {
		c.waitOutside(send)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		p.end("given up by the client")
		panic(http.ErrAbortHandler)
	case err != nil:
		p.fail(err)
	case reply.StatusCode == http.StatusSwitchingProtocols:
		p.passUpgrade(ctx, reply)
	default:
		p.passReply(ctx, reply)
	}
}

func (p *passage) outgoing(ctx context.Context) (*http.Request, error) {
	out, _, err := p.call.outgoing(ctx)
	if err != nil {
		return nil, err
	}
	out.Host, p.seen.Origin = "", match.Origin(out.URL.Scheme, out.URL.Host)
	swapOrigin(out.Header, p.own, p.seen.Origin, "Origin", "Referer", "Destination")
	p.seen.Header = out.Header
	sent := p.record.header
	if upgrade := sent.Get("Upgrade"); upgrade != "h2c" && upgrade != "" && httpguts.HeaderValuesContainsToken(sent["Connection"], "upgrade") {
		out.Header["Connection"], out.Header["Upgrade"] = []string{"Upgrade"}, sent["Upgrade"]
	}
	// If a connection drops, net/http sends a write again that has one of these
	// headers. It does not find them in lower case.
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values := out.Header[name]; values != nil {
			out.Header = maps.Clone(out.Header)
			delete(out.Header, name)
			out.Header[strings.ToLower(name)] = values
		}
	}
	return out, nil
}

// swapOrigin rewrites the URLs in some headers that start with an origin.
func swapOrigin(header http.Header, from, to string, names ...string) {
	for _, name := range names {
		for i, value := range header[name] {
			if rest, found := strings.CutPrefix(value, from); found && (rest == "" || rest[0] == '/' || rest[0] == '?') {
				value = to + rest
			}
			header[name][i] = strings.ReplaceAll(value, "<"+from+"/", "<"+to+"/")
		}
	}
}

func (p *passage) passInterim(status int, header textproto.MIMEHeader) error {
	if status == http.StatusContinue {
		return nil
	}
	p.seen.Interim = append(p.seen.Interim, observe.Interim{Status: status, Header: http.Header(header)})
	if p.incoming.http1 != nil {
		p.incoming.http1.writeHead(status, http.Header(header))
		return nil
	}
	maps.Copy(p.w.Header(), header)
	p.w.WriteHeader(status)
	for name := range header {
		delete(p.w.Header(), name)
	}
	return nil
}

// writeHead sends a reply that has no body and does not end the exchange.
func (c *http1Conn) writeHead(status int, header http.Header) {
	fmt.Fprintf(c.out, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = header.Write(c.out)
	c.out.WriteString("\r\n")
	c.out.Flush()
}

// passUpgrade joins the two connections until one of them ends.
func (p *passage) passUpgrade(ctx context.Context, reply *http.Response) {
	defer reply.Body.Close()
	server, ok := reply.Body.(io.ReadWriteCloser)
	client := p.incoming.http1
	if !ok || client == nil || p.seen.Header["Upgrade"] == nil {
		p.fail(fmt.Errorf("the server switched protocols unasked"))
		return
	}
	p.end("an upgrade to " + strings.ToLower(p.seen.Header.Get("Upgrade")))
	defer context.AfterFunc(ctx, func() { server.Close() })()
	client.writeHead(reply.StatusCode, reply.Header)
	client.watching = make(chan struct{})
	go func(done chan struct{}) {
		defer close(done)
		_, _ = io.Copy(server, client.in)
		server.Close()
	}(client.watching)
	_, _ = io.Copy(client.conn, server)
	// This ends the connection, and adds no reply to it.
	panic(http.ErrAbortHandler)
}

func (p *passage) passReply(ctx context.Context, reply *http.Response) {
	defer reply.Body.Close()
	seen, header := p.seen, p.w.Header()
	seen.Status, seen.ReplyHeader = reply.StatusCode, reply.Header
	maps.Copy(header, endToEnd(reply.Header))
	// A client that followed these would go around the proxy.
	swapOrigin(header, seen.Origin, p.own, "Location", "Content-Location", "Link")
	for name := range reply.Trailer {
		header.Add("Trailer", name)
	}
	p.writeHeader(reply.StatusCode)
	streamed := reply.ContentLength < 0
	if streamed {
		p.flush()
	}
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	var size int64
	for {
		n, err := reply.Body.Read(buffer[:])
		if size += int64(n); size <= p.proxy.MaxBody {
			seen.Reply = append(seen.Reply, buffer[:n]...)
		} else {
			seen.Reply, seen.Omitted = nil, omittedLarge
		}
		if err == nil && size == reply.ContentLength {
			_, err = reply.Body.Read(buffer[n:n])
		}
		switch {
		case err == io.EOF:
			seen.Trailer = reply.Trailer
			p.end("")
			p.write(buffer[:n])
			for name, values := range reply.Trailer {
				header[http.TrailerPrefix+name] = values
			}
			return
		case err != nil && ctx.Err() != nil:
			p.end("a stream or reply that the client left before its end")
		case err != nil:
			p.end("cut short by the server")
		}
		p.write(buffer[:n])
		if p.flush(); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
}

const omittedLarge = "too large"

// end reports the exchange. omitted is as in Proxied.
func (p *passage) end(omitted string) {
	seen := p.seen
	seen.Elapsed = time.Since(seen.Started)
	if omitted != "" {
		seen.Omitted = omitted
	}
	// If the server has ended a stream first, the client's part is what it had sent by then.
	if size, _ := p.record.body.state(); size > p.proxy.MaxBody && seen.Omitted == "" {
		seen.Omitted = omittedLarge
	} else if size > 0 && seen.Omitted == "" {
		body, err := p.record.body.snapshot(&p.scratch)
		if err == nil {
			seen.Body, err = body.Bytes()
		}
		if err != nil {
			seen.Omitted = "a body that could not be stored"
		}
	}
	p.proxy.Seen(seen, nil)
}

func (p *passage) fail(err error) {
	p.seen.Omitted = observe.Unreached
	p.proxy.Seen(p.seen, err)
	p.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	p.writeHeader(http.StatusBadGateway)
	p.write([]byte("lockstep: no reply from the server behind this proxy\n"))
}
