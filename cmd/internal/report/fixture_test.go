package report

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/normalize"
	"github.com/lockstep/lockstep/runner"
	"github.com/lockstep/lockstep/selftest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s (-want +got; go test -update accepts):\n%s", path, diff)
	}
}

type renderer func(io.Writer, *Document) error

func terminal(o TerminalOptions) renderer {
	return func(w io.Writer, d *Document) error { return Terminal(w, d, o) }
}

func annotations(w io.Writer, d *Document) error { return GitHub(w, "", d) }

var renderers = map[string]renderer{
	"terminal": terminal(TerminalOptions{}), "verbose": terminal(TerminalOptions{Verbose: true}),
	"json": JSON, "junit": JUnit, "tap": TAP, "markdown": Markdown, "html": HTML, "github": annotations,
}

func render(t testing.TB, write renderer, d *Document) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out, d); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func saved(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func document(command string, results ...*runner.Result) *Document {
	d := &Document{Report: &runner.Report{Version: 1, Cases: results, Run: runner.RunInfo{
		Command: command, Args: []string{command, "--case", "add/*"}, ID: "r1", Lockstep: "v1.0.0", Platform: "linux/amd64",
		Suite: "lockstep.yaml", SuiteDigest: "5d41402abc4b2a76b9719d911017c592", SuiteCases: len(results), Selected: len(results),
		Sides: map[string]runner.SideInfo{
			"oracle":    {Kind: "command", Target: "python3 /src/old.py", Digest: "sha256:0123456789abcdef"},
			"candidate": {Kind: "command", Target: "/src/new", Digest: "sha256:fedcba9876543210"},
		},
		Started: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), Seconds: 1.5,
	}}}
	for i, r := range results {
		r.Index = i
	}
	d.Tally()
	return d
}

func result(id string, verdict runner.Verdict, differences ...runner.Difference) *runner.Result {
	r := &runner.Result{
		ID: id, Verdict: verdict, File: "cases/add.yaml", Line: 12, Family: "functional", Severity: "medium",
		Differences: append([]runner.Difference{}, differences...),
		Oracle:      &runner.SideResult{Alive: true}, Candidate: &runner.SideResult{},
	}
	if verdictTone(verdict) == bad {
		r.Rerun = "lockstep run --case " + quoteWord(id) + " --keep out"
	}
	return r
}

func with[T any](value *T, change func(*T)) *T {
	change(value)
	return value
}

func exits(oracle, candidate string) runner.Difference {
	return runner.Difference{
		Channel: "exit", Step: "1", Category: "value", Oracle: oracle, Candidate: candidate,
		Group: "e" + oracle + candidate, Cause: "exit: " + oracle + " became " + candidate,
	}
}

func prints(group, oracle, candidate string) runner.Difference {
	return runner.Difference{
		Channel: "stdout", Step: "1", Category: "value", Oracle: oracle, Candidate: candidate,
		Line: 1, CandidateLine: 1, Group: group, Cause: "stdout: " + group,
	}
}

var todo = runner.Pin{Kind: "todo", Reason: "not ported yet", Expires: "2031-01-01"}

// everyVerdict is a small run that has something for each part of a report.
func everyVerdict() *Document {
	pinned, noise := exits("0", "3"), prints("clock", "at 12:00:01\n", "at 12:00:02\n")
	pinned.Pin, noise.Noisy = &todo, true
	d := document("run",
		with(result("list", runner.Same), func(r *runner.Result) {
			r.Surface = "cli"
			r.Hidden = []normalize.Hidden{{Rule: "now", Source: "lockstep.yaml:4", Channel: "stdout", Oracle: "at 12:00", Candidate: "at 12:01"}}
			r.Hints = []string{"no route took GET /v1/note; the nearest is GET /v1/notes"}
		}),
		with(result("add/empty-title", runner.Differs,
			exits("2", "0"),
			prints("newline", "created n1\n", "created n1"),
			runner.Difference{
				Channel: "files", Name: "out/notes.txt", Path: "out/notes.txt", Category: "value", Line: 3, CandidateLine: 3, Group: "wording", Cause: "files: wording",
				Before: "# notes\n\n", Oracle: "the quick brown fox costs 17 coins in all\n", Candidate: "the quick brown fox costs 18 coins in all \r\n", After: "end\n",
			},
			runner.Difference{Channel: "files", Name: "out/debug.log", Path: "out/debug.log", Category: "shape", Absent: "oracle", Candidate: "a file", Group: "log", Cause: "files: extra"},
			runner.Difference{Channel: "traffic", Request: 2, Path: "#2 POST /v1/notes $.title", Category: "shape", Oracle: "null", Candidate: `""`, Group: "title", Cause: "traffic: $.title"},
			runner.Difference{Channel: "traffic", Request: 1, Path: "#1 GET /v1/me", Category: "shape", Absent: "candidate", Oracle: "GET /v1/me", Group: "me", Cause: "traffic: missing"},
			pinned,
		), func(r *runner.Result) {
			r.Surface, r.Tags, r.Candidate.Outcome = "api", []string{"smoke"}, "pass"
			r.Oracle.Files, r.Candidate.Files = []string{"in.txt", "out/notes.txt"}, []string{"in.txt", "out/debug.log", "out/notes.txt"}
			r.Oracle.Traffic = []runner.Call{{Request: "GET /v1/me", Status: 200, Seconds: 0.01}, {Request: "POST /v1/notes", Status: 201, Seconds: 0.03}}
			r.Candidate.Traffic = []runner.Call{{Request: "POST /v1/notes", Status: 201, Seconds: 0.02}}
		}),
		with(result("clock", runner.Noisy, noise), func(r *runner.Result) { r.Suggested = []string{"now"} }),
		with(result("refund", runner.Failed), func(r *runner.Result) {
			r.Surface, r.Severity, r.OnFail, r.Notes = "api", "critical", "page the billing team", "refunds need a receipt"
			r.Failures = []runner.Failure{{Channel: "refuses", Category: "false_negative", Expected: "a refusal", Actual: "exit 0"}}
			r.Quirks = []runner.Failure{{Channel: "stdout", Path: "$.amount", Category: "value", Expected: "12.5", Actual: "12"}}
		}),
		with(result("serve", runner.Error), func(r *runner.Result) {
			r.Reason, r.Candidate.Log = "the candidate was never ready", "starting\npanic: no database\n"
		}),
		with(result("cloud", runner.Skipped), func(r *runner.Result) { r.Reason = "requires the variable TOKEN" }),
		result("old-flag", runner.Known, pinned),
		with(result("sort", runner.Fixed), func(r *runner.Result) {
			r.Stale = []runner.StaleEntry{{Case: "sort", State: "fixed", Place: "stdout", Pin: todo}}
		}),
	)
	d.Rules = []runner.RuleUse{{Rule: "now", Source: "lockstep.yaml:4", Matched: true, Hid: 1}, {Rule: "{mask: $.etag}", Source: "lockstep.yaml:5"}}
	d.Stale = []runner.StaleEntry{{Case: "gone", State: "orphaned", Place: "exit", Pin: todo}}
	d.Notices = []runner.Notice{{Kind: "leak", Text: "leak_check found something left behind:\nbox b1", Exit: 1}}
	return d
}

// crowd is a run of n cases, of which three in four fail, for three reasons.
func crowd(n int) *Document {
	var results []*runner.Result
	for i := range n {
		r := result(fmt.Sprintf("case-%05d", i), runner.Differs)
		switch i % 4 {
		case 0:
			r = result(r.ID, runner.Same)
		case 1:
			r.Differences = append(r.Differences, exits("2", "1"))
		case 2:
			r.Differences = append(r.Differences, prints("wording", fmt.Sprintf("created n%d\n", i), fmt.Sprintf("made n%d\n", i)))
		case 3:
			r.Differences = append(r.Differences, exits("2", "1"), prints("quotes", fmt.Sprintf("'%d'\n", i), fmt.Sprintf("\"%d\"\n", i)))
		}
		r.Surface = []string{"read", "write", "admin"}[i%3]
		results = append(results, r)
	}
	return document("run", results...)
}

func gated(decision string) *Document {
	d := document("gate", result("plain", runner.Same), with(result("emoji", runner.Differs, exits("0", "1")), func(r *runner.Result) { r.Family = "edge" }))
	card := baseline.Scorecard{
		Cases:      3,
		Champion:   baseline.Standing{Pass: 3, PassRate: 1, Score: new(4.5), MedianSeconds: 0.012, P95Seconds: 0.02},
		Challenger: baseline.Standing{Pass: 2, Fail: 1, PassRate: 2.0 / 3, Score: new(4.0), MedianSeconds: 0.003, P95Seconds: 1.25},
		Interval:   &baseline.Interval{Gap: -1.0 / 3, Low: -0.79, High: 0.29, Confidence: 0.95},
	}
	d.Gate = &baseline.Decision{
		Decision: decision, Reasons: []string{"This is why."},
		Families: map[string]baseline.Scorecard{"edge": card, "functional": card}, Surfaces: map[string]baseline.Scorecard{"api": card}, Overall: card,
		Rules:     []baseline.RuleOutcome{{Rule: "safety", Outcome: "hold", Detail: "One safety case failed."}, {Rule: "quality", Outcome: "pass", Detail: "A tie."}},
		Incidents: []baseline.Incident{{Case: "leak", FailureIDs: []string{"F1"}, HookError: "exit 3", Failures: []runner.Failure{{Channel: "stdout", Expected: "no key", Actual: "a key"}}}},
		Patterns:  []baseline.Pattern{{Shape: "exit", Cases: []string{"a", "b", "c"}}},
		Drift:     &baseline.Drift{Reference: "v1", Compared: 2, Challenger: []string{"emoji"}},
		Notes:     []string{"One edge case failed."},
	}
	return d
}

func selftested() *Document {
	d := document("selftest", result("add", runner.Same), result("quiet", runner.Same))
	d.Mutants = []selftest.Mutant{
		{Name: "exit-code", Channel: "exit", Case: "add", Caught: true, Status: selftest.Caught},
		{Name: "stdout-digit", Channel: "stdout", Case: "add", Status: selftest.Survived, Change: `"17" became "18"`, HiddenBy: `{replace: '\d+'}`, Source: "lockstep.yaml:3"},
		{Name: "stdout-newline", Channel: "stdout", Case: "add", Status: selftest.BlindSpot, HiddenBy: "trailing_space", Reason: "editors vary"},
		{Name: "exit-code", Channel: "exit", Case: "quiet", Status: selftest.Inconclusive, Reason: "it timed out"},
	}
	d.Scores, d.Vacuous = selftest.Scores(d.Mutants), []string{"quiet"}
	d.Notices = []runner.Notice{{Kind: "survivors", Text: "1 mutant survived", Exit: 1}}
	return d
}

// hostile is all that a program could print to break out of a report.
var hostile = []string{
	`</script><script>document.title="owned"</script>`, `<img src=x onerror="document.title='owned'">`, "<!--<script>", "]]>", "&amp;",
	"a\x00b", "bad \xff\xfe bytes", "\x1b[2J\x1b]0;owned\a", "\u009b31m", "\x7f", "\u202eevil", "\uffff", "one\rtwo",
	"```\n# heading\n````", "`", "a | b \\| c", "[link](javascript:alert(1)) @someone", "{{script}} {{data}}",
	"::error::owned", "x\n  ::stop-commands::owned", "##[error]owned", "##vso[task.complete]", "%0A::error::owned",
	"x # TODO later", `x \# SKIP`, "x\nBail out!\nok 99\n1..1", "it's $(touch owned) \"so\"",
}

// attacked has each hostile text in every field that a suite or a program fills.
func attacked() *Document {
	var results []*runner.Result
	for _, text := range hostile {
		lines := prints(text, text, "x"+text)
		lines.Before, lines.After, lines.Note = text, text, text
		failures := []runner.Failure{{Channel: "stdout", Path: text, Category: "value", Expected: text, Actual: text}}
		results = append(results, with(result(text, runner.Differs, lines,
			runner.Difference{Channel: "files", Step: text, Name: text, Path: text, Oracle: text, Candidate: "#", Group: "f", Cause: text},
		), func(r *runner.Result) {
			r.Rerun = "lockstep run --case '" + strings.ReplaceAll(text, "'", `'\''`) + "'"
			r.Reason, r.File, r.Surface, r.Notes, r.OnFail, r.Failures, r.Quirks = text, text, text, text, text, failures, failures
			r.Inputs = []runner.InputPart{{Step: text, Kind: "args", Text: text}, {Kind: "file", Name: text, Text: text, Note: text}}
			r.Oracle = &runner.SideResult{Outputs: []runner.Output{{Step: text, Channel: "stdout", Text: text, Note: text}}}
			r.Tags, r.Hints, r.Suggested = []string{text}, []string{text}, []string{text}
			r.Hidden = []normalize.Hidden{{Rule: text, Channel: "stdout", Oracle: text, Candidate: text}}
			r.Stale = []runner.StaleEntry{{Case: text, Place: text, Pin: runner.Pin{Reason: text}}}
			r.Candidate = &runner.SideResult{Log: text, Files: []string{text}, Traffic: []runner.Call{{Request: text, Text: text}}}
		}))
	}
	d := document("run", results...)
	all := strings.Join(hostile, "\n")
	d.Run.Suite, d.Run.Args, d.Run.Sides["oracle"] = all, hostile, runner.SideInfo{Target: all}
	d.Notices = []runner.Notice{{Kind: "leak", Text: all, Exit: 1}}
	for _, text := range hostile {
		d.Rules = append(d.Rules, runner.RuleUse{Rule: text, Source: text})
	}
	return d
}
