package endpoint

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// A flaw is something in a reply that lockstep can read, and that a real client refuses. Reading
// would hide it, so it is compared as observe.MalformedField. Each function here returns one, or "".

func contentTypeFlaw(values []string, want rpcwire.Framing) string {
	accepted := []string{want.ContentType()}
	switch {
	case !want.Enveloped && want.Codec == rpcwire.CodecJSON:
		accepted = append(accepted, "application/json; charset=utf-8")
	case want.Protocol != rpcwire.Connect && want.Codec == rpcwire.CodecProto:
		accepted = []string{"application/" + want.Protocol, "application/" + want.Protocol + "+proto"}
	}
	if len(values) == 1 && slices.Contains(accepted, values[0]) {
		return ""
	}
	return fmt.Sprintf("the content type is %q, not %q", strings.Join(values, ", "), accepted[0])
}

// encodingFlaw finds a compression that the request did not allow. Messages in gzip pass
// unasked, since nearly all clients ask for it.
func encodingFlaw(request, reply http.Header, f rpcwire.Framing) string {
	for _, name := range []string{f.EncodingHeader(), "content-encoding"} {
		encoding := strings.Join(reply.Values(name), ", ")
		accepted := slices.Concat(request.Values(name), request.Values(rpcwire.AcceptHeader(name)))
		if encoding != "" && encoding != "identity" && (encoding != "gzip" || name != f.EncodingHeader()) && !httpguts.HeaderValuesContainsToken(accepted, encoding) {
			return fmt.Sprintf("the request did not accept the %s %q", name, encoding)
		}
	}
	return ""
}

// replyEncodingFlaw is encodingFlaw for a JSON-RPC reply, or its stream of events.
func replyEncodingFlaw(response *http.Response) string {
	var asked http.Header
	if response.Request != nil {
		asked = response.Request.Header
	}
	// HTTP clients read the name in any case.
	encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ", "))
	return encodingFlaw(asked, http.Header{"Content-Encoding": {encoding}}, rpcwire.Framing{})
}

// statusFlaw is for the fields that hold a gRPC status.
func statusFlaw(fields http.Header) string {
	status, messages := fields.Get("Grpc-Status"), fields["Grpc-Message"]
	switch _, err := url.PathUnescape(fields.Get("Grpc-Message")); {
	case len(status) > 1 && status[0] == '0':
		return "grpc-status has a leading zero"
	case status == "0":
	case len(messages) > 1:
		return "grpc-message is repeated"
	case err != nil:
		return "grpc-message has a % that is not escaped"
	}
	return ""
}

// binaryFlaw finds binary metadata that is not base64. grpc-go does not split it at commas.
func binaryFlaw(header http.Header, protocol string) string {
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if !strings.HasSuffix(name, "-Bin") {
			continue
		}
		values := header[name]
		if protocol != rpcwire.GRPC {
			values = strings.Split(strings.ReplaceAll(strings.Join(values, ","), ", ", ","), ",")
		}
		for _, value := range values {
			if _, err := rpcwire.DecodeBinary(value); err != nil {
				return strings.ToLower(name) + " is not base64"
			}
		}
	}
	return ""
}

// webTrailerFlaw checks the lines of the frame that ends a gRPC-Web reply.
func webTrailerFlaw(text string) string {
	switch {
	case !strings.HasSuffix(text, "\n"):
		return "the last trailer has no line end"
	case strings.Count(text, "\n") != strings.Count(text, "\r\n") || strings.Count(text, "\n") != strings.Count(text, "\r"):
		return "a trailer does not end in CR LF"
	case strings.Contains("\r\n"+strings.TrimRight(text, "\r\n"), "\r\n\r\n"):
		return "a trailer follows an empty line"
	}
	return ""
}
