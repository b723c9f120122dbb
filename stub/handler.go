package stub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/placeholder"
	"github.com/lockstep/lockstep/internal/shell"
)

// maxHandlers keeps a client with many connections from starting as many
// processes.
const maxHandlers = 16

// runHandler returns the reply that a route's script prints. The route's own fields, such as
// status, are the defaults.
func (c *call) runHandler(r *route, t *template) (*template, error) {
	e := c.expander(t)
	base := Reply{Status: t.Status, Headers: e.fields(t.Headers), Trailers: e.fields(t.Trailers), Delay: t.Delay, Fault: t.Fault}
	if t.Error != nil {
		base.Error = &RPCError{Code: t.Error.Code, Message: e.text(t.Error.Message)}
		if t.details != nil {
			base.Error.Details = e.value(t.details).JSON()
		}
	}
	c.awaitRequest(c.session.quietTimeout)
	input, err := c.handlerInput()
	if err = cmp.Or(e.err, err); err != nil {
		return nil, err
	}

	s := c.session
	run := s.options.Handler
	if run == nil {
		run = s.runScript
	}
	var output []byte
	c.waitOutside(func() {
		s.handlers <- struct{}{}
		defer func() { <-s.handlers }()
		output, err = run(s.ctx, t.Handler, append(input.AppendJSON(nil), '\n'))
	})
	if err != nil {
		return nil, fmt.Errorf("handler: %w", err)
	}

	reply, err := readReply(output, s.options.Dir)
	if err == nil {
		t, err = compileReply(overlay(base, reply), r.Route)
	}
	if err != nil {
		return nil, fmt.Errorf("the handler's output: %w", err)
	}
	t.literal = true
	return t, nil
}

func (s *Session) runScript(ctx context.Context, script string, stdin []byte) ([]byte, error) {
	text, env, err := placeholder.Script(script, s.options.Vars)
	if err != nil {
		return nil, err
	}
	watch := shell.HostWatch()
	defer watch.Tools()
	if text, err = watch.Insert(text); err != nil {
		return nil, err
	}
	var folder string
	defer func() { os.RemoveAll(folder) }()
	words, err := shell.Command(text, true, func(script string) (path string, err error) {
		if folder, err = os.MkdirTemp("", "lockstep-handler-"); err != nil {
			return "", err
		}
		path = filepath.Join(folder, "handler")
		return path, os.WriteFile(path, []byte(script), 0o600)
	})
	if err != nil {
		return nil, err
	}
	if last := len(words) - 1; folder != "" {
		// Unlike Linux, a handler's #! line takes several arguments: "#!/usr/bin/env python3 -u".
		words = append(strings.Fields(strings.Join(words[:last], " ")), words[last])
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = s.options.Dir, append(os.Environ(), env...), bytes.NewReader(stdin), &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return output, cmp.Or(watch.Err(), watch.Complaint(stderr.Bytes(), false))
	}
	if tail := bytes.TrimSpace(stderr.Bytes()[max(0, stderr.Len()-2000):]); len(tail) > 0 {
		return nil, fmt.Errorf("%w: %s", err, tail)
	}
	return nil, err
}

func (c *call) handlerInput() (*Value, error) {
	request := c.request()
	data, err := request.Body.Bytes.Bytes()
	if err != nil {
		return nil, err
	}
	input := codec.NewObject().
		Add("method", codec.NewString(request.Method)).
		Add("origin", textValue(request.Origin)).
		Add("path", textValue(request.Path)).
		Add("params", fieldsValue(c.params)).
		Add("query", fieldsValue(request.Query)).
		Add("headers", fieldsValue(request.Header)).
		Add("state", textValue(c.state)).
		Add("json", cmp.Or(c.message(0), &Value{Kind: codec.Null}))
	if c.isEnveloped() && request.Body.Data != nil {
		input.Add("messages", request.Body.Data)
	}
	if utf8.Valid(data) {
		return input.Add("body", codec.NewString(string(data))), nil
	}
	return input.Add("body_base64", codec.NewString(base64.StdEncoding.EncodeToString(data))), nil
}

func textValue(text string) *Value { return codec.NewString(strings.ToValidUTF8(text, "\uFFFD")) }

// fieldsValue maps each name to its value, or to a list if it has several.
func fieldsValue(fields []observe.Field) *Value {
	object := codec.NewObject()
	places := map[string]*Value{}
	for _, f := range fields {
		switch seen := places[f.Name]; {
		case seen == nil:
			places[f.Name] = textValue(f.Value)
			object.Add(textValue(f.Name).Text, places[f.Name])
		case seen.Kind == codec.String:
			*seen = *codec.NewArray(codec.NewString(seen.Text), textValue(f.Value))
		default:
			seen.Items = append(seen.Items, textValue(f.Value))
		}
	}
	return object
}

// A replyReader reads the keys of a reply from JSON, and keeps the first error.
type replyReader struct{ err error }

func readReply(output []byte, dir string) (Reply, error) {
	document, err := codec.ParseJSON(output, 0)
	if err != nil {
		return Reply{}, fmt.Errorf(`%w; print one object such as {"status": 200, "json": {}}`, err)
	}
	var r replyReader
	r.keys(document, "a reply", "status", "headers", "trailers", "json", "body", "body_base64", "file",
		"events", "messages", "raw", "error", "set_state", "delay", "fault")
	reply := Reply{
		Headers:  r.fields(document, "headers"),
		Trailers: r.fields(document, "trailers"),
		Body:     r.text(document, "body"),
		File:     r.text(document, "file"),
		SetState: r.text(document, "set_state"),
		Delay:    r.duration(document, "delay"),
		Fault:    r.text(document, "fault"),
	}
	if status := r.text(document, "status"); status != "" {
		if reply.Status, err = strconv.Atoi(status); err != nil {
			r.fail("status %q is not a whole number", status)
		}
	}
	if encoded := r.text(document, "body_base64"); encoded != "" {
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || reply.Body != "" {
			r.fail("body_base64 must be base64, and stand in place of body")
		}
		reply.Body = string(data)
	}
	if reply.File != "" && !filepath.IsAbs(reply.File) {
		reply.File = filepath.Join(dir, reply.File)
	}
	if value := document.Get("json"); value != nil {
		reply.JSON = value.JSON()
	}
	for _, message := range r.member(document, "messages", codec.Array).Items {
		reply.Messages = append(reply.Messages, message.JSON())
	}
	for _, event := range r.member(document, "events", codec.Array).Items {
		reply.Events = append(reply.Events, r.event(event))
	}
	if value := document.Get("raw"); value != nil && value.Kind != codec.Null {
		reply.Raw = []RawPart{}
		for _, part := range r.member(document, "raw", codec.Array).Items {
			reply.Raw = append(reply.Raw, r.rawPart(part))
		}
	}
	if value := document.Get("error"); value != nil && value.Kind != codec.Null {
		r.keys(value, "error", "code", "message", "details")
		reply.Error = &RPCError{Code: r.text(value, "code"), Message: r.text(value, "message"), Details: r.member(value, "details", codec.Array).JSON()}
	}
	return reply, r.err
}

func (r *replyReader) fail(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

func (r *replyReader) keys(object *Value, what string, known ...string) {
	if object.Kind != codec.Object {
		r.fail("%s must be an object, not a %s", what, object.Kind)
	}
	for _, member := range object.Members {
		if !slices.Contains(known, member.Key) {
			r.fail("unknown key %q in %s, which may have %s", member.Key, what, strings.Join(known, ", "))
		}
	}
}

func (r *replyReader) scalar(value *Value, key string) string {
	if value == nil || value.Kind == codec.Null {
		return ""
	} else if value.Kind == codec.Array || value.Kind == codec.Object {
		r.fail("%s must be text, not an %s", key, value.Kind)
	}
	return value.Plain()
}

func (r *replyReader) text(object *Value, key string) string { return r.scalar(object.Get(key), key) }

func (r *replyReader) member(object *Value, key string, kind codec.Kind) *Value {
	value := object.Get(key)
	if value == nil || value.Kind == codec.Null {
		return &Value{Kind: kind}
	} else if value.Kind != kind {
		r.fail("%s must be an %s", key, kind)
	}
	return value
}

func (r *replyReader) fields(object *Value, key string) map[string][]string {
	fields := map[string][]string{}
	for _, member := range r.member(object, key, codec.Object).Members {
		values := []*Value{member.Value}
		if member.Value.Kind == codec.Array {
			values = member.Value.Items
		}
		for _, value := range values {
			fields[member.Key] = append(fields[member.Key], r.scalar(value, key+"."+member.Key))
		}
	}
	return fields
}

func (r *replyReader) duration(object *Value, key string) time.Duration {
	text := cmp.Or(r.text(object, key), "0")
	delay, err := time.ParseDuration(text)
	if err != nil {
		r.fail(`%s %q is not a duration such as "250ms"`, key, text)
	}
	return delay
}

func (r *replyReader) rawPart(value *Value) RawPart {
	if value.Kind == codec.String {
		return RawPart{Text: value.Text}
	}
	r.keys(value, "a part of raw", "text", "base64", "pause")
	data, err := base64.StdEncoding.DecodeString(r.text(value, "base64"))
	if err != nil {
		r.fail("a part of raw has invalid base64")
	}
	return RawPart{Text: r.text(value, "text"), Bytes: data, Pause: r.duration(value, "pause")}
}

func (r *replyReader) event(value *Value) Event {
	if value.Kind == codec.String {
		return Event{Data: value.Text}
	}
	r.keys(value, "an event", "event", "id", "data", "json", "delay")
	event := Event{Event: r.text(value, "event"), ID: r.text(value, "id"), Delay: r.duration(value, "delay")}
	if data := value.Get("data"); data != nil {
		event.Data = data.Plain()
	}
	if data := value.Get("json"); data != nil {
		event.JSON = data.JSON()
	}
	return event
}
