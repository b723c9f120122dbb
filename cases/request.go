package cases

import (
	"cmp"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases/internal/source"
	"github.com/lockstep/lockstep/internal/keys"
	"github.com/lockstep/lockstep/internal/placeholder"
)

var bodyKeys = []string{"json", "body", "form", "multipart"}

// longForm turns `request: GET /x`, `rpc: a.B/C` or `send: ping` into a mapping.
func longForm(key string, n *node) *node {
	if n.Kind != source.Scalar {
		return n
	}
	long := n.Derive(source.Map)
	add := func(key, text string) {
		long.Pairs = append(long.Pairs, source.Pair{Key: n.String(key), Value: n.String(text)})
	}
	text := strings.TrimSpace(n.Text)
	space := strings.IndexAny(cover(text), " \t")
	switch {
	case key != "request":
		add("method", text)
	case space < 0 || strings.HasPrefix(text, "/"):
		add("path", text)
	default:
		add("method", text[:space])
		add("path", strings.TrimSpace(text[space:]))
	}
	return long
}

func (d *decoder) request(n *node) *Request {
	n = longForm("request", n)
	d.mapping(n, keys.Request)
	path := d.require(n, "path", "request: {method: GET, path: /notes}")
	r := &Request{Method: "GET", Path: d.text(path), Query: d.fields(n.Get("query")), Headers: d.headers(n.Get("headers"))}
	if isURL(r.Path) {
		fail(d.errorf(path, "a request names a whole URL").Hint("give only its path; each side has its own address"))
	} else if !strings.HasPrefix(r.Path, "/") && !strings.HasPrefix(r.Path, "${{") && r.Path != "*" {
		fail(d.errorf(path, `the path %q does not start with "/"`, r.Path).Hint("write a request as GET /notes"))
	}
	if body := d.one(n, bodyKeys...); body.Key != nil {
		switch r.Method = "POST"; body.Key.Text {
		case "json":
			r.JSON = d.value(body.Value)
		case "body":
			r.Body = new(d.data(body.Value, keys.Data))
		case "form":
			r.Form = append([]Field{}, d.fields(body.Value)...)
		case "multipart":
			r.Multipart = d.multipart(body.Value)
		}
	}
	if method := n.Get("method"); method != nil {
		if r.Method = d.text(method); !placeholder.Has(r.Method) {
			if r.Method = strings.ToUpper(r.Method); !httpguts.ValidHeaderFieldName(r.Method) {
				fail(d.errorf(method, "%q is not an HTTP method", method.Text).Hint("use one such as GET or POST"))
			}
		}
	}
	return r
}

func (d *decoder) headers(n *node) []Field {
	fields := d.fields(n)
	for _, p := range d.pairs(n) {
		if !placeholder.Has(p.Key.Text) && !httpguts.ValidHeaderFieldName(p.Key.Text) {
			fail(d.errorf(p.Key, "%q is not a header's name", p.Key.Text).Hint(`use letters, digits and "-"`))
		}
		for _, value := range items(p.Value) {
			if !httpguts.ValidHeaderFieldValue(value.Text) {
				fail(d.errorf(value, "the header %s holds a line break or a control character", p.Key.Text).Hint("write it on one line"))
			}
		}
	}
	return fields
}

func (d *decoder) multipart(n *node) []Part {
	parts := []Part{}
	for _, p := range d.pairs(n) {
		if isUnset(p.Value) {
			continue
		}
		for _, item := range items(p.Value) {
			part := Part{Name: d.text(p.Key), Data: d.data(item, keys.Part), Filename: d.text(item.Get("filename")), ContentType: d.text(item.Get("content_type"))}
			if part.Data.File != "" {
				part.Filename = cmp.Or(part.Filename, d.baseName(part.Data.File))
			}
			parts = append(parts, part)
		}
	}
	return parts
}

// baseName is the last element of a path, which a glob's value may end.
func (d *decoder) baseName(path string) string {
	base := filepath.Base(path)
	if name, whole := placeholder.Whole(base); whole {
		if name = strings.TrimSuffix(name, ".abs") + ".name"; d.scope.inMatrix(name) {
			return "${{ " + name + " }}"
		}
	}
	return base
}

func (d *decoder) rpc(n *node) *RPC {
	n = longForm("rpc", n)
	d.mapping(n, keys.RPC)
	method := d.require(n, "method", "rpc: {method: notes.v1.Notes/Get}")
	r := &RPC{
		Method:   strings.TrimPrefix(d.text(method), "/"),
		Protocol: cmp.Or(d.openChoice(n.Get("protocol"), "protocol", []string{"connect", "grpc", "grpc-web"}), "connect"),
		Codec:    d.openChoice(n.Get("codec"), "codec", []string{"json", "proto"}),
		Headers:  d.headers(n.Get("headers")),
		Stream:   d.boolean(n.Get("stream")),
		Protos:   d.protoFiles(n.Get("protos")),
	}
	if !strings.Contains(r.Method, "/") && !placeholder.Has(r.Method) {
		fail(d.errorf(method, "%q is not an RPC method", r.Method).Hint("write it as package.Service/Method"))
	}
	switch p := d.one(n, "message", "messages"); {
	case p.Key == nil:
		r.Messages = []*Value{d.value(n.Derive(source.Map))}
	case p.Key.Text == "message":
		r.Messages = []*Value{d.value(p.Value)}
	default:
		d.want(p.Value, source.List, `list the messages, or give one under "message"`)
		r.Messages = each(p.Value, d.value)
	}
	if r.Protos == nil {
		r.Protos = d.protos
	}
	return r
}

// openChoice is choice where a placeholder may stand.
func (d *decoder) openChoice(n *node, what string, choices []string) string {
	if !placeholder.Has(d.raw(n)) {
		return d.choice(n, what, choices)
	}
	d.whenKnown(d.text(n), func(text string) { d.choice(n.String(text), what, choices) })
	return n.Text
}

func (d *decoder) send(n *node) *Send {
	n = longForm("send", n)
	d.mapping(n, keys.Send)
	return &Send{
		Method: d.filled(d.require(n, "method", "send: {method: tools/list}")),
		Params: d.value(n.Get("params")),
		Notify: d.boolean(n.Get("notify")),
	}
}
