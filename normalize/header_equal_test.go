package normalize

import (
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/observe"
)

// withLines has a response and a request to the stub, both with these lines of "name: value".
func withLines(lines string) *Observation {
	var fields []observe.Field
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields = append(fields, observe.Field{Name: name, Value: value})
	}
	return &Observation{
		Steps:   []observe.Step{{ID: "1", Response: &observe.Response{Status: 200, Header: fields}}},
		Traffic: []observe.Request{{Method: "GET", Path: "/", Header: fields}},
	}
}

func TestHeaderLinesAreComparedByTheirMeaning(t *testing.T) {
	for _, row := range []struct {
		reason, oracle, candidate string
		rules                     []Rule
		// hidden is the equivalence, or "" if the sides differ.
		hidden string
	}{
		{"a list on one line", "vary: a\nvary: b", "vary: a, b", nil, "list header spelling"},
		{"spaces in a known list", "allow: GET,PUT", "allow: GET, PUT", nil, "list header spelling"},
		{"any header that is repeated", "x-tag: a,b", "x-tag: a\nx-tag: b", nil, "list header spelling"},
		{"a rule sees the same lines", "x-tag: 1\nx-tag: 2", "x-tag: 1, 2", []Rule{{Replace: `^\d$`, With: "N"}}, "list header spelling"},
		{"a rule makes the items equal", "x-tag: 1\nx-tag: 2", "x-tag: 3, 4", []Rule{{Replace: `\b\d\b`, With: "N"}}, "list header spelling"},
		{"padding", "x-bin: QQ==", "x-bin: QQ", nil, "binary metadata spelling"},
		{"a protocol's name", "upgrade: WebSocket", "upgrade: websocket", nil, "header case"},
		{"grpc-js through a proxy", "grpc-status: 0", "grpc-status: 0\ngrpc-message: OK", nil, "message of an ok status"},
		{"grpc-js escapes spaces", "grpc-status: 5\ngrpc-message: a b", "grpc-status: 5\ngrpc-message: a%20b", nil, "URL escapes"},
		{"a browser's handshake", "sec-websocket-version: 13", "sec-websocket-version: 13\npragma: no-cache", nil, "ignored header"},
		{"a known compression", "", "grpc-encoding: gzip", nil, "compression"},
		{"an unknown compression", "", "grpc-encoding: bogus", nil, ""},
		{"a compression in upper case", "connect-content-encoding: gzip", "connect-content-encoding: GZIP", nil, ""},
		{"no handshake", "", "pragma: no-cache", nil, ""},
		{"the message of a failure", "grpc-status: 5", "grpc-status: 5\ngrpc-message: OK", nil, ""},
		{"order", "vary: a\nvary: b", "vary: b, a", nil, ""},
		{"a space may be data", "x-name: a,b", "x-name: a, b", nil, ""},
		{"a quoted comma", `cache-control: private="a,b"`, `cache-control: private="a, b"`, nil, ""},
		{"a comma in a link", "link: </a,b>", "link: </a, b>", nil, ""},
		{"a browser sets one cookie", "set-cookie: a=1\nset-cookie: b=2", "set-cookie: a=1, b=2", nil, ""},
		{"no list", "location: /a\nlocation: /b", "location: /a, /b", nil, ""},
		{"an empty header", "x-tag: ", "", nil, ""},
		{"asked for", "vary: a\nvary: b", "vary: a, b", []Rule{{CompareHeaders: []string{"vary"}}}, ""},
	} {
		got, err := noSecrets.Apply(t.Context(), row.rules, withLines(row.oracle), withLines(row.candidate), Options{})
		if err != nil {
			t.Fatal(err)
		}
		listed := 0
		for _, h := range got.Hidden {
			if h.Rule == BuiltIn && h.Reason == row.hidden {
				listed++
			}
		}
		if same := observe.Equal(got.Oracle, got.Candidate); same != (row.hidden != "") || same && listed != 2 {
			t.Errorf("%s: same is %t, and hidden is %+v", row.reason, same, got.Hidden)
		}
	}
}

func TestARecordedReplyIsFoundHoweverAListIsSpelled(t *testing.T) {
	keyOf := noSecrets.RequestKeys(nil, observe.Facts{}, observe.Facts{}, Options{})
	key := func(lines string) string { return keyOf(withLines(lines).Traffic[0]) }
	if repeated := key("x-tag: a\nx-tag: b"); repeated != key("x-tag: a, b") || repeated == key("x-tag: b, a") {
		t.Error("the key does not follow the list's items")
	}
}

func TestDetailsThatAScriptGotAreDecoded(t *testing.T) {
	const status = "grpc-status: 5\ngrpc-message: gone\ngrpc-status-details-bin: CAUSBGdvbmUaPwoodHlwZS5nb29nbGVhcGlzLmNvbS9nb29nbGUucnBjLkVycm9ySW5mbxITCgFSGgYKA"
	oracle, candidate := withLines(status+"WESATEaBgoBYhIBMQ=="), withLines(status+"WISATEaBgoBYRIBMQ")
	oracle.Steps, candidate.Steps = nil, nil
	got, err := noSecrets.Apply(t.Context(), nil, oracle, candidate, Options{})
	if err != nil {
		t.Fatal(err)
	}
	const want = `[{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"R","metadata":{"a":"1","b":"1"}}]`
	shown := observe.Lookup(got.Candidate.Traffic[0].Header, observe.GRPCDetailsField)
	if shown != want || !observe.Equal(got.Oracle, got.Candidate) || len(got.Hidden) != 1 || got.Hidden[0].Reason != "error details encoding" {
		t.Errorf("got %s, and hidden is %+v", shown, got.Hidden)
	}
}

func FuzzListItems(f *testing.F) {
	f.Add(`a, "b\",c" ,<d,e>;f`)
	f.Fuzz(func(t *testing.T, line string) {
		bare := strings.NewReplacer(" ", "", "\t", "").Replace
		if again := strings.Join(listItems([]string{line}), ","); bare(again) != bare(line) {
			t.Errorf("%q became %q", line, again)
		}
	})
}
