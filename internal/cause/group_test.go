package cause

import (
	"fmt"
	"strings"
	"testing"
)

func BenchmarkGroupsOfUnrelatedLines(b *testing.B) {
	cases := make([]Case, 100_000)
	for i := range cases {
		word := slot(fmt.Sprint("w", i))
		cases[i].Labels = []Label{{Title: "c", Likeness: &Likeness{Pattern: strings.Repeat(word+" ", keyWords)}}}
	}
	for b.Loop() {
		Groups(cases)
	}
}

func TestOneCauseInManyCasesIsOneGroup(t *testing.T) {
	var cases []Case
	for _, name := range strings.Fields("ann bob cy") {
		why := NewVocabulary([]string{name}).OfText("no such user "+name+"\n", "not found\n")
		cases = append(cases, Case{ID: name, Labels: []Label{why.In("stderr").Label()}})
	}
	groups := Groups(cases)
	if len(groups) != 1 || groups[0].Title != `stderr: "no such user" vs "not found"` || groups[0].Clears != 3 {
		t.Errorf("got %+v", groups)
	}
}

func TestPlaceLeavesOutIndexesAndIDs(t *testing.T) {
	path := []Segment{{Key: "users", Index: -1}, {Key: "u17x", Index: -1}, {Index: 3}, {Key: "first name", Index: -1}}
	if got, want := Place("GET /a", path).Prefixed("missing").Label().Title, "missing GET /a $.users.*[*]['first name']"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
