package mutation

import (
	"io"
	"maps"
	"net/http"
	"net/url"
)

// Front returns a proxy for the endpoint at target, which changes its responses.
// Unlike httputil's it adds and removes no header, since all of them are compared.
func (c *Controller) Front(target *url.URL, transport http.RoundTripper) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var order Order
		if armed := c.armed(); armed != nil && !isStandingStream(r) {
			order = *armed
		}
		if order.Op == EmptyResponse {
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
		if order.respond(w, response) != nil {
			panic(http.ErrAbortHandler)
		}
	})
}

// isStandingStream reports whether r opens an MCP session's stream of unasked
// messages. It answers no step, and never ends, so it cannot be read and changed.
func isStandingStream(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Mcp-Protocol-Version") != "" && r.Header.Get("Last-Event-Id") == ""
}

func (o Order) respond(w http.ResponseWriter, response *http.Response) error {
	header, status := w.Header(), response.StatusCode
	header["Date"], header["Content-Type"] = nil, nil // or the server would make them up
	maps.Copy(header, response.Header)

	var altered []byte
	if o.Op == ResponseBody || o.Op == ResponseStatus {
		var err error
		if altered, err = io.ReadAll(response.Body); err != nil {
			return err
		}
	}
	switch o.Op {
	case ResponseHeader:
		o.alterHeader(header)
	case ResponseBody:
		altered = o.alterBody(header, altered)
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
	const name, unknown, internal = "Grpc-Status", "2", "13"
	switch fields.Get(name) {
	case "":
		return false
	case unknown:
		fields.Set(name, internal)
	default:
		fields.Set(name, unknown)
	}
	return true
}

// flusher passes on each part of a stream as it comes.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	http.NewResponseController(f.w).Flush()
	return n, err
}
