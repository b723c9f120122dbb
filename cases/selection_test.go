package cases

import (
	"fmt"
	"strings"
	"testing"
)

func TestSelect(t *testing.T) {
	extract(t, `-- lockstep.yaml --
- {id: add/one, tags: [fast], surface: add}
- {id: add/deep/two, tags: [slow], family: edge}
- {id: sort, matrix: {f: [a/b, c]}, tags: [fast]}
- {id: "*"}`)
	s := mustLoad(t, ".")
	for _, row := range []struct {
		reason string
		sel    Selection
		want   string
	}{
		{"nothing set", Selection{}, "[0 1 2 3 4]"},
		{"a star stays in its level", Selection{Cases: []string{"add/*"}}, "[0]"},
		{"two stars do not", Selection{Cases: []string{"add/**"}}, "[0 1]"},
		{"an exact id beats a glob", Selection{Cases: []string{"*", "sort[f=a/b]"}}, "[2 4]"},
		{"a matrix by its id", Selection{Cases: []string{"sort"}}, "[2 3]"},
		{"brackets are text in a matrix id", Selection{Cases: []string{"sort[f=a*]"}}, "[2]"},
		{"a slash in a value is no level", Selection{Cases: []string{"s*b]"}}, "[2]"},
		{"all fields must hold", Selection{Tags: []string{"fast"}, Surfaces: []string{"add"}}, "[0]"},
		{"family", Selection{Families: []string{"edge"}}, "[1]"},
		{"an unused tag can be skipped", Selection{SkipTags: []string{"fast", "network"}}, "[1 4]"},
		{"no failures", Selection{Failed: []string{}}, "[]"},
		{"failures", Selection{Failed: []string{"add/one", "gone"}}, "[0]"},
		{"a slip in an id", Selection{Cases: []string{"add/one", "add/oen"}}, `--case "add/oen" matches no case; did you mean "add/one"?`},
		{"a slip would run what was to be skipped", Selection{SkipTags: []string{"slwo"}}, `--skip-tag "slwo" matches no case; did you mean "slow"?`},
		{"a folder of ids", Selection{Cases: []string{"add"}}, `--case "add" matches no case; did you mean "add/**"?`},
	} {
		chosen, err := s.Select(row.sel)
		got := fmt.Sprint(chosen)
		if err != nil {
			got = err.Error()
		}
		check(t, row.reason, got, row.want)
	}
}

func TestShards(t *testing.T) {
	// Shards of one run may come from different versions, so the hash is fixed.
	var owners strings.Builder
	for _, id := range []string{"a", "b", "c", "d", "e", "f"} {
		for index := 1; index <= 3; index++ {
			if must(ParseShard(fmt.Sprint(index, "/3"))).Has(id) {
				fmt.Fprint(&owners, index)
			}
		}
	}
	check(t, "owners", owners.String(), "223331")
	for _, text := range []string{"0/3", "4/3", "1", "1/0", "a/b", "1/2/3"} {
		if _, err := ParseShard(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
