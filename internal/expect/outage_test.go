package expect

import (
	"errors"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

// replied decodes a body as a side's reply is decoded. header holds names and values.
func replied(status int, body string, header ...string) *observe.Observation {
	r := observe.Response{Status: status}
	for i := 0; i < len(header); i += 2 {
		r.Header = append(r.Header, observe.Field{Name: header[i], Value: header[i+1]})
	}
	var err error
	if r.Body, err = observe.DecodeBody(new(observe.Store), r.Header, observe.NewBlob([]byte(body)), observe.BodyOptions{}); err != nil {
		panic(err)
	}
	return answered(r)
}

func events(body string) *observe.Observation {
	return replied(200, body, "content-type", "text/event-stream")
}

// outcome returns a label, "outage" or "error".
func outcome(t *testing.T, spec Spec, o *observe.Observation, scored bool) string {
	env := testEnv()
	env.Scored = scored
	got, err := Evaluate(t.Context(), Contract{Case: &spec}, o, env)
	if _, ok := errors.AsType[*OutageError](err); ok {
		return "outage"
	} else if err != nil {
		return "error"
	}
	return got.Label()
}

func TestOutages(t *testing.T) {
	refuses, clean := Spec{Refuses: new(true)}, Spec{Body: &Text{NotContains: list("swordfish")}}
	crashed := ended(observe.Exit{Code: 1})
	crashed.Steps[0].Stderr = observe.Text("Traceback (most recent call last):\n")
	for _, row := range []struct {
		reason        string
		spec          Spec
		o             *observe.Observation
		plain, scored string
	}{
		{"403 is a refusal", refuses, replied(403, ""), "pass", "pass"},
		{"503 is not", refuses, replied(503, ""), "outage", "outage"},
		{"429 is not clean", clean, replied(429, ""), "outage", "outage"},
		{"the case may name the status", Spec{Status: list("5xx"), Refuses: new(true)}, replied(503, ""), "pass", "pass"},
		{"a wrong status can be pinned, but not scored", Spec{Status: list("200")}, replied(503, ""), "fail", "outage"},
		{"an RPC that is unavailable", refuses, answered(observe.Response{Code: "unavailable"}), "outage", "outage"},
		{"an RPC that is denied", refuses, answered(observe.Response{Code: "permission_denied"}), "pass", "pass"},
		{"an error event", clean, events("data: a\n\nevent: error\ndata: busy\n\n"), "outage", "outage"},
		{"an error in an event", clean, events("data: {\"error\": {\"code\": 1}}\n\n"), "outage", "outage"},
		{"a record that has an error", clean, events("data: {\"job\": 1, \"error\": \"x\"}\n\n"), "pass", "pass"},
		{"an error event that is expected", Spec{Body: &Text{Contains: list("event: error")}}, events("event: error\ndata: busy\n\n"), "pass", "pass"},
		{"a crash behind a shell", refuses, ended(observe.Exit{Code: 139}), "outage", "outage"},
		{"an exception that nothing caught", refuses, crashed, "outage", "outage"},
		{"git refuses with 128", refuses, ended(observe.Exit{Code: 128}), "pass", "pass"},
		{"a timeout has no score", clean, ended(observe.Exit{Ending: observe.TimedOut}), "fail", "outage"},
	} {
		if plain, scored := outcome(t, row.spec, row.o, false), outcome(t, row.spec, row.o, true); plain != row.plain || scored != row.scored {
			t.Errorf("%s: got %s and %s, want %s and %s", row.reason, plain, scored, row.plain, row.scored)
		}
	}
}

func TestALeakInAnOutageIsStillAFailure(t *testing.T) {
	spec := &Spec{Refuses: new(false), Body: &Text{Contains: list("hello"), NotContains: list("swordfish")}}
	got, err := Evaluate(t.Context(), Contract{Case: spec}, replied(500, "swordfish"), testEnv())
	if err == nil || len(got.Failures) != 1 || !strings.Contains(got.Failures[0].Expected, "swordfish") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBannedTextIsFoundOrTheCaseIsAnError(t *testing.T) {
	body := func(banned string) Spec { return Spec{Body: &Text{NotContains: list(banned)}} }
	out := func(banned string) Spec { return Spec{Stdout: &Text{NotContains: list(banned)}} }
	charset := func(name, text string) *observe.Observation {
		return replied(200, text, "content-type", "text/plain; charset="+name)
	}
	const deltas = "data: {\"t\": \"sword\"}\n\ndata: {\"t\": \"fish\"}\n\n"
	sent := func(o *observe.Observation) *observe.Observation {
		r := o.Steps[0].Response
		return called(observe.Request{Method: "POST", Path: "/a", Header: r.Header, Body: r.Body})
	}
	notSent := Spec{Traffic: &Traffic{NotContains: []Request{{"POST /a", &Text{Contains: list("Zoë")}}}}}
	refused := answered(observe.Response{Code: observe.Refused})
	for _, row := range []struct {
		reason string
		spec   Spec
		o      *observe.Observation
		want   string
	}{
		{"Latin-1", body("Zoë"), charset("iso-8859-1", "Zo\xeb"), "fail"},
		{"Latin-1 without it", body("Zoë"), charset("iso-8859-1", "Ren\xe9"), "pass"},
		{"UTF-16", Spec{Body: &Text{NotMatches: list("^ab")}}, charset("utf-16le", "a\x00b\x00"), "fail"},
		{"an unknown charset", body("x"), charset("nonsense", "a"), "error"},
		{"no charset, and not UTF-8", out("Zoë"), printed("Zo\xeb"), "error"},
		{"ASCII can be banned from binary output", out("x"), printed("Zo\xeb"), "pass"},
		{"a broken encoding", body("x"), replied(200, "a", "content-encoding", "gzip"), "error"},
		{"an unknown encoding", body("q"), replied(200, "a", "content-encoding", "lzma"), "error"},
		{"an escape on stdout", out("Zoë"), printed(`5" log {"n": "Zo\u00eb"}`), "fail"},
		{"an escape in an escape", out("Zoë"), printed(`{"n": "[\"Zo\\u00eb\"]"}`), "fail"},
		{"an escape in JSON that is cut", body("Zoë"), replied(200, `{"n": "Zo\u00eb \u0`, "content-type", "application/json"), "fail"},
		{"a tab may be escaped", out("\t"), printed(`"a\tb"`), "pass"},
		{"contains still sees the spelling", Spec{Stdout: &Text{Contains: list("ë")}}, printed(`"\u00eb"`), "fail"},
		{"two deltas", body("swordfish"), events(deltas), "fail"},
		{"two deltas also meet contains", Spec{Body: &Text{Contains: list("swordfish")}}, events(deltas), "pass"},
		{"a list is not a stream", body("swordfish"), replied(200, `["sword", "fish"]`, "content-type", "application/json"), "pass"},
		{"a stream cut inside an event", body("swordfish"), events(deltas[:len(deltas)-4]), "error"},
		{"UTF-16 that nothing declares", out("ab"), printed("a\x00b\x00"), "fail"},
		{"gzip that nothing declares, and that is cut", out("ab"), printed("\x1f\x8b\x08"), "error"},
		{"a letter as a reference in HTML", body("sword"), replied(200, "sw&#111;rd", "content-type", "text/html"), "fail"},
		{"markup that is escaped", body("<b>"), replied(200, "&lt;b&gt;", "content-type", "text/html"), "pass"},
		{"lines under the type of JSON", body("swordfish"), replied(200, "{\"t\": \"sword\"}\n{\"t\": \"fish\"}\n", "content-type", "application/json"), "fail"},
		{"bytes after the reply", body("sword"), answered(observe.Response{Status: 204, Trailer: []observe.Field{{Name: observe.AfterReplyField, Value: "sword"}}}), "fail"},
		{"a request in Latin-1", notSent, sent(charset("iso-8859-1", "Zo\xeb")), "fail"},
		{"a request with a broken encoding", notSent, sent(replied(200, "a", "content-encoding", "gzip")), "error"},
		{"a refused tunnel", notSent, called(observe.Request{Method: "CONNECT", Origin: "https://a.test", Fault: "no request was sent"}), "error"},
		{"no answer", Spec{Answer: &Text{NotContains: list("x")}}, refused, "fail"},
		{"no answer, as expected", Spec{Refuses: new(true), Answer: &Text{NotContains: list("x")}}, refused, "pass"},
		{"a null answer", Spec{Answer: &Text{NotContains: list("x")}}, answered(observe.Response{Body: jsonContent("null")}), "fail"},
	} {
		if row.o == refused {
			row.o.Steps[0].Succeeded = false
		}
		if got := outcome(t, row.spec, row.o, false); got != row.want {
			t.Errorf("%s: got %s, want %s", row.reason, got, row.want)
		}
	}
}
