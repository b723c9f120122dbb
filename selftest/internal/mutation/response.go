package mutation

import (
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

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
		if spec.respond(w, response) != nil {
			panic(http.ErrAbortHandler)
		}
	})
}

// isMCPEventStream reports whether r opens the stream on which an MCP server sends its
// own messages. That stream answers no step and never ends, so it is not changed.
func isMCPEventStream(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Mcp-Protocol-Version") != "" && r.Header.Get("Last-Event-Id") == ""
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
