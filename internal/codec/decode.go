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

	contentType string
	// nesting counts the multipart bodies around this one.
	nesting int
	left    *budget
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
	// Format is the name of the format.
	Format string
	// Binary is set when the body's own bytes do not show what Data holds.
	Binary bool
}

// Decode reads a decompressed body by its content type. Two bodies get Equal
// data only if they mean the same: whatever a decoder could not keep, such as
// trailing junk or an unfinished event, is an error, and the caller then
// compares bytes.
func Decode(contentType string, body []byte, o DecodeOptions) (Decoded, error) {
	f := formatFor(contentType)
	if f == nil {
		return Decoded{}, nil
	}
	o.contentType = contentType
	if o.Depth = depthLimit(o.Depth); o.MaxBytes <= 0 {
		o.MaxBytes = MaxDecoded
	}
	if o.left == nil {
		o.left = new(budget(maxValues))
	}
	if len(body) > MaxDecoded || o.left.spend(f.cost(body)) != nil {
		return Decoded{}, errTooBigForData
	}
	data, err := f.decode(body, o)
	if err != nil {
		return Decoded{}, err
	}
	return Decoded{Data: data, Format: f.Name, Binary: f.binary}, nil
}

// decodeJSON reads the body as a message, since a schema may describe it.
func decodeJSON(body []byte, o DecodeOptions) (*Value, error) {
	message, _ := o.messageType()
	return message.decode(rpcwire.CodecJSON, body, o.Depth, o.left)
}

func decodeProtobuf(body []byte, o DecodeOptions) (*Value, error) {
	message, _ := o.messageType()
	return message.decode(rpcwire.CodecProto, body, o.Depth, o.left)
}

func decodeJSONLines(body []byte, o DecodeOptions) (*Value, error) {
	return ParseJSONLines(body, o.Depth)
}

// CanonicalContentType drops the parts of a content type that vary by library:
// case, spacing, quotes, a multipart boundary, and a charset of UTF-8 on formats
// that have no other.
func CanonicalContentType(value string) string {
	media, parameters, err := mime.ParseMediaType(value)
	if err != nil {
		return value
	}
	format := FormatOf(media)
	if format == FormatMultipart {
		delete(parameters, "boundary")
	}
	if charset, ok := parameters["charset"]; ok {
		parameters["charset"] = strings.ToLower(charset)
		if parameters["charset"] == "utf-8" && format != "" && format != FormatXML {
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

func decodeForm(body []byte, _ DecodeOptions) (*Value, error) {
	var fields grouping
	for pair := range strings.SplitSeq(string(body), "&") {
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
