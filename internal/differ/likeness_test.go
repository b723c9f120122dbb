package differ

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// printing returns a case for each name and pair of lines. NAME and ITEM stand
// for words that are no input of the case.
func printing(t *testing.T, lines ...[2]string) []Case {
	t.Helper()
	names := strings.Split("ann,bob,cy,dee,eve,flo,gus,hal,ida,jo,kim,lou", ",")
	items := strings.Split("milk,eggs,tea,rice,soap,salt", ",")
	var cases []Case
	for _, pair := range lines {
		for i, name := range names {
			fill := strings.NewReplacer("NAME", name, "ITEM", items[i%len(items)], "NUMBER", fmt.Sprint(i)).Replace
			differences := mustCompare(t, printed(fill(pair[0])+"\n"), printed(fill(pair[1])+"\n"), "")
			cases = append(cases, Case{fmt.Sprint(len(cases)), differences})
		}
	}
	return cases
}

func summarize(groups []Group) (lines []string) {
	for _, g := range groups {
		lines = append(lines, fmt.Sprintf("%d/%d %s", g.Clears, len(g.Cases), strings.TrimPrefix(g.Title, "stdout: ")))
	}
	return lines
}

func TestOtherCasesTellDataFromWording(t *testing.T) {
	for _, test := range []struct {
		reason string
		lines  [][2]string
		want   []string
	}{
		{"a name that one side adds", [][2]string{{"saved", "saved by NAME"}}, []string{`12/12 the candidate adds "by *"`}},
		{"two pieces of data in a line that one side lacks", [][2]string{{"ok", "ok\nITEM is gone, ask NAME"}}, []string{`12/12 extra "* is gone ask *"`}},
		{"a word with two values is wording, even beside data", [][2]string{{"ok", "ok\nDEBUG loaded user NAME"}, {"ok", "ok\nDEBUG loaded group NAME"}},
			[]string{`12/12 extra "DEBUG loaded user *"`, `12/12 extra "DEBUG loaded group *"`}},
		{"a few messages that start alike stay apart", [][2]string{{"ok", "ok\nerror: timeout"}, {"ok", "ok\nerror: refused"}, {"ok", "ok\nerror: denied"}},
			[]string{`12/12 extra "error: timeout"`, `12/12 extra "error: refused"`, `12/12 extra "error: denied"`}},
		{"a map from names to records", [][2]string{{`{"users":{"NAME":{"age":1}}}`, `{"users":{"NAME":{"age":2}}}`}}, []string{`12/12 $.users.*.age`}},
		{"numbered keys in their dozens", [][2]string{{`{"itemNUMBER":1}`, `{"itemNUMBER":2}`}}, []string{`12/12 $.*`}},
		{"another name after a label", [][2]string{{"owner: NAME", "owner: NAMEx"}}, []string{`12/12 other words at "owner"`}},
		{"a list of counts, beside a labelled number", [][2]string{{"NAME: 1", "NAME: 2"}, {"grand total: 1", "grand total: 2"}},
			[]string{`12/12 another number in "*: *"`, `12/12 another number at "total"`}},
		{"two causes on a line count for both", [][2]string{{"made ITEM, 3 rows", "built ITEM, 3 lines"}, {"made ITEM", "built ITEM"}, {"NAME: 3 rows", "NAME: 3 lines"}},
			[]string{`12/24 "made" vs "built"`, `12/24 "rows" vs "lines"`}},
		{"two changes that never occur alone are one cause", [][2]string{{"made ITEM, 3 rows", "built ITEM, 3 lines"}}, []string{`12/12 "made … rows" vs "built … lines"`}},
	} {
		t.Run(test.reason, func(t *testing.T) {
			cases := printing(t, test.lines...)
			groups := Groups(cases)
			if diff := cmp.Diff(test.want, summarize(groups)); diff != "" {
				t.Error(diff)
			}

			// Shards are grouped alone, written, read and grouped again.
			shards := printing(t, test.lines...)
			Groups(shards[:5])
			Groups(shards[5:])
			var merged []Case
			if text, err := json.Marshal(shards); err != nil || json.Unmarshal(text, &merged) != nil {
				t.Fatal("the cases do not survive JSON", err)
			}
			if diff := cmp.Diff(groups, Groups(merged)); diff != "" {
				t.Errorf("merged shards: %s", diff)
			}

			// accept sees one case at a time, and must pin what the report listed.
			for _, g := range groups {
				for i, c := range printing(t, test.lines...) {
					want := slices.Contains(g.Cases, c.ID) && len(cases[i].Differences[0].AlsoIn) == 0
					if got := c.Differences[0].CoveredBy([]string{g.ID}); got != want {
						t.Errorf("%s covers case %s: %v, want %v", g.Title, c.ID, got, want)
					}
				}
			}
		})
	}
}

func TestFilesInFoldersOfManyNamesAreOneCause(t *testing.T) {
	var cases []Case
	for _, name := range strings.Fields("ann bob cy dee eve") {
		cases = append(cases, Case{name, mustCompare(t, wrote(regular("users/"+name+"/a.json", 0o644, "")), wrote(), "")})
	}
	if diff := cmp.Diff([]string{"5/5 files: missing file users/*/*.json"}, summarize(Groups(cases))); diff != "" {
		t.Error(diff)
	}
}

func TestFieldsOfOneObjectAreNeverJoined(t *testing.T) {
	if groups := Groups(printing(t, [2]string{`{"a":{"b":{"NAME":1}}}`, `{"a":{"b":{"NAME":2}}}`})); len(groups) != 12 {
		t.Errorf("want a group for each of 12 fields, got %q", summarize(groups))
	}
}

func TestALineWithTwoCausesIsCoveredByBoth(t *testing.T) {
	cases := printing(t, [2]string{"made 3 rows", "built 3 lines"}, [2]string{"made", "built"}, [2]string{"rows", "lines"})
	groups := Groups(cases)
	if d := cases[0].Differences[0]; !d.CoveredBy([]string{groups[0].ID, groups[1].ID}) {
		t.Errorf("%+v is not covered by %+v", d, groups)
	}
}
