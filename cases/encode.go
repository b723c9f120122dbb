package cases

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/placeholder"
)

// An encoder is a decoder's inverse: it gives the tree that loads as a case. Its
// writers return nil for what need not be written, and leave through fail.
type encoder struct {
	// path rewrites the path of a file that a case reads; word, each word of a
	// script that runs in the suite's folder. Either may be nil.
	path, word func(string) string
	// suite, unless empty, is the way from the new file's folder to the suite's.
	suite string
	// hide masks secrets, and secrets collects the names of those that it found.
	hide    func(string) string
	secrets []string
	// matrix has the values of the current case, which are written in. Those
	// that cannot be are collected in unfilled.
	matrix   []Binding
	unfilled []string
}

// object builds a mapping of those entries that have a value.
func object(entries ...codec.Member) *Value {
	return codec.NewObject(slices.DeleteFunc(entries, func(m codec.Member) bool { return m.Value == nil })...)
}

func key(name string, value *Value) codec.Member { return codec.Member{Key: name, Value: value} }

func unlessBare(v *Value) *Value {
	if len(v.Members) == 0 {
		return nil
	}
	return v
}

func list[T any](values []T, encode func(T) *Value) *Value {
	if len(values) == 0 {
		return nil
	}
	array := codec.NewArray()
	for _, value := range values {
		array.Items = append(array.Items, cmp.Or(encode(value), codec.NewString("")))
	}
	return array
}

func pointed[T any](value *T, encode func(T) *Value) *Value {
	if value == nil {
		return nil
	}
	return encode(*value)
}

func ifSet[T comparable](value T, encode func(T) *Value) *Value {
	var zero T
	if value == zero {
		return nil
	}
	return encode(value)
}

func plain(text string) *Value { return ifSet(text, codec.NewString) }
func switched(on bool) *Value  { return ifSet(on, codec.NewBool) }
func integer(n int) *Value     { return codec.NewInt(int64(n)) }

func span(d time.Duration) *Value {
	return ifSet(d, func(d time.Duration) *Value { return codec.NewString(d.String()) })
}

func unless(text, usual string) *Value {
	if text == usual {
		return nil
	}
	return plain(text)
}

func (e *encoder) string(text string) *Value {
	return codec.NewString(e.finish(placeholder.Fill(text, lookup(e.matrix), nil)))
}

func (e *encoder) text(text string) *Value { return ifSet(text, e.string) }

// verbatim is for text in which a value is escaped or is a variable, and so
// cannot simply be written in.
func (e *encoder) verbatim(text string) *Value {
	for _, name := range placeholder.Names(text) {
		if !slices.Contains(e.unfilled, name) {
			e.unfilled = append(e.unfilled, name)
		}
	}
	return plain(e.finish(text))
}

func (e *encoder) finish(text string) string {
	if e.suite != "" {
		const mark = "\x00suite\x00"
		text = strings.ReplaceAll(placeholder.Fill(text, lookup([]Binding{{"suite", codec.NewString(mark)}}), nil), mark, "${{ suite }}/"+e.suite)
	}
	return e.conceal(text)
}

// conceal writes each secret in text as its variable.
func (e *encoder) conceal(text string) string {
	if e.hide == nil {
		return text
	}
	masked := e.hide(text)
	if masked == text {
		return text
	}
	parts := strings.Split(masked, "<secret:")
	for i, part := range parts[1:] {
		name, rest, _ := strings.Cut(part, ">")
		if !isVariableName(name) || strings.HasSuffix(parts[i], "$") {
			fail(fmt.Errorf("the case holds <secret:%s>, which no placeholder can stand for; give the secret in plain form, or as ${{ env.NAME }}", name))
		}
		if parts[i+1] = "${{ env." + name + " }}" + rest; !slices.Contains(e.secrets, name) {
			e.secrets = append(e.secrets, name)
		}
	}
	return strings.Join(parts, "")
}

// label is for text in which no placeholder expands.
func (e *encoder) label(text string) *Value {
	if e.hide != nil {
		text = e.hide(text)
	}
	return plain(text)
}

func (e *encoder) file(path string) *Value {
	if e.path != nil && path != "" {
		path = e.path(placeholder.Fill(path, lookup(e.matrix), nil))
	}
	return e.text(path)
}

func (e *encoder) suiteScript(script string) *Value {
	if e.word != nil {
		script = replaceWords(script, e.word)
	}
	return e.verbatim(script)
}

func (e *encoder) value(v *Value) *Value {
	if v == nil {
		return nil
	}
	out := &Value{Kind: v.Kind, Text: v.Text}
	if v.Kind == codec.String {
		name, whole := placeholder.Whole(v.Text)
		if bound, found := lookup(e.matrix)(name); whole && found {
			return escapeValue(bound)
		}
		return e.string(v.Text)
	}
	for _, item := range v.Items {
		out.Items = append(out.Items, e.value(item))
	}
	for _, m := range v.Members {
		out.Add(e.string(m.Key).Text, e.value(m.Value))
	}
	return out
}

// escapeValue returns the value that expands to v.
func escapeValue(v *Value) *Value { return mapStrings(v, placeholder.Literal) }

func mapStrings(v *Value, change func(string) string) *Value {
	out := &Value{Kind: v.Kind, Text: v.Text}
	if v.Kind == codec.String {
		out.Text = change(v.Text)
	}
	for _, item := range v.Items {
		out.Items = append(out.Items, mapStrings(item, change))
	}
	for _, m := range v.Members {
		out.Add(change(m.Key), mapStrings(m.Value, change))
	}
	return out
}

// grouped writes entries by name, with a list for a name that is repeated.
func grouped[T any](entries []T, encode func(T) (string, *Value)) *Value {
	if entries == nil {
		return nil
	}
	out := codec.NewObject()
	for _, entry := range entries {
		switch name, value := encode(entry); {
		case out.Get(name) == nil:
			out.Add(name, value)
		case out.Get(name).Kind == codec.Array:
			out.Get(name).Items = append(out.Get(name).Items, value)
		default:
			*out.Get(name) = *codec.NewArray(new(*out.Get(name)), value)
		}
	}
	return out
}

func (e *encoder) fields(fields []Field) *Value {
	return grouped(fields, func(f Field) (string, *Value) { return e.string(f.Name).Text, e.string(f.Value) })
}

func (e *encoder) scripts(fields []Field) *Value {
	return grouped(fields, func(f Field) (string, *Value) { return f.Name, e.verbatim(f.Value) })
}

func (e *encoder) env(env []Variable) *Value {
	return grouped(env, func(v Variable) (string, *Value) {
		if v.Unset {
			return v.Name, &Value{Kind: codec.Null}
		}
		return v.Name, e.string(v.Value)
	})
}

// data writes content, as bare text unless more keys go with it.
func (e *encoder) data(d Data, more ...codec.Member) *Value {
	content := key("text", e.string(d.Text))
	if d.File != "" {
		content = key("file", e.file(d.File))
	} else if len(d.Bytes) > 0 {
		if e.hide != nil && e.hide(string(d.Bytes)) != string(d.Bytes) {
			fail(errors.New("the case holds a secret in binary data, where no placeholder can stand for it; give that data as {file: PATH}"))
		}
		content = key("base64", codec.NewString(base64.StdEncoding.EncodeToString(d.Bytes)))
	}
	long := object(append([]codec.Member{content}, more...)...)
	if len(long.Members) == 1 && content.Key == "text" {
		return content.Value
	}
	return long
}

func (e *encoder) testCase(c *Case) *Value {
	e.matrix, e.unfilled = c.Matrix, nil
	literal := func(text string) *Value { return e.label(placeholder.Literal(text)) }
	out := object(
		key("id", literal(c.ID)), key("notes", e.label(c.Notes)), key("tags", list(c.Tags, literal)), key("surface", literal(c.Surface)),
		key("family", unless(c.Family, "functional")), key("severity", unless(c.Severity, "medium")),
		key("failure_ids", list(c.FailureIDs, literal)), key("on_fail", unless(c.OnFail, defaultAdvice(c.Family))),
		key("skip", e.label(c.Skip)),
		key("requires", pointed(c.Requires, func(r Requires) *Value {
			return object(key("env", list(r.Env, plain)), key("commands", list(r.Commands, plain)), key("os", list(r.OS, plain)), key("script", e.suiteScript(r.Script)))
		})),
	)
	if first := c.Steps[0]; len(c.Steps) == 1 && cmp.Or(first.ID, "1") == "1" && first.Env == nil && first.Timeout == 0 && first.Expect == nil {
		out.Members = append(out.Members, e.step(first, "1").Members...)
	} else {
		out.Add("steps", e.steps(c.Steps))
	}
	out.Members = append(out.Members, object(
		key("files", grouped(c.Files, func(f File) (string, *Value) {
			if f.Link != "" {
				return e.string(f.Path).Text, object(key("link", e.text(f.Link)))
			}
			return e.string(f.Path).Text, e.data(f.Data, key("mode", pointed(f.Mode, func(mode uint32) *Value { return plain(fmt.Sprintf("%04o", mode)) })))
		})),
		key("fixtures", list(c.Fixtures, e.file)), key("env", e.env(c.Env)), key("pass_env", list(c.PassEnv, plain)),
		key("setup", e.verbatim(c.Setup)), key("observe", e.scripts(c.Observe)), key("cleanup", e.verbatim(c.Cleanup)),
		key("timeout", span(c.Timeout)), key("settle", span(c.Settle)),
		key("repeat", ifSet(c.Repeat, integer)), key("recheck", pointed(c.Recheck, integer)),
		key("live", pointed(c.Live, codec.NewBool)), key("serial", pointed(c.Serial, codec.NewBool)),
		key("compare", ifSet(c.ExpectOnly, func(bool) *Value { return codec.NewBool(false) })),
		key("normalize", list(c.Normalize, e.rule)), key("stub", pointed(c.Stub, e.stub)), key("expect", pointed(c.Expect, e.expect)),
	).Members...)
	matrix := codec.NewObject()
	for _, b := range c.Matrix {
		if slices.Contains(e.unfilled, b.Name) {
			matrix.Add(b.Name, codec.NewArray(escapeValue(b.Value)))
		}
	}
	if len(matrix.Members) > 0 {
		out.Add("matrix", matrix)
	}
	return out
}

func (e *encoder) steps(steps []Step) *Value {
	number := 0
	return list(steps, func(step Step) *Value {
		number++
		return e.step(step, strconv.Itoa(number))
	})
}

func (e *encoder) step(s Step, number string) *Value {
	var args []*Value
	for _, arg := range s.Args {
		name, whole := placeholder.Whole(arg)
		if bound, found := lookup(e.matrix)(name); whole && found && bound.Kind == codec.Array {
			for _, item := range bound.Items {
				args = append(args, codec.NewString(placeholder.Literal(item.Plain())))
			}
			continue
		}
		args = append(args, e.string(arg))
	}
	var streams []string
	for i, on := range []bool{s.TTY.Stdin, s.TTY.Stdout, s.TTY.Stderr} {
		if on {
			streams = append(streams, []string{"stdin", "stdout", "stderr"}[i])
		}
	}
	return object(
		key("id", unless(s.ID, number)),
		key("args", list(args, func(arg *Value) *Value { return arg })), key("shell", e.verbatim(s.Shell)),
		key("request", pointed(s.Request, e.request)), key("rpc", pointed(s.RPC, e.rpc)),
		key("send", pointed(s.Send, func(s Send) *Value {
			return object(key("method", e.text(s.Method)), key("params", e.value(s.Params)), key("notify", switched(s.Notify)))
		})),
		key("input", e.value(s.Input)),
		key("stdin", ifSet(!s.Stdin.isEmpty(), func(bool) *Value { return e.data(s.Stdin) })),
		key("tty", list(streams, plain)), key("close_stdout", switched(s.CloseStdout)),
		key("signal", pointed(s.Signal, func(s Signal) *Value {
			return object(key("name", plain(s.Name)), key("after", cmp.Or(span(s.After), ifSet(s.On == "", func(bool) *Value { return plain("0s") }))), key("on", e.text(s.On)))
		})),
		key("env", e.env(s.Env)), key("timeout", span(s.Timeout)), key("capture", grouped(s.Capture, e.capture)),
		key("eventually", span(s.Eventually)), key("expect", pointed(s.Expect, e.expect)),
	)
}

func (e *encoder) capture(c Capture) (string, *Value) {
	if reflect.DeepEqual(c, Capture{Name: c.Name, JSON: c.JSON}) {
		return c.Name, e.text(c.JSON)
	}
	return c.Name, object(key("json", e.text(c.JSON)), key("regex", e.verbatim(c.Regex)), key("header", plain(c.Header)),
		key("secret", switched(c.Secret)), key("volatile", cmp.Or(list(c.At, e.text), switched(c.Volatile))))
}

func (e *encoder) request(r Request) *Value {
	out := object(
		key("method", e.text(cmp.Or(r.Method, "GET"))), key("path", e.verbatim(r.Path)),
		key("query", e.fields(r.Query)), key("headers", e.fields(r.Headers)),
		key("json", e.value(r.JSON)), key("body", pointed(r.Body, func(d Data) *Value { return e.data(d) })), key("form", e.fields(r.Form)),
		key("multipart", grouped(r.Multipart, func(p Part) (string, *Value) {
			return e.string(p.Name).Text, e.data(p.Data, key("filename", e.text(p.Filename)), key("content_type", e.text(p.ContentType)))
		})),
	)
	if len(out.Members) == 2 && out.Members[1].Key == "path" && strings.TrimSpace(r.Path) == r.Path {
		return codec.NewString(out.Get("method").Text + " " + out.Get("path").Text)
	}
	return out
}

func (e *encoder) rpc(r RPC) *Value {
	messages := key("messages", cmp.Or(list(r.Messages, e.value), codec.NewArray()))
	if len(r.Messages) == 1 {
		messages = key("message", messages.Value.Items[0])
	}
	return object(key("method", e.text(r.Method)), key("protocol", unless(e.string(r.Protocol).Text, "connect")), key("codec", e.text(r.Codec)),
		key("headers", e.fields(r.Headers)), messages, key("stream", switched(r.Stream)), key("protos", list(r.Protos, e.file)))
}
