package observe

import (
	"net/http"
	"time"
)

// Proxied is a client's request and the server's reply, as a proxy saw them. It is
// raw: nothing in it is decoded or masked.
type Proxied struct {
	// Seq orders requests by their arrival.
	Seq int64
	// Origin is the server's scheme and host, and Target the path and query as they were sent.
	Method, Origin, Target string
	Header                 http.Header
	Body                   []byte

	Interim              []Interim
	Status               int
	ReplyHeader, Trailer http.Header
	Reply                []byte

	Started time.Time
	Elapsed time.Duration
	// Omitted is empty if the exchange is whole. Otherwise it names what the exchange
	// is, such as "a websocket upgrade", in words that hold no address or size.
	Omitted string
}

// Interim is a 1xx reply.
type Interim struct {
	Status int
	Header http.Header
}

// Unreached is the Omitted of a request that the proxy answered with 502.
const Unreached = "unanswered by the server (the client got 502)"

// IsRead reports whether HTTP promises that a request with this method changes nothing.
func IsRead(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions
}
