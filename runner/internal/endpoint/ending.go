package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Refused is the Detail of a step whose connection was refused.
const Refused = "connection refused"

// Whether a dying server's peer sees a reset or an end is a race, so neither
// detail tells them apart.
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
