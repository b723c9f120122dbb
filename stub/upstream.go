package stub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// An exchange goes on briefly after its client disconnects, because a replay may need the
// rest. The upstream has deliveryGrace to start its reply, and endGrace to end it.
const (
	deliveryGrace = time.Second
	endGrace      = 250 * time.Millisecond
)

// upstream is what a session has sent out.
type upstream struct {
	mu sync.Mutex
	// transports is indexed by whether HTTP/2 is spoken in clear text.
	transports map[bool]*http.Transport
	relays     []relay
	// unanswered counts the requests that have no reply yet, and unfinished those
	// whose reply has not ended either.
	unanswered, unfinished atomic.Int64

	// tune changes a new transport: for a ReverseProxy, or so that a test can invent hosts.
	tune func(*http.Transport)
}

// A relay is an Exchange whose request has yet to be decoded.
type relay struct {
	record   *record
	exchange Exchange
}

func (c *call) goesUpstream() bool {
	cfg := c.session.config
	return c.record.method != http.MethodConnect && (cfg.Upstream != "" || cfg.UpstreamAnyHost && c.record.origin != "")
}

// transport never reads the proxy variables, which may lead back to a stub.
func (u *upstream) transport(clearHTTP2 bool) *http.Transport {
	u.mu.Lock()
	defer u.mu.Unlock()
	if t := u.transports[clearHTTP2]; t != nil {
		return t
	}
	t := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSHandshakeTimeout: 30 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 16,
		Protocols:           new(http.Protocols),
	}
	t.Protocols.SetUnencryptedHTTP2(clearHTTP2)
	t.Protocols.SetHTTP1(!clearHTTP2)
	t.Protocols.SetHTTP2(!clearHTTP2)
	if u.tune != nil {
		u.tune(t)
	}
	if u.transports == nil {
		u.transports = map[bool]*http.Transport{}
	}
	u.transports[clearHTTP2] = t
	return t
}

// awaitDelivery waits a short time for the exchanges that are in progress.
func (u *upstream) awaitDelivery() {
	await := func(count *atomic.Int64, grace time.Duration) {
		for start := time.Now(); count.Load() > 0 && time.Since(start) < grace; {
			time.Sleep(time.Millisecond)
		}
	}
	await(&u.unanswered, deliveryGrace)
	await(&u.unfinished, endGrace)
}

// exchanges closes the connections to the upstream, and returns what passed.
func (s *Session) exchanges() []Exchange {
	u := &s.upstream
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, t := range u.transports {
		t.CloseIdleConnections()
	}
	slices.SortStableFunc(u.relays, func(a, b relay) int { return cmp.Compare(a.record.seq, b.record.seq) })
	var exchanges []Exchange
	var budget decodeBudget
	for _, r := range u.relays {
		// A request that cannot be read has a fault, and so matches none.
		r.exchange.Request, _ = s.decode(s.options.Store, r.record, &budget)
		exchanges = append(exchanges, r.exchange)
	}
	return exchanges
}

// hopByHop lists the headers that are about one connection (RFC 9110, 7.6.1).
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings",
}

func endToEnd(header http.Header) http.Header {
	kept := header.Clone()
	for name := range strings.SplitSeq(strings.Join(header["Connection"], ","), ",") {
		kept.Del(strings.TrimSpace(name))
	}
	for _, name := range hopByHop {
		delete(kept, name)
	}
	return kept
}

// outgoing returns the request for the upstream, and the URL that it is under.
func (c *call) outgoing(ctx context.Context) (*http.Request, string, error) {
	base := c.record.origin
	if !c.session.config.UpstreamAnyHost {
		var err error
		if base, err = placeholder.Text(c.session.config.Upstream, c.session.options.Vars); err != nil {
			return nil, "", fmt.Errorf("upstream: %w", err)
		}
	}
	base = strings.TrimSuffix(base, "/")
	u, err := parseUpstream(base)
	if err != nil {
		return nil, "", err
	}
	if c.incoming.connInfo.isOwn(u.Host) {
		return nil, "", errors.New("upstream is the stub's own address; name the real service")
	}
	path, query, asks := strings.Cut(c.record.target, "?")
	path = u.EscapedPath() + path
	// Opaque sends the path as it came, but one starting with // reads as a host.
	target := &url.URL{Scheme: u.Scheme, Host: u.Host, Opaque: path, RawQuery: query, ForceQuery: asks}
	if strings.HasPrefix(path, "//") {
		target.Opaque, target.Path, target.RawPath = "", match.Unescape(path), path
	}

	out := &http.Request{Method: c.record.method, URL: target, Host: c.record.host, Header: endToEnd(c.record.header)}
	if delete(out.Header, "Expect"); c.session.options.proxy == nil {
		askForPlain(out.Header)
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "")
	}
	if strings.Contains(c.record.header.Get("Te"), "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if password, _ := u.User.Password(); u.User != nil && out.Header["Authorization"] == nil {
		out.SetBasicAuth(u.User.Username(), password)
	}
	out.ContentLength = -1
	if !c.duplex {
		out.ContentLength, _ = c.record.body.state()
		if out.Trailer = c.record.trailer; len(out.Trailer) > 0 {
			out.ContentLength = -1
		}
	}
	if out.ContentLength != 0 {
		out.GetBody = func() (io.ReadCloser, error) {
			reading, stop := context.WithCancel(ctx)
			return outgoingBody{&bodyReader{ctx: reading, body: &c.record.body}, stop}, nil
		}
		out.Body, _ = out.GetBody()
	}
	u.User = nil
	return out.WithContext(ctx), u.String(), nil
}

// askForPlain makes a recording suit a client that accepts other encodings, or none.
func askForPlain(header http.Header) {
	delete(header, "Grpc-Accept-Encoding")
	delete(header, "Connect-Accept-Encoding")
	if !signsEncoding(header) {
		header.Set("Accept-Encoding", "identity")
	}
}

// signsEncoding reports whether a signature covers Accept-Encoding, as that of
// AWS's Go client does. The header must then go out as it came.
func signsEncoding(header http.Header) bool {
	signed := header.Get("Authorization") + header.Get("Signature-Input") + header.Get("Signature")
	return strings.Contains(strings.ToLower(signed), "accept-encoding")
}

// outgoingBody lets the transport interrupt a wait for the client.
type outgoingBody struct {
	io.Reader
	stop context.CancelFunc
}

func (b outgoingBody) Close() error {
	b.stop()
	return nil
}

// needsClearHTTP2 reports whether an upstream without TLS must be spoken to in
// HTTP/2.
func (c *call) needsClearHTTP2() bool {
	framing, _ := c.framing()
	return c.incoming.http1 == nil && framing.Enveloped && (framing.Protocol == rpcwire.GRPC || c.duplex && !c.incoming.connInfo.secure)
}

// forward sends the request upstream, relays the reply and records it.
func (c *call) forward() error {
	s := c.session
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var connected atomic.Bool
	out, base, err := c.outgoing(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	if err != nil {
		return err
	}

	s.upstream.unfinished.Add(1)
	defer s.upstream.unfinished.Add(-1)
	var reply *http.Response
	c.waitOutside(func() {
		s.upstream.unanswered.Add(1)
		defer s.upstream.unanswered.Add(-1)
		defer c.afterLeaving(deliveryGrace, cancel)()
		reply, err = s.upstream.transport(out.URL.Scheme == "http" && c.needsClearHTTP2()).RoundTrip(out)
	})
	if err != nil && ctx.Err() == nil && !connected.Load() {
		return fmt.Errorf("cannot reach the upstream %s: %w", base, err)
	}

	var exchange Exchange
	if c.incoming.ctx.Err() != nil {
		exchange.Header = append(exchange.Header, Field{Name: markLate, Value: "yes"})
	}
	if c.record.origin == "" {
		exchange.Header = append(exchange.Header, Field{Name: markBase, Value: base})
	}
	if s.options.Watch == nil {
		defer func() {
			s.upstream.mu.Lock()
			defer s.upstream.mu.Unlock()
			s.upstream.relays = append(s.upstream.relays, relay{c.record, exchange})
		}()
	}
	if err != nil {
		exchange.Cut = true
		return c.play(&exchange)
	}
	defer reply.Body.Close()
	defer c.afterLeaving(endGrace, cancel)()
	return c.relay(ctx, reply, &exchange)
}

// afterLeaving calls fn once the client has been gone for grace, unless stop is
// called first.
func (c *call) afterLeaving(grace time.Duration, fn func()) (stop func()) {
	stopped := make(chan struct{})
	forget := context.AfterFunc(c.incoming.ctx, func() {
		select {
		case <-time.After(grace):
			fn()
		case <-stopped:
		}
	})
	return func() {
		forget()
		close(stopped)
	}
}

// relay records the upstream's reply in exchange. A reply of known length is then sent by
// play, as in a replay. Any other is passed on as it arrives.
func (c *call) relay(ctx context.Context, reply *http.Response, exchange *Exchange) error {
	s := c.session
	header := endToEnd(reply.Header)
	content := io.Reader(reply.Body)
	encoding := strings.Join(header["Content-Encoding"], ", ")
	if rpcwire.IsCompressed(encoding) && reply.ContentLength != 0 && c.record.method != http.MethodHead && reply.StatusCode != http.StatusPartialContent {
		plain, err := rpcwire.Decompress(encoding, reply.Body)
		if err != nil {
			return fmt.Errorf("the upstream's reply is not the %s that it claims to be: %w", encoding, err)
		}
		defer plain.Close()
		content = plain
		delete(header, "Content-Encoding")
	}
	exchange.Status, exchange.Header = reply.StatusCode, append(exchange.Header, observe.Fields(header)...)

	kept := c.record.body.store.Writer()
	var live io.WriteCloser
	sink := io.Writer(kept)
	if reply.ContentLength < 0 {
		live = c.playHead(exchange, -1)
		c.flush()
		c.incoming.idle.Store(true)
		sink = io.MultiWriter(kept, flushed{live, c})
	}
	_, readErr := io.Copy(sink, io.LimitReader(content, s.options.Limits.OutputBytes+1))
	if kept.Len() > s.options.Limits.OutputBytes {
		readErr = errors.New(faultLimit)
		s.passLimit(limitOutputBytes)
	} else if s.bodyBytes.Add(kept.Len()) > s.options.Limits.FileBytes && s.options.Watch == nil {
		readErr = errors.New(faultLimit)
		s.passLimit(limitFileBytes)
	}
	var err error
	if exchange.Body, err = kept.Blob(); err != nil {
		return err
	}
	exchange.Trailer, exchange.Cut = observe.Fields(reply.Trailer), readErr != nil
	if exchange.Cut && ctx.Err() != nil {
		exchange.Header = append(exchange.Header, Field{Name: markOpen, Value: "yes"})
	}
	if err := pack(c.record.body.store, exchange); err != nil {
		return err
	}
	if live == nil {
		return c.play(exchange)
	}
	live.Close()
	c.playEnd(exchange)
	return nil
}

// flushed passes each write on to the client at once.
type flushed struct {
	io.Writer
	call *call
}

func (f flushed) Write(p []byte) (int, error) {
	defer f.call.flush()
	return f.Writer.Write(p)
}
