package differ

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestCauses(t *testing.T) {
	type sample struct {
		a, b  *observation
		given string
	}
	text := func(a, b string) sample { return sample{a: printed(a + "\n"), b: printed(b + "\n")} }
	mode := func(path string, to uint32) sample {
		return sample{a: wrote(regular(path, 0o644, "")), b: wrote(regular(path, to, ""))}
	}
	header := func(name, value string) sample {
		return sample{a: answered(200, observe.Content{}, name, value), b: answered(200, observe.Content{})}
	}
	// Each row is one cause, under the title of its first sample, and no two rows are the same.
	rows := map[string][]sample{
		`stdout: "created" vs "added"`:                              {text("created note 1", "added note 1"), text("bob created /tmp/x.txt", "bob added /tmp/x.txt")},
		`stdout: "deleted" vs "removed"`:                            {text("deleted note 1", "removed note 1")},
		`stdout: the candidate adds "can't open"`:                   {text("cat: a: No such file", "cat: can't open 'a': No such file"), text("cat: x/y.z: Is a directory", "cat: can't open 'x/y.z': Is a directory")},
		`stdout: "no such user" vs "not found"`:                     {{printed("no such user ann\n"), printed("not found\n"), "ann"}, {printed("no such user bob\n"), printed("not found\n"), "bob"}},
		`stdout: another number at "total"`:                         {text("total: 3", "total: 4"), text("total: 17", "total: 180"), text("total: 2", "total: -2")},
		`stdout: another number at "count"`:                         {text("count: 3", "count: 4")},
		`stdout: how a number is written`:                           {text("x 1.0", "x 1"), text("y=1e3", "y=1000")},
		`stdout: the rounding of a number`:                          {text("x 0.333", "x 0.33"), text("mean 2.67", "mean 2.7")},
		`stdout: punctuation: "‘’" vs "'"`:                          {text("bad ‘x’", "bad 'x'"), text("no ‘a b’ here", "no 'a b' here")},
		`stdout: trailing space`:                                    {text("a", "a "), text("b c", "b c\t")},
		`stdout: missing final newline`:                             {{a: printed("a\n"), b: printed("a")}, {a: printed("[1]\n"), b: printed("[1]")}},
		`stdout: extra "DEBUG loading *"`:                           {text("a", "DEBUG loading a.txt\na"), text("b", "b\nDEBUG loading 17")},
		`stdout: lines in another order`:                            {text("a\nb", "b\na"), text("x\ny\nz", "z\nx\ny")},
		`stdout: $.items[*].price`:                                  {text(`{"items":[{"price":1}]}`, `{"items":[{"price":2}]}`), text(`{"items":[0,{"price":"a"}]}`, `{"items":[0,{"price":"b"}]}`)},
		`stdout: $.users.*.age`:                                     {text(`{"users":{"u1":{"age":1}}}`, `{"users":{"u1":{"age":2}}}`), text(`{"users":{"a@b":{"age":1}}}`, `{"users":{"a@b":{"age":3}}}`)},
		`stdout: "is a folder" vs "unreadable"`:                     {text("is a folder", "unreadable"), {printed("is a folder\n"), printed("unreadable\n"), "a.txt"}},
		`stdout: $.p95`:                                             {text(`{"p95":1}`, `{"p95":2}`)},
		`stdout: $.p99`:                                             {text(`{"p99":1}`, `{"p99":2}`)},
		`stdout: $.user_id is named "userId"`:                       {text(`{"user_id":1}`, `{"userId":1}`), text(`{"a":1,"user_id":1}`, `{"userId":2,"a":1}`)},
		`stdout: $.count is named "total"`:                          {text(`{"count":1}`, `{"total":1}`)},
		`stdout: how a date or time is written`:                     {text("due 2024-02-16", "due Feb 16, 2024"), text("at 2024-05-01T10:00:00Z.", "at Wed, 1 May 2024 10:00:00 GMT.")},
		`stdout: other data at "paid"`:                              {text("paid Jan 31, 2024", "paid Feb 1, 2024"), text("paid May 31, 2024", "paid Jun 1, 2024")},
		`files: *.yaml is written as *.yml`:                         {{a: wrote(regular("a.yaml", 0o644, "1")), b: wrote(regular("a.yml", 0o644, "1"))}},
		`stdout: missing $.sha256`:                                  {text(`{"sha256":1}`, `{}`)},
		`stdout: JSON formatting: key order`:                        {text(`{"b":1,"a":2}`, `{"a":2,"b":1}`), text(`[{"y":1,"x":2}]`, `[{"x":2,"y":1}]`)},
		`stderr: "bad" vs "invalid"`:                                {{a: ended(1, "", "bad flag\n\nTry --help\n"), b: ended(1, "", "invalid flag\n\nUsage: x\n")}, {a: ended(2, "", "bad file\n"), b: ended(2, "", "invalid file\n")}},
		`stdout: "the number is too large" vs "cannot parse query"`: {text("the number is too large", "cannot parse query"), text("a bracket was never closed", "cannot parse query")},
		`exit: 1 vs 2`:                                              {{a: ended(1, "a", ""), b: ended(2, "a", "")}, {a: ended(1, "b", ""), b: ended(2, "b", "")}},
		`exit: 0 vs 3, candidate says "no flag *"`:                  {{a: printed("a\n"), b: ended(3, "", "no flag -x\n")}, {a: wrote(regular("f", 0o644, "")), b: ended(3, "", "no flag -y\n")}},
		`exit: 0 vs 3, candidate says "disk full"`:                  {{a: printed("a\n"), b: ended(3, "", "disk full\n")}},
		`files: mode: 0644 vs 0600`:                                 {mode("a.txt", 0o600), mode("dir/b", 0o600)},
		`files: mode: 0644 vs 0755`:                                 {mode("a.txt", 0o755)},
		`files: missing file *.bak`:                                 {{a: wrote(regular("a.bak", 0o644, "1")), b: wrote()}, {a: wrote(regular("notes.bak", 0o644, "2")), b: wrote()}},
		`response: missing header etag`:                             {header("etag", "1"), header("etag", "2")},
		`response: missing header vary`:                             {header("vary", "1")},
		`response: status: 200 vs 500`:                              {{a: answered(200, data(`{"a":1}`), "etag", "1"), b: answered(500, observe.Text("oops"))}},
		`traffic: extra request GET /v1/notes/*`:                    {{a: sent(), b: sent("GET /v1/notes/1")}, {sent(), sent("GET /v1/notes/milk"), "milk"}},
		`traffic: path: "/v1" vs "/v2"`:                             {{a: sent("GET /v1/a"), b: sent("GET /v2/a")}, {a: sent("PUT /v1/b/7"), b: sent("PUT /v2/b/7")}},
		`traffic: PUT /notes/* $.title`:                             {{a: sent(`PUT /notes/1 {"title":"a"}`), b: sent(`PUT /notes/1 {"title":"b"}`)}, {a: sent(`PUT /notes/2 {"title":"c"}`), b: sent(`PUT /notes/2 {"title":""}`)}},
	}
	titles := map[string]string{}
	for title, samples := range rows {
		var cases []Case
		for i, s := range samples {
			cases = append(cases, Case{fmt.Sprint(i), mustCompare(t, s.a, s.b, s.given)})
		}
		groups := Groups(cases)
		if len(groups) != 1 || groups[0].Title != title {
			t.Errorf("want the one group %s, got %+v", title, groups)
		} else if other, taken := titles[groups[0].ID]; taken {
			t.Errorf("%s and %s are one group", title, other)
		}
		titles[groups[0].ID] = title
	}
}

func TestGroupsRankByWhatAFixClears(t *testing.T) {
	of := func(id string) Difference { return Difference{Group: id, Cause: "cause " + id} }
	pinned := of("p")
	pinned.Pin = &Pin{Kind: "todo"}
	got := Groups([]Case{
		{"1", []Difference{of("a"), of("b")}},
		{"2", []Difference{of("a"), of("b"), of("a")}},
		{"3", []Difference{of("c"), pinned}},
		{"4", []Difference{of("a"), of("d")}},
	})
	want := []Group{
		{ID: "c", Title: "cause c", Cases: []string{"3"}, Clears: 1},
		{ID: "a", Title: "cause a", Cases: []string{"1", "2", "4"}, Clears: 0},
		{ID: "b", Title: "cause b", Cases: []string{"1", "2"}, Clears: 0},
		{ID: "d", Title: "cause d", Cases: []string{"4"}, Clears: 0},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
