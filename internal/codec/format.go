package codec

import (
	"bytes"
	"iter"
	"math"
	"slices"
	"strings"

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
		{Name: FormatXML, cost: xmlCost, decode: decodeXML, contentTypes: []string{"application/xml", "text/xml", "*+xml"}},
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
	o := DecodeOptions{Depth: depthLimit(depth), MaxBytes: MaxDecoded, left: new(budget(math.MaxInt))}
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
