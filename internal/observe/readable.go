package observe

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/internal/codec"
)

// What a server sends around a reply's headers and body is compared as fields with these
// names, which no real header can have.
const (
	InterimField    = ":interim"
	AfterReplyField = ":after-reply"
	// ReasonField holds a status line's phrase, if it is not the usual one.
	ReasonField = ":reason"
	// MalformedField names what strict clients refuse in a reply's head.
	MalformedField = ":malformed"
	// These say how a WebSocket ended. ClosedByField is "client" or "server".
	CloseCodeField, CloseReasonField, ClosedByField = ":close-code", ":close-reason", ":closed-by"
)

// Readable returns a body's text in UTF-8. The error says why neither that text nor
// the body's Data shows all that a client would read.
func Readable(header []Field, body Content) ([]byte, error) {
	if body.Format == "encoded" {
		return nil, errors.New("its content encoding is broken or unknown")
	}
	raw, err := body.Bytes.Bytes()
	if err != nil || len(raw) == 0 {
		return nil, err
	}
	contentType := Lookup(header, "content-type")
	text, err := codec.DecodeCharset(contentType, raw)
	if err != nil || body.Data != nil {
		return text, err
	}
	// Many programs give these types to plain text, which hides nothing.
	format := codec.FormatOf(contentType)
	if format == "" || format == codec.FormatJSON || format == codec.FormatForm || format == codec.FormatXML && !bytes.Contains(text, []byte("&")) {
		return text, nil
	}
	return text, fmt.Errorf("it is cut short, too large or not valid %s", format)
}
