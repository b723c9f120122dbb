package stub

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/remedy"
	"github.com/lockstep/lockstep/internal/rpcwire"
)

// A template is a Reply with its JSON parsed.
type template struct {
	Reply
	json     *Value
	messages []*Value
	details  *Value
	// events holds the JSON of each event, or nil.
	events []*Value
	// literal is set for a handler's reply, which is data and is not expanded.
	literal bool
	// fixed is set when there are no placeholders, so that rendered can be kept.
	fixed    bool
	rendered atomic.Pointer[rendering]
}

// A rendering is a plain HTTP reply, ready to be sent.
type rendering struct {
	status          int
	header, trailer http.Header
	// The content is body, file or chunks.
	body   []byte
	file   string
	chunks []chunk
}

type chunk struct {
	data  []byte
	delay time.Duration
}

// overlay returns top, with what it leaves out taken from base.
func overlay(base, top Reply) Reply {
	if top.contents() == 0 && top.Error == nil && (top.Status == 0 || allowsBody(top.Status)) {
		top.JSON, top.Body, top.File, top.Events, top.Handler = base.JSON, base.Body, base.File, base.Events, base.Handler
		if top.Status == 0 || top.Status == http.StatusOK {
			top.Messages, top.Error = base.Messages, base.Error
		}
		if top.Status == 0 {
			top.WebSocket, top.Raw = base.WebSocket, base.Raw
		}
	}
	// The status and fields of other replies do not apply to one that makes its own.
	if ownHead := top.WebSocket != nil || top.Raw != nil; ownHead && base.WebSocket == nil && base.Raw == nil {
		if base.Status, base.Trailers = 0, nil; top.Raw != nil {
			base.Headers = nil
		}
	}
	top.Status = cmp.Or(top.Status, base.Status)
	top.SetState = cmp.Or(top.SetState, base.SetState)
	top.Delay = cmp.Or(top.Delay, base.Delay)
	top.Fault = cmp.Or(top.Fault, base.Fault)
	top.Headers, top.Trailers = mergeFields(base.Headers, top.Headers), mergeFields(base.Trailers, top.Trailers)
	return top
}

func mergeFields(layers ...map[string][]string) http.Header {
	merged := http.Header{}
	for _, layer := range layers {
		for name, values := range layer {
			merged[http.CanonicalHeaderKey(name)] = values
		}
	}
	return merged
}

func compileReply(reply Reply, route Route) (t *template, err error) {
	if err := reply.check(route); err != nil {
		return nil, err
	}
	t = &template{Reply: reply, events: make([]*Value, len(reply.Events))}
	if reply.JSON != "" {
		if t.json, err = parseJSON("json", reply.JSON); err != nil {
			return nil, err
		}
		t.messages = []*Value{t.json}
	}
	for i, text := range reply.Messages {
		message, err := parseJSON(fmt.Sprintf("message %d", i+1), text)
		if err != nil {
			return nil, err
		}
		t.messages = append(t.messages, message)
	}
	for i, event := range reply.Events {
		if event.JSON == "" {
			continue
		}
		if t.events[i], err = parseJSON(fmt.Sprintf("event %d", i+1), event.JSON); err != nil {
			return nil, err
		}
	}
	if reply.Error != nil && reply.Error.Details != "" {
		if t.details, err = parseJSON("details", reply.Error.Details); err != nil {
			return nil, err
		} else if t.details.Kind != codec.Array {
			return nil, errors.New("details must be a list")
		}
	}
	t.fixed = !slices.ContainsFunc(t.texts(), placeholder.Has)
	return t, nil
}

// texts lists every string that is expanded with the request's values.
func (t *template) texts() []string {
	texts := []string{t.Body, t.File, t.SetState}
	for _, values := range t.Headers {
		texts = append(texts, values...)
	}
	for _, values := range t.Trailers {
		texts = append(texts, values...)
	}
	for _, event := range t.Events {
		texts = append(texts, event.Event, event.ID, event.Data)
	}
	for _, part := range t.Raw {
		texts = append(texts, part.Text)
	}
	for _, action := range t.WebSocket {
		if action.Send != nil {
			texts = appendStrings(append(texts, action.Send.Text), action.Send.Data())
		} else if action.Close != nil {
			texts = append(texts, action.Close.Reason)
		}
	}
	if t.Error != nil {
		texts = appendStrings(append(texts, t.Error.Message), t.details)
	}
	for _, value := range slices.Concat(t.messages, t.events) {
		texts = appendStrings(texts, value)
	}
	return texts
}

func appendStrings(texts []string, value *Value) []string {
	if value == nil {
		return texts
	}
	if value.Kind == codec.String {
		return append(texts, value.Text)
	}
	for _, item := range value.Items {
		texts = appendStrings(texts, item)
	}
	for _, member := range value.Members {
		texts = appendStrings(append(texts, member.Key), member.Value)
	}
	return texts
}

// checkNames finds the placeholders that no request could fill. A nil target has
// names that are not known yet.
func (t *template) checkNames(target *match.Request) error {
	for _, text := range t.texts() {
		if err := placeholder.Check(text); err != nil {
			return err
		}
		for _, name := range placeholder.Names(text) {
			if param, ok := strings.CutPrefix(name, "path."); ok && target != nil && !target.HasName(param) {
				return remedy.Add(fmt.Errorf("${{ %s }} has no value", name), "write {%s} in the route's path", param)
			}
		}
	}
	for _, name := range placeholder.Names(t.Handler) {
		if strings.Contains(name, ".") && fromRequest(name) {
			return remedy.Add(fmt.Errorf("a handler cannot use ${{ %s }}", name), "it reads the request on its stdin")
		}
	}
	return nil
}

// lookup returns a placeholder's value. What the client did not send is empty or null, not an
// error: it is behaviour to compare.
func (c *call) lookup(name string) (*Value, bool) {
	kind, rest, dotted := strings.Cut(name, ".")
	switch {
	case kind == "path" && dotted:
		if i := slices.IndexFunc(c.params, func(f Field) bool { return f.Name == rest }); i >= 0 {
			return codec.NewString(c.params[i].Value), true
		}
	case kind == "query" && dotted:
		return codec.NewString(firstValue(c.record.query(), rest)), true
	case kind == "header" && dotted:
		return codec.NewString(strings.Join(c.headerValues(rest), ", ")), true
	case kind == "json":
		return placeholder.Member(c.message(c.replyIndex), rest), true
	}
	if c.session.options.Vars == nil {
		return nil, false
	}
	return c.session.options.Vars(name)
}

func firstValue(fields []Field, name string) string {
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return fields[i].Value
	}
	return ""
}

// An expander fills in one template and keeps the first error.
type expander struct {
	vars    placeholder.Vars
	literal bool
	err     error
}

func (c *call) expander(t *template) *expander {
	return &expander{vars: c.lookup, literal: t.literal}
}

func (e *expander) text(s string) string {
	if e.literal {
		return s
	}
	text, err := placeholder.Text(s, e.vars)
	e.err = cmp.Or(e.err, err)
	return text
}

// line is text with line breaks and NULs replaced, for a header or a field of an event.
func (e *expander) line(s string) string {
	return strings.NewReplacer("\r", " ", "\n", " ", "\x00", " ").Replace(e.text(s))
}

func (e *expander) value(v *Value) *Value {
	if e.literal {
		return v
	}
	expanded, err := placeholder.JSON(v, e.vars)
	e.err = cmp.Or(e.err, err)
	return cmp.Or(expanded, v)
}

func (e *expander) fields(fields map[string][]string) http.Header {
	header := make(http.Header, len(fields)+2)
	for name, values := range fields {
		for _, value := range values {
			header.Add(name, e.line(value))
		}
	}
	return header
}

// path expands a file's name. A client's value may pick a file, but not lead out
// of the folder that the suite named; then the result is "".
func (e *expander) path(name string) string {
	if e.literal {
		return name
	}
	escapes := false
	path, err := placeholder.Text(name, func(name string) (*Value, bool) {
		value, ok := e.vars(name)
		if ok && fromRequest(name) && slices.Contains(strings.Split(value.Plain(), "/"), "..") {
			escapes = true
		}
		return value, ok
	})
	if e.err = cmp.Or(e.err, err); escapes {
		return ""
	}
	return path
}

func fromRequest(name string) bool {
	kind, _, _ := strings.Cut(name, ".")
	return kind == "path" || kind == "query" || kind == "header" || kind == "json"
}

func (c *call) render(t *template) (*rendering, error) {
	if kept := t.rendered.Load(); kept != nil {
		return kept, nil
	}
	e := c.expander(t)
	r := &rendering{status: cmp.Or(t.Status, http.StatusOK), header: e.fields(t.Headers), trailer: e.fields(t.Trailers)}
	contentType := ""
	switch {
	case t.json != nil:
		r.body, contentType = e.value(t.json).AppendJSON(nil), "application/json"
	case t.Body != "":
		r.body, contentType = []byte(e.text(t.Body)), "text/plain; charset=utf-8"
		if !utf8.Valid(r.body) {
			contentType = "application/octet-stream"
		}
	case t.File != "":
		if r.file = e.path(t.File); e.err == nil && c.lacksFile(t, r.file) {
			return &rendering{status: http.StatusNotFound}, nil
		}
		contentType = typeOfFile(r.file)
	case len(t.Events) > 0:
		for i, event := range t.Events {
			r.chunks = append(r.chunks, chunk{e.event(event, t.events[i]), event.Delay})
		}
		contentType = "text/event-stream"
	}
	if contentType != "" && r.header["Content-Type"] == nil {
		r.header.Set("Content-Type", contentType)
	}
	// A file, or bytes that are not text, are taken to be encoded already.
	if encoding := r.header.Get("Content-Encoding"); encoding != "" && e.err == nil && r.body != nil && utf8.Valid(r.body) {
		r.body, e.err = rpcwire.Compress(encoding, r.body)
	}
	if t.fixed && e.err == nil {
		t.rendered.Store(r)
	}
	return r, e.err
}

func (e *expander) event(event Event, json *Value) []byte {
	name, id := e.line(event.Event), e.line(event.ID)
	data := e.text(event.Data)
	if json != nil {
		data = e.value(json).JSON()
	}
	return codec.AppendEvent(nil, codec.Event{Event: name, ID: id, HasID: event.ID != "", Data: data})
}
