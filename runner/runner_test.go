package runner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/lockstep/lockstep/cases"
	"github.com/lockstep/lockstep/runner"
)

func load(t *testing.T, text string) *cases.Suite {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lockstep.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	suite, err := cases.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return suite
}

func run(t *testing.T, suite *cases.Suite, options runner.Options) *runner.Report {
	t.Helper()
	report, err := runner.Run(t.Context(), suite, options)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// outcomes gives each case's verdict, followed by the channels on which it differs.
func outcomes(report *runner.Report) map[string]string {
	got := map[string]string{}
	for _, r := range report.Cases {
		got[r.ID] = string(r.Verdict)
		for _, d := range r.Differences {
			if !strings.Contains(got[r.ID], d.Channel) {
				got[r.ID] += " " + d.Channel
			}
		}
	}
	return got
}

func expectOutcomes(t *testing.T, report *runner.Report, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, outcomes(report)); diff != "" {
		t.Errorf("outcomes (-want +got):\n%s", diff)
		for _, r := range report.Cases {
			t.Logf("%s: %s %+v", r.ID, r.Reason, r.Differences)
		}
	}
}

func ExampleRun() {
	suite, err := cases.OneOff([]string{"hello"}, nil, nil)
	if err != nil {
		panic(err)
	}
	suite.Oracle.Command, suite.Candidate.Command = []string{"echo"}, []string{"printf"}
	report, err := runner.Run(context.Background(), suite, runner.Options{})
	if err != nil {
		panic(err)
	}
	d := report.Cases[0].Differences[0]
	fmt.Printf("%s on %s: %q against %q\n", report.Cases[0].Verdict, d.Channel, d.Oracle, d.Candidate)
	// Output: differs on stdout: "hello\n" against "hello"
}

// scripted is a side that is no program.
type scripted func(*runner.Trial) *runner.Observation

func (scripted) Info() runner.SideInfo { return runner.SideInfo{Kind: "command", Target: "scripted"} }

func (s scripted) Observe(_ context.Context, t *runner.Trial) (*runner.Observation, error) {
	return s(t), nil
}

func TestAPanicCostsOneCase(t *testing.T) {
	suite := load(t, "cases: [{id: before}, {id: panics}, {id: after}, {id: unselected}]")
	side := scripted(func(t *runner.Trial) *runner.Observation {
		if t.Case().ID == "panics" {
			panic("on purpose")
		}
		return &runner.Observation{}
	})
	report := run(t, suite, runner.Options{Jobs: 1, Oracle: side, Candidate: side, Selection: cases.Selection{Cases: []string{"before", "panics", "after"}}})
	expectOutcomes(t, report, map[string]string{"before": "same", "panics": "error", "after": "same"})
	if reason := report.Cases[1].Reason; !strings.Contains(reason, "on purpose") || report.ExitCode() != 2 {
		t.Errorf("exit %d, reason %q", report.ExitCode(), reason)
	}
}

func TestCasesRunInParallel(t *testing.T) {
	// Each case waits for the other, so neither can end unless both run at once.
	suite := load(t, `
oracle: sh -c
candidate: sh -e -c
defaults: {timeout: 30s, env: {DIR: '${{ suite }}'}}
cases:
  - {id: a, args: ['touch "$DIR/a"; until [ -e "$DIR/b" ]; do sleep 0.01; done']}
  - {id: b, args: ['touch "$DIR/b"; until [ -e "$DIR/a" ]; do sleep 0.01; done']}
`)
	expectOutcomes(t, run(t, suite, runner.Options{Jobs: 2}), map[string]string{"a": "same", "b": "same"})
}

func TestASerialCaseRunsAlone(t *testing.T) {
	suite := load(t, `
oracle: "true"
candidate: "true"
cases:
  - {id: early, matrix: {n: [1, 2, 3, 4, 5, 6]}}
  - {id: alone, serial: true}
  - {id: late, matrix: {n: [1, 2, 3, 4, 5, 6]}}
`)
	session, err := runner.Open(t.Context(), suite, runner.Options{Jobs: 4})
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	var started, ended atomic.Int32
	err = session.Each(t.Context(), session.Cases(), func(ctx context.Context, _ int, trial *runner.Trial) {
		started.Add(1)
		defer ended.Add(1)
		before := ended.Load()
		trial.Judge(ctx)
		if trial.Case().ID == "alone" && (before != 6 || started.Load() != 7) {
			t.Errorf("%d cases had ended at its start and %d had started at its end, want 6 and 7", before, started.Load())
		}
	})
	if err != nil || ended.Load() != 13 {
		t.Errorf("%d cases ran: %v", ended.Load(), err)
	}
}

func TestFailFastLeavesAPartialReport(t *testing.T) {
	suite := load(t, "oracle: echo\ncandidate: printf\ncases: [{id: a, args: [x]}, {id: b, args: [x]}]")
	report := run(t, suite, runner.Options{Jobs: 1, FailFast: true})
	expectOutcomes(t, report, map[string]string{"a": "differs stdout"})
	if !report.Run.Partial || report.ExitCode() != 1 {
		t.Errorf("partial %v, exit %d", report.Run.Partial, report.ExitCode())
	}
}

func TestAFailedCleanupIsAnErrorThatKeepsTheDifferences(t *testing.T) {
	suite := load(t, "oracle: echo\ncandidate: printf\ncases: [{id: a, args: [x], cleanup: exit 4}]")
	expectOutcomes(t, run(t, suite, runner.Options{}), map[string]string{"a": "error stdout"})
}

func TestRepeatFindsWhatHappensOnlySometimes(t *testing.T) {
	suite := load(t, `
candidate: sh -c
cases:
  - id: third-time
    repeat: 4
    args: ['echo >>"$0"; test $(wc -l <"$0") -ne 3', '${{ suite }}/count']
`)
	report := run(t, suite, runner.Options{Check: true, Repeat: true})
	expectOutcomes(t, report, map[string]string{"third-time": "failed"})
	if side := report.Cases[0].Candidate; side.Runs != 4 || side.Passes != 3 {
		t.Errorf("%d of %d runs passed, want 3 of 4", side.Passes, side.Runs)
	}
}

func TestCheckNeverPassesAStepThatTimedOut(t *testing.T) {
	suite := load(t, `
candidate: sh -c
cases:
  - id: unexpected
    steps: [{args: ['true'], expect: {exit: 0}}, {args: [sleep 100], timeout: 100ms}]
  - {id: expected, args: [sleep 100], timeout: 100ms, expect: {exit: timeout}}
`)
	expectOutcomes(t, run(t, suite, runner.Options{Check: true}), map[string]string{"unexpected": "failed", "expected": "passed"})
}

func TestASupervisorThatDiesAtStartUpIsNotTheSidesFault(t *testing.T) {
	suite := load(t, "oracle: echo\ncandidate: echo\ncases: [{id: a}]")
	supervisor := filepath.Join(t.TempDir(), "supervisor")
	if err := os.WriteFile(supervisor, []byte("#!/bin/sh\necho 'panic: no database' >&2\nexit 2\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	r := run(t, suite, runner.Options{Supervisor: supervisor}).Cases[0]
	if r.Verdict != runner.Error || !strings.HasPrefix(r.Reason, "starting the sandbox's supervisor") || !strings.Contains(r.Reason, "panic: no database") {
		t.Errorf("%s: %s", r.Verdict, r.Reason)
	}
}
