package cases

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/expect"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/stub"
)

// numeral writes text as a number if it is one.
func (e *encoder) numeral(text string) *Value {
	if codec.IsNumber(text) {
		return &Value{Kind: codec.Number, Text: text}
	}
	return e.text(text)
}

func (e *encoder) rule(r normalize.Rule) *Value {
	with := e.verbatim(r.With)
	if r.Replace != "" {
		with = cmp.Or(with, codec.NewString(""))
	}
	out := object(
		key("preset", plain(r.Preset)), key("replace", e.verbatim(r.Replace)), key("with", with),
		key("mask", e.text(r.Mask)), key("ignore", e.text(r.Ignore)), key("unordered", e.text(r.Unordered)),
		key("tolerance", e.numeral(r.Tolerance)), key("at", e.text(r.At)),
		key("ignore_files", list(r.IgnoreFiles, e.verbatim)), key("ignore_headers", list(r.IgnoreHeaders, plain)),
		key("compare_headers", list(r.CompareHeaders, plain)), key("ignore_channel", list(r.IgnoreChannel, plain)),
		key("filter", e.suiteScript(r.Filter)), key("in", list(r.In, e.verbatim)), key("reason", e.label(r.Reason)),
	)
	if len(out.Members) == 1 && r.Preset != "" {
		return out.Members[0].Value
	}
	return out
}

func table[T any](entries map[string]T, encode func(T) *Value) *Value {
	return grouped(slices.Sorted(maps.Keys(entries)), func(name string) (string, *Value) { return name, encode(entries[name]) })
}

func (e *encoder) json(text string) *Value {
	if text == "" {
		return nil
	}
	return e.value(must(codec.ParseJSON([]byte(text), 1<<16)))
}

func (e *encoder) stub(c stub.Config) *Value {
	return object(key("routes", list(c.Routes, e.route)), key("protos", list(c.Protos, e.file)), key("proxy", switched(c.Proxy)),
		key("upstream", cmp.Or(e.text(c.Upstream), switched(c.UpstreamAnyHost))))
}

func (e *encoder) route(r stub.Route) *Value {
	when := object(key("query", table(r.When.Query, e.string)), key("headers", table(r.When.Headers, e.string)),
		key("json", table(r.When.JSON, e.json)), key("state", e.text(r.When.State)))
	return object(slices.Concat(
		[]codec.Member{key("match", e.verbatim(r.Match)), key("resource", e.verbatim(r.Resource)), key("rpc", e.text(r.RPC)), key("when", unlessBare(when))},
		e.reply(r.Reply).Members,
		[]codec.Member{key("sequence", list(r.Sequence, e.reply)), key("items", list(r.Items, e.json)), key("id_field", plain(r.IDField)), key("template", e.json(r.Template))},
	)...)
}

func (e *encoder) reply(r stub.Reply) *Value {
	values := func(values []string) *Value {
		if len(values) == 1 {
			return e.string(values[0])
		}
		return cmp.Or(list(values, e.string), codec.NewArray())
	}
	messages := list(r.Messages, e.json)
	if r.Messages != nil {
		messages = cmp.Or(messages, codec.NewArray())
	}
	return object(
		key("status", ifSet(r.Status, integer)), key("headers", table(r.Headers, values)), key("trailers", table(r.Trailers, values)),
		key("json", e.json(r.JSON)), key("body", e.text(r.Body)), key("file", e.file(r.File)),
		key("events", list(r.Events, func(event stub.Event) *Value {
			return object(key("event", e.text(event.Event)), key("id", e.text(event.ID)), key("data", e.text(event.Data)), key("json", e.json(event.JSON)), key("delay", span(event.Delay)))
		})),
		key("messages", messages), key("handler", e.suiteScript(r.Handler)),
		key("error", pointed(r.Error, func(fault stub.RPCError) *Value {
			return object(key("code", plain(fault.Code)), key("message", e.text(fault.Message)))
		})),
		key("set_state", e.text(r.SetState)), key("delay", span(r.Delay)), key("fault", plain(r.Fault)),
	)
}

func (e *encoder) expect(s Expect) *Value {
	named := func(entries []expect.Named) *Value {
		return grouped(entries, func(n expect.Named) (string, *Value) {
			return e.string(n.Name).Text, object(append(e.matchers(n.Text).Members, key("absent", switched(n.Absent)))...)
		})
	}
	request := func(r expect.Request) *Value {
		if r.Body == nil {
			return e.verbatim(r.Match)
		}
		return object(key("match", e.verbatim(r.Match)), key("body", e.matchers(*r.Body)))
	}
	return object(
		key("exit", list(s.Exit, e.numeral)), key("status", list(s.Status, e.numeral)), key("refuses", pointed(s.Refuses, codec.NewBool)),
		key("stdout", pointed(s.Stdout, e.matchers)), key("stderr", pointed(s.Stderr, e.matchers)),
		key("body", pointed(s.Body, e.matchers)), key("answer", pointed(s.Answer, e.matchers)),
		key("headers", named(s.Headers)), key("files", named(s.Files)), key("state", named(s.State)),
		key("traffic", pointed(s.Traffic, func(t expect.Traffic) *Value {
			return object(key("contains", list(t.Contains, request)), key("not_contains", list(t.NotContains, request)), key("max_repeats", pointed(t.MaxRepeats, integer)))
		})),
		key("within", span(s.Within)),
		key("judge", list(s.Judges, func(j expect.Judge) *Value {
			least := pointed(j.Min, func(least float64) *Value { return e.numeral(strconv.FormatFloat(least, 'f', -1, 64)) })
			return object(key("command", e.suiteScript(j.Command)), key("rubric", e.text(j.Rubric)), key("min", least), key("human", switched(j.Human)))
		})),
	)
}

func (e *encoder) matchers(t expect.Text) *Value {
	return object(
		key("equals", pointed(t.Equals, e.string)),
		key("contains", list(t.Contains, e.text)), key("not_contains", list(t.NotContains, e.text)),
		key("matches", list(t.Matches, e.verbatim)), key("not_matches", list(t.NotMatches, e.verbatim)),
		key("json", grouped(t.JSON, func(j expect.JSON) (string, *Value) {
			want := object(key("equals", e.value(j.Equals)), key("near", e.value(j.Near)), key("within", e.value(j.Within)),
				key("min", e.value(j.Min)), key("max", e.value(j.Max)), key("one_of", list(j.OneOf, e.value)), key("shape", e.value(j.Shape)))
			if len(want.Members) == 1 && j.Equals != nil && want.Get("equals").Kind < codec.Array {
				want = want.Get("equals")
			}
			return e.string(j.Path).Text, want
		})),
	)
}
