package codec

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"mime"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lockstep/lockstep/internal/rpcwire"
)

// The names that other packages ask for. Frozen references store the name of a
// format and messages show it, so a name never changes.
const (
	FormatJSON      = "json"
	FormatJSONLines = "json lines"
	FormatNDJSON    = "ndjson"
	FormatYAML      = "yaml"
	FormatXML       = "xml"
	FormatForm      = "form"
	FormatSSE       = "sse"
	FormatMultipart = "multipart"
	FormatTOML      = "toml"
	FormatCSV       = "csv"
	FormatSQLite    = "sqlite"
	FormatImages    = "images"
)

// Format is one way to read bytes as data. A body gets its format from its
// content type; a stream or a file gets it from a preset.
type Format struct {
	Name string
	// Preset is set if a rule can ask for the format by its name.
	Preset bool
	// contentTypes are media types. One may start or end with "*".
	contentTypes []string
	// binary is set when the bytes do not show what the data holds.
	binary bool
	// The next five are for a preset; see the methods of the same names.
	fits       func(name string, content []byte) bool
	hidesText  func(content []byte) bool
	loose      bool
	noun       string
	companions []string
	// cost estimates the values in a body before any is made. It leaves out
	// parts and messages, which the decoder counts when it finds them.
	cost func(body []byte) int
	// decode must fail on whatever it cannot keep, such as trailing text.
	decode decoder
	// A format may also have a form with several documents in one text.
	// decodeRecords reads that form into an array, and records is its name.
	records       string
	decodeRecords decoder
}

type decoder func(data []byte, o DecodeOptions) (*Value, error)

// formats lists every format. The first entry that has a content type gets it.
var formats []Format

// A variable's initializer cannot do this, since the multipart decoder looks up
// the format of each part in the table.
func init() {
	formats = []Format{
		{
			Name: FormatNDJSON, cost: jsonLinesCost, decode: decodeJSONLines,
			contentTypes: []string{
				"application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl",
				"application/jsonlines", "application/x-jsonlines", "application/stream+json",
			},
		},
		{
			Name: FormatJSON, Preset: true, cost: countedByDecoder, decode: decodeJSON,
			records: FormatJSONLines, decodeRecords: decodeJSONLines,
			contentTypes: []string{"application/json", "text/json", "*+json", "application/x-amz-json-*"},
		},
		{Name: FormatYAML, Preset: true, cost: countedByDecoder, decode: decodeYAML, records: "yaml documents", decodeRecords: decodeYAMLDocuments},
		{Name: FormatForm, cost: formCost, decode: decodeForm, contentTypes: []string{"application/x-www-form-urlencoded"}},
		{Name: FormatSSE, cost: eventsCost, decode: decodeEvents, contentTypes: []string{"text/event-stream"}},
		{
			Name: FormatXML, Preset: true, cost: xmlCost, decode: decodeXML, fits: looksLikeXML,
			contentTypes: []string{"application/xml", "text/xml", "*+xml"},
		},
		{Name: FormatTOML, Preset: true, cost: tomlCost, decode: decodeTOML, fits: looksLikeTOML},
		{Name: FormatCSV, Preset: true, cost: csvCost, decode: decodeCSV, fits: looksLikeCSV, loose: true},
		{
			Name: FormatSQLite, Preset: true, binary: true, cost: countedByDecoder, decode: decodeSQLite, fits: looksLikeSQLite,
			hidesText: func([]byte) bool { return true }, noun: "a SQLite database", companions: []string{walSuffix, sharedSuffix, journalSuffix},
		},
		{
			Name: FormatImages, Preset: true, binary: true, cost: countedByDecoder, decode: decodeImage, fits: looksLikeImage,
			hidesText: hasPackedText, noun: "an image",
		},
		{Name: FormatMultipart, cost: multipartCost, decode: decodeMultipart, contentTypes: []string{"multipart/*"}},
		{
			Name: "protobuf", binary: true, cost: countedByDecoder, decode: decodeProtobuf,
			contentTypes: []string{"application/proto", "application/protobuf", "application/x-protobuf"},
		},
		// rpcwire.ParseFraming knows the content types of these three.
		{Name: rpcwire.Connect, binary: true, cost: countedByDecoder, decode: decodeFrames},
		{Name: rpcwire.GRPC, binary: true, cost: countedByDecoder, decode: decodeFrames},
		{Name: rpcwire.GRPCWeb, binary: true, cost: countedByDecoder, decode: decodeFrames},
	}
}

// Presets yields the formats that a rule can ask for.
func Presets() iter.Seq[*Format] {
	return func(yield func(*Format) bool) {
		for i := range formats {
			if formats[i].Preset && !yield(&formats[i]) {
				return
			}
		}
	}
}

// FormatNamed returns the format with this name, or nil.
func FormatNamed(name string) *Format {
	for i := range formats {
		if formats[i].Name == name {
			return &formats[i]
		}
	}
	return nil
}

// FormatOf names the format of a content type, or returns "".
func FormatOf(contentType string) string {
	if f := formatFor(contentType); f != nil {
		return f.Name
	}
	return ""
}

func formatFor(contentType string) *Format {
	media := rpcwire.MediaType(contentType)
	if framing, ok := rpcwire.ParseFraming(media); ok && framing.Enveloped {
		return FormatNamed(framing.Protocol)
	}
	matches := func(pattern string) bool {
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.HasSuffix(media, suffix)
		}
		prefix, open := strings.CutSuffix(pattern, "*")
		return media == prefix || open && strings.HasPrefix(media, prefix)
	}
	for i := range formats {
		if slices.ContainsFunc(formats[i].contentTypes, matches) {
			return &formats[i]
		}
	}
	return nil
}

// HoldsRecords reports whether Read gives this name to a text of several documents.
func HoldsRecords(name string) bool {
	return name != "" && slices.ContainsFunc(formats, func(f Format) bool { return f.records == name })
}

// Read reads a stream or a file, whose size the caller has bounded. It returns
// the data and the name of its form, or nil if the text is not in this format.
// With many, a format that has records reads even a single document as a list.
func (f *Format) Read(text []byte, many bool, depth int) (*Value, string) {
	o := DecodeOptions{Depth: depthLimit(depth), MaxBytes: MaxDecoded, left: new(budget(math.MaxInt)), ctx: context.Background()}
	if f.cost(text) > maxValues {
		return nil, ""
	}
	if !many || f.decodeRecords == nil {
		if v, err := f.decode(text, o); err == nil {
			return v, f.Name
		}
	}
	if f.decodeRecords != nil {
		if v, err := f.decodeRecords(text, o); err == nil {
			return v, f.records
		}
	}
	return nil, ""
}

func countedByDecoder([]byte) int   { return 0 }
func jsonCost(text []byte) int      { return countBytes(text, ",[{") }
func jsonLinesCost(text []byte) int { return countBytes(text, ",[{\n") }
func formCost(text []byte) int      { return 2 * countBytes(text, "&") }

func xmlCost(text []byte) int {
	return structureCost*(countBytes(text, "<")-bytes.Count(text, []byte("</"))) + 2*countBytes(text, "=")
}

func eventsCost(text []byte) int {
	return jsonCost(text) + 2*(countBytes(text, "\r\n")-bytes.Count(text, []byte("\r\n")))
}

func multipartCost(text []byte) int { return structureCost * bytes.Count(text, []byte("\r\n--")) }

const byteOrderMark = "\uFEFF"

// WithoutMark returns text without the UTF-8 byte order mark that it may start with.
func WithoutMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte(byteOrderMark)) }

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
	// These two are for a binary preset.
	ctx        context.Context
	companions map[string][]byte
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

const (
	// MaxDecoded is the size of the largest body that becomes data. A tree takes
	// many times the memory of its text.
	MaxDecoded = 32 << 20
	maxValues  = 4 << 20
	// An element, a part or a typed message costs about this many plain values.
	structureCost = 4
)

var errTooBigForData = errors.New("too large to compare as data")

// A budget is the number of values that one body may still become, with all
// of its parts and messages. They are counted before any is made: a few compressed
// kilobytes of "0,0,0" would otherwise become gigabytes of tree.
type budget int

// spend fails, and takes nothing, if too few values are left.
func (a *budget) spend(values int) error {
	if values > int(*a) {
		return errTooBigForData
	}
	*a -= budget(values)
	return nil
}

func countBytes(text []byte, set string) (n int) {
	for i := range len(set) {
		n += bytes.Count(text, []byte{set[i]})
	}
	return n
}

// cost estimates the values in a message.
func (t *MessageType) cost(codec string, data []byte, depth int) int {
	switch {
	case codec == rpcwire.CodecJSON && t == nil:
		return 1 + jsonCost(data)
	case codec == rpcwire.CodecJSON:
		return jsonCost(data) + structureCost*countBytes(data, "{")
	case t == nil:
		return binaryCost(data, nil, maxGuessedDepth)
	}
	return binaryCost(data, t.descriptor, depth)
}

// binaryCost counts the fields of a message, which may be of no known type, as far
// as they can be read.
func binaryCost(data []byte, message protoreflect.MessageDescriptor, depth int) int {
	cost := 1
	if message != nil {
		cost = structureCost
	}
	for len(data) > 0 && depth > 0 && cost <= maxValues {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		var content []byte
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(data[tagSize:])
		} else if kind == protowire.StartGroupType {
			content = data[tagSize:size]
		}
		data = data[size:]

		var field protoreflect.FieldDescriptor
		if message != nil {
			field = message.Fields().ByNumber(number)
		}
		switch cost += 2; {
		case content == nil:
		case field == nil && message != nil && message.ExtensionRanges().Has(number),
			field != nil && field.FullName() == "google.protobuf.Any.value":
			// Its type is found only later.
			cost += len(content)
		case field == nil:
			if mayBeMessage(content) {
				cost += binaryCost(content, nil, min(depth-1, maxGuessedDepth))
			}
		case field.Message() != nil:
			cost += binaryCost(content, field.Message(), depth-1)
		case field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind:
			cost += len(content) / packedSize(field.Kind())
		}
	}
	return cost
}

// packedSize is the least that one item of a packed list takes.
func packedSize(kind protoreflect.Kind) int {
	switch kind {
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return 8
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return 4
	}
	return 1
}
