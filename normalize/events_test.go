package normalize

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/codec"
	"github.com/lockstep/lockstep/internal/observe"
)

func TestEventsAreEqualOnlyIfNoClientTellsThemApart(t *testing.T) {
	stream := func(text string) *Observation {
		o := withLines("content-type: text/event-stream")
		r := o.Steps[0].Response
		var err error
		if r.Body, err = observe.DecodeBody(new(Store), r.Header, observe.NewBlob([]byte(text)), observe.BodyOptions{}); err != nil {
			t.Fatal(err)
		}
		return o
	}
	const a = "data: a\n\n"
	for _, row := range []struct {
		reason, oracle, candidate string
		same                      bool
		rules                     []Rule
	}{
		{"a leading zero", "retry: 100\n" + a, "retry: 0100\n" + a, true, nil},
		{"a last comment without an end", a, a + ": bye", true, nil},
		{"two such comments", a + ": a", a + ": b", true, nil},
		{"nothing but that comment", ": hi\n", ": hi", true, nil},
		{"both at once", "retry: 0\n" + a + ":", "retry: 00\n" + a, true, nil},
		{"a rule removes the rest", a, "data: b\n\n: bye", true, []Rule{{Replace: `\bb\b`, With: "a"}}},
		{"another retry", "retry: 100\n" + a, "retry: 1000\n" + a, false, nil},
		{"a retry that is no number", "retry: x\n" + a, "retry: 0x\n" + a, false, nil},
		{"an id is text", "id: 1\n" + a, "id: 01\n" + a, false, nil},
		{"a comment does not end an event", a, "data: a\n: bye", false, nil},
		{"other data before the comment", a, "data: b\n\n: bye", false, nil},
		{"the Go SDK reads an unfinished event", a, a + "data: b", false, nil},
		{"httpx-sse hands on a block without data", "retry: 1\n\n" + a, "retry: 1\n" + a, false, nil},
		{"the same for a name alone", a, "event: ping\n\n" + a, false, nil},
		{"the TypeScript SDK reports each id", "id: 1\n" + a + a, "id: 1\n" + a + "id: 1\n" + a, false, nil},
		{"the Go SDK takes an id with NUL", "id: 1\n" + a, "id: 1\nid: \x00\n" + a, false, nil},
	} {
		got, err := noSecrets.Apply(t.Context(), row.rules, stream(row.oracle), stream(row.candidate), Options{})
		if err != nil {
			t.Fatal(err)
		}
		listed := slices.ContainsFunc(got.Hidden, func(h Hidden) bool { return h.Reason == codec.EventSpelling })
		if same := observe.Equal(got.Oracle, got.Candidate); same != row.same || listed != row.same {
			t.Errorf("%s: same is %t, and hidden is %+v", row.reason, same, got.Hidden)
		}
	}
}
