package endpoint

import (
	"testing"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/internal/observe"
)

func printed(text string) *observe.Step { return &observe.Step{Stdout: observe.Text(text)} }

func TestCapture(t *testing.T) {
	reply := &observe.Step{Response: &observe.Response{
		Header: []observe.Field{{Name: "location", Value: "/n/1"}},
		Body:   observe.Text(`{"items":[{"id":9007199254740993},{"id":"b"}]}`),
	}}
	for _, row := range []struct {
		reason  string
		step    *observe.Step
		capture cases.Capture
		want    string
	}{
		{"a number stays exact, whatever the content type", reply, cases.Capture{JSON: "$.items[0].id"}, "9007199254740993"},
		{"several matches are a list", reply, cases.Capture{JSON: "$..id"}, `[9007199254740993,"b"]`},
		{"a filter's one match stands alone", reply, cases.Capture{JSON: "$.items[?@.id=='b'].id"}, `"b"`},
		{"a header in any case", reply, cases.Capture{Header: "Location"}, `"/n/1"`},
		{"JSON Lines", printed("{}\n{\"id\":2}\n"), cases.Capture{JSON: "$[-1].id"}, "2"},
		{"a group at the end of the output", printed("created n1\n"), cases.Capture{Regex: `created (\w+)$`}, `"n1"`},
		{"a pattern without a group", printed("n1 n2"), cases.Capture{Regex: `n\d`}, `"n1"`},
		{"no match", reply, cases.Capture{JSON: "$.id"}, "$.id selects nothing in the body"},
		{"a command has no headers", printed(""), cases.Capture{Header: "etag"}, "there is no header etag"},
	} {
		value, err := Capture(row.step, row.capture, 0)
		got := value.JSON()
		if err != nil {
			got = err.Error()
		}
		if got != row.want {
			t.Errorf("%s: got %s, want %s", row.reason, got, row.want)
		}
	}
}

func TestAnswer(t *testing.T) {
	reply := printed(`{"text":"{\"a\":1}","n":2}`)
	for _, row := range []struct {
		reason string
		step   *observe.Step
		parts  []cases.Answer
		want   string
	}{
		{"a command's line equals an API's string", printed("hello\n"), nil, `"hello"`},
		{"one path", reply, []cases.Answer{{Path: "$.n"}}, `2`},
		{"names, of which one is absent", reply, []cases.Answer{{Name: "x", Path: "$.text", Parse: true}, {Name: "y", Path: "$.none"}}, `{"x":{"a":1}}`},
		{"two empty answers must not agree", reply, []cases.Answer{{Name: "y", Path: "$.none"}}, "nothing in stdout is at $.none"},
	} {
		answer, err := Answer(row.step, &cases.Ask{Answer: row.parts}, 0)
		got := answer.Data.JSON()
		if err != nil {
			got = err.Error()
		}
		if got != row.want {
			t.Errorf("%s: got %s, want %s", row.reason, got, row.want)
		}
	}
}
