// Package endpoint speaks to a side that is a service: HTTP requests, RPCs, and
// JSON-RPC over HTTP or standard streams.
//
// A step's timeout is the deadline of its context. What the side does wrong,
// such as hanging or dropping the connection, is in the step's Exit, beside all
// that had arrived. An error means a fault of the suite or of this machine.
package endpoint

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Config describes one endpoint.
type Config struct {
	// URL may have a base path, a query and a user with a password.
	URL string
	TLS cases.TLS
	// Dial defaults to a direct connection. No proxy is ever used.
	Dial   func(ctx context.Context, network, addr string) (net.Conn, error)
	Limits observe.Limits
}

// Client keeps the connections to one endpoint. It is safe for concurrent use.
type Client struct {
	base    *url.URL
	address string
	tls     *tls.Config
	dial    func(ctx context.Context, network, addr string) (net.Conn, error)
	limits  observe.Limits

	pool         pool
	http1, http2 func() *http.Transport
	// onlyHTTP2 is set once the endpoint has refused HTTP/1.1.
	onlyHTTP2 atomic.Bool
}

// NewClient checks config and reads its certificates. It opens no connection.
func NewClient(config Config) (*Client, error) {
	base, err := url.Parse(config.URL)
	if err != nil || base.Hostname() == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, fmt.Errorf("%q is not a URL such as http://localhost:8080/api", config.URL)
	}
	c := &Client{base: base, address: base.Host, dial: config.Dial, limits: withDefaults(config.Limits)}
	if base.Port() == "" {
		c.address = net.JoinHostPort(base.Hostname(), map[string]string{"http": "80", "https": "443"}[base.Scheme])
	}
	if c.dial == nil {
		c.dial = new(net.Dialer).DialContext
	}
	if base.Scheme == "https" {
		if c.tls, err = config.TLS.Config(base.Hostname()); err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
	}
	c.http1 = sync.OnceValue(func() *http.Transport { return c.newTransport(false) })
	c.http2 = sync.OnceValue(func() *http.Transport { return c.newTransport(true) })
	return c, nil
}

func withDefaults(limits observe.Limits) observe.Limits {
	if limits.OutputBytes <= 0 {
		limits.OutputBytes = observe.DefaultLimits().OutputBytes
	}
	return limits
}

func (c *Client) newTransport(http2 bool) *http.Transport {
	t := &http.Transport{
		DialContext:        c.connect,
		TLSClientConfig:    c.tls.Clone(),
		DisableCompression: true,
		// Over HTTP/1.1, net/http retries only on a connection that it has reused.
		DisableKeepAlives: !http2,
		Protocols:         new(http.Protocols),
	}
	t.Protocols.SetHTTP1(!http2)
	t.Protocols.SetHTTP2(http2)
	t.Protocols.SetUnencryptedHTTP2(http2)
	return t
}

func (c *Client) connect(ctx context.Context, network, _ string) (net.Conn, error) {
	conn, err := c.dial(ctx, network, c.address)
	if err != nil {
		return nil, &dialError{err}
	}
	return conn, nil
}

// RoundTrip reaches the endpoint on behalf of a proxy that stands before it,
// in the version of HTTP that the request came in.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.ProtoMajor == 2 || c.onlyHTTP2.Load() {
		return c.http2().RoundTrip(request)
	}
	return c.http1().RoundTrip(request)
}

// Drain closes the idle connections, and waits briefly for the last bytes on them.
func (c *Client) Drain() {
	var draining []*afterReply
	for conn := c.pool.pop(); conn != nil; conn = c.pool.pop() {
		conn.drain()
		draining = append(draining, conn.after)
	}
	deadline := time.Now().Add(drainWait)
	for _, after := range draining {
		after.await(deadline)
	}
}

// Close closes the connections that are not in use.
func (c *Client) Close() {
	c.pool.close()
	c.http2().CloseIdleConnections()
}

// Ready probes once. It succeeds when path answers with a status below 400, or
// with no path when the port takes a connection.
func (c *Client) Ready(ctx context.Context, path string) error {
	if path == "" {
		conn, err := c.connect(ctx, "tcp", "")
		if err != nil {
			return err
		}
		return conn.Close()
	}
	target, err := c.target(path, nil, nil)
	if err != nil {
		return err
	}
	response, err := c.do(ctx, &request{method: http.MethodGet, target: target, header: http.Header{"Connection": {"close"}}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= 400 {
		return fmt.Errorf("GET %s answered %s", target, response.Status)
	}
	return nil
}

// Conversation is one side's part in one case, with its cookies and its MCP
// session. Its steps run one at a time.
type Conversation struct {
	// Notify, if set, is told what the server did that was not compared. The text has
	// no subject. It may be called from any goroutine, until the Client is closed.
	Notify func(kind, text string)
	// AWS, if set, signs each request. Its placeholders have been expanded.
	AWS *cases.AWSKey
	// Answered, if set, is the reply to the next request, which is then not sent.
	Answered *observe.Proxied

	client *Client
	store  *observe.Store
	vars   placeholder.Vars
	// jar is nil until a cookie is set.
	jar     *cookiejar.Jar
	session session
	remote  remoteSession
	// replies are those over HTTP/1.1. The first assigned of them know their step.
	replies  []*afterReply
	assigned int
}

// Conversation starts one. Placeholders are looked up in vars at each step.
func (c *Client) Conversation(store *observe.Store, vars placeholder.Vars) *Conversation {
	return &Conversation{client: c, store: store, vars: vars}
}

// Another starts a conversation for another user of the same run.
func (v *Conversation) Another() *Conversation {
	other := v.client.Conversation(v.store, v.vars)
	other.Notify = v.Notify
	return other
}

// header expands layers of headers. A name in a later layer replaces that name
// in all earlier ones.
func (v *Conversation) header(layers ...[]cases.Field) (http.Header, error) {
	header := http.Header{"User-Agent": {"lockstep"}, "Accept": {"*/*"}}
	if user := v.client.base.User; user != nil {
		password, _ := user.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	for _, fields := range layers {
		layer := http.Header{}
		for _, f := range fields {
			texts, err := expandAll(v.vars, f.Name, f.Value)
			if err != nil {
				return nil, fmt.Errorf("header %s: %w", f.Name, err)
			}
			f.Name, f.Value = texts[0], texts[1]
			if !httpguts.ValidHeaderFieldName(f.Name) {
				return nil, fmt.Errorf("%q cannot be the name of a header", f.Name)
			}
			if !httpguts.ValidHeaderFieldValue(f.Value) {
				return nil, fmt.Errorf("header %s: its value holds a line break or another control character", f.Name)
			}
			layer.Add(f.Name, f.Value)
		}
		maps.Copy(header, layer)
	}
	return header, nil
}

func setDefault(header http.Header, name, value string) {
	if header.Values(name) == nil {
		header.Set(name, value)
	}
}

// do sends a request with the jar's cookies, and stores those of the reply.
func (v *Conversation) do(ctx context.Context, r request) (*http.Response, error) {
	if v.Answered != nil {
		return v.takeAnswer(r), nil
	}
	r = v.signed(ctx, v.withJar(r))
	response, err := v.client.do(ctx, &r)
	if err != nil {
		return nil, err
	}
	if body, ok := response.Body.(*replyBody); ok {
		v.replies = append(v.replies, body.conn.after)
		if body.tunnel {
			v.notify("upgraded", `switched protocols; only the bytes that it then sent unasked were compared, so use a "websocket" step, or a client in a "shell" step, to compare more`)
		}
	}
	if lines := response.Header["Set-Cookie"]; lines != nil {
		v.keepCookies(r, lines)
	}
	return response, nil
}

func (v *Conversation) notify(kind, text string) {
	if v.Notify != nil {
		v.Notify(kind, text)
	}
}

// Refused is the Detail of a step whose connection was refused.
const Refused = "connection refused"

// When a server dies, timing decides whether the client sees a reset or EOF. Both give
// the same detail.
const (
	noReply  = "connection closed without a reply"
	cutShort = "reply cut short"
)

var overLimit = observe.Exit{Ending: observe.OverLimit, Detail: "output_bytes"}

func broken(detail string) observe.Exit { return observe.Exit{Ending: observe.Broken, Detail: detail} }

type dialError struct{ error }

func (e *dialError) Unwrap() error { return e.error }

// isAlert reports whether the server ended a TLS connection with a complaint.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}

func isTooLarge(err error) bool {
	_, message := errors.AsType[*rpcwire.TooLargeError](err)
	_, body := errors.AsType[*observe.LimitError](err)
	return message || body
}

// ending says how a step ended whose exchange failed with cause; detail is for
// a side that merely went away. An endpoint that could not be tried is an error.
func ending(ctx context.Context, cause error, detail string) (observe.Exit, error) {
	if cause == nil {
		return observe.Exit{}, nil
	}
	// A dialer may notice the deadline before the context does.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return observe.Exit{Ending: observe.TimedOut}, nil
	}
	_, dialing := errors.AsType[*dialError](cause)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, notTLS := errors.AsType[tls.RecordHeaderError](cause)
	switch {
	case ctx.Err() != nil:
		return observe.Exit{}, ctx.Err()
	case isTooLarge(cause):
		return overLimit, nil
	case errors.Is(cause, syscall.ECONNREFUSED):
		return broken(Refused), nil
	case errors.Is(cause, errMalformed):
		return broken(errMalformed.Error()), nil
	case errors.Is(cause, errLongHead):
		return broken(errLongHead.Error()), nil
	case dialing && !errors.Is(cause, syscall.ECONNRESET):
		return observe.Exit{}, fmt.Errorf("the endpoint is unreachable: %w", cause)
	case untrusted:
		return observe.Exit{}, fmt.Errorf("%w; name its CA under the side's \"tls\"", cause)
	case notTLS:
		return observe.Exit{}, errors.New("the endpoint does not speak TLS; write its URL with http://")
	case isAlert(cause):
		return observe.Exit{}, fmt.Errorf("the endpoint refused the TLS connection (%w); a client certificate goes under the side's \"tls\"", cause)
	}
	return broken(detail), nil
}

// readBody keeps a reply's body up to its end, the deadline or the limit, and
// closes it.
func (v *Conversation) readBody(ctx context.Context, response *http.Response) (observe.Blob, observe.Exit, error) {
	defer response.Body.Close()
	limit := v.client.limits.OutputBytes
	size := int64(32 << 10)
	if response.ContentLength >= 0 {
		size = min(size, response.ContentLength+1)
	}
	w := v.store.Writer()
	_, cause := io.CopyBuffer(w, io.LimitReader(response.Body, limit+1), make([]byte, size))
	raw, err := w.Blob()
	if err != nil {
		return raw, observe.Exit{}, err
	}
	if raw.Len() > limit {
		return raw.Slice(0, limit), overLimit, nil
	}
	exit, err := ending(ctx, cause, cutShort)
	return raw, exit, err
}

// decodeBody turns a body that passes the limit only once it is decompressed
// into the step's ending.
func (v *Conversation) decodeBody(step *observe.Step, header []observe.Field, raw observe.Blob, o observe.BodyOptions) (observe.Content, error) {
	o.Limits, o.Reply = v.client.limits, true
	body, err := observe.DecodeBody(v.store, header, raw, o)
	if isTooLarge(err) {
		step.Exit = overLimit
		return observe.Content{}, nil
	}
	return body, err
}

// unanswered returns the step of a request that got no reply because of cause.
func unanswered(ctx context.Context, r request, start time.Time, cause error) (observe.Step, error) {
	detail := noReply
	if r.http2 {
		detail = "no reply over HTTP/2"
	}
	exit, err := ending(ctx, cause, detail)
	return observe.Step{Exit: exit, Elapsed: time.Since(start)}, err
}
