package openapi

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// An input is a parameter or the body of an operation, with its value in one request.
type input struct {
	// in is "path", "query", "header", "cookie", "formData" or "body".
	in string
	property
	// node is the parameter, or the body's media type.
	node node
	// value is nil for an input that is not sent.
	value *codec.Value
	// captured, unless empty, names the placeholder that is sent in place of value.
	captured string
}

// A call is one request to an operation, before it is written as HTTP.
type call struct {
	operation *Operation
	inputs    []input
	mediaType string
}

// Request returns a valid request, made from the operation's examples or else
// from its schemas. It has no credentials: those belong to the side.
func (o *Operation) Request() *cases.Request { return o.call().request() }

func (o *Operation) call() call {
	c := call{operation: o}
	// An operation's parameter overrides its path's.
	for _, n := range slices.Concat(o.node.get("parameters").items(), o.item.get("parameters").items()) {
		if p := parameter(n); n.exists() && c.input(p.in, p.name) == nil && !p.isImplied() {
			c.inputs = append(c.inputs, p)
		}
	}
	for _, name := range pathNames(o.Path) {
		if c.input("path", name) == nil {
			c.inputs = append(c.inputs, input{in: "path", property: property{name: name, required: true}, value: codec.NewInt(1)})
		}
	}
	var consumes []string
	for _, n := range slices.Concat(o.node.get("consumes").items(), o.description.document.root.get("consumes").items()) {
		consumes = append(consumes, n.text())
	}
	c.mediaType = cmp.Or(preferred(consumes), "application/json")
	body := o.node.get("requestBody")
	if mediaType, media := content(body); media.exists() {
		s := schemaOf(media.get("schema"))
		c.mediaType = mediaType
		c.inputs = append(c.inputs, input{in: "body", property: property{schema: s, required: body.get("required").isTrue()}, node: media, value: cmp.Or(exampleOf(media), s.sample())})
	}
	c.addForm(consumes)
	return c
}

// addForm turns the formData parameters of version 2 into a media type.
func (c *call) addForm(consumes []string) {
	for _, p := range c.inputs {
		if p.in == "formData" && c.mediaType != multipartType {
			if c.mediaType = formType; p.schema.isFile() || slices.Contains(consumes, multipartType) && !slices.Contains(consumes, formType) {
				c.mediaType = multipartType
			}
		}
	}
}

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

func parameter(n node) input {
	p := input{in: n.get("in").text(), node: n}
	_, media := content(n)
	// In version 2 a parameter is its own schema.
	if p.schema = schemaOf(n.get("schema"), media.get("schema")); p.schema == nil {
		p.schema = schemaOf(n)
	}
	if p.required = n.get("required").isTrue() || p.in == "path"; p.in != "body" {
		p.name = n.get("name").text()
	}
	if p.required || p.in == "body" || p.in == "formData" {
		p.value = p.sample()
	}
	return p
}

func (p input) sample() *codec.Value {
	_, media := content(p.node)
	return cmp.Or(exampleOf(p.node), exampleOf(media), p.schema.sample())
}

// isImplied reports whether the body or the side gives this header.
func (p input) isImplied() bool {
	return p.in == "header" && slices.Contains([]string{"accept", "authorization", "content-length", "content-type", "host"}, strings.ToLower(p.name))
}

// exampleOf returns the example of a parameter or a media type, or nil.
func exampleOf(n node) *codec.Value {
	for _, example := range n.get("examples").members() {
		if value := example.data("value"); value != nil {
			return value
		}
	}
	return n.data("example")
}

// content returns the preferred media type of a body, a reply or a parameter.
func content(n node) (string, node) {
	var types []string
	for name := range pairs(n.get("content").yaml) {
		types = append(types, name)
	}
	return preferred(types), n.get("content").get(preferred(types))
}

func preferred(mediaTypes []string) string {
	for _, part := range []string{"application/json", "json", formType, multipartType, ""} {
		if i := slices.IndexFunc(mediaTypes, func(name string) bool { return strings.Contains(name, part) }); i >= 0 {
			return mediaTypes[i]
		}
	}
	return ""
}

func pathNames(path string) []string {
	names := templateName().FindAllString(path, -1)
	for i, name := range names {
		names[i] = name[1 : len(name)-1]
	}
	return names
}

func (c call) input(in, name string) *input {
	for i, p := range c.inputs {
		if p.in == in && p.name == name {
			return &c.inputs[i]
		}
	}
	return nil
}

func (c call) request() *cases.Request {
	path, _, _ := strings.Cut(c.operation.description.BasePath+c.operation.Path, "#")
	r := &cases.Request{Method: c.operation.Method, Path: path}
	var cookies []string
	var form []input
	for _, p := range c.inputs {
		if p.value == nil {
			continue
		}
		switch p.in {
		case "path":
			text := url.PathEscape(joined(p.value, ","))
			if p.captured != "" {
				text = "${{ " + p.captured + " }}"
			}
			r.Path = strings.ReplaceAll(r.Path, "{"+p.name+"}", text)
		case "query":
			r.Query = append(r.Query, p.fields()...)
		case "header":
			r.Headers = append(r.Headers, field(p.name, strings.Join(strings.Fields(joined(p.value, ",")), " ")))
		case "cookie":
			cookies = append(cookies, p.name+"="+url.PathEscape(joined(p.value, ",")))
		case "formData":
			form = append(form, p)
		case "body":
			form = append(form, c.writeBody(r, p)...)
		}
	}
	if cookies != nil {
		r.Headers = append(r.Headers, field("Cookie", strings.Join(cookies, "; ")))
	}
	c.writeForm(r, form)
	return r
}

// writeBody gives r its body, or returns its members if they make a form.
func (c call) writeBody(r *cases.Request, body input) (form []input) {
	isStructured := body.value.Kind == codec.Object || body.value.Kind == codec.Array
	mediaType := c.mediaType
	switch {
	case body.value.Kind == codec.Object && (strings.HasPrefix(mediaType, formType) || strings.HasPrefix(mediaType, multipartType)):
		properties := body.schema.properties()
		for _, m := range body.value.Members {
			member := input{property: property{name: m.Key}, node: body.node.get("encoding").get(m.Key), value: m.Value}
			if i := slices.IndexFunc(properties, func(p property) bool { return p.name == m.Key }); i >= 0 {
				member.schema = properties[i].schema
			}
			form = append(form, member)
		}
		return form
	case strings.Contains(mediaType, "json"), isStructured:
		if r.JSON = literal(body.value); strings.Contains(mediaType, "*") || mediaType == "application/json" {
			return nil
		}
	default:
		if r.Body = (&cases.Data{Text: placeholder.Literal(body.value.Text)}); strings.Contains(mediaType, "*") {
			mediaType = "application/octet-stream"
		}
	}
	r.Headers = append(r.Headers, field("Content-Type", mediaType))
	return nil
}

func (c call) writeForm(r *cases.Request, form []input) {
	for _, p := range form {
		switch {
		case !strings.HasPrefix(c.mediaType, multipartType):
			r.Form = append(r.Form, p.fields()...)
		case p.value.Kind == codec.Object:
			r.Multipart = append(r.Multipart, cases.Part{Name: p.name, ContentType: "application/json", Data: cases.Data{Text: placeholder.Literal(p.value.JSON())}})
		default:
			for _, f := range p.fields() {
				part := cases.Part{Name: f.Name, Data: cases.Data{Text: f.Value}}
				if p.schema.isFile() || p.schema.item(0).isFile() {
					part.Filename = "example.txt"
				}
				r.Multipart = append(r.Multipart, part)
			}
		}
	}
}

// fields writes a value in a query or a form, in the input's style.
func (p input) fields() (all []cases.Field) {
	style := cmp.Or(p.node.get("style").text(), p.node.get("collectionFormat").text())
	// Lists are exploded by default from version 3 on, where a parameter has no type of its own.
	explode := !p.node.get("type").exists() && (style == "" || style == "form") || style == "multi" || style == "deepObject"
	if given := p.node.get("explode"); given.exists() {
		explode = given.isTrue()
	}
	switch {
	case p.node.get("content").exists():
		return []cases.Field{field(p.name, p.value.JSON())}
	case explode && p.value.Kind == codec.Array:
		for _, item := range p.value.Items {
			all = append(all, field(p.name, item.Plain()))
		}
		return all
	case explode && p.value.Kind == codec.Object:
		for _, m := range p.value.Members {
			if style == "deepObject" {
				m.Key = p.name + "[" + m.Key + "]"
			}
			all = append(all, field(m.Key, m.Value.Plain()))
		}
		return all
	}
	separators := map[string]string{"ssv": " ", "spaceDelimited": " ", "tsv": "\t", "pipes": "|", "pipeDelimited": "|"}
	return []cases.Field{field(p.name, joined(p.value, cmp.Or(separators[style], ",")))}
}

// joined writes a scalar as text, and a list or an object as its parts.
func joined(value *codec.Value, separator string) string {
	if value.Kind != codec.Array && value.Kind != codec.Object {
		return value.Plain()
	}
	var parts []string
	for _, item := range value.Items {
		parts = append(parts, item.Plain())
	}
	for _, m := range value.Members {
		parts = append(parts, m.Key, m.Value.Plain())
	}
	return strings.Join(parts, separator)
}

func field(name, value string) cases.Field {
	return cases.Field{Name: placeholder.Literal(name), Value: placeholder.Literal(value)}
}

// literal returns a copy of value in which nothing is a placeholder.
func literal(value *codec.Value) *codec.Value {
	out := &codec.Value{Kind: value.Kind, Text: placeholder.Literal(value.Text)}
	for _, item := range value.Items {
		out.Items = append(out.Items, literal(item))
	}
	for _, m := range value.Members {
		out.Add(placeholder.Literal(m.Key), literal(m.Value))
	}
	return out
}
