package normalize

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/match"
	"github.com/lockstep/lockstep/internal/observe"
)

const (
	id1 = "1b4e28ba-2fa1-41d2-883f-0016d3cca427"
	id2 = "9c5b94b1-35ad-49bb-b118-8e8fc24abf80"
	id3 = "e7a1c3d2-7b66-4c0e-9d55-3a0f5f1b2c44"
	id4 = "5d0f6a77-0c1d-4e8b-a2f3-6b7c8d9e0a1b"
)

func TestTextRules(t *testing.T) {
	took := []Rule{{Replace: `took \d+ms`, With: "took <MS>"}}
	pids := func(text string, known int, span [2]int) *Observation {
		return with(printed(text), func(o *Observation) { o.Facts.PIDs, o.Facts.PIDSpan = []int{known}, span })
	}
	first, second := [2]int{700, 710}, [2]int{800, 810}
	checkVerdicts(t, noSecrets, []verdictCase{
		{"replace", took, printed("took 3ms\n"), printed("took 41ms\n"), true},
		{"a change beside a match", took, printed("3 took 3ms"), printed("4 took 4ms"), false},
		{"groups keep text", []Rule{{Replace: `(\w+)=\d+`, With: "${1}=N"}}, printed("a=1"), printed("b=2"), false},
		{"anchors are those of lines", []Rule{{Replace: `^#.*\n`}}, printed("a\n# x\nb\n"), printed("a\nb\n"), true},
		{"in names another channel", []Rule{{Replace: `\d`, In: []string{"stderr"}}}, printed("1"), printed("2"), false},
		{"in names files", []Rule{{Replace: `\d`, In: []string{"**/*.log"}}}, wrote("d/a.log", "1"), wrote("d/a.log", "2"), true},
		{"in names other files", []Rule{{Replace: `\d`, In: []string{"*.log"}}}, wrote("a.txt", "1"), wrote("a.txt", "2"), false},
		{"file names", []Rule{{Replace: `\d`, With: "N"}}, wrote("a1", "x", "a2", "y"), wrote("a3", "y", "a4", "x"), true},
		{"files that get one name all count", []Rule{{Replace: `\d`, With: "N"}}, wrote("a1", "x", "a2", "x"), wrote("a3", "x"), false},
		{"bodies, headers and paths", []Rule{{Replace: `r\d`}}, sent(request("/r1", `{"r1":"r1"}`, "x: r1")), sent(request("/r2", `{"r2":"r2"}`, "x: r2")), true},
		{"equal numbers stay equal", []Rule{{Replace: `\d`, With: "N"}}, answered(`[1.0,"1"]`), answered(`[1,"2"]`), true},

		{"own pids", presets("pid"), pids("up 701\n", 701, first), pids("up 801\n", 801, second), true},
		{"a constant that is one side's pid", presets("pid"), pids("701 up 701", 701, first), pids("701 up 801", 801, second), true},
		{"a child's pid, called so", presets("pid"), pids("pid=705 d[706]:", 701, first), pids("pid=805 d[806]:", 801, second), true},
		{"a count in the span of pids", presets("pid"), pids("705 files", 701, first), pids("805 files", 801, second), false},
		{"a pid outside the span", presets("pid"), pids("pid 1", 701, first), pids("pid 801", 801, second), false},
		{"a pid's digits in a decimal", presets("pid"), pids("0.701", 701, first), pids("0.801", 801, second), false},
		{"the label is no pid", presets("pid"), pids("<pid>", 701, first), pids("801", 801, second), false},

		{"durations", presets("duration"), printed("1.5s 3 ms 0m0.003s 12µs"), printed("900ms 4 seconds 1h2m 1ns"), true},
		{"sizes are not durations", presets("duration"), printed("5m 3mb"), printed("6m 3mb"), false},
		{"an id that ends like a duration", presets("duration"), printed("k8s"), printed("k9s"), false},
		{"pointers", presets("address"), printed("at 0xc000012345"), printed("at 0x7ffe3a10"), true},
		{"small constants are not pointers", presets("address"), printed("0xff"), printed("0xfe"), false},
		{"colours and links", presets("ansi"), printed("\x1b[1;31mno\x1b(B\x1b[m \x1b]8;;u\x1b\\x"), printed("no x"), true},
		{"line endings", presets("crlf"), printed("a\r\nb\r\n"), printed("a\nb\n"), true},
		{"a lone CR is no line ending", presets("crlf"), printed("a\rb"), printed("ab"), false},
		{"trailing space", presets("trailing_space"), printed("a \t\nb "), printed("a\nb"), true},
		{"the final newline is not trailing space", presets("trailing_space"), printed("a\n"), printed("a"), false},

		{"ids used alike", presets("uuid"), printed(id1 + " " + id2 + " " + id1), printed(id3 + " " + id4 + " " + id3), true},
		{"ids mixed up", presets("uuid"), printed(id1 + " " + id2 + " " + id1), printed(id3 + " " + id4 + " " + id4), false},
		{"ids across channels", presets("uuid"), also(wrote(id1, ""), id1), also(wrote(id3, ""), id4), false},
		{"key order does not number ids", presets("uuid"), answered(`{"a":"` + id1 + `","b":"` + id2 + `"}`), answered(`{"b":"` + id3 + `","a":"` + id4 + `"}`), true},
		{"file order does not number ids", presets("uuid"), wrote(id1, "x", id2, "y"), wrote(id4, "y", id3, "x"), true},
		{"line order does not number ids", presets("uuid", "sort_lines"), printed(id1 + " x\n" + id2 + " y\n"), printed(id4 + " y\n" + id3 + " x\n"), true},
		{"the nil id is a bug", presets("uuid"), printed(id1), printed(match.NilUUID), false},
		{"an id's case is its format", presets("uuid"), printed(id1), printed(strings.ToUpper(id1)), false},

		{"line order", presets("sort_lines"), printed("b\na\n"), printed("a\nb\n"), true},
		{"repeated lines count", presets("sort_lines"), printed("a\na\nb\n"), printed("a\nb\nb\n"), false},
		{"sorting keeps the final newline", presets("sort_lines"), printed("b\na\n"), printed("a\nb"), false},
		{"lines are sorted again after a later mask", append(presets("sort_lines"), Rule{Replace: `\d`}), printed("1 a\n2 b\n"), printed("4 a\n3 b\n"), true},
	})
}

func TestDataRules(t *testing.T) {
	mask, ignore, unordered := []Rule{{Mask: "$.t"}}, []Rule{{Ignore: "$.t"}}, []Rule{{Unordered: "$.l"}}
	near := []Rule{{Tolerance: "0.01", At: "$..x"}}
	bomb := "a0: &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	checkVerdicts(t, noSecrets, []verdictCase{
		{"formatting", presets("json"), printed(`{"a":1.0,"b":[]}`), printed("{\n \"b\": [], \"a\": 1}\n"), true},
		{"numbers are exact", presets("json"), printed(`[9007199254740992]`), printed(`[9007199254740993]`), false},
		{"duplicate keys count", presets("json"), printed(`{"a":1,"a":2}`), printed(`{"a":2}`), false},
		{"invalid UTF-8 counts", presets("json"), printed("[\"\xff\"]"), printed("[\"\xfe\"]"), false},
		{"trailing text counts", presets("json"), printed(`{} x`), printed(`{}`), false},
		{"JSON Lines", presets("json"), printed("{\"a\": 1}\n[2]\n"), printed("{\"a\":1}\n[ 2 ]"), true},
		{"lines are not a list", presets("json"), printed("[1,2]"), printed("1\n2\n"), false},
		{"nor in files that are paired later", append(presets("json"), Rule{Replace: `f\d`, With: "f"}), wrote("f1", "[1,2]"), wrote("f2", "1\n2\n"), false},
		{"a masked number is still JSON", presets("now", "json"), printed(fmt.Sprintf(`{"t": %d}`, started.Unix())), printed(fmt.Sprintf(`{"t":%d}`, started.Unix()+1)), true},
		{"and still a number", presets("now", "json"), printed(fmt.Sprintf(`[%d]`, started.Unix())), printed(fmt.Sprintf(`["%d"]`, started.Unix())), false},

		{"mask", mask, printed(`{"t":1,"a":1}`), printed(`{"t":2,"a":1}`), true},
		{"mask keeps the type", mask, printed(`{"t":1}`), printed(`{"t":"1"}`), false},
		{"mask keeps presence", mask, printed(`{"t":1}`), printed(`{}`), false},
		{"mask of a whole object", mask, answered(`{"t":{"a":1}}`), answered(`{"t":{}}`), true},
		{"mask in each record", mask, printed("{\"t\":1}\n{\"t\":2}\n"), printed("{\"t\":3}\n{\"t\":4}\n"), true},
		{"no match implies no json", mask, printed(`{"a":1}`), printed(`{"a": 1}`), false},
		{"ignore hides presence", ignore, printed(`{"t":1}`), printed(`{ }`), true},
		{"ignore in files that are paired later", append(ignore, Rule{Replace: `f\d`, With: "f"}), wrote("f1", `{"t":1}`), wrote("f2", `{}`), true},
		{"unordered", unordered, printed(`{"l":[1,{"a":2},"x"]}`), printed(`{"l":["x",1.0,{"a":2}]}`), true},
		{"unordered counts repeats", unordered, printed(`{"l":[1,1,2]}`), printed(`{"l":[1,2,2]}`), false},
		{"unordered stops at its list", unordered, printed(`{"l":[[1,2]]}`), printed(`{"l":[[2,1]]}`), false},
		{"unordered before a mask", append(unordered, Rule{Mask: "$..a"}), printed(`{"l":[{"a":"1","b":1},{"a":"2","b":2}]}`), printed(`{"l":[{"a":"3","b":2},{"a":"4","b":1}]}`), true},
		{"tolerance is exact at its edge", near, printed(`{"x":0.29}`), printed(`{"x":0.3}`), true},
		{"beyond the tolerance", near, printed(`{"x":0.29}`), printed(`{"x":0.3001}`), false},
		{"tolerance only at its path", near, printed(`{"x":1,"y":1}`), printed(`{"x":1,"y":1.001}`), false},
		{"tolerance in an unordered list", append(near, unordered...), printed(`{"l":[{"x":9.999},{"x":2}]}`), printed(`{"l":[{"x":2},{"x":10}]}`), true},
		{"tolerance in requests", near, sent(request("/", `{"x":1}`)), sent(request("/", `{"x":1.001}`)), true},

		{"YAML", presets("yaml"), printed("a: &x [1, 0x10]\nb: *x # same\n"), printed("b:\n- 1\n- 16\n'a': [1, 16]\n"), true},
		{"YAML merges", presets("yaml"), printed("a: &x {p: 1}\nb: {<<: *x, q: 2}\n"), printed("a: {p: 1}\nb: {p: 1, q: 2}\n"), true},
		{"YAML types count", presets("yaml"), printed("a: 1\n"), printed("a: '1'\n"), false},
		{"YAML tags count", presets("yaml"), printed("a: !Ref x\n"), printed("a: x\n"), false},
		{"later YAML documents count", presets("yaml"), printed("a: 1\n---\nb: 1\n"), printed("a: 1\n---\nb: 2\n"), false},
		{"prose is not YAML", presets("yaml"), printed("one\ntwo\n"), printed("one two\n"), false},
		{"an alias bomb stays bytes", presets("yaml"), printed(bomb), printed(bomb + "\n"), false},
	})
}

func TestArchives(t *testing.T) {
	later, rules := started.Add(time.Hour), presets("archives")
	whole := gzipped(strings.Repeat("text ", 99), 9, started)
	checkVerdicts(t, noSecrets, []verdictCase{
		{"packing counts without the preset", nil, wrote("f.gz", gzipped("x", 1, started)), wrote("f.gz", gzipped("x", 1, later)), false},
		{"gzip", rules, wrote("f.gz", gzipped("x", 1, started)), wrote("f.gz", gzipped("x", 9, later)), true},
		{"gzip on stdout", rules, printed(gzipped("x", 1, started)), printed(gzipped("x", 9, later)), true},
		{"what is packed on stdout counts", rules, printed(gzipped("x", 1, started)), printed(gzipped("y", 1, started)), false},
		{"being packed counts", rules, printed(gzipped("x", 1, started)), printed("x"), false},
		{"tar times and order", rules, wrote("t", gzipped(tarred(started, 0o644, "a", "1", "b", "2"), 1, started)), wrote("t", gzipped(tarred(later, 0o644, "./b", "2", "a", "1"), 1, started)), true},
		{"tar modes count", rules, wrote("t", tarred(started, 0o644, "a", "1")), wrote("t", tarred(started, 0o755, "a", "1")), false},
		{"the last duplicate wins", rules, wrote("t", tarred(started, 0, "a", "1", "a", "2")), wrote("t", tarred(started, 0, "a", "2", "a", "1")), false},
		{"a tar that was never closed", rules, wrote("t", tarred(started, 0, "a", "1")), wrote("t", tarred(started, 0, "a", "1")[:513]), false},
		{"half of a tar's end", rules, wrote("t", tarred(started, 0, "a", "1")), wrote("t", tarred(started, 0, "a", "1")[:1536]), false},
		{"two such tars", rules, wrote("t", tarred(started, 0, "a", "1")[:1024]), wrote("t", tarred(later, 0, "a", "1")[:1024]), true},
		{"data after a tar counts", rules, wrote("t", tarred(started, 0, "a", "1")), wrote("t", tarred(started, 0, "a", "1")+"x"), false},
		{"an extra zip member", rules, wrote("z", zipped("a", "1")), wrote("z", zipped("a", "1", "b", "")), false},
		{"a cut checksum counts", rules, wrote("f", whole), wrote("f", whole[:len(whole)-4]), false},
		{"rules reach members", append([]Rule{{Mask: "$.t"}}, rules...), wrote("z", zipped("a", `{"t":1}`)), wrote("z", zipped("a", `{"t":2}`)), true},
	})
}

func TestAnArchiveBombEndsAtTheLimit(t *testing.T) {
	bomb := wrote("f.gz", gzipped(strings.Repeat("0", 1<<20), 9, started))
	_, err := noSecrets.Apply(t.Context(), presets("archives"), bomb, bomb, Options{OutputBytes: 1 << 10})
	if !errors.As(err, new(*observe.LimitError)) {
		t.Errorf("got %v, want a passed limit", err)
	}
}

func TestIgnoringAndHeaders(t *testing.T) {
	logs, noExit := []Rule{{IgnoreFiles: []string{"**/*.log"}}}, []Rule{{IgnoreChannel: []string{"exit"}}}
	ended := func(e observe.Exit) *Observation {
		return with(printed(""), func(o *Observation) { o.Steps[0].Exit = e })
	}
	get, put := request("/a", ""), request("/b", "")
	checkVerdicts(t, noSecrets, []verdictCase{
		{"ignored files", logs, wrote("a.log", "1"), wrote("a.log", "2", "b.log", ""), true},
		{"a folder made only for them", logs, wrote(), wrote("d/", "", "d/a.log", ""), true},
		{"a folder with more in it", logs, wrote(), wrote("d/", "", "d/a.log", "", "d/e/", ""), false},
		{"an empty folder", logs, wrote(), wrote("d/", ""), false},
		{"a folder's name covers what is in it", []Rule{{IgnoreFiles: []string{"~/.cache"}}}, wrote(), wrote("~/.cache/", "", "~/.cache/x", ""), true},
		{"a star does not stand for HOME", []Rule{{IgnoreFiles: []string{"*"}}}, wrote(), wrote("~/x", ""), false},
		{"an ignored stream", []Rule{{IgnoreChannel: []string{"stdout"}}}, printed("a"), printed(""), true},
		{"an ignored exit code", noExit, ended(observe.Exit{}), ended(observe.Exit{Code: 3}), true},
		{"a timeout is never ignored", noExit, ended(observe.Exit{}), ended(observe.Exit{Ending: observe.TimedOut}), false},
		{"request order", presets("unordered_traffic"), sent(get, put), sent(put, get), true},
		{"request counts", presets("unordered_traffic"), sent(get, get, put), sent(put, put, get), false},

		{"what libraries add", nil, sentHeaders("user-agent: Wget", "accept: */*", "connection: close"), sentHeaders("accept-language: *"), true},
		{"a chosen accept", nil, sentHeaders("accept: text/csv"), sentHeaders("accept: */*"), false},
		{"any other header", nil, sentHeaders("x-trace: 1"), sentHeaders(), false},
		{"a default brought back", []Rule{{CompareHeaders: []string{"User-Agent"}}}, sentHeaders("user-agent: a"), sentHeaders("user-agent: b"), false},
		{"ignored by glob", []Rule{{IgnoreHeaders: []string{"X-Amz-*"}}}, answered("", "x-amz-id: 1"), answered(""), true},
		{"the case of a path's escapes", nil, sent(request("/%c3%a9%7e", "")), sent(request("/%C3%A9~", "")), true},
		{"the case of the rest", nil, sent(request("/%2Fa", "")), sent(request("/%2FA", "")), false},
		{"an escaped slash", nil, sent(request("/a%2fb", "")), sent(request("/a/b", "")), false},
		{"boundaries", nil, sentHeaders("content-type: multipart/form-data; boundary=a"), sentHeaders("content-type: multipart/form-data;boundary=b"), true},
		{"the charset that fetch adds", nil, sentHeaders("content-type: text/plain;charset=UTF-8"), sentHeaders("content-type: text/plain"), true},
		{"the order of a jar's cookies", nil, sentHeaders("cookie: id=1; theme=dark"), sentHeaders("cookie: theme=dark; id=1"), true},
		{"two cookies of one name", nil, sentHeaders("cookie: id=1; id=2"), sentHeaders("cookie: id=2; id=1"), false},
		{"another charset", nil, sentHeaders("content-type: text/plain; charset=latin1"), sentHeaders("content-type: text/plain"), false},
		{"a page's charset", nil, answered("", "content-type: text/html; charset=utf-8"), answered("", "content-type: text/html"), false},
	})
}

func TestVolatileCaptures(t *testing.T) {
	id := func(o *Observation, value string, at ...string) *Observation {
		return captured(o, observe.Capture{Name: "id", Value: must(codec.ParseJSON([]byte(value), 0)), Volatile: true, At: at})
	}
	const a, b = `"note-aaaa"`, `"note-bbbb"`
	checkVerdicts(t, noSecrets, []verdictCase{
		{"each uses its own", nil, id(answered(`[`+a+`]`, "location: /n/note-aaaa"), a), id(answered(`[`+b+`]`, "location: /n/note-bbbb"), b), true},
		{"one uses the other's", nil, id(printed(a+a), a), id(printed(b+a), b), false},
		{"part of a longer word", nil, id(printed("note-aaaa1"), a), id(printed("note-bbbb1"), b), false},
		{"the label is no id", nil, id(printed("note-aaaa"), a), id(printed("<id>"), b), false},
		{"the type counts", nil, id(answered(`[12345678]`), `12345678`), id(answered(`["87654321"]`), `"87654321"`), false},
		{"small ids invent nothing", nil, id(answered(`{"id":1,"n":1}`, "location: /v/1/n/1"), "1", "$.id"), id(answered(`{"id":2,"n":1}`, "location: /v/1/n/2"), "2", "$.id"), true},
		{"small ids hide nothing", nil, id(answered(`{"id":1,"n":1}`), "1", "$.id"), id(answered(`{"id":2,"n":2}`), "2", "$.id"), false},
		{"the wrong small id", nil, id(answered(`[{"id":1},{"id":1}]`), "1", "$..id"), id(answered(`[{"id":2},{"id":1}]`), "2", "$..id"), false},
		{"small ids on stdout", nil, id(printed(`{"id":1}`), "1", "$.id"), id(printed(`{"id":2}`), "2", "$.id"), true},
	})
	_, err := noSecrets.Apply(t.Context(), nil, id(printed("1"), "1"), id(printed("2"), "2"), Options{})
	if err == nil || !strings.Contains(err.Error(), "volatile: [$.id]") {
		t.Errorf("a short id without paths: got %v, want the remedy", err)
	}
}

func TestHiddenAndMatched(t *testing.T) {
	rules := []Rule{
		{Replace: `\d+ms`, With: "<MS>", Reason: "timing", Source: "a.yaml:3"},
		{Replace: `v\d`, With: "<V>"}, // It matches, but the sides agree there.
		{Preset: "uuid"},
		{Mask: "$.at"},
	}
	out := apply(t, noSecrets, rules, also(answered(`{"at":1}`), "v1 3ms a"), also(answered(`{"at":2}`), "v1 40ms b"))
	want := []Hidden{
		{Rule: rules[0].String(), Source: "a.yaml:3", Reason: "timing", Channel: "stdout", Step: "1", Oracle: "3ms", Candidate: "40ms"},
		{Rule: "{mask: $.at}", Channel: "response", Step: "1", Path: "$.at", Oracle: "1", Candidate: "2"},
	}
	if diff := cmp.Diff(want, out.Hidden); diff != "" {
		t.Error(diff)
	}
	if !slices.Equal(out.Matched, []bool{true, true, false, true}) {
		t.Errorf("matched: %v", out.Matched)
	}
}

func TestHiddenIsBoundedButMissesNothing(t *testing.T) {
	many := func(item string) *Observation { return answered("[" + strings.Repeat(item+",", 999) + "0]") }
	if n := len(apply(t, noSecrets, []Rule{{Mask: "$[*]"}}, many("1"), many("2")).Hidden); n != hiddenPerChannel {
		t.Errorf("got %d entries", n)
	}
	long := strings.Repeat("1 ", 10*notesPerPlace)
	if len(apply(t, noSecrets, []Rule{{Replace: `\d`, With: "N"}}, printed(long+"2"), printed(long+"3")).Hidden) != 1 {
		t.Error("a difference after many matches was hidden without a word")
	}
}

func TestFilter(t *testing.T) {
	m := must(NewMasker([]Secret{{"KEY", "swordfish"}}))
	o := Options{Filter: func(_ context.Context, script string, in Blob) (Blob, error) {
		if script == "fail" {
			return Blob{}, errors.New("exit 3: swordfish")
		}
		return observe.NewBlob(bytes.ToLower(must(in.Bytes()))), nil
	}}
	out := must(m.Apply(t.Context(), []Rule{{Filter: "lower"}}, printed("A SWORDFISH"), printed("a sWORDFISH"), o))
	if got := textOf(out.Oracle.Steps[0].Stdout); !out.same() || got != "a <secret:KEY>" {
		t.Errorf("got %q, same %v", got, out.same())
	}
	_, err := m.Apply(t.Context(), []Rule{{Filter: "fail"}}, printed("A"), printed("a"), o)
	if want := "the rule {filter: fail}: on the oracle's stdout: exit 3: <secret:KEY>"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestAPlaceholderInAPatternStaysData(t *testing.T) {
	o := Options{Vars: func(string) (*Value, bool) { return codec.NewString("a.c"), true }}
	out := must(noSecrets.Apply(t.Context(), []Rule{{Replace: "${{ v }}", With: "X"}}, printed("a.c abc"), printed(""), o))
	if got := textOf(out.Oracle.Steps[0].Stdout); got != "X abc" {
		t.Errorf("got %q", got)
	}
}

func TestRequestKey(t *testing.T) {
	m := must(NewMasker([]Secret{{"KEY", "swordfish"}}))
	rules := []Rule{{Preset: "uuid"}, {IgnoreChannel: []string{"traffic"}}}
	key := m.RequestKeys(rules, printed("").Facts, observe.Facts{}, Options{})
	live := request("/"+id1, `{"a":1,"b":2}`, "authorization: swordfish", "user-agent: x")
	if key(live) != key(request("/"+id2, `{"b":2,"a":1.0}`, "authorization: swordfish")) {
		t.Error("noise changed the key")
	}
	if key(live) != key(must(m.Mask(nil, sent(live))).Traffic[0]) {
		t.Error("a masked recording no longer matches")
	}
	if key(live) == key(request("/"+id1, `{"a":1,"b":2}`, "authorization: other")) || key(live) == key(request("/"+id1, `{}`, "authorization: swordfish")) {
		t.Error("different requests share a key")
	}
}
