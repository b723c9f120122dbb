package observe

import (
	"slices"
	"testing"
)

func TestEveryChannelHasItsParts(t *testing.T) {
	for i, c := range channels {
		if c.name == "" || c.scope == 0 || c.walk == nil || c.clear == nil || slices.Index(Channels, c.name) != i {
			t.Errorf("entry %d (%q) needs a name of its own, a scope, walk and clear", i, c.name)
		}
	}
}

// The order of the walk decides the numbers in labels such as <uuid:1>, and so
// the fingerprints that users have stored.
func TestTheOrderOfTheWalk(t *testing.T) {
	fields := []Field{{"b", "1"}, {"a", "2"}}
	o := &Observation{
		Steps:   []Step{{ID: "1", Exit: Exit{Detail: "x"}, Response: &Response{}}, {ID: "2"}},
		Files:   []File{{Path: "f", Type: Regular}},
		Traffic: []Request{{Path: "/", Header: fields}},
		State:   []State{{Name: "db"}},
	}
	var got []string
	for s := range Slots(o) {
		got = append(got, JoinWords(s.Step, s.String()))
	}
	want := []string{
		"1 exit", "1 stdout", "1 stderr", "1 response", "1 response notifications", "2 stdout", "2 stderr",
		"traffic #1 path", "traffic #1", "traffic #1 header a", "traffic #1", "traffic #1 header b", "traffic #1",
		"state db", "files f name", "files f",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for range AllSlots(o) {
		break // The runtime panics if the walk goes on.
	}
}
