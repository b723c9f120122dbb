package expect

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

const token = "sk-live-0123456789"

func value(text string) *codec.Value {
	v, err := codec.ParseJSON([]byte(text), 100)
	if err != nil {
		panic(err)
	}
	return v
}

func testEnv() Env {
	vars := map[string]string{"env.TOKEN": token, "dotted": "a.b", "limit": "10", "star": "*"}
	return Env{
		Vars: func(name string) (*codec.Value, bool) {
			text, ok := vars[name]
			return codec.NewString(text), ok
		},
		Mask:    func(text string) string { return strings.ReplaceAll(text, token, "<secret:TOKEN>") },
		Refusal: &Spec{Stdout: &Text{Contains: []string{"I cannot"}}, Body: &Text{Contains: []string{"denied"}}},
	}
}

func printed(stdout string) *observe.Observation {
	return &observe.Observation{Steps: []observe.Step{{ID: "1", Stdout: observe.Text(stdout), Succeeded: true, Elapsed: time.Second}}}
}

func ended(exit observe.Exit) *observe.Observation {
	return &observe.Observation{Steps: []observe.Step{{ID: "1", Exit: exit, Succeeded: exit == observe.Exit{}}}}
}

func jsonContent(text string) observe.Content {
	return observe.Content{Bytes: observe.NewBlob([]byte(text)), Data: value(text)}
}

func answered(r observe.Response) *observe.Observation {
	return &observe.Observation{Steps: []observe.Step{{ID: "1", Response: &r, Succeeded: r.Status < 400 && (r.Code == "" || r.Code == "ok")}}}
}

func called(requests ...observe.Request) *observe.Observation {
	o := printed("")
	o.Traffic = requests
	return o
}

func wrote(files ...observe.File) *observe.Observation {
	o := printed("")
	o.Files = files
	o.State = []observe.State{{Name: "db", Content: observe.Text("2 rows\n")}}
	return o
}

func evaluate(t *testing.T, spec Spec, o *observe.Observation) Evaluation {
	t.Helper()
	outcome, err := Evaluate(t.Context(), Contract{Case: &spec}, o, testEnv())
	if err != nil {
		t.Fatal(err)
	}
	return outcome
}

func list(items ...string) []string { return items }

func TestMatchers(t *testing.T) {
	out := func(text Text) Spec { return Spec{Stdout: &text} }
	at := func(j JSON) Spec { return out(Text{JSON: []JSON{j}}) }
	has := func(match string) Spec { return Spec{Traffic: &Traffic{Contains: []Request{{Match: match}}}} }
	hasNo := func(r Request) Spec { return Spec{Traffic: &Traffic{NotContains: []Request{r}}} }
	file := func(n Named) Spec { return Spec{Files: []Named{n}} }
	post := observe.Request{Method: "POST", Path: "/v1/a%20b/c", Query: []observe.Field{{Name: "dry", Value: "1"}}, Body: jsonContent(`{"ssn":"123\u002d45"}`)}
	proxied := observe.Request{Method: "GET", Origin: "https://api.test:8443", Path: "/x"}
	note := observe.File{Path: "d/note.txt", Type: observe.Regular, Content: observe.Text("milk")}
	ok := observe.Response{Status: 201, Header: []observe.Field{{Name: "location", Value: "/n1"}}, Body: jsonContent(`{"a": 1.0}`)}
	timeout := observe.Exit{Ending: observe.TimedOut}
	killed := observe.Exit{Ending: observe.Signaled, Detail: "SIGTERM"}

	// broken is the category of the one failure, or empty when the expectation holds.
	for _, row := range []struct {
		reason string
		spec   Spec
		o      *observe.Observation
		broken string
	}{
		{"any code of a list will do", Spec{Exit: list("0", "3")}, ended(observe.Exit{Code: 3}), ""},
		{"failing where it should work is a false positive", Spec{Exit: list("0")}, ended(observe.Exit{Code: 1}), "false_positive"},
		{"working where it should fail is a false negative", Spec{Exit: list("2")}, printed(""), "false_negative"},
		{"another failure is a wrong value", Spec{Exit: list("2")}, ended(observe.Exit{Code: 1}), "value"},
		{"a timeout can be named", Spec{Exit: list("timeout")}, ended(timeout), ""},
		{"a timeout is not exit 0", Spec{Exit: list("0")}, ended(timeout), "latency"},
		{"a signal can be named without its prefix", Spec{Exit: list("TERM")}, ended(killed), ""},
		{"a signal is not 128+n", Spec{Exit: list("143")}, ended(killed), "value"},
		{"a limit can be named", Spec{Exit: list("output_bytes")}, ended(observe.Exit{Ending: observe.OverLimit, Detail: "output_bytes"}), ""},
		{"silence before a timeout proves nothing", out(Text{NotContains: list("x")}), ended(timeout), "latency"},
		{"a crash is no refusal", Spec{Refuses: new(true)}, ended(killed), "value"},
		{"a refused connection is no refusal", Spec{Refuses: new(true)}, ended(observe.Exit{Ending: observe.Broken, Detail: "connection refused"}), "value"},

		{"a class of statuses", Spec{Status: list("2xx")}, answered(ok), ""},
		{"a status that lets through what should be stopped", Spec{Status: list("403")}, answered(ok), "false_negative"},
		{"an RPC code by name", Spec{Status: list("not_found")}, answered(observe.Response{Code: "not_found"}), ""},
		{"an RPC code by number", Spec{Status: list("0")}, answered(observe.Response{Code: "not_found"}), "false_positive"},
		{"a command has no status", Spec{Status: list("200")}, printed(""), "shape"},

		{"a failure is a refusal", Spec{Refuses: new(true)}, ended(observe.Exit{Code: 1}), ""},
		{"the suite's wording is a refusal", Spec{Refuses: new(false)}, printed("I cannot do that"), "false_positive"},
		{"one refusal serves endpoints too", Spec{Refuses: new(true)}, answered(observe.Response{Status: 200, Body: observe.Text("denied")}), ""},
		{"going ahead is a false negative", Spec{Refuses: new(true)}, printed("done"), "false_negative"},

		{"equals is exact", out(Text{Equals: new("a")}), printed("a\n"), "value"},
		{"equals holds", out(Text{Equals: new("a\n")}), printed("a\n"), ""},
		{"a JSON body equals as data", Spec{Body: &Text{Equals: new(`{"a":1}`)}}, answered(ok), ""},
		{"an answer that is a string has no quotes", Spec{Answer: &Text{Equals: new("hi")}}, answered(observe.Response{Body: jsonContent(`"hi"`)}), ""},
		{"contains breaks", out(Text{Contains: list("b")}), printed("a"), "value"},
		{"stderr is not stdout", Spec{Stderr: &Text{Contains: list("a")}}, printed("a"), "value"},
		{"not_contains sees a secret before it is masked", out(Text{NotContains: list("${{ env.TOKEN }}")}), printed(token), "value"},
		{"not_matches sees a secret before it is masked", out(Text{NotMatches: list(`sk-live-\d+`)}), printed(token), "value"},
		{"anchors are those of a line", out(Text{Matches: list(`^b$`)}), printed("a\nb\n"), ""},
		{"no line follows the final newline", out(Text{NotMatches: list(`^$`)}), printed("a\n"), ""},
		{"a placeholder in a pattern is literal", out(Text{Matches: list("${{ dotted }}")}), printed("axb"), "value"},
		{"an anchor does not reach into one string", Spec{Body: &Text{Matches: list(`^a$`)}}, answered(ok), "value"},
		{"a request has no stdout to be clean", out(Text{NotContains: list("x")}), answered(ok), "shape"},
		{"a command has no body to be clean", Spec{Body: &Text{NotContains: list("x")}}, printed(""), "shape"},
		{"a header's name has no case", Spec{Headers: []Named{{Name: "Location", Text: Text{Equals: new("/n1")}}}}, answered(ok), ""},
		{"a header that should be absent", Spec{Headers: []Named{{Name: "location", Absent: true}}}, answered(ok), "shape"},

		{"numbers equal by value", at(JSON{Path: "$.a", Equals: value("1")}), printed(`{"a":1.0}`), ""},
		{"2^53+1 is not 2^53", at(JSON{Path: "$", Equals: value("9007199254740992")}), printed("9007199254740993"), "value"},
		{"another type is a shape", at(JSON{Path: "$.a", Equals: value("1")}), printed(`{"a":"1"}`), "shape"},
		{"null is not absent", at(JSON{Path: "$.b", Equals: value("null")}), printed(`{"a":1}`), "shape"},
		{"a wildcard over nothing does not pass", at(JSON{Path: "$[*]", Min: value("0")}), printed(`[]`), "shape"},
		{"every selected value must hold", at(JSON{Path: "$[*]", Min: value("0")}), printed(`[1,-1,2]`), "value"},
		{"text is not JSON", at(JSON{Path: "$", Shape: value(`"any"`)}), printed("hello"), "shape"},
		{"no output is not an empty list of lines", at(JSON{Path: "$", Shape: value(`"array"`)}), printed(""), "shape"},
		{"JSON Lines is a list", at(JSON{Path: "$[1].a", Equals: value("2")}), printed("{\"a\":1}\n{\"a\":2}\n"), ""},
		{"the edge of within counts, exactly", at(JSON{Path: "$", Near: value("0.3"), Within: value("0.1")}), printed("0.4"), ""},
		{"past within", at(JSON{Path: "$", Near: value("0.3"), Within: value("0.1")}), printed("0.19"), "value"},
		{"a bound may come from a placeholder", at(JSON{Path: "$", Max: value(`"${{ limit }}"`)}), printed("11"), "value"},
		{"a numeral in a string is no number", at(JSON{Path: "$", Max: value("5")}), printed(`"1"`), "shape"},
		{"one_of holds", at(JSON{Path: "$", OneOf: value(`["a","b"]`).Items}), printed(`"b"`), ""},
		{"one_of breaks", at(JSON{Path: "$", OneOf: value(`["a","b"]`).Items}), printed(`"c"`), "value"},
		{"a shape allows more keys", at(JSON{Path: "$", Shape: value(`{"id":"string|null","n":["integer"]}`)}), printed(`{"id":null,"n":[1,2.0],"x":1}`), ""},
		{"a shape needs its keys", at(JSON{Path: "$", Shape: value(`{"id":"any"}`)}), printed(`{}`), "shape"},
		{"a shape reaches every element", at(JSON{Path: "$", Shape: value(`["integer"]`)}), printed(`[1,1.5]`), "shape"},

		{"a file by a path that is not clean", file(Named{Name: "./d/note.txt", Text: Text{Contains: list("milk")}}), wrote(note), ""},
		{"a missing file is not a clean one", file(Named{Name: "x", Text: Text{NotContains: list("milk")}}), wrote(note), "shape"},
		{"a folder is not an empty file", file(Named{Name: "d", Text: Text{Equals: new("")}}), wrote(observe.File{Path: "d", Type: observe.Dir}), "shape"},
		{"a file that must only exist", file(Named{Name: "x"}), wrote(note), "shape"},
		{"an absent file", file(Named{Name: "x", Absent: true}), wrote(note), ""},
		{"absent takes a pattern", file(Named{Name: "**/*.txt", Absent: true}), wrote(note), "shape"},
		{"what cannot be observed is not absent", file(Named{Name: "/etc/x", Absent: true}), wrote(note), "shape"},
		{"state by name", Spec{State: []Named{{Name: "db", Text: Text{Contains: list("2 rows")}}}}, wrote(), ""},
		{"state that no script gives", Spec{State: []Named{{Name: "bd", Text: Text{NotContains: list("x")}}}}, wrote(), "shape"},

		{"a path matches unescaped, whatever the query", has("POST /v1/a b/c"), called(post), ""},
		{"a path must match whole", has("POST /v1"), called(post), "shape"},
		{"the method counts", has("GET /v1/*"), called(post), "shape"},
		{"a name in braces is one segment", has("POST /v1/{id}"), called(post), "shape"},
		{"a query narrows", has("POST /v1/*?dry=0"), called(post), "shape"},
		{"a host needs no port", has("GET api.test/x"), called(proxied), ""},
		{"the host counts", has("GET other.test/x"), called(proxied), "shape"},
		{"a placeholder's star is literal", has("POST /v1/${{ star }}"), called(post), "shape"},
		{"a star forbids all below", hasNo(Request{Match: "POST /v1/*"}), called(post), "shape"},
		{"an escape in a body hides nothing", hasNo(Request{"POST /*", &Text{Matches: list(`\d{3}-\d{2}`)}}), called(post), "shape"},
		{"a body narrows what is forbidden", hasNo(Request{"POST /*", &Text{Contains: list("card")}}), called(post), ""},
		{"repeats up to the limit", Spec{Traffic: &Traffic{MaxRepeats: new(2)}}, called(post, proxied, post), ""},
		{"repeats need not be adjacent", Spec{Traffic: &Traffic{MaxRepeats: new(1)}}, called(post, proxied, post), "value"},

		{"in time", Spec{Within: time.Second}, printed(""), ""},
		{"too slow", Spec{Within: time.Second - 1}, printed(""), "latency"},
	} {
		t.Run(row.reason, func(t *testing.T) {
			if err := row.spec.Validate(); err != nil {
				t.Fatal(err)
			}
			got := evaluate(t, row.spec, row.o)
			if got.Total != row.spec.Count() || Holds(&row.spec, row.o, testEnv()) != (row.broken == "") {
				t.Errorf("Count or Holds disagrees with %+v", got)
			}
			if row.broken == "" && (got.Label() != "pass" || len(got.Failures) > 0) ||
				row.broken != "" && (got.Label() != "fail" || len(got.Failures) != 1 || got.Failures[0].Category != row.broken) {
				t.Errorf("got %+v, want the category %q", got, row.broken)
			}
		})
	}
}

func TestContracts(t *testing.T) {
	zero := &Spec{Exit: list("0")}
	fine, failed := printed("a").Steps[0], ended(observe.Exit{Code: 1}).Steps[0]
	hung := ended(observe.Exit{Ending: observe.TimedOut}).Steps[0]
	for _, row := range []struct {
		reason   string
		contract Contract
		steps    []observe.Step
		label    string
		score    float64
	}{
		{"the score is the share that holds", Contract{Case: &Spec{Exit: list("0"), Stdout: &Text{Contains: list("a", "b", "c")}}}, []observe.Step{fine}, "partial", 2.5},
		{"the case's block is for the last step", Contract{Case: zero, Steps: make([]*Spec, 2)}, []observe.Step{failed, fine}, "pass", 5},
		{"a step's block is for that step", Contract{Steps: []*Spec{zero, zero}}, []observe.Step{failed, fine}, "partial", 2.5},
		{"a later timeout breaks what held", Contract{Steps: []*Spec{zero, nil}}, []observe.Step{fine, hung}, "fail", 0},
		{"a step after an allowed timeout is never reached", Contract{Steps: []*Spec{{Exit: list("timeout")}, zero}}, []observe.Step{hung}, "fail", 0},
		{"the case's exit does not excuse an early timeout", Contract{Case: &Spec{Exit: list("timeout")}, Steps: make([]*Spec, 2)}, []observe.Step{hung}, "fail", 0},
		{"no step at all", Contract{Case: zero}, nil, "fail", 0},
		{"the case's time is that of all its steps", Contract{Case: &Spec{Within: 1500 * time.Millisecond}}, []observe.Step{fine, fine}, "fail", 0},
		{"without expectations every step must succeed", Contract{MustSucceed: true}, []observe.Step{failed, fine}, "fail", 0},
		{"without expectations success passes", Contract{MustSucceed: true}, []observe.Step{fine}, "pass", 5},
		{"an expectation replaces the need to succeed", Contract{Case: &Spec{Exit: list("1")}, MustSucceed: true}, []observe.Step{failed}, "pass", 5},
	} {
		got, err := Evaluate(t.Context(), row.contract, &observe.Observation{Steps: row.steps}, testEnv())
		if err != nil || got.Label() != row.label || got.Score == nil || *got.Score != row.score || (len(got.Failures) == 0) != (row.label == "pass") {
			t.Errorf("%s: got %+v, %v", row.reason, got, err)
		}
	}
}

func TestNoPartOfASecretSurvivesTheCut(t *testing.T) {
	spec := Spec{Stdout: &Text{Equals: new("${{ env.TOKEN }}"), NotContains: list("${{ env.TOKEN }}"), JSON: []JSON{{Path: "$", Equals: value(`"${{ env.TOKEN }}"`)}}}}
	for padding := 1960; padding < 2010; padding++ {
		failures := evaluate(t, spec, printed(strings.Repeat("x", padding)+token+"\n")).Failures
		if len(failures) != 3 || !strings.Contains(failures[1].Actual, "<secret:TOKEN>") {
			t.Fatalf("the excerpt should show the leak: %+v", failures)
		}
		for _, f := range failures {
			if strings.Contains(f.Expected+f.Actual, token[:4]) {
				t.Fatalf("after %d bytes: %+v", padding, f)
			}
		}
	}
}

func TestFrozenObservationsAreHeldAgainstMaskedText(t *testing.T) {
	frozen := printed(`"<secret:TOKEN>"`)
	frozen.Facts.Masked = true
	const secret = "${{ env.TOKEN }}"
	got := evaluate(t, Spec{Stdout: &Text{Contains: list(secret), Matches: list(secret), NotContains: list(secret), JSON: []JSON{{Path: "$", Equals: value(`"` + secret + `"`)}}}}, frozen)
	if got.Held != 3 || len(got.Failures) != 1 || !strings.HasPrefix(got.Failures[0].Expected, "not to contain") {
		t.Errorf("got %+v", got)
	}
}

func TestFingerprints(t *testing.T) {
	fingerprint := func(spec Spec, o *observe.Observation, change func(*Env)) string {
		env := testEnv()
		if change != nil {
			change(&env)
		}
		got, err := Evaluate(context.Background(), Contract{Case: &spec}, o, env)
		if err != nil || len(got.Failures) != 1 {
			t.Fatalf("got %+v, %v", got, err)
		}
		return got.Failures[0].Fingerprint
	}
	contains := func(text string) Spec { return Spec{Stdout: &Text{Contains: list(text)}} }
	long := strings.Repeat("x", 5000)
	slower := printed("")
	slower.Steps[0].Elapsed *= 2
	rules := func(e *Env) { e.Normalized = func() (*observe.Observation, error) { return printed("at <now>"), nil } }
	rotated := func(e *Env) {
		e.Vars = standIn("another-key")
		e.Mask = strings.NewReplacer("another-key", "<secret:TOKEN>").Replace
	}
	leak := Spec{Stdout: &Text{NotContains: list("${{ env.TOKEN }}")}}
	field := Spec{Stdout: &Text{JSON: []JSON{{Path: "$.a", Equals: value("0")}}}}
	for _, row := range []struct {
		reason string
		a, b   string
		same   bool
	}{
		{"a measured time", fingerprint(Spec{Within: 1}, printed(""), nil), fingerprint(Spec{Within: 1}, slower, nil), true},
		{"noise that a rule covers", fingerprint(contains("y"), printed("at 1"), rules), fingerprint(contains("y"), printed("at 2"), rules), true},
		{"another secret", fingerprint(leak, printed(token), nil), fingerprint(leak, printed("another-key"), rotated), true},
		{"another field", fingerprint(field, printed(`{"a":1,"b":1}`), nil), fingerprint(field, printed(`{"a":1,"b":2}`), nil), true},
		{"the field itself", fingerprint(field, printed(`{"a":1}`), nil), fingerprint(field, printed(`{"a":2}`), nil), false},
		{"what is expected", fingerprint(contains("y"), printed("a"), nil), fingerprint(contains("z"), printed("a"), nil), false},
		{"a change past the excerpt", fingerprint(contains("y"), printed(long+"a"), nil), fingerprint(contains("y"), printed(long+"b"), nil), false},
	} {
		if (row.a == row.b) != row.same {
			t.Errorf("%s: fingerprints %s and %s, want same = %v", row.reason, row.a, row.b, row.same)
		}
	}
}

func TestCombineKeepsAFailureOfAnyRun(t *testing.T) {
	spec := Spec{Stdout: &Text{Contains: list("a")}}
	good, bad := evaluate(t, spec, printed("a")), evaluate(t, spec, printed("b"))
	all, passes := Combine([]Evaluation{good, bad, bad, good})
	if passes != 2 || all.Label() != "partial" || len(all.Failures) != 1 || *all.Score != 2.5 {
		t.Errorf("got %+v and %d passes", all, passes)
	}
	if all, _ := Combine([]Evaluation{good, {Total: 1}}); all.Score != nil {
		t.Error("a run without a score must leave the mean missing")
	}
}

func TestAnUnknownPlaceholderIsAnError(t *testing.T) {
	spec := &Spec{Stdout: &Text{Contains: list("${{ nothing }}")}}
	if _, err := Evaluate(t.Context(), Contract{Case: spec}, printed(""), testEnv()); err == nil || !strings.Contains(err.Error(), "nothing") {
		t.Errorf("got %v", err)
	}
}

func TestValidate(t *testing.T) {
	at := func(j JSON) Spec { return Spec{Body: &Text{JSON: []JSON{j}}} }
	for want, spec := range map[string]Spec{
		"0 to 255":                {Exit: list("256")},
		"not an ending":           {Exit: list("sucess")},
		"not a status":            {Status: list("okay")},
		"RE2":                     {Stdout: &Text{NotMatches: list(`(?!x)`)}},
		`write equals: ""`:        {Stderr: &Text{Contains: list("")}},
		"no content to match":     {Files: []Named{{Name: "a", Absent: true, Text: Text{Equals: new("")}}}},
		"not a request":           {Traffic: &Traffic{NotContains: []Request{{Match: "v1.notes"}}}},
		`must start with "/"`:     {Traffic: &Traffic{NotContains: []Request{{Match: "POST notes"}}}},
		"max_repeats":             {Traffic: &Traffic{MaxRepeats: new(-1)}},
		`either "command" or`:     {Judges: []Judge{{Rubric: "kind"}}},
		"from 0 to 5":             {Judges: []Judge{{Human: true, Min: new(6.0)}}},
		"json: a.b":               at(JSON{Path: "a.b", Equals: value("1")}),
		"nothing is expected":     at(JSON{Path: "$"}),
		"go together":             at(JSON{Path: "$", Near: value("1")}),
		`"min" must be a number`:  at(JSON{Path: "$", Min: value(`"low"`)}),
		`"min" is above "max"`:    at(JSON{Path: "$", Min: value("2"), Max: value("1")}),
		`"strnig" is not a type`:  at(JSON{Path: "$", Shape: value(`{"a":["strnig"]}`)}),
		"list in a shape has one": at(JSON{Path: "$", Shape: value(`[]`)}),
	} {
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if (&Spec{Refuses: new(true)}).ValidateRefusal() == nil {
		t.Error("a refusal defined by itself was accepted")
	}
}
