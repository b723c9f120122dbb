package normalize

import (
	"fmt"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestBuiltInEquivalencesAreListed(t *testing.T) {
	asked := func(query string) *Observation {
		return with(sent(request("/", "")), func(o *Observation) { o.Traffic[0].Query = observe.QueryFields(query) })
	}
	for _, row := range []struct {
		a, b *Observation
		want string
	}{
		{answered(`{"n":15000}`), answered(`{"n":15000.0}`), "number spelling: $.n: 15000 | 15000.0"},
		{answered(`[{"a":1,"b":2}]`), answered(`[{"b":2,"a":1}]`), "member order: $[0]: a, b | b, a"},
		{answered(`[1,2]`, "content-length: 5"), answered(`[1, 2]`, "content-length: 6"), "body layout: : [1,2] | [1, 2]"},
		{answered("", "server: a"), answered(""), "ignored header: header server: a | "},
		{answered("", "date: Thu, 06 Mar 2031 14:30:20 GMT"), answered("", "date: Thu, 06 Mar 2031 14:30:21 GMT"), ""},
		{answered("", "date: Thu, 06 Mar 2031 14:30:20 GMT"), answered("", "date: 0"), "ignored header: header date: Thu, 06 Mar 2031 14:30:20 GMT | 0"},
		{answered("1", "content-encoding: gzip"), answered("1"), "compression: header content-encoding: gzip | "},
		{answered("1", "content-type: text/json"), answered("1", "content-type: Text/JSON"), "content type spelling: header content-type: text/json | Text/JSON"},
		{
			sentHeaders("content-type: multipart/mixed; boundary=a"), sentHeaders("content-type: multipart/mixed; boundary=b"),
			"multipart boundary: #1 header content-type: multipart/mixed; boundary=a | multipart/mixed; boundary=b",
		},
		{sentHeaders("cookie: a=1; b=2"), sentHeaders("cookie: b=2; a=1"), "cookie order: #1 header cookie: a=…; b=… | b=…; a=…"},
		{sent(request("/%c3", "")), sent(request("/%C3", "")), "URL escapes: #1 path: /%c3 | /%C3"},
		{asked("a=1&b=2"), asked("b=2&a=1"), "query order: #1 query: a, b | b, a"},
	} {
		out := apply(t, noSecrets, nil, row.a, row.b)
		got := ""
		for _, h := range slices.DeleteFunc(out.Hidden, func(h Hidden) bool { return h.Rule != BuiltIn }) {
			got += fmt.Sprintf("%s: %s: %s | %s", h.Reason, h.Path, h.Oracle, h.Candidate)
		}
		if !out.same() || got != row.want {
			t.Errorf("same is %v\n got %s\nwant %s", out.same(), got, row.want)
		}
	}
}

func TestSpellings(t *testing.T) {
	status := func(code int, o *Observation) *Observation {
		return with(o, func(o *Observation) { o.Steps[0].Response.Status = code })
	}
	checkVerdicts(t, noSecrets, []verdictCase{
		{"number_spelling in a body", presets("number_spelling"), answered(`[15000]`), answered(`[1.5e4]`), false},
		{"it leaves the order of members alone", presets("number_spelling"), answered(`{"a":1.0,"b":2}`), answered(`{"b":2,"a":1.0}`), true},
		{"it may come before the decoder", presets("number_spelling", "json"), printed(`[1]`), printed(`[1.0]`), false},
		{"it keeps to its channel", []Rule{{Preset: "number_spelling", In: []string{"stdout"}}}, answered(`[1]`), answered(`[1.0]`), true},
		{"YAML types count after a mask", presets("yaml", "timestamp"), printed("a: 2020-01-02T03:04:05Z\n"), printed("a: '2021-01-02T03:04:05Z'\n"), false},
		{"the length in a reply to HEAD", nil, answered("", "content-length: 12"), answered("", "content-length: 0"), false},
		{"no length in a reply to HEAD", nil, answered("", "content-length: 12"), answered(""), false},
		{"an empty body in chunks", nil, answered("", "content-length: 0"), answered("", "transfer-encoding: chunked"), true},
		{"a length after compression", nil, answered("", "content-length: 12"), answered("", "content-length: 9", "content-encoding: br"), true},
		{"libraries differ on 304", nil, status(304, answered("", "content-length: 12")), status(304, answered("")), true},
	})
}
