package report

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

type junitFile struct {
	Suite struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Cases    []struct {
			Name    string  `xml:"name,attr"`
			Failure *string `xml:"failure"`
			Error   *string `xml:"error"`
		} `xml:"testcase"`
	} `xml:"testsuite"`
}

// redTests parses a JUnit file, checks its totals, and counts the tests that failed.
func redTests(t *testing.T, text string) int {
	t.Helper()
	var file junitFile
	if err := xml.Unmarshal([]byte(text), &file); err != nil {
		t.Fatal(err)
	}
	red, names := 0, map[string]bool{}
	for _, c := range file.Suite.Cases {
		if c.Failure != nil || c.Error != nil {
			red++
		}
		names[c.Name] = true
	}
	if s := file.Suite; s.Tests != len(s.Cases) || s.Tests != len(names) || s.Failures+s.Errors != red {
		t.Errorf("the totals say %d tests and %d+%d red, but there are %d with %d names and %d red", s.Tests, s.Failures, s.Errors, len(s.Cases), len(names), red)
	}
	return red
}

func TestEveryFormatIsTrueToTheExitCode(t *testing.T) {
	agreeing := func(change func(*Document)) *Document {
		d := with(document("run", result("a", runner.Same), result("b", runner.Same), result("c", runner.Same)), change)
		d.Tally()
		return d
	}
	skipStrictly := func(strict bool) func(*Document) {
		return func(d *Document) { d.Cases[0].Verdict, d.Run.Strict = runner.Skipped, strict }
	}
	leak := []runner.Notice{{Kind: "leak", Text: "a box", Exit: 1}}
	for _, test := range []struct {
		reason   string
		document *Document
		exit     int
	}{
		{"agreement", agreeing(func(*Document) {}), 0},
		{"a skip", agreeing(skipStrictly(false)), 0},
		{"a strict skip", agreeing(skipStrictly(true)), 1},
		{"a strict orphan", agreeing(func(d *Document) { d.Run.Strict, d.Stale = true, []runner.StaleEntry{{Case: "x"}, {Case: "x"}} }), 1},
		{"a leak", agreeing(func(d *Document) { d.Notices = leak }), 1},
		{"a dead oracle", agreeing(func(d *Document) {
			for _, r := range d.Cases {
				r.Oracle.Alive = false
			}
		}), 2},
		{"an interrupt", agreeing(func(d *Document) { d.Run.Partial = true }), 2},
		{"an empty shard", with(document("run"), func(d *Document) { d.Run.Shard = &cases.Shard{Index: 1, Count: 2} }), 0},
		{"a promotion despite an edge case", gated(baseline.Promote), 0},
		{"a promotion with a leak", with(gated(baseline.Promote), func(d *Document) { d.Notices = leak }), 1},
		{"a blocked gate", gated(baseline.Blocked), 2},
		{"a shard of a gate", with(gated(""), func(d *Document) { d.Gate, d.Run.Shard = nil, &cases.Shard{Index: 1, Count: 2} }), 0},
		{"the merged shards of a gate", with(gated(""), func(d *Document) { d.Gate = nil }), 2},
		{"accept, with another cause left", document("accept", result("a", runner.Differs, exits("0", "1"))), 0},
		{"a survivor", selftested(), 1},
		{"hostile output", attacked(), 1},
	} {
		t.Run(test.reason, func(t *testing.T) {
			d, fails := test.document, test.exit != 0
			if got := d.ExitCode(); got != test.exit {
				t.Fatalf("exit code %d, want %d", got, test.exit)
			}
			if red := redTests(t, render(t, JUnit, d)); red > 0 != fails {
				t.Errorf("JUnit has %d red tests", red)
			}
			if got := render(t, annotations, d); strings.Contains(got, "::error ") != fails {
				t.Errorf("annotations:\n%s", got)
			}
			title, _, _ := strings.Cut(render(t, Markdown, d), "\n")
			if green := strings.HasSuffix(title, "passed") || strings.HasSuffix(title, "promote"); green == fails {
				t.Errorf("Markdown opens with %q", title)
			}
			t.Run("prove", func(t *testing.T) {
				if out, ok := prove(t, d); ok == fails || strings.Contains(out, "Parse errors") {
					t.Error(out)
				}
			})
		})
	}
}

func external(t *testing.T, name string, args ...string) (output string, ok bool) {
	t.Helper()
	out, err := exec.Command(name, args...).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skipf("%s is not installed", name)
	}
	return string(out), err == nil
}

func prove(t *testing.T, d *Document) (output string, ok bool) {
	return external(t, "prove", "--exec", "cat", saved(t, "report.tap", render(t, TAP, d)))
}

func TestProveCountsEveryHostileFailure(t *testing.T) {
	tests := len(hostile) + 1 // The leak is one more.
	if out, _ := prove(t, attacked()); !strings.Contains(out, fmt.Sprintf("Tests: %d Failed: %d)", tests, tests)) {
		t.Error(out)
	}
}

func TestXmllintReadsHostileJUnit(t *testing.T) {
	out, ok := external(t, "xmllint", "--xpath", "count(//testcase/failure)", saved(t, "report.xml", render(t, JUnit, attacked())))
	if want := fmt.Sprint(len(hostile) + 1); !ok || strings.TrimSpace(out) != want {
		t.Errorf("xmllint printed %s, want %s", out, want)
	}
}

// verbosely is a run in which each case fails at length, for a reason of its own.
func verbosely(n int) *Document {
	text := strings.Repeat(strings.Repeat("<", 150)+"\n", 20)
	var results []*runner.Result
	for i := range n {
		results = append(results, result(fmt.Sprint("case-", i), runner.Differs, prints(fmt.Sprint("cause-", i), text, "x\n")))
	}
	return document("run", results...)
}

func TestReportsFitTheirReaders(t *testing.T) {
	d := verbosely(1100)
	if got := render(t, Markdown, d); len(got) > 65_536 || !strings.Contains(got, "left out to fit") || strings.Count(got, "```")%2 != 0 {
		t.Errorf("Markdown of %d bytes ends with %q", len(got), got[len(got)-200:])
	}
	if got := render(t, JUnit, d); len(got) > junitDetailBytes+1<<20 || !strings.Contains(got, "detail is left out") || strings.Count(got, "<failure ") != 1100 {
		t.Errorf("JUnit of %d bytes ends with %q", len(got), got[len(got)-400:])
	}
}

func TestAnnotationsCoverEachCauseFirst(t *testing.T) {
	d := crowd(100)
	d.Cases[99].Differences = []runner.Difference{exits("0", "9")}
	d.Tally()
	got := render(t, annotations, d)
	if strings.Count(got, "::error ") != maxAnnotations || !strings.Contains(got, "title=differs case-00099") || !strings.Contains(got, "65 more failures") {
		t.Error(got)
	}
}

func TestAnnotationsNameFilesFromTheCheckout(t *testing.T) {
	root := t.TempDir()
	if err := os.Mkdir(root+"/parity", 0o777); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root + "/parity")
	t.Setenv("GITHUB_WORKSPACE", root)
	if got := render(t, annotations, crowd(2)); !strings.HasPrefix(got, "::error file=parity/cases/add.yaml,line=12,") {
		t.Error(got)
	}
}

func TestStepSummaryIsAppendedWithinItsLimit(t *testing.T) {
	for _, test := range []struct{ reason, before, want string }{
		{"what the step wrote before stays", "earlier\n", "## lockstep run: failed"},
		{"a summary that is nearly full is not lost", strings.Repeat("x", maxSummaryBytes-300), "no room"},
	} {
		path := saved(t, "summary.md", test.before)
		if err := GitHub(io.Discard, path, crowd(8)); err != nil {
			t.Fatal(err)
		}
		text, err := os.ReadFile(path)
		if added, kept := strings.CutPrefix(string(text), test.before); err != nil || !kept || !strings.Contains(added, test.want) || len(text) > maxSummaryBytes {
			t.Errorf("%s: added %.200q (%v)", test.reason, added, err)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestWriteErrorsAreReturned(t *testing.T) {
	for name, write := range renderers {
		if err := write(fullDisk{}, crowd(4)); !errors.Is(err, io.ErrShortWrite) {
			t.Errorf("%s returned %v", name, err)
		}
	}
}
