package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// Request sends an HTTP request exactly once, and follows no redirect.
func (v *Conversation) Request(ctx context.Context, spec *cases.Request, sideHeaders []cases.Field) (step observe.Step, err error) {
	r, err := v.buildRequest(spec, sideHeaders)
	if err != nil {
		return step, err
	}
	var extra []observe.Field
	r.interim = noteInterim(&extra)
	start := time.Now()
	response, err := v.do(ctx, r)
	if err != nil {
		return unanswered(ctx, r, start, err)
	}
	raw, exit, err := v.readBody(ctx, response)
	if err != nil {
		return step, err
	}
	if _, reason, _ := strings.Cut(response.Status, " "); reason != "" && !strings.EqualFold(reason, http.StatusText(response.StatusCode)) {
		extra = append(extra, observe.Field{Name: observe.ReasonField, Value: reason})
	}
	if body, ok := response.Body.(*replyBody); ok && body.flaw != "" {
		extra = append(extra, observe.Field{Name: observe.MalformedField, Value: body.flaw})
	}
	reply := &observe.Response{Status: response.StatusCode, Header: append(observe.Fields(response.Header), extra...), Trailer: observe.Fields(response.Trailer)}
	step = observe.Step{Exit: exit, Response: reply, Elapsed: time.Since(start)}
	reply.Body, err = v.decodeBody(&step, reply.Header, raw, observe.BodyOptions{})
	step.Succeeded = step.Exit.Complete() && reply.Status < 400
	return step, err
}

// noteInterim returns the function that adds each 1xx reply to extra.
func noteInterim(extra *[]observe.Field) func(int, http.Header) {
	return func(status int, header http.Header) {
		text := strconv.Itoa(status)
		for _, f := range observe.Fields(header) {
			if f.Name != "date" && f.Name != "server" && f.Name != "content-length" {
				text += "; " + f.Name + ": " + f.Value
			}
		}
		// Libraries and timing decide whether a client is told to go on, or to wait.
		if text != "100" && text != "102" {
			*extra = append(*extra, observe.Field{Name: observe.InterimField, Value: text})
		}
	}
}

func (v *Conversation) buildRequest(spec *cases.Request, sideHeaders []cases.Field) (r request, err error) {
	if r.method, err = placeholder.Text(cmp.Or(spec.Method, http.MethodGet), v.vars); err != nil {
		return r, fmt.Errorf("method: %w", err)
	}
	// Methods and header names share one grammar.
	if !httpguts.ValidHeaderFieldName(r.method) {
		return r, fmt.Errorf("%q cannot be an HTTP method", r.method)
	}
	if r.target, err = v.client.target(spec.Path, spec.Query, v.vars); err != nil {
		return r, err
	}
	if r.header, err = v.header(sideHeaders, spec.Headers); err != nil {
		return r, err
	}
	if r.body, err = v.buildBody(spec, r.header); err != nil {
		return r, fmt.Errorf("the request's body: %w", err)
	}
	if stated := r.header.Get("Content-Length"); stated != "" && stated != strconv.Itoa(len(r.body)) {
		return r, fmt.Errorf("the header Content-Length says %s, but the body has %d bytes; leave the header out", stated, len(r.body))
	}
	return r, nil
}

// target joins the base path, path and query. What the suite wrote is sent as
// it stands, dots and double slashes included, while values are escaped.
func (c *Client) target(path string, query []cases.Field, vars placeholder.Vars) (string, error) {
	base := strings.TrimSuffix(c.base.EscapedPath(), "/")
	escape := escapeValue
	_, isLink := placeholder.Whole(path)
	if isLink {
		escape = nil
	}
	target, err := placeholder.Escaped(path, vars, escape)
	if err != nil {
		return "", fmt.Errorf("path: %w", err)
	}
	switch {
	case target == "*":
		return target, nil
	case strings.HasPrefix(target, "http://") || strings.HasPrefix(target, "https://"):
		rest, own := strings.CutPrefix(target+"/", c.base.Scheme+"://"+c.base.Host+"/")
		if !own {
			return "", fmt.Errorf("path: %s is not on this side, and requests go nowhere else; give a path such as /notes", target)
		}
		target = "/" + strings.TrimSuffix(rest, "/")
	case isLink && strings.HasPrefix(target, base+"/"):
		// A captured Location has the base path already.
	case target == "" || target[0] == '?':
		target = cmp.Or(c.base.EscapedPath(), "/") + target
	case target[0] == '/':
		target = base + target
	case isLink:
		target = base + "/" + escapeValue(target)
	default:
		target = base + "/" + target
	}
	parameters, err := encodeFields(query, vars, escapeValue)
	if err != nil {
		return "", fmt.Errorf("query: %w", err)
	}
	for _, more := range []string{c.base.RawQuery, parameters} {
		if more != "" && strings.Contains(target, "?") {
			target += "&" + more
		} else if more != "" {
			target += "?" + more
		}
	}
	return escapeUnsendable(target), nil
}

// escapeValue is safe both in a path and in a query.
func escapeValue(value string) string {
	if value == "." || value == ".." {
		return strings.Repeat("%2E", len(value))
	}
	return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

func escapeUnsendable(target string) string {
	out := make([]byte, 0, len(target))
	for _, c := range []byte(target) {
		if c <= ' ' || c == 0x7F || c == '#' {
			out = fmt.Appendf(out, "%%%02X", c)
		} else {
			out = append(out, c)
		}
	}
	return string(out)
}

func encodeFields(fields []cases.Field, vars placeholder.Vars, escape func(string) string) (string, error) {
	pairs := make([]string, len(fields))
	for i, f := range fields {
		texts, err := expandAll(vars, f.Name, f.Value)
		if err != nil {
			return "", err
		}
		pairs[i] = escape(texts[0]) + "=" + escape(texts[1])
	}
	return strings.Join(pairs, "&"), nil
}

func expandAll(vars placeholder.Vars, texts ...string) (_ []string, err error) {
	for i := range texts {
		if texts[i], err = placeholder.Text(texts[i], vars); err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// buildBody also gives header its content type. A body that is encoded here is
// compressed as the header says; one given as bytes is left alone.
func (v *Conversation) buildBody(spec *cases.Request, header http.Header) (body []byte, err error) {
	switch {
	case spec.Body != nil:
		return v.read(*spec.Body)
	case spec.JSON != nil:
		var value *codec.Value
		value, err = placeholder.JSON(spec.JSON, v.vars)
		body = value.AppendJSON(nil)
		setDefault(header, "Content-Type", "application/json")
	case spec.Form != nil:
		var form string
		form, err = encodeFields(spec.Form, v.vars, url.QueryEscape)
		body = []byte(form)
		setDefault(header, "Content-Type", "application/x-www-form-urlencoded")
	case spec.Multipart != nil:
		body, err = v.buildMultipart(spec.Multipart, header)
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return rpcwire.Compress(header.Get("Content-Encoding"), body)
}

func (v *Conversation) read(data cases.Data) ([]byte, error) {
	r, err := data.Open(v.vars)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func (v *Conversation) buildMultipart(parts []cases.Part, header http.Header) ([]byte, error) {
	contents := make([][]byte, len(parts))
	for i, part := range parts {
		var err error
		if contents[i], err = v.read(part.Data); err != nil {
			return nil, fmt.Errorf("part %s: %w", part.Name, err)
		}
	}
	media, parameters, err := mime.ParseMediaType(cmp.Or(header.Get("Content-Type"), "multipart/form-data"))
	if err != nil {
		return nil, fmt.Errorf("the header Content-Type: %w", err)
	}
	// Both sides must get the same bytes, so the boundary is not random.
	all := bytes.Join(contents, nil)
	for n := 0; parameters["boundary"] == ""; n++ {
		if boundary := fmt.Sprintf("lockstep-boundary-%d", n); !bytes.Contains(all, []byte(boundary)) {
			parameters["boundary"] = boundary
		}
	}
	header.Set("Content-Type", mime.FormatMediaType(media, parameters))
	var body bytes.Buffer
	w := multipart.NewWriter(&body)
	if err := w.SetBoundary(parameters["boundary"]); err != nil {
		return nil, err
	}
	for i, part := range parts {
		partHeader, err := v.partHeader(part)
		if err != nil {
			return nil, fmt.Errorf("part %s: %w", part.Name, err)
		}
		content, err := w.CreatePart(partHeader)
		if err != nil {
			return nil, err
		}
		content.Write(contents[i])
	}
	err = w.Close()
	return body.Bytes(), err
}

func (v *Conversation) partHeader(part cases.Part) (textproto.MIMEHeader, error) {
	texts, err := expandAll(v.vars, part.Name, part.Filename, part.ContentType)
	if err != nil {
		return nil, err
	}
	// This is how browsers quote names.
	quote := strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A").Replace
	disposition, contentType := `form-data; name="`+quote(texts[0])+`"`, texts[2]
	if texts[1] != "" {
		disposition += `; filename="` + quote(texts[1]) + `"`
		contentType = cmp.Or(contentType, "application/octet-stream")
	}
	if !httpguts.ValidHeaderFieldValue(contentType) {
		return nil, fmt.Errorf("%q cannot be a content type", contentType)
	}
	header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
	if contentType != "" {
		header.Set("Content-Type", contentType)
	}
	return header, nil
}
