package differ

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/internal/textdiff"
)

func TestCompare(t *testing.T) {
	killed := ended(143, "", "")
	killed.Steps[0].Exit = observe.Exit{Ending: observe.Signaled, Detail: "SIGTERM"}
	twoSteps := printed("")
	twoSteps.Steps = append(twoSteps.Steps, observe.Step{ID: "read"})
	stored := func(text string) *observation {
		return &observation{State: []observe.State{{Name: "rows", Content: observe.Text(text)}}}
	}
	long := strings.Repeat("x", 500)
	margin := long[:textdiff.MarginBytes-1]

	tests := []struct {
		reason string
		a, b   *observation
		want   []string
	}{
		{"a signal is not an exit code", ended(143, "", ""), killed, []string{"exit: 143 -> signal SIGTERM"}},
		{"a step that was never reached", twoSteps, printed(""), []string{"exit: 0 ->  (the candidate did not reach this step)"}},
		{"a final newline", printed("a\nb\n"), printed("a\nb"), []string{"stdout@2,2: b\n -> b"}},
		{"go-diff calls invalid bytes equal", printed("a\xff\n"), printed("a\xfe\n"), []string{`stdout@1,1: a\xff` + "\n" + ` -> a\xfe` + "\n"}},
		{"an added line shifts nothing", printed("a\nb\nc\nd\n"), printed("a\nnew\nb\nc\nD\n"), []string{"stdout@2,2:  -> new\n", "stdout@4,5: d\n -> D\n"}},
		{"neighbouring changes stay apart", printed("a 1\nb 1\n"), printed("a 2\nwarning\nb 2\n"),
			[]string{"stdout@1,1: a 1\n -> a 2\n", "stdout@2,2:  -> warning\n", "stdout@2,3: b 1\n -> b 2\n"}},
		{"a long line shows the part that differs", printed(long + " one " + long), printed(long + " two " + long),
			[]string{"stdout@1,1: …" + margin + " one " + margin + "… -> …" + margin + " two " + margin + "… (cut to the part that differs, from 1005 and 1005 bytes)"}},
		{"binary content", printed("\x00\x01\x02\x03abcd"), printed("\x00\x01\x02\x03abcD"), []string{
			"stdout: 00000000  00 01 02 03 61 62 63 64                          |....abcd|\n -> " +
				"00000000  00 01 02 03 61 62 63 44                          |....abcD|\n (binary, at byte 7; sizes 8 and 8)"}},

		{"JSON by its path", printed(`{"id":1,"a":[1]}`), printed(`{"id":2,"a":[1]}`), []string{"stdout $.id: 1 -> 2"}},
		{"integers beyond float64", printed(`[9007199254740992]`), printed(`[9007199254740993]`), []string{"stdout $[0]: 9007199254740992 -> 9007199254740993"}},
		{"a repeated key", printed(`{"a":1}`), printed(`{"a":1,"a":1}`), []string{"stdout $.a:  -> 1 (a repeated key)"}},
		{"one inserted item", printed(`[{"n":1},{"n":2},{"n":3}]`), printed(`[{"n":0},{"n":1},{"n":2},{"n":3}]`), []string{`stdout $[0]:  -> {"n":0}`}},
		{"an insertion among items that all changed", printed(`[{"id":1,"v":1},{"id":2,"v":1}]`), printed(`[{"id":0,"v":2},{"id":1,"v":2},{"id":2,"v":2}]`),
			[]string{`stdout $[0]:  -> {"id":0,"v":2}`, "stdout $[0].v: 1 -> 2", "stdout $[1].v: 1 -> 2"}},
		{"key order", printed(`{"b":1,"a":2}`), printed(`{"a":2,"b":1}`), []string{`stdout@1,1: {"b":1,"a":2} -> {"a":2,"b":1} (same data, other formatting: key order)`}},
		{"formatting beside data", printed(`[1.0,2]`), printed(`[1,3]`),
			[]string{"stdout $[1]: 2 -> 3", "stdout@1,1: [1.0,2] -> [1,3] (other formatting too: how numbers are written)"}},
		{"a new member brings no formatting difference", printed("{\n  \"a\": 1\n}\n"), printed("{\n  \"z\": [],\n  \"a\": 1\n}\n"), []string{"stdout $.z:  -> []"}},
		{"JSON Lines", printed("{\"a\":1}\n{\"a\":2}\n"), printed("{\"a\":1}\n{\"a\":3}\n"), []string{"stdout line 2 $.a: 2 -> 3"}},

		{"files in both directions", wrote(regular("a", 0o644, "x")), wrote(regular("b", 0o644, "")),
			[]string{"files a: file, mode 0644: x -> ", "files b:  -> file, mode 0644, empty"}},
		{"a file's mode and content", wrote(regular("a", 0o644, "x\n")), wrote(regular("a", 0o600, "y\n")), []string{"files a mode: 0644 -> 0600", "files a@1,1: x\n -> y\n"}},
		{"one extra request", sent("GET /a", "GET /b"), sent("GET /a", "GET /x", "GET /b"), []string{"traffic #2 GET /x:  -> GET /x"}},
		{"a body after an extra request", sent(`POST /n {"title":null}`), sent("GET /x", `POST /n {"title":""}`),
			[]string{"traffic #1 GET /x:  -> GET /x", `traffic #1 POST /n $.title: null -> ""`}},
		{"a changed path is one difference", sent("GET /v1/a"), sent("GET /v2/a"), []string{"traffic #1 GET /v1/a path: /v1/a -> /v2/a"}},
		{"a body is data alone", answered(200, data(`{"a":1.0,"b":2}`)), answered(200, data(`{"b":2, "a":1}`)), nil},
		{"a body that did not decode", answered(200, data(`{}`)), answered(200, observe.Text("{")), []string{"response: {} -> { (the candidate's is not json)"}},
		{"repeated headers are not a list", answered(200, observe.Content{}, "vary", "a", "vary", "b"), answered(201, observe.Content{}, "vary", "a, b"),
			[]string{"response status: 200 -> 201", `response header vary: "a", "b" -> a, b`}},
		{"state", stored("1|milk\n"), stored("1|\n"), []string{"state rows@1,1: 1|milk\n -> 1|\n"}},
	}
	for _, test := range tests {
		if diff := cmp.Diff(test.want, summaries(mustCompare(t, test.a, test.b))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", test.reason, diff)
		}
	}
}

func TestContextStopsAtOtherDifferences(t *testing.T) {
	got := mustCompare(t, printed("1\n2\n3\nx\n4\ny\n5\n6\n7\n"), printed("1\n2\n3\nX\n4\nY\n5\n6\n7\n"))
	want := []string{"2\n3\n", "4\n", "4\n", "5\n6\n"}
	if diff := cmp.Diff(want, []string{got[0].Before, got[0].After, got[1].Before, got[1].After}); diff != "" {
		t.Error(diff)
	}
}

func TestCategories(t *testing.T) {
	late := printed("")
	late.Steps[0].Exit, late.Steps[0].Succeeded = observe.Exit{Ending: observe.TimedOut}, false
	for want, sides := range map[string][2]*observation{
		FalsePositive: {ended(0, "", ""), ended(1, "", "")},
		FalseNegative: {answered(404, observe.Content{}), answered(200, observe.Content{})},
		Latency:       {printed(""), late},
		Shape:         {printed(`{"a":1}`), printed(`{"a":"1"}`)},
		Value:         {ended(1, "", ""), ended(2, "", "")},
	} {
		if got := mustCompare(t, sides[0], sides[1])[0].Category; got != want {
			t.Errorf("got category %s, want %s", got, want)
		}
	}
}

func TestUnreadableOutputIsAnError(t *testing.T) {
	store := &observe.Store{}
	blob, err := store.Save(strings.NewReader(strings.Repeat("line\n", 1<<19)))
	if err != nil {
		t.Fatal(err)
	}
	store.Close()
	lost := &observation{Steps: []observe.Step{{Stdout: observe.Content{Bytes: blob}}}}
	if got, err := Compare(lost, lost); err == nil {
		t.Errorf("got %v and no error", got)
	}
}

func TestExcerpt(t *testing.T) {
	if text, cut := textdiff.Excerpt([]byte("é\xff")); text != `é\xff` || cut {
		t.Errorf("got %q, %v", text, cut)
	}
	if text, cut := textdiff.Excerpt([]byte("x" + strings.Repeat("é", textdiff.ExcerptBytes))); !cut || !strings.HasSuffix(text, "é…") {
		t.Errorf("a cut within a character gave %q, %v", text[len(text)-12:], cut)
	}
}
