package codec

import (
	"errors"
	"maps"
	"mime"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

const byteOrderMark = "\uFEFF"

var (
	errTooDeep = errors.New("nested deeper than the limit depth")
	errNotUTF8 = errors.New("invalid UTF-8")
)

// DecodeOptions holds what Decode needs besides the body. Its zero value works.
type DecodeOptions struct {
	// Depth bounds nesting, and MaxBytes the messages of an enveloped body.
	Depth    int
	MaxBytes int64
	// MessageEncoding is the value of the Framing's EncodingHeader.
	MessageEncoding string
	// If Schema knows Method, messages are read as its input, or with Reply as
	// its output.
	Schema *Schema
	Method string
	Reply  bool

	// nesting counts the multipart bodies around this one.
	nesting int
	left    *allowance
}

func (o DecodeOptions) messageType() (message *MessageType, unary bool) {
	m := o.Schema.lookup(o.Method)
	switch {
	case m == nil:
		return nil, false
	case o.Reply:
		return m.Output, !m.ServerStream
	}
	return m.Input, !m.ClientStream
}

// Decoded is a body as data.
type Decoded struct {
	// Data is nil when the content type has no decoder.
	Data *Value
	// Format is "json", "ndjson", "form", "multipart", "xml", "sse", "protobuf",
	// or the protocol of an enveloped body.
	Format string
	// Binary is set when the body's own bytes do not show what Data holds.
	Binary bool
}

// FormatOf names the decoder of a content type, or returns "".
func FormatOf(contentType string) string {
	media := rpcwire.MediaType(contentType)
	if media == "application/json" {
		return "json"
	}
	if f, ok := rpcwire.ParseFraming(media); ok {
		if f.Enveloped {
			return f.Protocol
		}
		return "protobuf"
	}
	switch media {
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl",
		"application/jsonlines", "application/x-jsonlines", "application/stream+json":
		return "ndjson"
	case "application/x-www-form-urlencoded":
		return "form"
	case "text/event-stream":
		return "sse"
	case "application/xml", "text/xml":
		return "xml"
	}
	switch {
	case media == "text/json", strings.HasSuffix(media, "+json"), strings.HasPrefix(media, "application/x-amz-json-"):
		return "json"
	case strings.HasSuffix(media, "+xml"):
		return "xml"
	case strings.HasPrefix(media, "multipart/"):
		return "multipart"
	}
	return ""
}

// Decode reads a decompressed body by its content type. Two bodies get Equal
// data only if they mean the same: whatever a decoder could not keep, such as
// trailing junk or an unfinished event, is an error, and the caller then
// compares bytes.
func Decode(contentType string, body []byte, o DecodeOptions) (Decoded, error) {
	d := Decoded{Format: FormatOf(contentType)}
	if d.Format == "" {
		return d, nil
	}
	if o.Depth = depthLimit(o.Depth); o.MaxBytes <= 0 {
		o.MaxBytes = MaxDecoded
	}
	if o.left == nil {
		o.left = newAllowance()
	}
	// JSON is paid for as a message.
	if len(body) > MaxDecoded || d.Format != "json" && o.left.spend(textCost(d.Format, body)) != nil {
		return Decoded{}, errTooBigForData
	}
	var err error
	switch d.Format {
	case "json":
		message, _ := o.messageType()
		d.Data, err = message.decode(rpcwire.CodecJSON, body, o.Depth, o.left)
	case "ndjson":
		d.Data, err = ParseJSONLines(body, o.Depth)
	case "form":
		d.Data, err = decodeForm(string(body))
	case "multipart":
		d.Data, err = decodeMultipart(contentType, body, o)
	case "xml":
		d.Data, err = decodeXML(body, o.Depth)
	case "sse":
		if !utf8.Valid(body) {
			return Decoded{}, errNotUTF8
		}
		d.Data, err = decodeEvents(body, o.Depth)
	case "protobuf":
		message, _ := o.messageType()
		d.Binary = true
		d.Data, err = message.decode(rpcwire.CodecProto, body, o.Depth, o.left)
	default:
		framing, _ := rpcwire.ParseFraming(contentType)
		d.Binary = true
		d.Data, err = decodeFrames(framing, body, o)
	}
	if err != nil {
		return Decoded{}, err
	}
	return d, nil
}

// CanonicalContentType drops from a content type what only a library chose:
// case, spacing, quotes, a multipart boundary, and a charset of UTF-8 on formats
// that have no other.
func CanonicalContentType(value string) string {
	media, parameters, err := mime.ParseMediaType(value)
	if err != nil {
		return value
	}
	format := FormatOf(media)
	if format == "multipart" {
		delete(parameters, "boundary")
	}
	if charset, ok := parameters["charset"]; ok {
		parameters["charset"] = strings.ToLower(charset)
		if parameters["charset"] == "utf-8" && format != "" && format != "xml" {
			delete(parameters, "charset")
		}
	}
	if f, ok := rpcwire.ParseFraming(media); ok && f.Enveloped {
		media = f.ContentType()
	}
	if canonical := mime.FormatMediaType(media, parameters); canonical != "" {
		return canonical
	}
	return value
}

func decodeForm(body string) (*Value, error) {
	var fields grouping
	for pair := range strings.SplitSeq(body, "&") {
		rawName, rawValue, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errors.New(`a form field has no "="`)
		}
		// curl and urllib call any body a form, and a "+" in JSON is no space.
		if strings.ContainsAny(rawName, "{\"< \n") {
			return nil, errors.New("not a form")
		}
		name, nameErr := url.QueryUnescape(rawName)
		value, valueErr := url.QueryUnescape(rawValue)
		if err := errors.Join(nameErr, valueErr); err != nil {
			return nil, err
		}
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return nil, errNotUTF8
		}
		fields.add(name, NewString(value))
	}
	return NewObject(fields.members...), nil
}

// grouping collects named values, and makes a list of those that share a name.
// The values must not be arrays themselves.
type grouping struct {
	members []Member
	index   map[string]int
}

func (g *grouping) add(name string, v *Value) {
	i, seen := g.index[name]
	switch {
	case !seen:
		if g.index == nil {
			g.index = map[string]int{}
		}
		g.index[name] = len(g.members)
		g.members = append(g.members, Member{name, v})
	case g.members[i].Value.Kind == Array:
		g.members[i].Value.Items = append(g.members[i].Value.Items, v)
	default:
		g.members[i].Value = NewArray(g.members[i].Value, v)
	}
}

func headerValue(header map[string][]string) *Value {
	var fields grouping
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			fields.add(strings.ToLower(name), NewString(value))
		}
	}
	return NewObject(fields.members...)
}
