package mutation

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// request is what a mutant may change of a request to the stub.
type request struct {
	Path, Query string
	Header      http.Header
	// Body is there only for the changes that need it.
	Body []byte
}

// Relay stands before the stub, whose address a case's inputs already hold. It
// hands the chosen request to the wrapper, and delivers what that sends back.
func (c *Controller) Relay(stub http.Handler) http.Handler {
	return c.intercept(stub, func(_ *Order, r request) ([]request, bool) {
		answer, ok := c.ask(call{&r})
		return answer.Requests, ok
	})
}

// Proxy stands before the stub for an endpoint, and makes the change itself.
func (c *Controller) Proxy(stub http.Handler) http.Handler {
	return c.intercept(stub, func(order *Order, r request) ([]request, bool) { return order.alterRequest(r), true })
}

// choose returns the order if it is meant for r. Without a change, all are.
func (c *Controller) choose(r *http.Request) *Order {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.order == nil || c.order.Op == None {
		return c.order
	}
	if !c.order.Op.OnRequests() || !c.order.Request.Counts(r.Method, r.URL.EscapedPath()) {
		return nil
	}
	if c.requests++; c.requests != c.order.Request.Nth+1 {
		return nil
	}
	return c.order
}

func (c *Controller) intercept(stub http.Handler, alter func(*Order, request) ([]request, bool)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		order := c.choose(r)
		if order == nil {
			stub.ServeHTTP(w, r)
			return
		}
		seen := request{Path: r.URL.EscapedPath(), Query: r.URL.RawQuery, Header: r.Header.Clone()}
		buffered := order.Op == RequestBody || order.Op == RequestRepeat
		if buffered {
			var whole bool
			if seen.Body, whole = gather(r); !whole {
				stub.ServeHTTP(w, r)
				return
			}
		}
		requests, ok := alter(order, seen)
		if !ok {
			requests = []request{seen}
		}
		if len(requests) == 0 {
			w.Header().Set("Content-Type", "application/json")
			io.WriteString(w, "{}")
		}
		for i, altered := range requests {
			to := w
			if i < len(requests)-1 {
				to = discard{http.Header{}}
			}
			stub.ServeHTTP(to, altered.like(r, buffered))
		}
	})
}

// like returns original with the parts of q.
func (q request) like(original *http.Request, withBody bool) *http.Request {
	r := original.Clone(original.Context())
	r.Trailer = original.Trailer // filled in as the body is read
	if path, err := url.PathUnescape(q.Path); err == nil && q.Path != r.URL.EscapedPath() {
		r.URL.Path, r.URL.RawPath = path, q.Path
	}
	if r.URL.RawQuery = q.Query; q.Header != nil {
		r.Header = q.Header
	}
	if withBody {
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(q.Body)), int64(len(q.Body))
	}
	return r
}

// gather reads a request's body, and leaves it to be read again. It gives up on
// a stream whose client waits for a reply before it sends the rest.
func gather(r *http.Request) (body []byte, whole bool) {
	const streamPatience = time.Second
	type piece struct {
		data []byte
		err  error
	}
	source := r.Body
	for int64(len(body)) < observe.DefaultLimits().OutputBytes {
		arrived := make(chan piece, 1)
		go func() {
			data := make([]byte, 64<<10)
			n, err := source.Read(data)
			arrived <- piece{data[:n], err}
		}()
		select {
		case p := <-arrived:
			if body = append(body, p.data...); p.err != nil {
				r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), source))
				return body, p.err == io.EOF
			}
		case <-time.After(streamPatience):
			pending := &lateReader{await: func() []byte { return (<-arrived).data }}
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), pending, source))
			return nil, false
		}
	}
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), source))
	return nil, false
}

// lateReader yields what a read that is already under way brings.
type lateReader struct {
	await func() []byte
	data  *bytes.Reader
}

func (l *lateReader) Read(p []byte) (int, error) {
	if l.data == nil {
		l.data = bytes.NewReader(l.await())
	}
	return l.data.Read(p)
}

// discard takes the reply to a request that the client does not know it made.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
func (discard) Flush()                      {}

// alterRequest returns the requests that are sent in place of r.
func (o Order) alterRequest(r request) []request {
	if r.Header == nil {
		r.Header = http.Header{}
	}
	switch o.Op {
	case RequestDrop:
		return nil
	case RequestRepeat:
		return []request{r, r}
	case RequestPath:
		r.Path = o.AlterPath(r.Path)
	case RequestQuery:
		r.Query = o.alterQuery(r.Query)
	case RequestHeader:
		o.alterHeader(r.Header)
	case RequestBody:
		r.Body = o.alterBody(r.Header, r.Body)
	}
	return []request{r}
}

// AlterPath makes the swap within one segment of a path, or with no swap adds to its end.
func (o Order) AlterPath(path string) string {
	if o.Swap.Old == "" {
		return path + AddedValue
	}
	return strings.ReplaceAll(o.Swap.Apply(PathText(path)), "\n", "/")
}

// PathText is the form in which a path's tokens are read, a segment a line, so
// that a noisy id does not make the rest unstable.
func PathText(path string) string { return strings.ReplaceAll(path, "/", "\n") }

func (o Order) alterQuery(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		if fields := observe.QueryFields(pair); len(fields) > 0 && fields[0].Name == o.Name {
			name, _, _ := strings.Cut(pair, "=")
			pairs[i] = name + "=" + url.QueryEscape(o.Swap.Apply(fields[0].Value))
			break
		}
	}
	return strings.Join(pairs, "&")
}

func (o Order) alterHeader(header http.Header) {
	if o.Swap.Old == "" {
		header.Add(o.Name, AddedValue)
	} else if values := header.Values(o.Name); len(values) > 0 {
		values[0] = o.Swap.Apply(values[0])
	}
}

// alterBody makes the swap beneath the body's compression, and keeps header true.
func (o Order) alterBody(header http.Header, body []byte) []byte {
	encoding := strings.Join(header.Values("Content-Encoding"), ", ")
	if !rpcwire.IsCompressed(encoding) {
		body = []byte(o.Swap.applyToBody(string(body)))
	} else if plain, err := rpcwire.Inflate(encoding, body, observe.DefaultLimits().OutputBytes); err == nil {
		if packed, err := rpcwire.Compress(encoding, []byte(o.Swap.applyToBody(string(plain)))); err == nil {
			body = packed
		}
	}
	if header.Get("Content-Length") != "" && len(body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	return body
}
