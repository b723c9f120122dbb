package cases

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// Request is an HTTP request with at most one kind of body.
type Request struct {
	Method, Path   string
	Query, Headers []Field
	JSON           *Value
	Body           *Data
	Form           []Field
	Multipart      []Part
}

// Part is one part of a multipart body.
type Part struct {
	Name, Filename, ContentType string
	Data                        Data
}

var (
	requestKeys keyTable[Request]
	partKeys    keyTable[Part]
)

func requestKey() keyEntry[Step] {
	partKeys.define("part", keysOf(&dataKeys, func(p *Part) *Data { return &p.Data }, early)...)
	partKeys.add(
		field("filename", textType(), func(p *Part) *string { return &p.Filename }, "The name of the uploaded file."),
		field("content_type", textType(), func(p *Part) *string { return &p.ContentType }, "The part's media type."),
	)
	method := scalar(readMethod, func(e *encoder, method string) *Value { return e.text(cmp.Or(method, "GET")) })
	fields := headersType().reads((*decoder).fields)
	// An empty form is still a body.
	form := fields.reads(func(d *decoder, n *node) []Field { return append([]Field{}, d.fields(n)...) })
	multipart := typeOf(readMultipart, writeMultipart, keys.MapOf(keys.OneOrMany(keys.Either(keys.Text, keys.Ref("part")))))
	requestKeys.define("request",
		field("method", method, func(r *Request) *string { return &r.Method }, "The HTTP method.").at(late),
		field("path", scalar(readRequestPath, (*encoder).verbatim), func(r *Request) *string { return &r.Path }, "The path, below the side's base path.").
			required("request: {method: GET, path: /notes}"),
		field("query", fields, func(r *Request) *[]Field { return &r.Query }, "Query parameters."),
		field("headers", headersType(), func(r *Request) *[]Field { return &r.Headers }, "Request headers."),
		field("json", anyType(), func(r *Request) **Value { return &r.JSON }, "A JSON body.").foundBy(given).alternative(),
		field("body", optional(dataType()), func(r *Request) **Data { return &r.Body }, "A body of any kind.").alternative(),
		field("form", form, func(r *Request) *[]Field { return &r.Form }, "A URL-encoded form.").alternative(),
		field("multipart", multipart, func(r *Request) *[]Part { return &r.Multipart }, "A multipart form: names to parts.").alternative(),
	)
	request := optional(typeOf(nil, writeRequest, keys.Text, keys.Ref("request"))).reads(readRequest)
	return field("request", request, func(s *Step) **Request { return &s.Request }, "An HTTP request, in short as GET /path.")
}

// requestLongForm turns "GET /x" or "/x" into a mapping.
func requestLongForm(n *node) *node {
	if n.Kind != source.Scalar {
		return n
	}
	text := strings.TrimSpace(n.Text)
	if space := strings.IndexAny(cover(text), " \t"); space >= 0 && !strings.HasPrefix(text, "/") {
		return mappingAt(n, Field{"method", text[:space]}, Field{"path", strings.TrimSpace(text[space:])})
	}
	return mappingAt(n, Field{"path", text})
}

func readRequest(d *decoder, n *node) *Request {
	n = requestLongForm(n)
	r := &Request{Method: "GET"}
	if requestKeys.decode(d, n, r); d.one(n, requestKeys.alternatives...).Key != nil {
		r.Method = "POST"
	}
	requestKeys.read(d, n, r, late)
	return r
}

func writeRequest(e *encoder, r Request) *Value {
	out := requestKeys.write(e, &r)
	if len(out.Members) == 2 && out.Members[1].Key == "path" && strings.TrimSpace(r.Path) == r.Path {
		return codec.NewString(out.Get("method").Text + " " + out.Get("path").Text)
	}
	return out
}

func readMethod(d *decoder, n *node) string {
	method := d.text(n)
	if placeholder.Has(method) {
		return method
	}
	if method = strings.ToUpper(method); !httpguts.ValidHeaderFieldName(method) {
		fail(d.errorf(n, "%q is not an HTTP method", n.Text).Hint("use one such as GET or POST"))
	}
	return method
}

func readRequestPath(d *decoder, n *node) string {
	path := d.text(n)
	if isURL(path) {
		fail(d.errorf(n, "a request names a whole URL").Hint("give only its path; each side has its own address"))
	} else if !strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "${{") && path != "*" {
		fail(d.errorf(n, `the path %q does not start with "/"`, path).Hint("write a request as GET /notes"))
	}
	return path
}

func readMultipart(d *decoder, n *node) []Part {
	parts := []Part{}
	for _, p := range d.pairs(n) {
		if isUnset(p.Value) {
			continue
		}
		for _, item := range items(p.Value) {
			parts = append(parts, Part{Name: d.text(p.Key)})
			part := &parts[len(parts)-1]
			if readContent(d, item, &partKeys, part, &part.Data); part.Data.File != "" {
				part.Filename = cmp.Or(part.Filename, baseName(d, part.Data.File))
			}
		}
	}
	return parts
}

func writeMultipart(e *encoder, parts []Part) *Value {
	return grouped(parts, func(p Part) (string, *Value) { return e.string(p.Name).Text, writeContent(e, &partKeys, &p) })
}

// baseName is the last element of a path, which a glob's value may end.
func baseName(d *decoder, path string) string {
	base := filepath.Base(path)
	if name, whole := placeholder.Whole(base); whole {
		if name = strings.TrimSuffix(name, ".abs") + ".name"; d.scope.inMatrix(name) {
			return "${{ " + name + " }}"
		}
	}
	return base
}

func requestPayloads(s *Step) (all []Payload) {
	r := s.Request
	path, query, _ := strings.Cut(r.Path, "?")
	inline := parseQuery(query)
	if inline == nil {
		path = r.Path
	}
	if len(inline)+len(r.Query) > 0 {
		all = append(all, Payload{Name: "query", Fields: slices.Concat(inline, r.Query), put: func(s *Step, p Payload) {
			r := detach(&s.Request)
			r.Path, r.Query = path, p.Fields
		}})
	}
	if parameters := pathParameters(r.Path); parameters != nil {
		all = append(all, Payload{Name: "path", Fields: parameters, put: func(s *Step, p Payload) {
			r := detach(&s.Request)
			r.Path = withParameters(r.Path, p.Fields)
		}})
	}
	if len(r.Form) > 0 {
		all = append(all, Payload{Name: "form", Fields: r.Form, put: func(s *Step, p Payload) { detach(&s.Request).Form = p.Fields }})
	}
	if r.JSON != nil {
		all = append(all, Payload{Name: "json", JSON: r.JSON, put: func(s *Step, p Payload) { detach(&s.Request).JSON = p.JSON }})
	}
	if r.Body != nil {
		all = append(all, Payload{Name: "body", Data: r.Body, put: func(s *Step, p Payload) { detach(&s.Request).Body = p.Data }})
	}
	for i, part := range r.Multipart {
		all = append(all, Payload{Name: "part " + part.Name, Data: &part.Data, put: func(s *Step, p Payload) {
			r := detach(&s.Request)
			r.Multipart = slices.Clone(r.Multipart)
			r.Multipart[i].Data = *p.Data
		}})
	}
	return all
}

var versionSegment = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^v\d[\w.]*$`) })

// pathParameters returns the segments of a path that may be data, each named by its
// position: those with a digit or a placeholder, and one that follows a plural.
func pathParameters(target string) (fields []Field) {
	path, _, _ := strings.Cut(target, "?")
	segments := strings.Split(path, "/")
	for i := 1; i < len(segments) && segments[0] == ""; i++ {
		value, err := url.PathUnescape(segments[i])
		isData := strings.ContainsAny(value, "0123456789{") && !versionSegment().MatchString(value) || value != "" && strings.HasSuffix(segments[i-1], "s")
		if isData && err == nil && utf8.ValidString(value) {
			fields = append(fields, Field{Name: strconv.Itoa(i), Value: value})
		}
	}
	return fields
}

func withParameters(target string, fields []Field) string {
	path, _, _ := strings.Cut(target, "?")
	segments := strings.Split(path, "/")
	for _, f := range fields {
		if i, _ := strconv.Atoi(f.Name); placeholder.Has(f.Value) {
			segments[i] = f.Value
		} else {
			segments[i] = url.PathEscape(f.Value)
		}
	}
	return strings.Join(segments, "/") + target[len(path):]
}

// parseQuery reads a query or a form. It returns nil unless writing the fields
// again would say the same.
func parseQuery(text string) []Field {
	var fields []Field
	for pair := range strings.SplitSeq(text, "&") {
		name, value, paired := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !paired || nameErr != nil || valueErr != nil || !utf8.ValidString(name+value) {
			return nil
		}
		fields = append(fields, Field{Name: name, Value: value})
	}
	return fields
}
