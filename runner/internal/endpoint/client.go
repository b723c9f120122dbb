// Package endpoint speaks to a side that is a service: HTTP requests, RPCs, and
// JSON-RPC over HTTP or standard streams.
//
// A step's timeout is the deadline of its context. What the side does wrong,
// such as hanging or dropping the connection, is in the step's Exit, beside all
// that had arrived. An error means a fault of the suite or of this machine.
package endpoint

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"sync/atomic"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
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
		if c.tls, err = loadTLS(config.TLS, base.Hostname()); err != nil {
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

func loadTLS(files cases.TLS, host string) (*tls.Config, error) {
	config := &tls.Config{ServerName: cmp.Or(files.ServerName, host)}
	if files.CA != "" {
		data, err := os.ReadFile(files.CA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(data) {
			return nil, fmt.Errorf("%s holds no PEM certificate", files.CA)
		}
	}
	if files.Cert == "" && files.Key != "" {
		return nil, errors.New(`"key" needs "cert"`)
	}
	if files.Cert != "" {
		pair, err := tls.LoadX509KeyPair(files.Cert, cmp.Or(files.Key, files.Cert))
		if err != nil {
			return nil, fmt.Errorf("the client certificate %s: %w", files.Cert, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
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

// Transport reaches the endpoint on behalf of a proxy that stands before it,
// in the version of HTTP that each request came in.
func (c *Client) Transport() http.RoundTripper { return relay{c} }

type relay struct{ client *Client }

func (r relay) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.ProtoMajor == 2 || r.client.onlyHTTP2.Load() {
		return r.client.http2().RoundTrip(request)
	}
	return r.client.http1().RoundTrip(request)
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
