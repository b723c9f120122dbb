package differ

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/internal/observe"
)

func TestWhatFollowsFromAFailureBelongsToIt(t *testing.T) {
	type sample struct {
		a, b  *observation
		given string
	}
	says := func(code int, stderr, given string) sample {
		return sample{printed("out\n"), ended(code, "", stderr), given}
	}
	then := func(first, second *observation) *observation {
		second.Steps[0].ID = "2"
		first.Steps = append(first.Steps, second.Steps[0])
		return first
	}
	edited := func(o *observation, content string) *observation {
		o.Files = []observe.File{regular("a.js", 0o644, content)}
		return o
	}
	for _, test := range []struct {
		reason  string
		samples []sample
		want    []string
	}{
		{"the name of a missing feature is kept, however the program ends", []sample{
			says(0, "dash: 1: shopt: not found\n", "shopt -s x\n"), says(127, "dash: 7: shopt: not found\n", "a\nshopt\n"), says(127, "dash: 1: [[: not found\n", "[[ a ]]\n"),
		}, []string{`2/2 stderr: candidate says "shopt: not found"`, `1/1 exit: 0 vs 127, candidate says "[[: not found"`}},
		{"a flag is a feature, and a file is not", []sample{
			says(2, "unknown flag --all\n", "--all"), says(2, "unknown flag --raw\n", "--raw"), says(1, "ann: not found\n", "ann"), says(1, "bob: not found\n", "bob"),
		}, []string{`2/2 exit: 0 vs 1, candidate says "*: not found"`, `1/1 exit: 0 vs 2, candidate says "unknown flag --all"`, `1/1 exit: 0 vs 2, candidate says "unknown flag --raw"`}},
		{"failures that share an exit code and a warning are told apart", []sample{
			says(1, "warning: old config\ndisk full\n", ""), says(1, "warning: old config\ncannot lock\n", ""),
		}, []string{`1/1 exit: 0 vs 1, candidate says "disk full"`, `1/1 exit: 0 vs 1, candidate says "cannot lock"`}},
		{"one message is one cause, whatever words the input holds", []sample{
			says(1, "widget store locked\n", "x"), says(1, "widget store locked\n", "a widget"), says(1, "widget store locked\n", "widget store locked"),
		}, []string{`3/3 exit: 0 vs 1, candidate says "widget store locked"`}},
		{"so is one change of wording", []sample{
			{printed("tool: line 1: no command\n"), printed("port: 1: no\n"), "alpha"}, {printed("tool: line 1: no command\n"), printed("port: 1: no\n"), "first line"},
		}, []string{`2/2 "tool: line … command" vs "port"`}},
		{"a case with two errors needs both fixed", []sample{
			says(2, "sh: 1: let: not found\n", ""), says(2, "sh: 1: Bad substitution\n", ""), says(2, "sh: 1: let: not found\nsh: 2: Bad substitution\n", ""),
		}, []string{`1/2 exit: 0 vs 2, candidate says "let: not found"`, `1/2 exit: 0 vs 2, candidate says "Bad substitution"`}},
		{"a file that a failed side left alone", []sample{
			{edited(printed(""), "a = 1;\n//\nb(\"x\")\n"), edited(ended(1, "", "cannot parse\n"), "a=1\n//\nb('x')\n"), ""},
		}, []string{`1/1 exit: 0 vs 1, candidate says "cannot parse"`}},
		{"a later step that does not find what the first failed to make", []sample{
			{then(answered(201, observe.Content{}), answered(200, observe.Content{})), then(answered(500, observe.Content{}), answered(404, observe.Content{})), ""},
		}, []string{`1/1 response: status: 201 vs 500`}},
		{"a log line explains nothing", []sample{{printed("1\n"), ended(0, "2\n", "DEBUG config not found\n"), ""}},
			[]string{`0/1 another number`, `0/1 stderr: extra "DEBUG config not found"`}},
		{"an error does not explain a change of wording", []sample{{printed("created\n"), ended(0, "added\n", "cannot read the cache\n"), ""}},
			[]string{`0/1 "created" vs "added"`, `0/1 stderr: candidate says "cannot read the cache"`}},
		{"reworded messages are told apart by more than their location", []sample{
			{ended(1, "", "bash: line 1: x: unbound variable\n"), ended(1, "", "dash: 1: x: not set\n"), ""},
			{ended(1, "", "bash: line 1: 7: Bad file\n"), ended(1, "", "dash: 1: 7: Bad file\n"), ""},
		}, []string{`1/1 stderr: "unbound variable" vs "not set"`, `1/1 stderr: the location before a message`}},
	} {
		t.Run(test.reason, func(t *testing.T) {
			compared := func() (cases []Case) {
				for i, s := range test.samples {
					cases = append(cases, Case{fmt.Sprint(i), mustCompare(t, s.a, s.b, s.given)})
				}
				return cases
			}
			cases := compared()
			if diff := cmp.Diff(test.want, summarize(Groups(cases))); diff != "" {
				t.Error(diff)
			}
			for i, c := range compared() {
				for j, d := range c.Differences {
					if listed := cases[i].Differences[j]; !d.CoveredBy(append(listed.AlsoIn, listed.Group)) {
						t.Errorf("the groups that the report lists do not cover %+v", d)
					}
				}
			}
		})
	}
}

func TestARemainderSaysSoAndRanksLast(t *testing.T) {
	cases := printing(t, [2]string{"NUMBER", "1NUMBER"})
	cases = append(cases, Case{"x", mustCompare(t, printed("created\n"), printed("added\n"), "")})
	if groups := Groups(cases); len(groups) != 2 || groups[0].Mixed || !groups[1].Mixed || len(groups[1].Cases) != 12 {
		t.Errorf("got %+v", groups)
	}
	if groups := Groups(printing(t, [2]string{"1", "2"})); groups[0].Mixed {
		t.Errorf("one difference in every case is no remainder: %+v", groups)
	}
}
