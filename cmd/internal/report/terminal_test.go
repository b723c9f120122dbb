package report

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/lockstep/lockstep/baseline"
	"github.com/lockstep/lockstep/runner"
)

func TestGoldenReports(t *testing.T) {
	partial := with(document("run", result("a", runner.Same)), func(d *Document) { d.Run.Partial = true })
	for _, test := range []struct {
		file, reason string
		write        renderer
		document     *Document
	}{
		{"small.txt", "a small run shows every failing case in full", renderers["terminal"], everyVerdict()},
		{"verbose.txt", "verbose adds the cases that pass and the pinned differences", renderers["verbose"], everyVerdict()},
		{"quiet.txt", "quiet keeps what fails the run", terminal(TerminalOptions{Quiet: true}), everyVerdict()},
		{"crowd.txt", "a large run shows one example of each cause", renderers["terminal"], crowd(400)},
		{"gate.txt", "a gate ends in its decision", renderers["terminal"], gated(baseline.Hold)},
		{"selftest.txt", "a survivor names its case, channel and rule", renderers["terminal"], selftested()},
		{"partial.txt", "a partial run says so", renderers["terminal"], partial},
		{"small.md", "the record has the command, versions, counts, groups and skips", Markdown, everyVerdict()},
		{"small.xml", "JUnit has a test for each case and for the leak", JUnit, everyVerdict()},
		{"small.tap", "TAP has a test for each case and for the leak", TAP, everyVerdict()},
		{"small.github", "annotations stand at the case's line", annotations, everyVerdict()},
	} {
		t.Run(test.reason, func(t *testing.T) { golden(t, test.file, render(t, test.write, test.document)) })
	}
}

func TestColourAddsOnlyStyles(t *testing.T) {
	coloured := render(t, terminal(TerminalOptions{Color: true}), crowd(400))
	if !strings.Contains(coloured, "\x1b[32;7mmade\x1b[0m") {
		t.Errorf("the changed word is not marked:\n%q", coloured)
	}
	stripped := regexp.MustCompile(`\x1b\[[\d;]*m`).ReplaceAllString(coloured, "")
	if want := render(t, renderers["terminal"], crowd(400)); stripped != want {
		t.Errorf("without its styles:\n%s\nwant:\n%s", stripped, want)
	}
}

func TestPercentNeverRoundsUp(t *testing.T) {
	for want, counts := range map[string][2]int{"99.9%": {99_999, 100_000}, "100%": {7, 7}, "66.6%": {2, 3}, "0%": {0, 5}, "-": {0, 0}} {
		if got := percent(counts[0], counts[1]); got != want {
			t.Errorf("%d of %d is %s, want %s", counts[0], counts[1], got, want)
		}
	}
}

func TestOneRuleOfManyCasesIsListedOnce(t *testing.T) {
	d := &Document{Report: &runner.Report{Rules: []runner.RuleUse{
		{Rule: "now", Source: "n.yaml:3", Hid: 1}, {Rule: "pid", Source: "n.yaml:4"}, {Rule: "now", Source: "n.yaml:6", Hid: 2},
	}}}
	if got, want := fmt.Sprint(d.ruleUse().Rows), "[[3 n.yaml:3 and 1 more now]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCutsCarryANote(t *testing.T) {
	long := strings.Repeat("same words ", 300)
	var many []runner.Difference
	for range 30 {
		many = append(many, exits("0", "1"))
	}
	for _, test := range []struct {
		reason      string
		differences []runner.Difference
		want        []string
	}{
		{"a change deep in a long line stays in view", []runner.Difference{prints("g", long+"17 "+long, long+"18 "+long)}, []string{"words 17 same", "words 18 same", "long lines are cut"}},
		{"many lines", []runner.Difference{prints("g", strings.Repeat("x\n", 100), "y\n")}, []string{"88 more lines"}},
		{"many differences", many, []string{"18 more differences"}},
	} {
		d := document("run", result("a", runner.Differs, test.differences...))
		got := render(t, renderers["terminal"], d)
		for _, want := range test.want {
			if !strings.Contains(got, want) || len(got) > 2000 {
				t.Errorf("%s: want %q in a short report:\n%s", test.reason, want, got)
			}
		}
		if got := render(t, renderers["verbose"], d); strings.Contains(got, "…") {
			t.Errorf("%s: verbose cut something:\n%s", test.reason, got)
		}
	}
}

func TestManyErrorsOfOneReasonAreShownOnce(t *testing.T) {
	d := crowd(40)
	for _, r := range d.Cases {
		r.Verdict, r.Reason, r.Differences = runner.Error, "the oracle could not start", nil
	}
	d.Tally()
	got := render(t, renderers["terminal"], d)
	if strings.Count(got, "could not start") != 1 || !strings.Contains(got, "and 36 more") {
		t.Errorf("got:\n%s", got)
	}
}

func TestProgressDrawsOnlyOnATerminal(t *testing.T) {
	t.Setenv("TERM", "xterm")
	var buffer bytes.Buffer
	quiet := NewProgress(&buffer)
	quiet.Update(1, 2, "a")
	quiet.Clear()
	if buffer.Len() > 0 {
		t.Errorf("drew %q on a buffer", buffer.String())
	}

	screen, device, err := pty.Open()
	if err != nil {
		t.Skipf("no terminal: %v", err)
	}
	defer screen.Close()
	defer device.Close()
	if err := pty.Setsize(device, &pty.Winsize{Rows: 24, Cols: 20}); err != nil {
		t.Fatal(err)
	}
	progress := NewProgress(device)
	progress.Update(1, 2, "\x1b[2J and a long label")
	progress.Clear()
	want := eraseLine + `[1/2] \x1b[2J and …` + eraseLine
	got := make([]byte, len(want))
	if _, err := io.ReadFull(screen, got); err != nil || string(got) != want {
		t.Errorf("drew %q (%v), want %q", got, err, want)
	}
}
