package mutation

import (
	"bytes"
	"io"
	"maps"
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

// RequestRelay wraps the stub's handler, because the inputs of a case already hold the
// stub's address. It sends the selected request to the wrapper, and gives the stub the
// requests that the wrapper returns.
func (c *Controller) RequestRelay(stub http.Handler) http.Handler {
	return c.intercept(stub, func(_ *Spec, r request) ([]request, bool) {
		answer, ok := c.ask(call{&r})
		return answer.Requests, ok
	})
}

// RequestProxy is RequestRelay for an endpoint. There is no wrapper, so it changes the
// request itself.
func (c *Controller) RequestProxy(stub http.Handler) http.Handler {
	return c.intercept(stub, func(spec *Spec, r request) ([]request, bool) { return spec.alterRequest(r), true })
}

// specFor returns the spec if it applies to r. A spec of None applies to every request.
func (c *Controller) specFor(r *http.Request) *Spec {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.spec == nil || c.spec.Op == None {
		return c.spec
	}
	if !c.spec.Op.OnRequests() || !c.spec.Request.Counts(r.Method, r.URL.EscapedPath()) {
		return nil
	}
	if c.requests++; c.requests != c.spec.Request.Nth+1 {
		return nil
	}
	return c.spec
}

func (c *Controller) intercept(stub http.Handler, alter func(*Spec, request) ([]request, bool)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		spec := c.specFor(r)
		if spec == nil {
			stub.ServeHTTP(w, r)
			return
		}
		seen := request{Path: r.URL.EscapedPath(), Query: r.URL.RawQuery, Header: r.Header.Clone()}
		buffered := spec.Op == RequestBody || spec.Op == RequestRepeat
		if buffered {
			var whole bool
			if seen.Body, whole = bufferBody(r); !whole {
				stub.ServeHTTP(w, r)
				return
			}
		}
		requests, ok := alter(spec, seen)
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
			stub.ServeHTTP(to, altered.applyTo(r, buffered))
		}
	})
}

// applyTo returns a copy of original that has the parts of q.
func (q request) applyTo(original *http.Request, withBody bool) *http.Request {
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

// bufferBody reads a request's body, and leaves it to be read again. It gives up on a
// stream whose client waits for a reply before it sends the rest.
func bufferBody(r *http.Request) (body []byte, whole bool) {
	const readTimeout = time.Second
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
		case <-time.After(readTimeout):
			pending := &pendingRead{await: func() []byte { return (<-arrived).data }}
			r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), pending, source))
			return nil, false
		}
	}
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), source))
	return nil, false
}

// pendingRead returns the data of a read that has already started.
type pendingRead struct {
	await func() []byte
	data  *bytes.Reader
}

func (l *pendingRead) Read(p []byte) (int, error) {
	if l.data == nil {
		l.data = bytes.NewReader(l.await())
	}
	return l.data.Read(p)
}

// discard drops the reply to the extra copy of a repeated request.
type discard struct{ header http.Header }

func (d discard) Header() http.Header       { return d.header }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
func (discard) Flush()                      {}

// alterRequest returns the requests that are sent in place of r.
func (s Spec) alterRequest(r request) []request {
	if r.Header == nil {
		r.Header = http.Header{}
	}
	switch s.Op {
	case RequestDrop:
		return nil
	case RequestRepeat:
		return []request{r, r}
	case RequestPath:
		r.Path = s.AlterPath(r.Path)
	case RequestQuery:
		r.Query = s.alterQuery(r.Query)
	case RequestHeader:
		s.alterHeader(r.Header)
	case RequestBody:
		r.Body = s.alterBody(r.Header, r.Body)
	}
	return []request{r}
}

// AlterPath makes the swap within one segment of a path, or with no swap adds to its end.
func (s Spec) AlterPath(path string) string {
	if s.Swap.Old == "" {
		return path + AddedValue
	}
	return strings.ReplaceAll(s.Swap.Apply(PathText(path)), "\n", "/")
}

// PathText writes each segment of a path on its own line. Each is then a token, so a
// noisy id does not make the other segments unstable.
func PathText(path string) string { return strings.ReplaceAll(path, "/", "\n") }

func (s Spec) alterQuery(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		if fields := observe.QueryFields(pair); len(fields) > 0 && fields[0].Name == s.Name {
			name, _, _ := strings.Cut(pair, "=")
			pairs[i] = name + "=" + url.QueryEscape(s.Swap.Apply(fields[0].Value))
			break
		}
	}
	return strings.Join(pairs, "&")
}

func (s Spec) alterHeader(header http.Header) {
	if s.Swap.Old == "" {
		header.Add(s.Name, AddedValue)
	} else if values := header.Values(s.Name); len(values) > 0 {
		values[0] = s.Swap.Apply(values[0])
	}
}

// alterBody makes the swap in the decompressed body, and corrects Content-Length.
func (s Spec) alterBody(header http.Header, body []byte) []byte {
	encoding := strings.Join(header.Values("Content-Encoding"), ", ")
	if !rpcwire.IsCompressed(encoding) {
		body = []byte(s.Swap.applyToBody(string(body)))
	} else if plain, err := rpcwire.Inflate(encoding, body, observe.DefaultLimits().OutputBytes); err == nil {
		if packed, err := rpcwire.Compress(encoding, []byte(s.Swap.applyToBody(string(plain)))); err == nil {
			body = packed
		}
	}
	if header.Get("Content-Length") != "" && len(body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	return body
}

// ResponseProxy returns a proxy for the endpoint at target, which changes its
// responses. Unlike httputil.ReverseProxy it adds and removes no header, since all
// headers are compared.
func (c *Controller) ResponseProxy(target *url.URL, transport http.RoundTripper) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var spec Spec
		if active := c.activeSpec(); active != nil && !isMCPEventStream(r) {
			spec = *active
		}
		if spec.Op == EmptyResponse {
			return
		}
		out := r.Clone(r.Context())
		out.RequestURI, out.URL.Scheme, out.URL.Host = "", target.Scheme, target.Host
		if _, named := out.Header["User-Agent"]; !named {
			out.Header.Set("User-Agent", "")
		}
		if r.ContentLength == 0 {
			out.Body = nil
		}
		// An endpoint may answer before it has read all of the request.
		http.NewResponseController(w).EnableFullDuplex()
		response, err := transport.RoundTrip(out)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer response.Body.Close()
		if server, upgraded := response.Body.(io.ReadWriteCloser); upgraded && response.StatusCode == http.StatusSwitchingProtocols {
			passUpgrade(w, response, server)
		} else if spec.respond(w, response) != nil {
			panic(http.ErrAbortHandler)
		}
	})
}

// passUpgrade joins the two connections, unchanged, until the server's ends.
func passUpgrade(w http.ResponseWriter, response *http.Response, server io.ReadWriteCloser) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer client.Close()
	buffered.WriteString("HTTP/1.1 " + response.Status + "\r\n")
	response.Header.Write(buffered)
	buffered.WriteString("\r\n")
	buffered.Flush()
	go func() {
		io.Copy(server, buffered.Reader)
		server.Close()
	}()
	io.Copy(client, server)
}

// isMCPEventStream reports whether r opens the stream on which an MCP server sends its
// own messages. That stream answers no step and never ends, so it is not changed.
func isMCPEventStream(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Mcp-Protocol-Version") != "" && r.Header.Get("Last-Event-Id") == "" ||
		r.Header.Get("Mcp-Method") == "subscriptions/listen"
}

func (s Spec) respond(w http.ResponseWriter, response *http.Response) error {
	header, status := w.Header(), response.StatusCode
	header["Date"], header["Content-Type"] = nil, nil // or the server would make them up
	maps.Copy(header, response.Header)

	var altered []byte
	if s.Op == ResponseBody || s.Op == ResponseStatus {
		var err error
		if altered, err = io.ReadAll(response.Body); err != nil {
			return err
		}
	}
	switch s.Op {
	case ResponseHeader:
		s.alterHeader(header)
	case ResponseBody:
		altered = s.alterBody(header, altered)
	case ResponseStatus:
		if !alterRPCStatus(header) && !alterRPCStatus(response.Trailer) {
			status = OtherCode(status)
		}
	}
	if len(response.Trailer) > 0 {
		header.Del("Content-Length")
	}
	w.WriteHeader(status)
	// gRPC takes a status in the header only if the response ends with it.
	if header.Get("Grpc-Status") != "" {
		w.Write(altered)
		return nil
	}
	to := flusher{w}
	to.Write(altered)
	if _, err := io.Copy(to, response.Body); err != nil {
		return err
	}
	for name, values := range response.Trailer {
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

// alterRPCStatus changes gRPC's status, and reports whether fields has one.
func alterRPCStatus(fields http.Header) bool {
	code, other := fields.Get("Grpc-Status"), rpcwire.CodeUnknown
	if code == strconv.Itoa(int(other)) {
		other = rpcwire.CodeInternal
	}
	if code != "" {
		fields.Set("Grpc-Status", strconv.Itoa(int(other)))
	}
	return code != ""
}

// flusher passes on each part of a stream as it comes.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	http.NewResponseController(f.w).Flush()
	return n, err
}
