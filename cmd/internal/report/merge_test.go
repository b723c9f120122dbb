package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

func reread(t *testing.T, name string, d *Document) *Document {
	t.Helper()
	read, err := Read(saved(t, name, render(t, JSON, d)))
	if err != nil {
		t.Fatal(err)
	}
	return read
}

// split deals the cases of d out to n shards, as read from their files.
func split(t *testing.T, d *Document, n int) []*Document {
	var shards []*Document
	for i := range n {
		shard := reread(t, fmt.Sprintf("s%d.json", i+1), d)
		shard.Run.Shard = &cases.Shard{Index: i + 1, Count: n}
		shard.Run.Args = append(shard.Run.Args, "--shard", fmt.Sprintf("%d/%d", i+1, n), "--json=s.json")
		shard.Cases = slices.DeleteFunc(shard.Cases, func(r *runner.Result) bool { return r.Index%n != i })
		if i > 0 {
			shard.Rules = each(shard.Rules, func(u runner.RuleUse) runner.RuleUse { return runner.RuleUse{Rule: u.Rule, Source: u.Source} })
			slices.Reverse(shard.Rules)
		}
		shard.Tally()
		shards = append(shards, shard)
	}
	return shards
}

func TestJSONReadsBackTheSame(t *testing.T) {
	for _, d := range []*Document{everyVerdict(), gated(baseline.Hold), selftested(), document("run")} {
		text := render(t, JSON, d)
		if !json.Valid([]byte(text)) {
			t.Fatalf("not JSON:\n%s", text)
		}
		for name, write := range renderers {
			if diff := cmp.Diff(render(t, write, d), render(t, write, reread(t, "r.json", d))); diff != "" {
				t.Errorf("%s changed on the way through JSON:\n%s", name, diff)
			}
		}
	}
	for i, r := range reread(t, "r.json", attacked()).Cases {
		if want := string([]rune(hostile[i])); r.ID != want {
			t.Errorf("%q came back as %q", want, r.ID)
		}
	}
}

func TestMergedShardsEqualOneRun(t *testing.T) {
	dead := crowd(6)
	for _, r := range dead.Cases {
		r.Oracle.Alive = false
	}
	dead.Tally()
	for reason, d := range map[string]*Document{
		"groups span shards":                     crowd(50),
		"rules, notices and orphans come once":   everyVerdict(),
		"only the whole run shows a dead oracle": dead,
		"a shard may be empty":                   crowd(2),
	} {
		shards := split(t, d, 3)
		slices.Reverse(shards)
		merged, err := Merge(shards)
		if err != nil {
			t.Fatalf("%s: %v", reason, err)
		}
		if diff := cmp.Diff(render(t, JSON, d), render(t, JSON, merged)); diff != "" {
			t.Errorf("%s (-one run +merged):\n%s", reason, diff)
		}
	}
}

func TestMergeRefusesWhatIsNotOneWholeRun(t *testing.T) {
	side := func(change func(*runner.SideInfo)) func([]*Document) {
		return func(s []*Document) {
			info := s[1].Run.Sides["oracle"]
			s[1].Run.Sides["oracle"] = *with(&info, change)
		}
	}
	for _, test := range []struct {
		reason string
		spoil  func([]*Document)
		want   string
	}{
		{"repeated", func(s []*Document) { s[1] = s[0] }, "shard 1/3 is repeated"},
		{"partial", func(s []*Document) { s[1].Run.Partial = true }, "s2.json is partial"},
		{"a whole run among shards", func(s []*Document) { s[1].Run.Shard = nil }, "s2.json is not a shard"},
		{"another split", func(s []*Document) { s[1].Run.Shard.Count = 4 }, "one of 4 shards"},
		{"another suite", func(s []*Document) { s[1].Run.SuiteDigest = "x" }, "s2.json is not from the same run"},
		{"another selection", func(s []*Document) { s[1].Run.Selection.Tags = []string{"x"} }, "selection"},
		{"another command", func(s []*Document) { s[1].Run.Command = "check" }, "its command is check"},
		{"another lockstep", func(s []*Document) { s[1].Run.Lockstep = "v2" }, "lockstep v2"},
		{"only one is strict", func(s []*Document) { s[1].Run.Strict = true }, "--strict"},
		{"only one compared the oracle with itself", func(s []*Document) { s[1].Run.Sanity = true }, "--sanity"},
		{"another build", side(func(i *runner.SideInfo) { i.Digest = "x" }), "another build"},
		{"other flags", side(func(i *runner.SideInfo) { i.Target += " -v" }), "old.py -v"},
		{"another prompt", side(func(i *runner.SideInfo) { i.Artifacts = map[string]string{"p": "x"} }), "other artifacts"},
		{"another checkout is the same run", side(func(i *runner.SideInfo) { i.Target = "python3 /builds/7/old.py" }), "<nil>"},
		{"even one with a space in its path", side(func(i *runner.SideInfo) { i.Target = "python3 '/my builds/old.py'" }), "<nil>"},
		{"a lost case", func(s []*Document) { s[1].Cases = s[1].Cases[1:] }, "hold 8 cases, but the run selected 9"},
		{"a case in two shards", func(s []*Document) { s[1].Cases[0] = s[0].Cases[0] }, `case "case-00000" is in both`},
	} {
		shards := split(t, crowd(9), 3)
		test.spoil(shards)
		if _, err := Merge(shards); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %q", test.reason, err, test.want)
		}
	}
	if _, err := Merge(split(t, crowd(9), 3)[1:2]); !strings.Contains(fmt.Sprint(err), "missing shard 1/3, 3/3") {
		t.Errorf("a lone shard gave %v", err)
	}
}

func TestEachShardMayHaveLocalServersOfItsOwn(t *testing.T) {
	for _, test := range []struct{ reason, oracle, candidate, want string }{
		{"other ports", "http://127.0.0.1:8003/api", "http://localhost:8004/api", "different servers as the candidate"},
		{"the sides changed places", "http://127.0.0.1:8002/api", "http://127.0.0.1:8001/api", "which is the other side there"},
		{"another base path", "http://127.0.0.1:8001/api", "http://127.0.0.1:8002/v2", "is not from the same run"},
		{"another host", "http://127.0.0.1:8001/api", "http://staging.example:8002/api", "is not from the same run"},
	} {
		shards := split(t, crowd(4), 2)
		for i, urls := range [][2]string{{"http://127.0.0.1:8001/api", "http://127.0.0.1:8002/api"}, {test.oracle, test.candidate}} {
			shards[i].Run.Sides = map[string]runner.SideInfo{"oracle": {Kind: "url", Target: urls[0]}, "candidate": {Kind: "url", Target: urls[1]}}
		}
		merged, err := Merge(shards)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(merged.Notices)
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %q", test.reason, got, test.want)
		}
	}
}

func TestARuleIsOneWhereverItsShardWasStarted(t *testing.T) {
	got := mergeRules([]runner.RuleUse{{Rule: "now", Source: "parity/lockstep.yaml:5"}, {Rule: "now", Source: "lockstep.yaml:5", Matched: true, Hid: 2}})
	if diff := cmp.Diff([]runner.RuleUse{{Rule: "now", Source: "parity/lockstep.yaml:5", Matched: true, Hid: 2}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestReadRefusesDamageByName(t *testing.T) {
	whole := render(t, JSON, crowd(4))
	edited := func(old, new string) string { return strings.Replace(whole, old, new, 1) }
	for _, test := range []struct{ reason, text, want string }{
		{"empty", "", "empty or cut short"},
		{"cut in mid-case", whole[:len(whole)/2], "empty or cut short"},
		{"cut before its last brace", strings.TrimSuffix(whole, "}\n"), "empty or cut short"},
		{"two reports in one file", whole + whole, "more follows"},
		{"other JSON", `{"name": "x"}`, "lacks"},
		{"a list", `[]`, "expected '{'"},
		{"JUnit", "<testsuites/>", "invalid character"},
		{"newer, and so of any shape", `{"version": 2, "cases": {}}`, "version 2"},
		{"newer, with its keys sorted", `{"cases": {}, "run": 7, "version": 2}`, "version 2"},
		{"a verdict from nowhere", edited(`"verdict":"same"`, `"verdict":"fine"`), `unknown verdict "fine"`},
		{"a verdict changed by hand", edited(`"verdict":"differs"`, `"verdict":"same"`), "its summary says"},
		{"a null case", edited(`"cases": [`, `"cases": [null,`), "unknown verdict"},
		{"a shard out of range", edited(`"shard": null`, `"shard": {"index": 3, "count": 2}`), "no shard 3/2"},
	} {
		_, err := Read(saved(t, "bad.json", test.text))
		if text := fmt.Sprint(err); !strings.Contains(text, test.want) || !strings.Contains(text, "bad.json") {
			t.Errorf("%s: got %v, want %q", test.reason, err, test.want)
		}
	}
}

func BenchmarkRender(b *testing.B) {
	d := crowd(10_000)
	for name, write := range renderers {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := write(io.Discard, d); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
